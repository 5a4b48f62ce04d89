// What the paths of the backward pass share: one box's visit to one window.
//
// A large box touches many windows. Each visit takes only the cells that reach its own, so that
// together they cost about one pass over the box.
#pragma once

#include "cpu/paths/lines.h"
#include "cpu/plan/plan.h"

namespace roi_ops::cpu {

template <class P>
struct WindowVisit {
  const typename Plan<P>::Box& box;
  int64_t next_box;  // the number of the one that follows, whose gradient is fetched meanwhile
  const Slice& slice;
  const Sink<P>& sink;
};

// Some cells of the visiting box, from the crops' gradient or a tensor of its shape.
template <class P>
void load_for_visit(const TensorKernels<P>& kernels, const Array& array,
                    const WindowVisit<P>& visit, const Rect& cells, P* tile) {
  load_tile(kernels, visit.slice.of_crops(array, visit.box.number), cells, tile,
            bytes_between(array, visit.box.number, visit.next_box));
}

template <class P>
class GradientTile {
 public:
  GradientTile(const Problem& problem, const Toolkit<P>& toolkit)
      : crops_(problem.crops), kernels_(toolkit.crops) {}

  // Valid until the next call.
  const P* load(const WindowVisit<P>& visit, const Rect& cells) {
    P* const tile = tile_.get(area_of(cells) * pitch_for(visit.slice.channels));
    load_for_visit(kernels_, crops_, visit, cells, tile);
    return tile;
  }

 private:
  const Array& crops_;
  const TensorKernels<P>& kernels_;
  Scratch<P> tile_;
};

// The pixels [begin, end) that a cell weighs along one axis.
struct Reach {
  int64_t begin, end;
  bool meets(int64_t from, int64_t to) const { return begin < to && end > from; }
};

template <class P>
Reach reach_of(const Problem& problem, CellTaps<P> taps) {
  if (problem.mode != Mode::Max)
    return taps.empty() ? Reach{} : Reach{taps.first->index, taps.last[-1].index + 1};
  // A maximum's samples rise or fall, with those outside the map at either end.
  while (!taps.empty() && taps.first->index < 0) ++taps.first;
  while (!taps.empty() && taps.last[-1].index < 0) --taps.last;
  if (taps.empty()) return {};
  const int64_t one = taps.first->index, other = taps.last[-1].index;
  return {std::min(one, other), std::max(one, other) + 2};
}

template <class P>
Reach reach_of_row(const Problem& problem, const BoxTaps<P>& taps, int64_t row) {
  if (problem.mode != Mode::Max) return reach_of(problem, taps.rows.of(row));
  // A maximum keeps its depth apart from its rows.
  const int cell_rows = problem.crops.side[kHeight], height = problem.levels[0].map.side[kHeight];
  const Reach rows = reach_of(problem, taps.rows.of(row % cell_rows));
  if (problem.dims == 2) return rows;
  const Reach slices = reach_of(problem, taps.depth.of(row / cell_rows));
  return {slices.begin * height + rows.begin, (slices.end - 1) * height + rows.end};
}

// Calls add(cells) for the cells that reach the window, in at most `most_rows` rows at a time.
template <class P, class Add>
void for_rows_that_reach(const Problem& problem, const WindowVisit<P>& visit,
                         const BoxTaps<P>& taps, int64_t most_rows, Add add) {
  const Rect& footprint = visit.box.footprint.rect;
  const Rect& window = visit.sink.window;
  Rect cells = visit.slice.cells;
  const bool sticks_out = footprint.left < window.left || footprint.right > window.right;
  // A position-sensitive cell finds its sums by its place among the slice's columns.
  if (sticks_out && problem.mode != Mode::PositionSensitive) {
    const auto misses = [&](int64_t column) {
      return !reach_of(problem, taps.columns.of(column)).meets(window.left, window.right);
    };
    while (cells.left < cells.right && misses(cells.left)) ++cells.left;
    while (cells.left < cells.right && misses(cells.right - 1)) --cells.right;
    if (cells.left == cells.right) return;
  }
  const auto row_reaches = [&](int64_t row) {
    return reach_of_row(problem, taps, row).meets(window.top, window.bottom);
  };
  for_each_stretch(cells.top, cells.bottom, most_rows, row_reaches,
                   [&](int64_t top, int64_t bottom, bool reaches) {
                     if (reaches) add(Rect{top, bottom, cells.left, cells.right});
                   });
}

// The same, a tile of cells at a time.
template <class P, class Add>
void for_tiles_that_reach(const Problem& problem, const WindowVisit<P>& visit,
                          const BoxTaps<P>& taps, Add add) {
  for_rows_that_reach(problem, visit, taps, kTileCells,
                      [&](const Rect& rows) { for_each_tile(rows, add); });
}

}  // namespace roi_ops::cpu
