// The geometry of boxes on points, laid out for the vector kernels.
#pragma once

#include <utility>

#include "cpu/plan/tap_table.h"

namespace roi_ops::cpu {

template <class P>
Footprint point_footprint(const Problem& problem, int64_t box, int level) {
  const PointBox<P> points = point_box<P>(problem, box, level);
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
          box, static_cast<int>(row), static_cast<int>(column), rows_of(pixels), columns_of(pixels),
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

// Calls visit(cells) for the small rects of cells that may weigh `pixels`. Those only prune the
// search, so a pixel gets its terms in the same order in any window.
template <class P, class Visit>
void for_cells_that_reach(const PointBox<P>& box, Rect cells, const Rect& pixels, int most_rows,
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

}  // namespace roi_ops::cpu
