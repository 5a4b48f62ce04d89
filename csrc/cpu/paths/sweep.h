// The order in which boxes read a map, and the form in which they read it. Shared by the forward
// pass and the box gradient.
//
// A map whose channels are adjacent is read in place. Otherwise boxes that crowd an image share one
// ring of packed rows; scattered boxes each pack their own footprint; and a box that weighs few of
// the pixels in its footprint gathers them one by one.
#pragma once

#include "cpu/paths/row_ring.h"
#include "cpu/plan/plan.h"

namespace roi_ops::cpu {

// What a gathered tap costs, in packed pixels.
constexpr float kGatherCost = 2;

// Part `part` of `parts` of the slices and cells of some boxes.
template <class W>
struct Sweep {
  typename Plan<W>::Range boxes;
  bool shares_ring;
  int64_t part, parts;
};

inline bool is_long_sum(const Problem& problem, const Footprint& footprint) {
  return footprint.is_long && problem.mode != Mode::Max && has(problem, kSeparable);
}

inline bool read_in_place(const Problem& problem, int level) {
  const Array& map = problem.levels[level].map;
  return problem.mode != Mode::PositionSensitive && map.channel_stride == 1 &&
         map.channels >= kLanes;
}

template <class P, class Range>
bool worth_sharing_a_ring(const Problem& problem, const Range& boxes) {
  if (boxes.size() < 2) return false;
  // What a pixel costs a box on its own, against packing it once for all. Whole rows stream from
  // memory while a lone box's rows miss the cache; a map read in place gains only from much reuse.
  const double relative_cost = read_in_place(problem, (*boxes.first)->place.level) ? 0.125 : 3;
  double cost_alone = 0;
  for (const auto* box : boxes)
    cost_alone += relative_cost * std::min(box->footprint.pixels, box->footprint.taps);
  if (problem.mode == Mode::PositionSensitive) {
    cost_alone /= static_cast<double>(area_of(whole(problem.crops)));
  }
  const RingShape shape = ring_shape(boxes);
  return static_cast<double>(area_of(shape.window)) <= cost_alone && ring_fits<P>(shape, problem);
}

struct SweepRules {
  bool may_share_ring;
  bool may_split_a_box;  // among threads
};

// Enough sweeps to keep the threads busy, the large ones first.
template <class W>
std::vector<Sweep<W>> schedule(const Problem& problem, const Plan<W>& plan, int threads,
                               SweepRules rules) {
  const int64_t wanted = threads == 1 ? 1 : int64_t{threads} * 8, total = plan.live().size();
  std::vector<Sweep<W>> shared, alone;
  for (auto next = plan.live().first; next != plan.live().last;) {
    const auto group = plan.live_on((*next)->place.level, (*next)->place.image);
    next = group.last;
    const bool shares =
        rules.may_share_ring && worth_sharing_a_ring<typename Plan<W>::P>(problem, group);
    // Splitting a group's boxes packs some rows twice, so a shared ring splits its slices first.
    const int64_t share = divide_up((shares ? divide_up(wanted, 2) : wanted) * group.size(), total);
    int64_t parts = shares && rules.may_split_a_box ? slice_count(problem) : 1;
    const int64_t ranges = std::min(divide_up(share, parts), group.size());
    if (rules.may_split_a_box) parts = std::max(parts, share / ranges);
    for (int64_t range = 0; range < ranges; ++range) {
      for (int64_t part = 0; part < parts; ++part) {
        (shares ? shared : alone).push_back({group.part(range, ranges), shares, part, parts});
      }
    }
  }
  shared.insert(shared.end(), alone.begin(), alone.end());
  return shared;
}

// Splits `items`, each with `rows` rows, into even parts, and calls visit(item, top, bottom) for
// the rows of one part.
template <class Visit>
void for_each_in_part(int64_t items, int64_t rows, int64_t part, int64_t parts, Visit visit) {
  const int64_t unit = parts <= items ? rows : 1, units = items * (rows / unit);
  const int64_t first = split_point(units, part, parts) * unit;
  const int64_t last = split_point(units, part + 1, parts) * unit;
  for (int64_t item = first / rows; first < last && item * rows < last; ++item) {
    visit(item, std::max<int64_t>(first - item * rows, 0), std::min(last - item * rows, rows));
  }
}

template <class W, class Visit>
void for_each_slice(const Problem& problem, const Sweep<W>& sweep, Visit visit) {
  for_each_in_part(slice_count(problem), height_of(slice_at(problem, 0).cells), sweep.part,
                   sweep.parts, [&](int64_t index, int64_t top, int64_t bottom) {
                     Slice slice = slice_at(problem, index);
                     slice.cells.bottom = slice.cells.top + bottom;
                     slice.cells.top += top;
                     visit(slice);
                   });
}

// One thread's walk through sweeps.
template <class W>
class Sweeper {
 public:
  using P = typename Plan<W>::P;
  using Box = typename Plan<W>::Box;

