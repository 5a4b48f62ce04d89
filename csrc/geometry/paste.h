// Which pixels of its image a pasted crop covers, and which of the crop's pixels each one weighs.
//
// The Problem of a paste has the images as its maps, and reads its crops.
#pragma once

#include "geometry/box.h"

namespace roi_ops {

struct PastedBox {
  int64_t number, image;
  Span covered[3];  // of the image; one is empty if it pastes nothing
  Span picture[3];  // the crop without the padding of a fit
  union {
    Ends<double> ends[3];  // counted from the first pixel that it covers
    double matrix[6];
  };
};

inline bool is_paste(const Problem& problem) {
  if (problem.convention != Convention::Affine) return problem.convention == Convention::Uncropped;
  return problem.fit == Fit::Stretch && !problem.filter.border && problem.sampling_ratio > 0;
}

// Float32 would lose digits of these.
inline bool pastes_in_double(const Problem& problem) {
  const auto is_wide = [](Dtype dtype) {
    return dtype != Dtype::Float32 && element_size(dtype) > 2;
  };
  return is_wide(problem.crops.dtype) || is_wide(problem.levels[0].map.dtype);
}

// Those in [low, high) and on the image.
ROI_SHARED Span whole_numbers(double low, double high, int length) {
  return {static_cast<int>(ceil(clamped<double>(low, 0, length))),
          static_cast<int>(ceil(clamped<double>(high, 0, length)))};
}

// It covers the pixels whose centres lie in it. B is the type of its coordinates.
template <class B>
ROI_SHARED void place_upright(const Problem& problem, const Level& level, PastedBox& box) {
  // To so long a box the whole image is one point, and shrinking it keeps that point.
  constexpr double kLongest = 1e30;
  ROI_KEEP_ROLLED
  for (int axis = 3 - problem.dims; axis < 3; ++axis) {
    const auto [low, high] = ends_of_box<B>(problem, box.number, level, axis);
    const Span covered = box.covered[axis] =
        whole_numbers(low - 0.5, high - 0.5, level.map.side[axis]);
    const double furthest = fmax(-low, high),
                 shrink = furthest > kLongest ? kLongest / furthest : 1;
    const double first = covered.begin;
    box.ends[axis] = {(low - first) * shrink, (high - first) * shrink};
    box.picture[axis] = cells_of_box<B>(problem, box.number, level, axis);
  }
}

// The positions along a side of the crop from which a warp's filter sees any pixel.
ROI_SHARED Ends<double> within_reach(const Problem& problem, int axis) {
  const double reach = radius_of(problem.filter.interpolation);
  return {-reach, problem.crops.side[axis] - 1 + reach};
}

// It covers the bounds of its crop, and a pixel more for the samples beside a pixel's centre.
ROI_SHARED void place_warp(const Problem& problem, const Level& level, PastedBox& box) {
  double* const m = box.matrix;
  ROI_UNROLL
  for (int which = 0; which < 6; ++which) m[which] = coordinate<double>(problem, box.number, which);
  const double inverse = inverse_determinant(m);
  const Ends<double> us = within_reach(problem, kWidth), vs = within_reach(problem, kHeight);
  ROI_KEEP_ROLLED
  for (int axis = kHeight; axis <= kWidth; ++axis) {
    const double per_u = (axis == kWidth ? m[4] : -m[3]) * inverse;
    const double per_v = (axis == kWidth ? -m[1] : m[0]) * inverse;
    const double u_one = per_u * (us.low - m[2]), u_other = per_u * (us.high - m[2]);
    const double v_one = per_v * (vs.low - m[5]), v_other = per_v * (vs.high - m[5]);
    box.covered[axis] =
        whole_numbers(fmin(u_one, u_other) + fmin(v_one, v_other) - 1,
                      fmax(u_one, u_other) + fmax(v_one, v_other) + 1, level.map.side[axis]);
    box.picture[axis] = {0, problem.crops.side[axis]};
  }
}

// For a box that is live. `level` holds its image. P is the type of the sums.
template <class P>
ROI_SHARED void place_paste(const Problem& problem, int64_t number, int64_t image,
                            const Level& level, PastedBox& box) {
  box.number = number;
  box.image = image;
  box.covered[kDepth] = box.picture[kDepth] = {0, 1};  // unless it has a depth
  box.ends[kDepth] = {0, 1};
  if (has_quads(problem)) return place_warp(problem, level, box);
  if (sizeof(P) == sizeof(double) && level.map.dtype == Dtype::Float64)
    return place_upright<P>(problem, level, box);
  place_upright<float>(problem, level, box);
}

// One axis of an upright box. Its cells are the covered pixels, and its map is the picture.
template <class P>
ROI_SHARED Axis<P> pasted_axis(const PastedBox& box, int axis, Filter filter) {
  const int length = box.picture[axis].end - box.picture[axis].begin;
  const P low = static_cast<P>(box.ends[axis].low), high = static_cast<P>(box.ends[axis].high);
  const bool centres_meet = high - low == static_cast<P>(length) && low == floor(low);
  if (centres_meet) filter.interpolation = Interpolation::Nearest;
  return uncropped_axis(low, high, length, /*cells=*/0, filter);
}

// The picture's pixels that a cell may weigh: at least one.
template <class P>
ROI_SHARED Span pasted_pixels(const Axis<P>& axis, int cell) {
  const auto [from, to] = pixels_of_cell(axis, cell);
  const P first = clamped<P>(from, 0, axis.limit - 1);
  return {static_cast<int>(first), static_cast<int>(clamped<P>(to, first + 1, axis.limit))};
}

// A cell's weights add up to about 1. The blend divides by their sum.
template <class P>
ROI_SHARED P pasted_weight(const Axis<P>& axis, int cell, Span pixels, int pixel) {
  if (pixels.end - pixels.begin == 1) return 1;
  return filter_weight_of(axis, cell, static_cast<P>(pixel)) * axis.inverse_width;
}

// Calls visit(y, x) with the position in the crop of each sample of a pixel of the image.
ROI_TAKES_CALLBACK
template <class P, class Visit>
ROI_SHARED void for_each_warped_sample(const Problem& problem, const PastedBox& box, int row,
                                       int column, Visit&& visit) {
  const double* const m = box.matrix;
  const int samples = problem.sampling_ratio, *const side = problem.crops.side;
  const P gap = 1 / static_cast<P>(samples);
  // With "nearest", a sample within rounding of a pixel's border takes the pixel after it.
  const auto position = [&](double exact, int length) {
    const bool is_nearest = problem.filter.interpolation == Interpolation::Nearest;
    const P slack = fmin(static_cast<P>(length) * (4 * kEpsilon<P>), P(0.25));
    return static_cast<P>(exact) + (is_nearest ? P(0.5) + slack : 0);
  };
  const auto beside_centre = [&](int nth) { return (static_cast<P>(nth) + P(0.5)) * gap - P(0.5); };
  ROI_KEEP_ROLLED
  for (int down = 0; down < samples; ++down) {
    ROI_KEEP_ROLLED
    for (int across = 0; across < samples; ++across) {
      const double y = static_cast<double>(row) + beside_centre(down);
      const double x = static_cast<double>(column) + beside_centre(across);
      const P u = position(m[0] * x + (m[1] * y + m[2]), side[kWidth]);
      const P v = position(m[3] * x + (m[4] * y + m[5]), side[kHeight]);
      visit(v, u);
    }
  }
}

}  // namespace roi_ops
