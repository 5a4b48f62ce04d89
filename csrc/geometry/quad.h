// Four corners, and the homography that takes the unit square to them. Its taps do not separate.
//
// Corners are kept in homogeneous form, each with a positive weight. A position is then their
// bilinear blend over that of the weights, in which nothing cancels however thin the quad is.
#pragma once

#include "geometry/fit.h"
#include "geometry/taps.h"

namespace roi_ops {

template <class P>
struct Projective {
  P y, x, w;
};

template <class P>
ROI_SHARED Projective<P> between(Projective<P> a, Projective<P> b, P along) {
  const P rest = 1 - along;
  return {rest * a.y + along * b.y, rest * a.x + along * b.x, rest * a.w + along * b.w};
}

template <class P>
struct Quad {
  Projective<P> corners[4];  // clockwise from the crop's top left, which they are relative to
  P origin_y, origin_x;      // that corner; see origin_of
  int height, width;         // of the map
  FittedCells used;          // the cells that it fills
  int samples;               // along each side of a cell; none unless the quad is convex
  Filter filter;
};

// The first corner on one axis, moved so that the floor of a position is the first pixel it reads.
// `corners` are two apart.
//
// "nearest" also moves it by the most that rounding can take from a position. A sample on a pixel's
// border then always takes the pixel after it.
template <class P>
ROI_SHARED P origin_of(const P* corners, Interpolation kind) {
  const P first = corners[0];
  if (kind != Interpolation::Nearest) return first - P(0.5);
  const P extent =
      fmax(fmax(fabs(corners[2] - first), fabs(corners[4] - first)), fabs(corners[6] - first));
  return first + fmin((4 * extent + fabs(first)) * kEpsilon<P>, P(0.25));
}

// Whether, on one axis and but for rounding, the centre of every cell is that of a pixel. `corners`
// are two apart.
template <class P>
ROI_SHARED bool lands_on_pixels(const P* corners, FittedCells used) {
  const P rows = static_cast<P>(used.rows.end - used.rows.begin);
  const P columns = static_cast<P>(used.columns.end - used.columns.begin);
  const P across = rint((corners[2] - corners[0]) / columns);
  const P down = rint((corners[6] - corners[0]) / rows);
  const P to_first_pixel = (across + down - 1) * P(0.5);
  const P origin = rint(corners[0] + to_first_pixel) - to_first_pixel;
  P error = 0, largest = 0;
  ROI_UNROLL
  for (int k = 0; k < 4; ++k) {
    const P exact = origin + (k == 1 || k == 2 ? across * columns : 0) + (k >= 2 ? down * rows : 0);
    error += fabs(corners[2 * k] - exact);
    largest = fmax(largest, fabs(corners[2 * k]));
  }
  return error <= fmin(largest * (4 * kEpsilon<P>), P(1) / 64);
}

// NaN if the matrix is singular but for its rounding.
ROI_SHARED double inverse_determinant(const double* matrix) {
  const double one = matrix[0] * matrix[4], other = matrix[1] * matrix[3];
  return fabs(one - other) > (fabs(one) + fabs(other)) * kEpsilon<float> ? 1 / (one - other) : kNan;
}

// Where the corners of a crop come from, if `matrix` takes the image to it. As in OpenCV, pixel j
// lies at j there. A singular matrix gives NaN.
template <class P>
ROI_SHARED void corners_of_matrix(const double* matrix, const int* cells, P* points) {
  const double a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  const double inverse = inverse_determinant(matrix);
  ROI_UNROLL
  for (int k = 0; k < 4; ++k) {
    const double x = (k == 1 || k == 2 ? cells[1] : 0) - 0.5 - matrix[2];
    const double y = (k >= 2 ? cells[0] : 0) - 0.5 - matrix[5];
    points[2 * k] = static_cast<P>((d * x - b * y) * inverse + 0.5);
    points[2 * k + 1] = static_cast<P>((a * y - c * x) * inverse + 0.5);
  }
}

// `points` are x, y of each corner; `lengths` are (y, x). An affine quad has no perspective,
// whatever rounding has done to its corners.
template <class P>
ROI_SHARED Quad<P> make_quad(const P* points, const int* lengths, FittedCells used, int samples,
                             Filter filter, bool is_affine = false) {
  P turns[4], largest = 0;  // twice the area of the triangle at each corner
  ROI_UNROLL
  for (int k = 0; k < 4; ++k) {
    const P* const at = points + 2 * k;
    const P* const next = points + (2 * k + 2) % 8;
    const P* const last = points + (2 * k + 6) % 8;
    turns[k] = (next[0] - at[0]) * (last[1] - at[1]) - (next[1] - at[1]) * (last[0] - at[0]);
    largest = fabs(turns[k]) > fabs(largest) ? turns[k] : largest;
  }
  // A copy, so that rounding gives no weight to a neighbour.
  if (samples == 1 && lands_on_pixels(points, used) && lands_on_pixels(points + 1, used))
    filter.interpolation = Interpolation::Nearest;
  Quad<P> quad{};
  quad.origin_y = origin_of(points + 1, filter.interpolation);
  quad.origin_x = origin_of(points, filter.interpolation);
  quad.height = lengths[0];
  quad.width = lengths[1];
  quad.used = used;
  quad.samples = samples;
  quad.filter = filter;
  ROI_UNROLL
  for (int k = 0; k < 4; ++k) {
    const bool is_finite = fabs(points[2 * k]) < P(1e38) && fabs(points[2 * k + 1]) < P(1e38);
    const P w = is_affine ? P(is_finite) : turns[(k + 2) % 4] / largest;
    quad.corners[k] = {w * (points[2 * k + 1] - points[1]), w * (points[2 * k] - points[0]), w};
    if (!(w > 0)) quad.samples = 0;
  }
  return quad;
}

// How far along a side, which fills `cells`, a sample lies.
template <class P>
ROI_SHARED P share_of(const Quad<P>& quad, int cell, int sample, Span cells) {
  const P within = (static_cast<P>(sample) + P(0.5)) / static_cast<P>(quad.samples);
  return (static_cast<P>(cell - cells.begin) + within) / static_cast<P>(cells.end - cells.begin);
}

template <class P>
ROI_SHARED P share_down(const Quad<P>& quad, int row, int sample) {
  return share_of(quad, row, sample, quad.used.rows);
}

template <class P>
ROI_SHARED P share_across(const Quad<P>& quad, int column, int sample) {
  return share_of(quad, column, sample, quad.used.columns);
}

// The line through the quad that is a share `v` of the way down.
template <class P>
struct QuadLine {
  Projective<P> left, right;
  P origin_y, origin_x;

