// Reads one box of a Problem: which map it belongs to, and its axes.
#pragma once

#include "geometry/placement.h"
#include "geometry/quad.h"
#include "geometry/rotated.h"
#include "problem.h"

namespace roi_ops {

// Unused: its index is -1. Faulty: its index or level is a fraction, or out of range. Elsewhere:
// another of the CPU's paths writes it.
enum class BoxState { Live, Unused, NonFinite, Faulty, Elsewhere };

struct Placement {
  BoxState state;
  int level;
  int64_t image;
};

ROI_SHARED int coordinate_count(const Problem& problem) {
  const BoxForm form = problem.traits.form;
  if (form == BoxForm::Corners) return 8;
  if (form == BoxForm::Matrix) return 6;
  return form == BoxForm::CentreSizeAngle ? 5 : 2 * problem.dims;
}

ROI_SHARED bool has_quads(const Problem& problem) {
  return has(problem, kPhotos) && !has(problem, kSeparable);
}

// Which coordinate is an axis' first end; the second is `dims` further on.
ROI_SHARED int first_end(const Problem& problem, int axis) {
  return problem.traits.form == BoxForm::OutermostFirst ? axis - (3 - problem.dims) : kWidth - axis;
}

template <class P>
ROI_SHARED P coordinate(const Problem& problem, int64_t box, int which) {
  return static_cast<const P*>(
      problem.boxes)[box * problem.box_stride + which * problem.coordinate_stride];
}

// In integers, since most GPUs are slow at float64. A fraction or a huge value gives -2.
template <class T>
ROI_SHARED int64_t whole_number(T value) {
  return value == floor(value) && fabs(value) < T(1e18) ? static_cast<int64_t>(value) : -2;
}

ROI_SHARED int64_t value_for(const PerBox& values, int64_t box) {
  const int64_t at = box * values.stride;
  if (!values.data) return 0;
  switch (values.dtype) {
    case Dtype::Int32: return static_cast<const int32_t*>(values.data)[at];
    case Dtype::Int64: return static_cast<const int64_t*>(values.data)[at];
    case Dtype::Float32: return whole_number(static_cast<const float*>(values.data)[at]);
    default: return whole_number(static_cast<const double*>(values.data)[at]);
  }
}

// The level whose octave is nearest to the one that suits the box's area. Ties go to the finer, and
// a reversed box to the finest.
template <class P>
ROI_SHARED int level_by_area(const Problem& problem, int64_t box) {
  const P width = coordinate<P>(problem, box, 2) - coordinate<P>(problem, box, 0);
  const P height = coordinate<P>(problem, box, 3) - coordinate<P>(problem, box, 1);
  const P octaves = log2(sqrt(width * height) / static_cast<P>(problem.canonical_scale));
  const P wanted = floor(static_cast<P>(problem.canonical_octave) + octaves + P(1e-6));
  int best = 0;
  for (int level = 1; level < problem.level_count; ++level) {
    const int octave = problem.levels[level].octave, held = problem.levels[best].octave;
    const bool wants_coarser = 2 * wanted > static_cast<P>(octave + held);
    if (octave != held && wants_coarser == (octave > held)) best = level;
  }
  return best;
}

template <class T>
ROI_SHARED bool has_finite_coordinates(const Problem& problem, int64_t box) {
  T zero = 0;  // or NaN
  ROI_UNROLL
  for (int which = 0; which < 8; ++which)
    zero += which < coordinate_count(problem) ? 0 * coordinate<T>(problem, box, which) : 0;
  return zero == 0;
}

template <class P>
ROI_SHARED Placement place_box(const Problem& problem, int64_t box) {
  // Everything is read before anything is decided, so that a GPU waits for memory once.
  const int64_t image = value_for(problem.indices, box), level = value_for(problem.box_levels, box);
  const bool is_finite = problem.traits.form == BoxForm::Matrix
                             ? has_finite_coordinates<double>(problem, box)
                             : has_finite_coordinates<P>(problem, box);
  if (image != -1 &&
      (image < 0 || image >= problem.batch_size || level < 0 || level >= problem.level_count))
    return {BoxState::Faulty, 0, 0};
  if (image == -1) return {BoxState::Unused, 0, 0};
  if (!is_finite) return {BoxState::NonFinite, 0, 0};
  if (problem.is_image_list) return {BoxState::Live, static_cast<int>(image), 0};
  const int chosen =
      problem.canonical_scale > 0 ? level_by_area<P>(problem, box) : static_cast<int>(level);
  return {BoxState::Live, chosen, image};
}

template <class P>
ROI_SHARED P thresholded(P sum, P threshold) {
  return sum >= threshold ? P(1) : P(0);
}

// Adds no `fill` where nothing is missing, since it may be huge or NaN.
template <class P>
ROI_SHARED P with_fill(P sum, P fill, P missing) {
  return sum + (missing != 0 ? fill * missing : 0);
}

// Of an upright box, before they are scaled.
template <class P>
ROI_SHARED Ends<P> ends_of_box(const Problem& problem, int64_t box, const Level& level, int axis) {
  const int first = first_end(problem, axis);
  const P low = coordinate<P>(problem, box, first);
  const P high = coordinate<P>(problem, box, first + problem.dims);
  if (!problem.clip) return {low, high};
  const P length = static_cast<P>(level.map.side[axis]);
  return {clamped<P>(low, 0, length), clamped<P>(high, 0, length)};
}

// Along the height or the width of an upright box.
template <class P>
ROI_SHARED Span cells_of_box(const Problem& problem, int64_t box, const Level& level, int axis) {
  if (problem.fit == Fit::Stretch) return {0, problem.crops.side[axis]};
  const auto side = [&](int along) {
    const Ends<P> ends = ends_of_box<P>(problem, box, level, along);
    return static_cast<float>(ends.high) - static_cast<float>(ends.low);
  };
  const FittedCells used =
      fitted_cells(problem.fit, side(kHeight), side(kWidth), problem.crops.side + kHeight);
  return axis == kHeight ? used.rows : used.columns;
}

// The depth axis of a 2-D problem has one cell, which weighs pixel 0 by 1.
template <class N>
ROI_SHARED Axis<N> box_axis(const Problem& problem, int64_t box, const Level& level, int axis) {
  using P = Real<N>;
  if (axis < 3 - problem.dims) return plain_axis(Spacing::Even, /*length=*/1, N(0), N(0));
  const P scale = static_cast<P>(level.scale[axis]);
  const auto [low, high] = ends_of_box<P>(problem, box, level, axis);
  return make_axis<N>(problem.convention, Number<N>::low_end(low) * scale,
                      Number<N>::high_end(high) * scale, level.map.side[axis],
                      cells_of_box<P>(problem, box, level, axis), problem.sampling_ratio,
                      problem.filter);
}

// A box that is not separable. Engines know it by span_of, taps_per_cell and for_each_tap.
template <class P>
struct PointBox {
  bool is_quad;
  union {
    RotatedBox<P> rotated;
    Quad<P> quad;
  };
};

template <class P>
ROI_SHARED PointBox<P> point_box(const Problem& problem, int64_t box, const Level& level) {
  const int *lengths = level.map.side + kHeight, *cells = problem.crops.side + kHeight;
  P values[8];
  if (problem.traits.form == BoxForm::Matrix) {
    double matrix[6];
    ROI_UNROLL
    for (int which = 0; which < 6; ++which) matrix[which] = coordinate<double>(problem, box, which);
    corners_of_matrix(matrix, cells, values);
  } else {
    ROI_UNROLL
    for (int which = 0; which < 8; ++which)
      values[which] = which < coordinate_count(problem) ? coordinate<P>(problem, box, which) : 0;
  }
  PointBox<P> points;
  points.is_quad = has_quads(problem);
  if (points.is_quad) {
    const FittedCells used = fitted_cells_of_quad(problem.fit, values, cells);
    points.quad = make_quad(values, lengths, used, problem.sampling_ratio, problem.filter,
                            /*is_affine=*/problem.traits.form == BoxForm::Matrix);
  } else {
    const P scale = static_cast<P>(level.scale[kWidth]);
    points.rotated = make_rotated(values, scale, lengths, cells, problem.sampling_ratio);
  }
  return points;
}

// Of the whole box, or of the cells in a span of rows and one of columns.
template <class P, class... Cell>
ROI_SHARED Span span_of(const PointBox<P>& box, Along axis, Cell... cell) {
  return box.is_quad ? span_of(box.quad, axis, cell...) : span_of(box.rotated, axis, cell...);
}

template <class P>
ROI_SHARED double taps_per_cell(const PointBox<P>& box) {
  return box.is_quad ? taps_per_cell(box.quad) : taps_per_cell(box.rotated);
}

// Calls emit(y, x, weight) for a cell's taps; at least for those in the wanted rows and columns.
ROI_TAKES_CALLBACK
template <class P, class Emit>
ROI_SHARED void for_each_tap(const PointBox<P>& box, int row, int column, Span wanted_y,
                             Span wanted_x, Emit&& emit) {
  if (box.is_quad) return for_each_tap(box.quad, row, column, emit);
  for_each_tap(box.rotated, row, column, wanted_y, wanted_x, emit);
}

// Writes slopes[2 * axis + end] in the order of the box's own coordinates.
template <class S, class P>
ROI_SHARED void store_box_gradient(const Problem& problem, int64_t box, const S* slopes,
                                   P* result) {
  for (int axis = 3 - problem.dims; axis < 3; ++axis) {
    P* low = result + box * 2 * problem.dims + first_end(problem, axis);
    low[0] = static_cast<P>(slopes[2 * axis]);
    low[problem.dims] = static_cast<P>(slopes[2 * axis + 1]);
  }
}

}  // namespace roi_ops