  // One tile of one box, ready to be read.
  struct Step {
    const Box& box;
    const Box& next;  // the box that follows it, or itself
    const BoxTaps<W>& taps;
    const Slice& slice;
    const Rect& cells;
    const Source& source;
    const TensorKernels<P>& kernels;  // those that can read `source`
  };

  Sweeper(const Problem& problem, const Plan<W>& plan, const Toolkit<P>& toolkit)
      : problem_(problem), plan_(plan), toolkit_(toolkit) {}

  BoxTaps<W> taps(const Box& box) { return plan_.taps(box, spare_); }

  BoxTaps<W> taps(const Box& box, const Rect& pixels) {
    return plan_.taps(box, whole(problem_.crops), pixels, spare_);
  }

  // Leaves out the long boxes of a sum.
  template <class Visit>
  void run_shared(const Sweep<W>& sweep, Visit visit) {
    const RingShape shape = ring_shape(sweep.boxes);
    for_each_slice(problem_, sweep, [&](const Slice& slice) {
      const Source source = open(**sweep.boxes.first, slice, &shape);
      for (auto box = sweep.boxes.first; box != sweep.boxes.last; ++box) {
        if (is_long_sum(problem_, (*box)->footprint)) continue;
        const Box* const next = box + 1 != sweep.boxes.last ? box[1] : *box;
        run_tiles(**box, *next, taps(**box), slice, source, /*packed=*/true, visit);
      }
    });
  }

  template <class Visit>
  void run_alone(const Sweep<W>& sweep, const Box& box, const BoxTaps<W>& taps, Visit visit) {
    const Footprint& footprint = box.footprint;
    const RingShape shape{footprint.rect, height_of(footprint.rect)};
    const bool packs =
        problem_.mode != Mode::PositionSensitive && !read_in_place(problem_, box.place.level) &&
        footprint.pixels <= kGatherCost * footprint.taps && ring_fits<P>(shape, problem_);
    for_each_slice(problem_, sweep, [&](const Slice& slice) {
      const Source source = open(box, slice, packs ? &shape : nullptr);
      run_tiles(box, box, taps, slice, source, packs, visit);
    });
  }

 private:
  // In a ring of that shape, or without one, in place.
  Source open(const Box& box, const Slice& slice, const RingShape* shape) {
    const Array& array = problem_.levels[box.place.level].map;
    const View map = slice.of_map(array, box.place.image);
    const Planes planes = planes_of(problem_, slice, array);
    if (shape) return ring_.open(toolkit_.map, map, *shape, planes);
    Source source = map.source();
    source.cell_stride = planes.stride;
    return source;
  }

  template <class Visit>
  void run_tiles(const Box& box, const Box& next, const BoxTaps<W>& taps, const Slice& slice,
                 const Source& source, bool packed, Visit& visit) {
    if (packed) pack_rows(box, taps.rows, slice.cells);
    for_each_tile(slice.cells, [&](const Rect& cells) {
      visit(Step{box, next, taps, slice, cells, source, packed ? toolkit_.scratch : toolkit_.map});
    });
  }

  void pack_rows(const Box& box, const Runs<W>& rows, const Rect& cells) {
    if (problem_.mode == Mode::Max || !has(problem_, kSeparable)) {
      const Rect& rect = box.footprint.rect;
      for (int64_t row = rect.top; row < rect.bottom; ++row) ring_.need(row);
    } else {
      for (int64_t i = rows.starts[cells.top]; i < rows.starts[cells.bottom]; ++i) {
        ring_.need(rows.taps[i].index);
      }
    }
  }

  const Problem& problem_;
  const Plan<W>& plan_;
  const Toolkit<P>& toolkit_;
  TapTable<W> spare_;
  RowRing<P> ring_;
};

}  // namespace roi_ops::cpu