  QuadLine() = default;
  ROI_SHARED QuadLine(const Quad<P>& quad, P v)
      : left(between(quad.corners[0], quad.corners[3], v)),
        right(between(quad.corners[1], quad.corners[2], v)),
        origin_y(quad.origin_y),
        origin_x(quad.origin_x) {}

  // Then every point's weight rounds to exactly 1, so a kernel may spare the division.
  ROI_SHARED bool is_affine() const { return left.w == 1 && right.w == 1; }

  template <bool kIsAffine = false>
  ROI_SHARED void position(P u, P& y, P& x) const {
    const Projective<P> point = between(left, right, u);
    const P inverse = kIsAffine ? 1 : 1 / point.w;
    y = origin_y + point.y * inverse;
    x = origin_x + point.x * inverse;
  }

  // Between 0 and the limits, with room for rounding. Then so is each point between two that are.
  ROI_SHARED bool is_well_inside(P u, P bottom, P right_edge) const {
    const P slack = P(1e-5) * (fabs(origin_y) + fabs(origin_x) + bottom + right_edge);
    P y, x;
    position(u, y, x);
    return y > slack && y < bottom - slack && x > slack && x < right_edge - slack;
  }
};

// Holds every pixel that is weighed from a rectangle of the unit square.
template <class P>
ROI_SHARED Span span_between(const Quad<P>& quad, Along axis, P top, P bottom, P left, P right) {
  if (quad.samples == 0) return {0, 0};
  const bool vertical = axis == Along::Height;
  const P origin = vertical ? quad.origin_y : quad.origin_x;
  const P length = static_cast<P>(vertical ? quad.height : quad.width);
  P low = kInfinity, high = -kInfinity, size = 0;
  ROI_UNROLL
  for (int k = 0; k < 4; ++k) {
    P y, x;
    QuadLine<P>(quad, k / 2 ? bottom : top).position(k % 2 ? right : left, y, x);
    low = fmin(low, vertical ? y : x);
    high = fmax(high, vertical ? y : x);
    size += fabs((vertical ? quad.corners[k].y : quad.corners[k].x) / quad.corners[k].w);
  }
  const P reach = 3 + (size + fabs(origin)) * P(1e-5);  // the filter's, and rounding
  const P least = quad.filter.border ? 1 : 0, begin = clamped<P>(low - reach, 0, length - least);
  return {static_cast<int>(begin),
          static_cast<int>(clamped<P>(high + reach + 1, begin + least, length))};
}

template <class P>
ROI_SHARED Span span_of(const Quad<P>& quad, Along axis) {
  return span_between(quad, axis, P(0), P(1), P(0), P(1));
}

template <class P>
ROI_SHARED Span span_of(const Quad<P>& quad, Along axis, Span rows, Span columns) {
  const int last = quad.samples - 1;
  rows = rows.within(quad.used.rows);
  columns = columns.within(quad.used.columns);
  if (rows.empty() || columns.empty()) return {0, 0};
  return span_between(quad, axis, share_down(quad, rows.begin, 0),
                      share_down(quad, rows.end - 1, last), share_across(quad, columns.begin, 0),
                      share_across(quad, columns.end - 1, last));
}

ROI_SHARED constexpr int taps_per_sample(Interpolation kind) {
  return kind == Interpolation::Nearest ? 1 : 2 * radius_of(kind);
}

template <class P>
ROI_SHARED double taps_per_cell(const Quad<P>& quad) {
  const double along = quad.samples * taps_per_sample(quad.filter.interpolation);
  return along * along;
}

// Further from the map, a position has no other taps than there.
template <class P>
ROI_SHARED P near_the_map(Filter filter, P position, int length) {
  const P margin = filter.border && filter.interpolation != Interpolation::Cubic ? 0 : 2;
  return clamped<P>(position, -margin, static_cast<P>(length - 1) + margin);
}

// The pixels of a position on one axis, as grid_sample reads them. They may lie off the map.
template <class P>
struct PointTaps {
  Filter filter;
  int length;
  P position;
  int first;

