// The geometry of boxes on points, laid out for the vector kernels.
#pragma once

#include <utility>

#include "cpu/plan/tap_table.h"

namespace roi_ops::cpu {

template <class P>
Footprint point_footprint(const Problem& problem, const PointBox<P>& points) {
  const Span rows = span_of(points, Along::Height), columns = span_of(points, Along::Width);
  const Rect rect = rect_of(rows, columns);
  const double taps = taps_per_cell(points) * area_of(whole(problem.crops));
  Footprint footprint{};
  footprint.rect = rect;
  footprint.pixels = static_cast<float>(area_of(rect));
  footprint.taps = static_cast<float>(clamped(taps, 0., 1e30));
  footprint.is_long = taps_per_cell(points) > kLongestRun * kLongestRun;
  return footprint;
}

// Calls visit(cells) for the small rects of cells that may weigh `pixels`. Those only prune the
// search, so a pixel gets its terms in the same order in any window.
template <class Box, class Visit>
void for_cells_that_reach(const Box& box, Rect cells, const Rect& pixels, int most_rows,
                          int most_columns, Visit& visit) {
  const Span rows = span_of(box, Along::Height, rows_of(cells), columns_of(cells));
  const Span columns = span_of(box, Along::Width, rows_of(cells), columns_of(cells));
  if (!overlap(rect_of(rows, columns), pixels)) return;
  if (height_of(cells) <= most_rows && width_of(cells) <= most_columns) return visit(cells);
  Rect rest = cells;
  if (height_of(cells) * most_columns > width_of(cells) * most_rows) {
    rest.top = cells.bottom -= height_of(cells) / 2;
  } else {
    rest.left = cells.right -= width_of(cells) / 2;
  }
  for_cells_that_reach(box, cells, pixels, most_rows, most_columns, visit);
  for_cells_that_reach(box, rest, pixels, most_rows, most_columns, visit);
}

// A quad's samples, as if each were a cell. A cell with many of them can span many windows of the
// gradient, and each window should visit only its own.
template <class P>
struct QuadSamples {
  const Quad<P>& quad;

  Rect of_cells(const Rect& cells) const {
    const Rect used = intersection(cells, rect_of(quad.used.rows, quad.used.columns));
    const int count = quad.samples;
    return {used.top * count, used.bottom * count, used.left * count, used.right * count};
  }

  int cell_of(int64_t sample) const { return static_cast<int>(sample) / quad.samples; }
  int within_cell(int64_t sample) const { return static_cast<int>(sample) % quad.samples; }
  P down(int64_t row) const { return share_down(quad, cell_of(row), within_cell(row)); }
  P across(int64_t column) const {
    return share_across(quad, cell_of(column), within_cell(column));
  }
};

template <class P>
Span span_of(const QuadSamples<P>& samples, Along axis, Span rows, Span columns) {
  if (rows.empty() || columns.empty()) return {0, 0};
  return span_between(samples.quad, axis, samples.down(rows.begin), samples.down(rows.end - 1),
                      samples.across(columns.begin), samples.across(columns.end - 1));
}

// Calls emit(y, x, weight) for a cell's taps; at least for those within `pixels`.
template <class P, class Emit>
void for_each_tap_within(const PointBox<P>& box, int row, int column, const Rect& pixels,
                         Emit emit) {
  constexpr int kSide = 8;  // fewer samples are not worth a search
  if (!box.is_quad || box.quad.samples <= kSide)
    return for_each_tap(box, row, column, rows_of(pixels), columns_of(pixels), emit);
  const QuadSamples<P> samples{box.quad};
  const auto visit = [&](const Rect& some) {
    for (int64_t y = some.top; y < some.bottom; ++y) {
      for (int64_t x = some.left; x < some.right; ++x)
        for_each_tap_of_sample(box.quad, samples.down(y), samples.across(x), emit);
    }
  };
  const Rect all = samples.of_cells(in_row(row, column, column + 1));
  for_cells_that_reach(samples, all, pixels, kSide, kSide, visit);
}

constexpr int kMostMergedTaps = 256;  // of a cell

// The samples of a rotated box's cell share most of their pixels. Where several tiles of channels
// apply its taps, it pays to merge those, and to keep them.
template <class P>
bool merges_taps(const Problem& problem, const PointBox<P>& box) {
  return problem.crops.channels > kTileChannels && !box.is_quad &&
         taps_per_cell(box) <= kMostMergedTaps;
}

// Those within `pixels`. It returns their number, and needs room for one more than all.
template <class P>
int write_merged_taps(const RotatedBox<P>& box, int row, int column, const Rect& pixels,
                      Tap<P>* taps) {
  uint16_t latest[8][8] = {};  // the place of a tap, by the last bits of its pixel
  int count = 0;
  for_each_tap(box, row, column, {0, box.v.length}, {0, box.u.length}, [&](int y, int x, P weight) {
    const int64_t index = point_index(y, x);
    taps[count] = {index, 0};
    uint16_t& known = latest[y & 7][x & 7];
    const int place = taps[known].index == index ? known : count;
    known = static_cast<uint16_t>(place);
    taps[place].weight += weight;
    count += place == count;
  });
  const auto is_outside = [&](const Tap<P>& tap) {
    return !holds(pixels, row_of_point(tap.index), column_of_point(tap.index));
  };
  return static_cast<int>(std::remove_if(taps, taps + count, is_outside) - taps);
}

// Calls apply(runs, first, count) for the taps of some consecutive cells of a tile, at least for
// those within `pixels`. A cell may come in several such batches. Unless the plan has `kept` them,
// they are made on demand, because a large box has more of them than the map has pixels.
template <class P, class Apply>
void for_each_batch_of_points(const Problem& problem, const PointBox<P>& box, Runs<P> kept,
                              const Rect& cells, const Rect pixels, Apply apply) {
  if (kept.starts) {
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      const int64_t* const starts = kept.starts + row * problem.crops.side[kWidth] + cells.left;
      apply(Runs<P>{starts, kept.taps}, (row - cells.top) * width_of(cells), width_of(cells));
    }
    return;
  }
  constexpr int kBatch = 512;
  Tap<P> taps[2 * kBatch];
  int64_t starts[kTileCells + 1], first = 0, cell = 0;
  int count = 0;
  const auto flush = [&](int64_t next) {
    starts[0] = 0;
    starts[cell - first + 1] = std::exchange(count, 0);
    apply(Runs<P>{starts, taps}, first, cell - first + 1);
    first = next;
  };
  const bool merges = merges_taps(problem, box);
  for (int row = rows_of(cells).begin; row < cells.bottom; ++row) {
    for (int column = columns_of(cells).begin; column < cells.right; ++column, ++cell) {
      starts[cell - first] = count;
      if (merges) {
        count += write_merged_taps(box.rotated, row, column, pixels, taps + count);
      } else {
        // A cell is cut at the same places whatever came before it, so its sum keeps its bits.
        int64_t of_cell = 0;
        for_each_tap_within(box, row, column, pixels, [&](int y, int x, P weight) {
          if (!holds(pixels, y, x)) return;
          taps[count++] = {point_index(y, x), weight};
          if (++of_cell % kBatch == 0) flush(/*next=*/cell);
        });
      }
      if (count >= kBatch || cell + 1 == area_of(cells)) flush(/*next=*/cell + 1);
    }
  }
}

}  // namespace roi_ops::cpu
