// The geometry of boxes on points, laid out for the vector kernels.
#pragma once

#include <utility>

#include "cpu/plan/tap_table.h"

namespace roi_ops::cpu {

template <class P>
Footprint point_footprint(const Problem& problem, int64_t box, int level) {
  const PointBox<P> points = point_box<P>(problem, box, problem.levels[level]);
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
      for_each_tap_within(
          box, static_cast<int>(row), static_cast<int>(column), pixels,
          [&](int y, int x, P weight) {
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
