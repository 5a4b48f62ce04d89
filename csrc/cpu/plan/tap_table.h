// The geometry of boxes, laid out for the vector kernels.
#pragma once

#include <utility>
#include <vector>

#include "cpu/plan/views.h"
#include "geometry/box.h"

namespace roi_ops::cpu {

// W, the type of a table's weights, is P or Slopes<P>.
template <class W>
struct Weight {
  using Real = W;
  using Number = W;
  static W from(W weight) { return weight; }
  static W product(W depth, W row) { return depth * row; }
};

template <class P>
struct Weight<Slopes<P>> {
  using Real = P;
  using Number = Dual<P>;
  static Slopes<P> from(Dual<P> weight) { return {weight.value, weight.low, weight.high, 0, 0}; }
  static Slopes<P> product(Slopes<P> depth, Slopes<P> row) {
    return {depth.value * row.value, depth.value * row.low, depth.value * row.high,
            depth.low * row.value, depth.high * row.value};
  }
};

// What a box reads.
struct Footprint {
  Rect rect;     // empty if nothing
  float pixels;  // in the box's own part of the map; in a volume, fewer than in `rect`
  float taps;    // summed over its cells
};

template <class W>
class TapTable {
 public:
  // Where a box's runs begin among the starts.
  struct Entry {
    int64_t depth, rows, columns;
  };

  void clear() {
    starts_.clear();
    taps_.clear();
  }

  size_t bytes() const {
    return starts_.capacity() * sizeof(int64_t) + taps_.capacity() * sizeof(Tap<W>);
  }

  void reserve(const Problem& problem, int64_t boxes) {
    const int* side = problem.crops.side;
    const size_t cells = boxes * (side[kDepth] + side[kHeight] + side[kWidth] + 3);
    starts_.reserve(cells);
    taps_.reserve(3 * cells);
  }

  // Valid until the next add.
  BoxTaps<W> operator[](const Entry& entry) const {
    const auto runs = [&](int64_t first) { return Runs<W>{starts_.data() + first, taps_.data()}; };
    return {runs(entry.depth), runs(entry.rows), runs(entry.columns)};
  }

  Entry add(const Problem& problem, int64_t box, int level, Footprint& footprint) {
    int64_t first[3];
    Span spans[3];
    footprint.pixels = footprint.taps = 1;
    for (int axis = 0; axis < 3; ++axis) {
      first[axis] = static_cast<int64_t>(starts_.size());
      const size_t taps_before = taps_.size();
      spans[axis] =
          add_axis(problem, box_axis<N>(problem, box, level, axis), problem.crops.side[axis]);
      footprint.pixels *= static_cast<float>(std::max(spans[axis].end - spans[axis].begin, 0));
      footprint.taps *= static_cast<float>(taps_.size() - taps_before);
    }
    const int64_t height = problem.levels[level].map.side[kHeight];
    footprint.rect = {spans[kDepth].begin * height + spans[kHeight].begin,
                      (spans[kDepth].end - 1) * height + spans[kHeight].end, spans[kWidth].begin,
                      spans[kWidth].end};
    if (footprint.pixels == 0) footprint.rect = {};
    Entry entry{first[kDepth], first[kHeight], first[kWidth]};
    if (problem.dims == 3 && problem.mode != Mode::Max)
      fold_depth_into_rows(entry, problem, height);
    return entry;
  }

 private:
  using N = typename Weight<W>::Number;

  Span add_axis(const Problem& problem, const Axis<N> axis, int cells) {
    Span span{axis.length, 0};
    const auto weighs = [&](int pixel, N) { span.include(pixel); };
    const auto append = [&](int pixel, N weight) {
      Tap<W>& tap =
          taps_.emplace_back();  // a temporary would be read back wider than it was written
      tap.index = pixel;
      tap.weight = Weight<W>::from(weight);
    };
    for (int cell = 0; cell < cells; ++cell) {
      starts_.push_back(static_cast<int64_t>(taps_.size()));
      if (problem.mode != Mode::Max) {
        for_each_tap(axis, cell, [&](int pixel, N weight) {
          append(pixel, weight);
          weighs(pixel, weight);
        });
      } else if constexpr (std::is_floating_point_v<N>) {
        const Run<N> run = cell_run(axis, cell);
        for (int i = 0; i < run.count; ++i) {
          const auto sample = sample_from(position_of(sample_at(axis, cell, run, i)), axis.length);
          append(sample.inside ? sample.pixel : -1, sample.fraction);
          for_each_tap(sample, axis.length, weighs);
        }
      }
    }
    starts_.push_back(static_cast<int64_t>(taps_.size()));
    return span;
  }

  void fold_depth_into_rows(Entry& entry, const Problem& problem, int64_t height) {
    const int64_t first = static_cast<int64_t>(starts_.size());
    for (int64_t z = entry.depth; z < entry.depth + problem.crops.side[kDepth]; ++z) {
      for (int64_t y = entry.rows; y < entry.rows + problem.crops.side[kHeight]; ++y) {
        starts_.push_back(static_cast<int64_t>(taps_.size()));
        for (int64_t d = starts_[z]; d < starts_[z + 1]; ++d) {
          for (int64_t r = starts_[y]; r < starts_[y + 1]; ++r) {
            taps_.push_back({taps_[d].index * height + taps_[r].index,
                             Weight<W>::product(taps_[d].weight, taps_[r].weight)});
          }
        }
      }
    }
    starts_.push_back(static_cast<int64_t>(taps_.size()));
    entry.rows = first;
  }

  std::vector<int64_t> starts_;
  std::vector<Tap<W>> taps_;
};

template <class P>
Footprint point_footprint(const Problem& problem, int64_t box, int level) {
  const PointBox<P> points = point_box<P>(problem, box, level);
  const Span rows = span_of(points, true), columns = span_of(points, false);
  const Rect rect{rows.begin, rows.end, columns.begin, columns.end};
  const double taps = taps_per_cell(points) * area_of(whole(problem.crops));
  return {rect, static_cast<float>(area_of(rect)), static_cast<float>(clamped(taps, 0., 1e30))};
}

// Hands apply(points, count) the taps of the cells of a box on points that fall within `pixels`.
// They are made on demand, because a large box has more of them than the map has pixels.
template <class P, class Apply>
void for_each_batch_of_points(const PointBox<P>& box, const Rect& cells, const Rect pixels,
                              Apply apply) {
  constexpr int kBatch = 512;
  Point<P> points[2 * kBatch];
  int count = 0, cell = 0;
  for (int64_t row = cells.top; row < cells.bottom; ++row) {
    for (int64_t column = cells.left; column < cells.right; ++column, ++cell) {
      // A cell is cut at the same places whatever came before it, so that its sum keeps its bits.
      int64_t of_cell = 0;
      for_each_tap(
          box, static_cast<int>(row), static_cast<int>(column), [&](int y, int x, P weight) {
            if (y < pixels.top || y >= pixels.bottom || x < pixels.left || x >= pixels.right)
              return;
            points[count++] = {cell, y, x, weight};
            if (++of_cell % kBatch == 0) apply(points, std::exchange(count, 0));
          });
      if (count >= kBatch) apply(points, std::exchange(count, 0));
    }
  }
  if (count > 0) apply(points, count);
}

}  // namespace roi_ops::cpu
