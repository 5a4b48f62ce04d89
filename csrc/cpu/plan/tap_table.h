// The geometry of boxes, laid out for the vector kernels.
#pragma once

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

// A float32 sum of more equal terms than this, one after the other, would lose digits.
constexpr int kLongestRun = 256;

// What a box reads.
struct Footprint {
  Rect rect;        // empty if nothing
  float pixels;     // in the box's own part of the map; in a volume, fewer than in `rect`
  float taps;       // summed over its cells
  int longest_run;  // of a cell along one axis
  // Its cells have very many taps. A sum's depth is then not folded into its rows, as the pairs
  // would outgrow the map.
  bool is_long;
};

template <class W>
class TapTable {
 public:
  // Where a box's runs begin among the starts.
  struct Entry {
    int64_t depth, rows, columns;
  };

  void clear() { start_count_ = tap_count_ = 0; }

  size_t bytes() const { return start_count_ * sizeof(int64_t) + tap_count_ * sizeof(Tap<W>); }

  size_t reserved_bytes() const { return starts_.bytes() + taps_.bytes(); }

  void reserve(const Problem& problem, int64_t boxes) {
    const int* side = problem.crops.side;
    const int64_t cells = boxes * (side[kDepth] + side[kHeight] + side[kWidth] + 3);
    starts_.keep_and_grow(start_count_, cells);
    taps_.keep_and_grow(tap_count_, 3 * cells);
  }

  // Valid until the next add.
  BoxTaps<W> operator[](const Entry& entry) const {
    const auto runs = [&](int64_t first) { return Runs<W>{starts_.data() + first, taps_.data()}; };
    return {runs(entry.depth), runs(entry.rows), runs(entry.columns)};
  }

  Entry add(const Problem& problem, int64_t box, int level, Footprint& footprint) {
    const Array& map = problem.levels[level].map;
    AxisSummary axes[3];
    for (int axis = 0; axis < 3; ++axis)
      axes[axis] = add_axis(problem, box, level, axis, {0, problem.crops.side[axis]}, kAllPixels);
    footprint = footprint_of(axes, problem, map.side[kHeight]);
    return entry_of(axes, problem, whole(problem.crops), map.side[kHeight],
                    /*folds=*/!footprint.is_long);
  }

  // Only for `cells`. Pixels beyond the slices, rows and columns that hold `pixels` are left out.
  Entry add_part(const Problem& problem, int64_t box, int level, const Rect& cells,
                 const Rect& pixels) {
    const int height = problem.levels[level].map.side[kHeight];
    AxisSummary axes[3];
    for (int axis = 0; axis < 3; ++axis) {
      axes[axis] =
          add_axis(problem, box, level, axis, span_on(axis, cells, problem.crops.side[kHeight]),
                   span_on(axis, pixels, height));
    }
    return entry_of(axes, problem, cells, height, /*folds=*/true);
  }

  // A run for each cell, from write(row, column, taps), which needs that much room and returns the
  // number of its taps.
  template <class Write>
  Entry add_points(const Rect& cells, int room, Write write) {
    const int64_t first = add_starts(area_of(cells));
    int64_t* start = starts_.data() + first;
    for (int row = 0; row < cells.bottom; ++row) {
      for (int column = 0; column < cells.right; ++column) {
        *start++ = tap_count_;
        taps_.keep_and_grow(tap_count_, room);
        tap_count_ += write(row, column, taps_.data() + tap_count_);
      }
    }
    *start = tap_count_;
    return {/*depth=*/first, /*rows=*/first, /*columns=*/first};
  }

 private:
  using N = typename Weight<W>::Number;
  static constexpr Span kAllPixels{0, kMaxMapSide};

  struct AxisSummary {
    int64_t first_start, taps, longest_run;
    Span pixels;
  };

  static Span span_on(int axis, const Rect& rect, int height) {
    if (axis == kWidth) return columns_of(rect);
    const int64_t first = rect.top / height, last = (rect.bottom - 1) / height;
    if (axis == kDepth) return {static_cast<int>(first), static_cast<int>(last + 1)};
    if (first < last) return {0, height};
    const int64_t above = first * height;
    return {static_cast<int>(rect.top - above), static_cast<int>(rect.bottom - above)};
  }

  static Footprint footprint_of(const AxisSummary* axes, const Problem& problem, int64_t height) {
    constexpr int64_t kFewPairs = 1 << 18, kFewPairsInARow = 16;
    const AxisSummary &z = axes[kDepth], &y = axes[kHeight], &x = axes[kWidth];
    Footprint footprint{};
    footprint.pixels = footprint.taps = 1;
    for (const AxisSummary& axis : {z, y, x}) {
      footprint.pixels *= static_cast<float>(std::max(axis.pixels.end - axis.pixels.begin, 0));
      footprint.taps *= static_cast<float>(axis.taps);
      footprint.longest_run = std::max(footprint.longest_run, static_cast<int>(axis.longest_run));
    }
    if (footprint.pixels > 0) {
      footprint.rect = {z.pixels.begin * height + y.pixels.begin,
                        (z.pixels.end - 1) * height + y.pixels.end, x.pixels.begin, x.pixels.end};
    }
    const int64_t most_pairs = std::max(kFewPairs, kFewPairsInARow * whole(problem.crops).bottom);
    footprint.is_long = std::max(z.longest_run * y.longest_run, x.longest_run) > kLongestRun ||
                        (problem.dims == 3 && 1.0 * z.taps * y.taps > most_pairs);
    return footprint;
  }

