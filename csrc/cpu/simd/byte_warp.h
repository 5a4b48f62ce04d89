// The kernel that samples bytes along a line through a quad, in fixed point.
//
// It first places all the points, in loops that the compiler vectorises, and then blends them.
#pragma once

#include "cpu/simd/bundle.h"
#include "cpu/simd/shorts.h"
#include "geometry/quad.h"

namespace roi_ops::cpu::ROI_ISA {

constexpr int32_t kAll = 1 << kPointBits;  // of a point's weight

ROI_INLINE int32_t as_point_weight(float weight) {
  return static_cast<int32_t>(weight * kAll + 0.5f);
}

// From the shares that the lower row, the right column and all four have in a point.
ROI_INLINE void set_weights(Squares& squares, int i, float lower, float right, float lower_right,
                            int32_t all) {
  const int32_t lower_right_weight = as_point_weight(lower_right);
  const int32_t upper_right_weight = as_point_weight(right) - lower_right_weight;
  const int32_t lower_weight = as_point_weight(lower);
  squares.upper[i] = pair_of(all - lower_weight - upper_right_weight, upper_right_weight);
  squares.lower[i] = pair_of(lower_weight - lower_right_weight, lower_right_weight);
}

// For points that all lie well inside the image.
template <bool kIsAffine>
ROI_INLINE void place_inside(const BytePlane plane, const QuadLine<float> line, const float* shares,
                             Span points, Squares& squares) {
  const int32_t row_stride = static_cast<int32_t>(plane.row_stride);
  for (int i = points.begin; i < points.end; ++i) {
    float y, x;
    line.position<kIsAffine>(shares[i], y, x);
    const int32_t row = static_cast<int32_t>(y), column = static_cast<int32_t>(x);
    const int32_t lower = as_point_weight(y - static_cast<float>(row));
    const int32_t right = as_point_weight(x - static_cast<float>(column));
    const int32_t lower_right = (lower * right + kAll / 2) >> kPointBits;
    squares.offset[i] = row * row_stride + column * plane.pixel_stride;
    // No weight is negative, so pairs of them add and subtract as one number.
    const int32_t lower_pair = (lower - lower_right) + (lower_right << 16);
    squares.lower[i] = lower_pair;
    squares.upper[i] = (kAll - right) + (right << 16) - lower_pair;
  }
}

// The two pixels of one axis that are nearest to a position, and their weights. Both may be 0.
struct NearestTwo {
  int32_t first;
  float of_second, of_both;

  ROI_INLINE NearestTwo(float position, int length, float margin) {
    const float p = clamped(position, -margin, static_cast<float>(length - 1) + margin);
    first = static_cast<int32_t>(p);
    first = first < 0 ? 0 : first;
    first = first > length - 2 ? length - 2 : first;
    const float beyond_first = p - static_cast<float>(first);
    of_second = triangle(beyond_first - 1);
    of_both = of_second + triangle(beyond_first);
  }

