// Rotated boxes: bins in the box's own frame. Their taps do not separate by axis.
#pragma once

#include "geometry/taps.h"

namespace roi_ops {

template <class P>
struct RotatedBox {
  Axis<P> u, v;  // along the box's width and height; `length` is the map's width and height
  P centre_x, centre_y, sine, cosine;
};

template <class P>
ROI_SHARED void set_sine_and_cosine(P degrees, P& sine, P& cosine) {
  constexpr double kPi = 3.14159265358979323846;
  const P radians = static_cast<P>(fmod(double{degrees}, 360.0) * kPi / 180);
#if defined(__CUDA_ARCH__)
  // Unlike sin and cos, this needs no stack for reducing large arguments.
  double wide_sine, wide_cosine;
  sincospi(radians / kPi, &wide_sine, &wide_cosine);
  sine = static_cast<P>(wide_sine);
  cosine = static_cast<P>(wide_cosine);
#else
  sine = sin(radians);
  cosine = cos(radians);
#endif
}

// `box` is centre x, centre y, width, height and degrees; `lengths` and `cells` are (y, x).
template <class P>
ROI_SHARED RotatedBox<P> make_rotated(const P* box, P scale, const int* lengths, const int* cells,
                                      int sampling_ratio) {
  RotatedBox<P> rotated{};
  const P width = box[2] * scale, height = box[3] * scale;
  rotated.v = bins(-height / 2, height, lengths[0], cells[0], sampling_ratio);
  rotated.u = bins(-width / 2, width, lengths[1], cells[1], sampling_ratio);
  rotated.centre_x = box[0] * scale - P(0.5);
  rotated.centre_y = box[1] * scale - P(0.5);
  set_sine_and_cosine(box[4], rotated.sine, rotated.cosine);
  return rotated;
}

// Holds every pixel, on one axis of the map, that is weighed by the samples
// within some half sides of (u, v).
template <class P>
ROI_SHARED Span span_around(const RotatedBox<P>& box, Along axis, P u, P v, P half_u, P half_v) {
  const bool vertical = axis == Along::Height;
  const P along_u = vertical ? -box.sine : box.cosine, along_v = vertical ? box.cosine : box.sine;
  const P middle = vertical ? box.centre_y : box.centre_x;
  const P centre = middle + u * along_u + v * along_v;
  const P rounding = (fabs(box.u.start) + fabs(box.v.start) + fabs(middle)) * P(1e-5);
  const P reach = fabs(half_u * along_u) + fabs(half_v * along_v) + 1 + rounding;
  const P length = static_cast<P>(vertical ? box.v.length : box.u.length);
  const P begin = clamped<P>(centre - reach, 0, length);
  return {static_cast<int>(begin), static_cast<int>(clamped<P>(centre + reach + 1, begin, length))};
}

template <class P>
ROI_SHARED Span span_of(const RotatedBox<P>& box, Along axis) {
  return span_around(box, axis, P(0), P(0), box.u.start, box.v.start);
}

template <class P>
ROI_SHARED Span span_of(const RotatedBox<P>& box, Along axis, Span rows, Span columns) {
  const P half_u = box.u.step * static_cast<P>(columns.end - columns.begin) / 2;
  const P half_v = box.v.step * static_cast<P>(rows.end - rows.begin) / 2;
  return span_around(box, axis, bin_start(box.u, columns.begin) + half_u,
                     bin_start(box.v, rows.begin) + half_v, half_u, half_v);
}

template <class P>
ROI_SHARED double taps_per_cell(const RotatedBox<P>& box) {
  return 4.0 * box.u.samples * box.v.samples;
}

// Narrows [low, high] to the u for which offset + u * slope lies within reach of some pixels.
template <class P>
ROI_SHARED void keep_near(P offset, P slope, Span pixels, P& low, P& high) {
  const P before = static_cast<P>(pixels.begin - 2), after = static_cast<P>(pixels.end + 1);
  if (fabs(slope) < P(1e-3)) return;  // the other axis does the narrowing
  const P one = (before - offset) / slope, other = (after - offset) / slope;
  low = fmax(low, fmin(one, other));
  high = fmin(high, fmax(one, other));
}

template <class P>
ROI_SHARED Run<P> rotated_run(const Axis<P>& axis, int cell, P low, P high, P reach) {
  if (axis.samples > kFewSamples && axis.step > 1)
    return samples_between(axis, cell, low, high, reach);
  return align_run(axis, cell, low, high, reach);
}

// Where rounding moves a sample by more than its spare ones, a formula narrows alike in every pass
// only to the whole map. A search then narrows further.
template <class P>
ROI_SHARED bool has_exact_positions(const RotatedBox<P>& box) {
  const P size = fabs(box.u.start) + fabs(box.v.start) + fabs(box.centre_x) + fabs(box.centre_y);
  return size < P(1 << 20);
}

// The interval that some pixels cover on the box's v axis.
template <class P>
ROI_SHARED Ends<P> shadow_on_v(const RotatedBox<P>& box, Span y, Span x) {
  const P half_x = static_cast<P>(x.end - x.begin + 1) / 2,
          half_y = static_cast<P>(y.end - y.begin + 1) / 2;
  const P middle = (static_cast<P>(x.begin - 1) + half_x - box.centre_x) * box.sine +
                   (static_cast<P>(y.begin - 1) + half_y - box.centre_y) * box.cosine;
  const P radius = half_x * fabs(box.sine) + half_y * fabs(box.cosine);
  return {middle - radius, middle + radius};
}

// Those of some samples whose position lies in [low, high]. Rounded positions too only rise or
// fall.
template <class P, class Position>
ROI_SHARED Span searched(Span samples, P low, P high, Position at) {
  if (samples.empty()) return samples;
  const bool rises = at(samples.begin) <= at(samples.end - 1);
  const auto first_beyond = [&](P limit) {
    int before = samples.begin;
    for (int after = samples.end; before < after;) {
      const int middle = (before + after) / 2;
      if ((at(middle) < limit) == rises)
        before = middle + 1;
      else
        after = middle;
    }
    return before;
  };
  return {first_beyond(rises ? low : high), first_beyond(rises ? high : low)};
}

// Calls emit(y, x, weight) for each pixel of each sample of a cell. It may leave out those beyond
// the wanted rows and columns of the map.
ROI_TAKES_CALLBACK
template <class P, class Emit>
ROI_SHARED void for_each_tap(const RotatedBox<P>& box, int row, int column, Span wanted_y,
                             Span wanted_x, Emit&& emit) {
  const int height = box.v.length, width = box.u.length;
  const bool searches = !has_exact_positions(box);
  const Span near_y = searches ? Span{0, height} : wanted_y,
             near_x = searches ? Span{0, width} : wanted_x;
  const Ends<P> shadow = shadow_on_v(box, near_y, near_x);
  const P diagonal = static_cast<P>(height + width + 6);
  const Run<P> rows = rotated_run(box.v, row, shadow.low, shadow.high, diagonal);
  const auto v_at = [&](int i) {
    return align_position(box.v, row, rows.first + static_cast<P>(i));
  };
  Span some_rows{0, rows.count};
  if (searches) {
    const Ends<P> own = shadow_on_v(box, wanted_y, wanted_x);
    const P slack = 2 + (fabs(box.centre_x) + fabs(box.centre_y) + diagonal) * (8 * kEpsilon<P>);
    some_rows = searched(some_rows, own.low - slack, own.high + slack, v_at);
  }
  const P weight = 1 / (box.v.samples * box.u.samples);
  for (int i = some_rows.begin; i < some_rows.end; ++i) {
    const P v = v_at(i);
    P low = -kInfinity, high = kInfinity;
    if (box.u.samples > kFewSamples) {
      keep_near(v * box.sine + box.centre_x, box.cosine, near_x, low, high);
      keep_near(v * box.cosine + box.centre_y, -box.sine, near_y, low, high);
    }
    const Run<P> columns = rotated_run(box.u, column, low, high, diagonal);
    const auto u_at = [&](int j) {
      return align_position(box.u, column, columns.first + static_cast<P>(j));
    };
    const auto y_at = [&](int j) { return v * box.cosine - u_at(j) * box.sine + box.centre_y; };
    const auto x_at = [&](int j) { return v * box.sine + u_at(j) * box.cosine + box.centre_x; };
    Span some{0, columns.count};
    if (searches) {
      some = searched(some, static_cast<P>(wanted_y.begin - 2), static_cast<P>(wanted_y.end + 2),
                      y_at);
      some = searched(some, static_cast<P>(wanted_x.begin - 2), static_cast<P>(wanted_x.end + 2),
                      x_at);
    }
    for (int j = some.begin; j < some.end; ++j) {
      const P y = y_at(j), x = x_at(j);
      const Sample<P> across = align_border(x, width, P(1));
      for_each_tap(align_border(y, height, weight), height, [&](int pixel_y, P weight_y) {
        for_each_tap(across, width,
                     [&](int pixel_x, P weight_x) { emit(pixel_y, pixel_x, weight_y * weight_x); });
      });
    }
  }
}

}  // namespace roi_ops