  ROI_SHARED PointTaps(Filter filter_, P given, int length_)
      : filter(filter_),
        length(length_),
        position(near_the_map(filter, given, length)),
        first(static_cast<int>(floor(position)) + 1 - radius_of(filter.interpolation)) {}

  ROI_SHARED int count() const { return taps_per_sample(filter.interpolation); }

  ROI_SHARED int nearest_on_map(int nth) const { return clamped(first + nth, 0, length - 1); }

  ROI_SHARED bool is_on_map(int nth) const {
    return filter.border || static_cast<unsigned>(first + nth) < static_cast<unsigned>(length);
  }

  ROI_SHARED P weight(int nth) const {
    if (filter.interpolation == Interpolation::Nearest) return 1;
    const P distance = fabs(position - static_cast<P>(first + nth));
    return filter_weight(filter.interpolation, distance, P(kSharpCubic));
  }

  // The share of the weight that falls on no pixel: exactly 0 or 1 where it is none or all.
  ROI_SHARED P missing_share() const {
    P beyond = 0, within = 0;
    for (int nth = 0; nth < count(); ++nth) {
      within += is_on_map(nth) ? weight(nth) : 0;
      beyond += is_on_map(nth) ? 0 : weight(nth);
    }
    return within == 0 ? 1 : beyond;
  }
};

ROI_TAKES_CALLBACK
template <class P, class Emit>
ROI_SHARED void for_each_tap(Filter filter, P position, int length, Emit&& emit) {
  const PointTaps<P> taps(filter, position, length);
  ROI_KEEP_ROLLED
  for (int nth = 0; nth < taps.count(); ++nth) {
    if (taps.is_on_map(nth)) emit_tap(taps.nearest_on_map(nth), taps.weight(nth), length, emit);
  }
}

// The share of a cell's weight that falls on no pixel.
template <class P>
ROI_SHARED P missing_share(const Quad<P>& quad, int row, int column) {
  if (quad.samples == 0 || !quad.used.rows.holds(row) || !quad.used.columns.holds(column)) return 1;
  P sum = 0;
  ROI_KEEP_ROLLED
  for (int n = 0; n < quad.samples * quad.samples; ++n) {
    P y, x;
    QuadLine<P>(quad, share_down(quad, row, n / quad.samples))
        .position(share_across(quad, column, n % quad.samples), y, x);
    sum += missing_on_either(PointTaps<P>(quad.filter, y, quad.height).missing_share(),
                             PointTaps<P>(quad.filter, x, quad.width).missing_share());
  }
  return sum / static_cast<P>(quad.samples * quad.samples);
}

// Calls emit(y, x, weight) for each pixel of the sample at these shares of the quad's sides.
ROI_TAKES_CALLBACK
template <class P, class Emit>
ROI_SHARED void for_each_tap_of_sample(const Quad<P>& quad, P down, P across, Emit&& emit) {
  P y, x;
  QuadLine<P>(quad, down).position(across, y, x);
  for_each_tap(quad.filter, y, quad.height, [&](int pixel_y, P weight_y) {
    const P share = weight_y / static_cast<P>(quad.samples * quad.samples);
    for_each_tap(quad.filter, x, quad.width,
                 [&](int pixel_x, P weight_x) { emit(pixel_y, pixel_x, share * weight_x); });
  });
}

// The same for each sample of a cell.
ROI_TAKES_CALLBACK
template <class P, class Emit>
ROI_SHARED void for_each_tap(const Quad<P>& quad, int row, int column, Emit&& emit) {
  const bool is_used = quad.used.rows.holds(row) && quad.used.columns.holds(column);
  const int count = is_used ? quad.samples * quad.samples : 0;
  ROI_KEEP_ROLLED
  for (int n = 0; n < count; ++n) {
    for_each_tap_of_sample(quad, share_down(quad, row, n / quad.samples),
                           share_across(quad, column, n % quad.samples), emit);
  }
}

}  // namespace roi_ops