  Entry entry_of(const AxisSummary* axes, const Problem& problem, const Rect& cells, int height,
                 bool folds) {
    Entry entry{axes[kDepth].first_start, axes[kHeight].first_start, axes[kWidth].first_start};
    if (folds && problem.dims == 3 && problem.mode != Mode::Max)
      entry.rows = fold_depth_into_rows(entry, problem.crops, cells, height);
    return entry;
  }

  // Room for the runs of so many cells; those that are not wanted stay unwritten.
  int64_t add_starts(int64_t cells) {
    starts_.keep_and_grow(start_count_, cells + 1);
    start_count_ += cells + 1;
    return start_count_ - (cells + 1);
  }

  AxisSummary add_axis(const Problem& problem, int64_t box, int level, int which, Span cells,
                       Span pixels) {
    const Axis<N> axis = box_axis<N>(problem, box, problem.levels[level], which);
    AxisSummary summary{};
    summary.first_start = add_starts(problem.crops.side[which]);
    summary.pixels = {axis.length, 0};  // empty, so that any pixel widens it
    // With the commonest spacings as constants, the compiler takes their choice out of the loop.
    const auto add_sums_as = [&](Spacing spacing) ROI_INLINE_LAMBDA {
      Axis<N> known = axis;
      known.spacing = spacing;
      if (spacing == Spacing::Bins) known.samples = 2;
      add_cells(known, cells, pixels, /*of_maximum=*/false, summary);
    };
    const bool sums = problem.mode != Mode::Max;
    if (sums && axis.spacing == Spacing::Bins && axis.samples == 2) {
      add_sums_as(Spacing::Bins);
    } else if (sums && axis.spacing == Spacing::Even) {
      add_sums_as(Spacing::Even);
    } else if (sums && axis.spacing == Spacing::Pixels) {
      add_sums_as(Spacing::Pixels);
    } else if (sums && axis.spacing == Spacing::Filtered) {
      add_sums_as(Spacing::Filtered);
    } else {
      add_cells(axis, cells, pixels, /*of_maximum=*/!sums, summary);
    }
    return summary;
  }

  ROI_INLINE void add_cells(const Axis<N> axis, Span cells, Span wanted, bool of_maximum,
                            AxisSummary& summary) {
    int64_t* const starts = starts_.data() + summary.first_start;
    int64_t count = tap_count_, longest = 0;
    Span pixels = summary.pixels;
    for (int cell = cells.begin; cell < cells.end; ++cell) {
      const auto run = cell_run(axis, cell, wanted);
      starts[cell] = count;
      taps_.keep_and_grow(count,
                          std::min<int64_t>(2 * run.count, std::max(run.count, axis.length) + 2));
      Tap<W>* const first = taps_.data() + count;
      Tap<W>* end = first;
      const auto append = [&](int pixel, N weight) {
        end->index = pixel;
        end->weight = Weight<W>::from(weight);
        ++end;
      };
      if (!of_maximum) {
        for_each_tap(axis, cell, run, [&](int pixel, N weight) {
          if (pixel >= wanted.begin && pixel < wanted.end) append(pixel, weight);
        });
        if (end != first) {
          pixels.begin = std::min(pixels.begin, static_cast<int>(first->index));
          pixels.end = std::max(pixels.end, static_cast<int>(end[-1].index) + 1);
        }
      } else if constexpr (std::is_floating_point_v<N>) {
        for (int i = 0; i < run.count; ++i) {
          const auto sample = sample_from(position_of(sample_at(axis, cell, run, i)), axis.length);
          append(sample.inside ? sample.pixel : -1, sample.fraction);
          for_each_tap(sample, axis.length, [&](int pixel, N) { pixels.include(pixel); });
        }
      }
      longest = std::max<int64_t>(longest, end - first);
      count += end - first;
    }
    starts[cells.end] = count;
    summary.taps = count - tap_count_;
    summary.longest_run = longest;
    summary.pixels = pixels;
    tap_count_ = count;
  }

  int64_t fold_depth_into_rows(const Entry& entry, const Array& crops, const Rect& cells,
                               int64_t height) {
    const int64_t first = add_starts(whole(crops).bottom);
    int64_t* const starts = starts_.data();
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      const int64_t* const z = starts + entry.depth + row / crops.side[kHeight];
      const int64_t* const y = starts + entry.rows + row % crops.side[kHeight];
      starts[first + row] = tap_count_;
      taps_.keep_and_grow(tap_count_, (z[1] - z[0]) * (y[1] - y[0]));
      Tap<W>* const taps = taps_.data();
      for (int64_t d = z[0]; d < z[1]; ++d) {
        for (int64_t r = y[0]; r < y[1]; ++r) {
          taps[tap_count_++] = {taps[d].index * height + taps[r].index,
                                Weight<W>::product(taps[d].weight, taps[r].weight)};
        }
      }
    }
    starts[first + cells.bottom] = tap_count_;
    return first;
  }

  Growing<int64_t> starts_;
  Growing<Tap<W>> taps_;
  int64_t start_count_ = 0, tap_count_ = 0;
};

}  // namespace roi_ops::cpu