  // max(1 - |distance|, 0) without a comparison, which compilers vectorise poorly.
  static ROI_INLINE float triangle(float distance) {
    const float weight = 1 - fabs(distance);
    return 0.5f * (weight + fabs(weight));
  }
};

ROI_INLINE void place_anywhere(const BytePlane plane, const QuadLine<float> line,
                               const float* shares, Span points, bool border, Squares& squares) {
  const int32_t row_stride = static_cast<int32_t>(plane.row_stride);
  const float margin = border ? 0.f : 1.f;
  for (int i = points.begin; i < points.end; ++i) {
    float y, x;
    line.position(shares[i], y, x);
    const NearestTwo rows(y, plane.height, margin), columns(x, plane.width, margin);
    const int32_t all = as_point_weight(rows.of_both * columns.of_both);
    squares.offset[i] = rows.first * row_stride + columns.first * plane.pixel_stride;
    squares.missing[i] = kAll - all;
    set_weights(squares, i, rows.of_second * columns.of_both, rows.of_both * columns.of_second,
                rows.of_second * columns.of_second, all);
  }
}

constexpr int kStep = 2 * kLanes;  // between the points that are looked at to cut a line

// Some of the first `count` points, in whole vectors, that lie inside and above the last row.
ROI_INLINE Span points_inside(const BytePlane& plane, const BytePoints& points, int count) {
  const auto is_inside = [&](int i) ROI_INLINE_LAMBDA {
    return points.line->is_well_inside(points.shares[i], static_cast<float>(plane.height - 2),
                                       static_cast<float>(plane.width - 1));
  };
  Span inside{0, count};
  while (inside.begin < count && !is_inside(inside.begin)) inside.begin += kStep;
  while (inside.begin < inside.end && !is_inside(inside.end - 1)) inside.end -= kStep;
  return inside.begin < inside.end ? inside : Span{0, 0};
}

inline void sample_points(const BytePlane& plane, const BytePoints& points, const int32_t* fill,
                          int16_t* const* lines) {
  const QuadLine<float>& line = *points.line;
  const int count = (points.count + 7) / 8 * 8;
  Squares squares;
  squares.bytes_ahead = points.bytes_ahead;
  const Span inside = points_inside(plane, points, count);
  if (line.is_affine()) {
    place_inside<true>(plane, line, points.shares, inside, squares);
  } else {
    place_inside<false>(plane, line, points.shares, inside, squares);
  }
  const Span others[2] = {{0, inside.begin}, {inside.end, count}};
  int32_t furthest = 0;
  for (const Span& each : others) {
    place_anywhere(plane, line, points.shares, each, points.border, squares);
    for (int i = each.begin; i < each.end; ++i)
      furthest = squares.offset[i] > furthest ? squares.offset[i] : furthest;
  }
  bool has_fill = false;
  for (int channel = 0; channel < plane.channels; ++channel)
    has_fill |= fill[channel] && inside.end - inside.begin < count;
  for (int i = inside.begin; has_fill && i < inside.end; ++i) squares.missing[i] = 0;
  // Near the image's last byte, a vector's load would go beyond it.
  const int64_t in_a_row = int64_t{plane.width - 1} * plane.pixel_stride + plane.channels;
  if (furthest + 8 > (plane.height - 2) * plane.row_stride + in_a_row) {
    for (int i = 0; i < count; ++i) blend_square(plane, squares, i, has_fill, fill, lines);
    return;
  }
  with_count_up_to_4(plane.channels, [&](auto channels) {
    constexpr int kChannels = decltype(channels)::value;
    if (has_fill) return blend_squares<kChannels, true>(plane, squares, count, fill, lines);
    blend_squares<kChannels, false>(plane, squares, count, fill, lines);
  });
}

// Leaves out some of the points at either end that weigh no pixel.
ROI_INLINE Span points_near(const BytePlane& plane, const BytePoints& points) {
  // If two points lie beyond the same side of the image, so do all between them.
  const auto sides_beyond = [&](int i) ROI_INLINE_LAMBDA {
    float y, x;
    points.line->position(points.shares[i], y, x);
    return (y <= -1) + 2 * (y >= static_cast<float>(plane.height)) + 4 * (x <= -1) +
           8 * (x >= static_cast<float>(plane.width));
  };
  Span kept{0, points.count};
  if (points.border) return kept;
  const int first = sides_beyond(0), last = sides_beyond(points.count - 1);
  if (first & last) return {0, 0};
  while (first && kept.begin + kStep < kept.end && (first & sides_beyond(kept.begin + kStep - 1)))
    kept.begin += kStep;
  while (last && kept.begin < kept.end - kStep && (last & sides_beyond(kept.end - kStep)))
    kept.end -= kStep;
  return kept;
}

inline void warp_bytes(const BytePlane& plane, const BytePoints& points, const int32_t* fill,
                       int16_t* const* lines) {
  const Span kept = points_near(plane, points);
  if (kept.end - kept.begin == points.count) return sample_points(plane, points, fill, lines);
  BytePoints part = points;
  part.shares += kept.begin;
  part.count = kept.end - kept.begin;
  int16_t* parts_of_lines[kMostPhotoChannels];
  for (int channel = 0; channel < plane.channels; ++channel) {
    const int16_t value = static_cast<int16_t>(fill[channel] << kLevelBits);
    int16_t* const line = lines[channel];
    for (int i = 0; i < kept.begin; ++i) line[i] = value;
    for (int i = kept.end, end = points.count; i < end; ++i) line[i] = value;
    parts_of_lines[channel] = line + kept.begin;
  }
  if (part.count > 0) sample_points(plane, part, fill, parts_of_lines);
}

}  // namespace roi_ops::cpu::ROI_ISA
