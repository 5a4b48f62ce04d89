// Which cells of its crop a box is resampled to, if it keeps its aspect. The others have no taps.
//
// This is in float32 for every map, so that Python's `fitted_boxes` can name the same cells.
#pragma once

#include "geometry/axis.h"

namespace roi_ops {

struct FittedCells {
  Span rows, columns;
};

ROI_SHARED Span fitted_span(Fit fit, float side, float scale, int cells) {
  const float rounded = floor(side * scale + 0.5f);
  const int count = static_cast<int>(clamped(rounded, 1.f, static_cast<float>(cells)));
  const int first = fit == Fit::Centre ? (cells - count) / 2 : 0;
  return {first, first + count};
}

// `cells` are (y, x).
ROI_SHARED FittedCells fitted_cells(Fit fit, float height, float width, const int* cells) {
  if (fit == Fit::Stretch) return {{0, cells[0]}, {0, cells[1]}};
  const float down = static_cast<float>(cells[0]) / height;
  const float across = static_cast<float>(cells[1]) / width;
  const float scale = across < down ? across : down;
  return {fitted_span(fit, height, scale, cells[0]), fitted_span(fit, width, scale, cells[1])};
}

// `points` are x, y of each corner.
template <class P>
ROI_SHARED float edge_length(const P* points, int from, int to) {
  const float x = static_cast<float>(points[2 * to]) - static_cast<float>(points[2 * from]);
  const float y = static_cast<float>(points[2 * to + 1]) - static_cast<float>(points[2 * from + 1]);
  return sqrt(x * x + y * y);
}

// A quad's sides are the longer of each two opposite edges.
template <class P>
ROI_SHARED FittedCells fitted_cells_of_quad(Fit fit, const P* points, const int* cells) {
  const float height = fmax(edge_length(points, 0, 3), edge_length(points, 1, 2));
  const float width = fmax(edge_length(points, 0, 1), edge_length(points, 3, 2));
  return fitted_cells(fit, height, width, cells);
}

}  // namespace roi_ops
