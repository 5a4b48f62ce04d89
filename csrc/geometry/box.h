// Reads one box of a Problem: which map it belongs to, and its axes.
#pragma once

#include "geometry/rotated.h"
#include "problem.h"

namespace roi_ops {

enum class BoxState { Live, Padding, NonFinite, BadIndex, BadLevel, Fractional };

struct Placement {
  BoxState state;
  int level;
  int64_t image;
};

ROI_SHARED int coordinate_count(const Problem& problem) {
  return problem.convention == Convention::Rotated ? 5 : 2 * problem.dims;
}

// The column of the boxes that holds an axis' first end; the second is `dims` further on.
ROI_SHARED int low_end_column(const Problem& problem, int axis) {
  const bool outermost_first = problem.convention <= Convention::LegacyCrop;
  return outermost_first ? axis - (3 - problem.dims) : kWidth - axis;
}

template <class P>
ROI_SHARED P coordinate(const Problem& problem, int64_t box, int column) {
  return static_cast<const P*>(
      problem.boxes)[box * problem.box_stride + column * problem.coordinate_stride];
}

ROI_SHARED double column_value(const Column& column, int64_t box) {
  const int64_t at = box * column.stride;
  if (!column.data) return 0;
  switch (column.dtype) {
    case Dtype::Int32: return static_cast<const int32_t*>(column.data)[at];
    case Dtype::Int64: return static_cast<double>(static_cast<const int64_t*>(column.data)[at]);
    case Dtype::Float32: return static_cast<const float*>(column.data)[at];
    default: return static_cast<const double*>(column.data)[at];
  }
}

template <class P>
ROI_SHARED Placement place_box(const Problem& problem, int64_t box) {
  const double image = column_value(problem.indices, box);
  const double level = column_value(problem.box_levels, box);
  if (image == -1) return {BoxState::Padding, 0, 0};
  if (image != floor(image) || level != floor(level)) return {BoxState::Fractional, 0, 0};
  if (image < 0 || image >= static_cast<double>(problem.levels[0].map.count)) {
    return {BoxState::BadIndex, 0, 0};
  }
  if (level < 0 || level >= problem.level_count) return {BoxState::BadLevel, 0, 0};
  for (int column = 0; column < coordinate_count(problem); ++column) {
    const P value = coordinate<P>(problem, box, column);
    if (!(value - value == 0)) return {BoxState::NonFinite, 0, 0};
  }
  return {BoxState::Live, static_cast<int>(level), static_cast<int64_t>(image)};
}

// What a cell holds if it weighs no pixel; for byte crops, after the threshold.
template <class P>
ROI_SHARED P empty_value(const Problem& problem, BoxState state) {
  const P fill = static_cast<P>(problem.fill);
  if (problem.crops.dtype == Dtype::UInt8) {
    return state == BoxState::Live && fill >= static_cast<P>(problem.threshold);
  }
  if (state == BoxState::Live) return fill;
  return state == BoxState::NonFinite ? static_cast<P>(problem.invalid) : 0;
}

// The depth axis of a 2-D problem has one cell, which weighs pixel 0 by 1.
template <class N>
ROI_SHARED Axis<N> box_axis(const Problem& problem, int64_t box, int level, int axis) {
  using P = Real<N>;
  if (axis < 3 - problem.dims) return {Convention::Crop, 1, N(0), N(0), 0, 1};
  const int column = low_end_column(problem, axis);
  return make_axis<N>(problem.convention, Number<N>::low_end(coordinate<P>(problem, box, column)),
                      Number<N>::high_end(coordinate<P>(problem, box, column + problem.dims)),
                      static_cast<P>(problem.levels[level].scale[axis]),
                      problem.levels[level].map.side[axis], problem.crops.side[axis],
                      problem.sampling_ratio);
}

template <class P>
ROI_SHARED RotatedBox<P> rotated_box(const Problem& problem, int64_t box, int level) {
  P values[5];
  for (int column = 0; column < 5; ++column) values[column] = coordinate<P>(problem, box, column);
  const Level& at = problem.levels[level];
  return make_rotated(values, static_cast<P>(at.scale[kWidth]), at.map.side + kHeight,
                      problem.crops.side + kHeight, problem.sampling_ratio);
}

// Writes slopes[2 * axis + end] in the order of the box's own columns.
template <class S, class P>
ROI_SHARED void store_box_gradient(const Problem& problem, int64_t box, const S* slopes,
                                   P* result) {
  for (int axis = 3 - problem.dims; axis < 3; ++axis) {
    P* low = result + box * 2 * problem.dims + low_end_column(problem, axis);
    low[0] = static_cast<P>(slopes[2 * axis]);
    low[problem.dims] = static_cast<P>(slopes[2 * axis + 1]);
  }
}

}  // namespace roi_ops
