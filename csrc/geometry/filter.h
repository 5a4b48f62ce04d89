// The weight that a filter gives a pixel at some distance, and its sum over many pixels.
#pragma once

#include "geometry/convention.h"
#include "numbers.h"
#include "portability.h"

namespace roi_ops {

// NaN becomes `low`.
template <class P>
ROI_SHARED P clamped(P x, P low, P high) {
  return x > low ? (x < high ? x : high) : low;
}

// From the shares of weight that miss the map on two axes. It keeps an exact 0 or 1.
template <class P>
ROI_SHARED P missing_on_either(P one, P other) {
  return 1 - (1 - one) * (1 - other);
}

// Keys' parameter: Pillow's, and that of OpenCV and grid_sample.
constexpr double kSoftCubic = -0.5, kSharpCubic = -0.75;

ROI_SHARED int radius_of(Interpolation kind) { return kind == Interpolation::Cubic ? 2 : 1; }

template <class P>
ROI_SHARED P inner_cubic(P x, P a) {
  return ((a + 2) * x - (a + 3)) * x * x + 1;
}

template <class P>
ROI_SHARED P outer_cubic(P x, P a) {
  return (((x - 5) * x + 8) * x - 4) * a;
}

template <class P>
ROI_SHARED P filter_weight(Interpolation kind, P x, P a) {
  if (kind != Interpolation::Cubic) return x < 1 ? 1 - x : 0;
  return x < 1 ? inner_cubic(x, a) : x < 2 ? outer_cubic(x, a) : 0;
}

// Over pixels [from, to), for a filter at `centre` that is stretched by `width`, or 1 / `spacing`.
// Between its knots it is a cubic, whose sum over evenly spaced points follows from their mean and
// variance. So a box of any size takes the same time.
template <class P>
ROI_SHARED P filter_sum(Interpolation kind, P centre, P width, P spacing, P from, P to) {
  const int radius = radius_of(kind);
  const auto first_after = [&](int knot) {
    return clamped<P>(ceil(centre + static_cast<P>(knot) * width - P(0.5)), from, to);
  };
  P sum = 0, first = first_after(-radius);
  ROI_KEEP_ROLLED
  for (int knot = -radius; knot < radius; ++knot) {
    const P end = first_after(knot + 1), count = end - first, extent = count * spacing;
    const P x = fabs((first + count * P(0.5)) - centre) * spacing;
    const P curvature = radius == 1 ? 0 : knot == -1 || knot == 0 ? 9 * x - 5 : 5 - 3 * x;
    const P variance = (extent * extent - spacing * spacing) * P(1.0 / 12);
    if (count > 0)
      sum += count * (filter_weight(kind, x, P(kSoftCubic)) + curvature * variance / 2);
    first = end;
  }
  return sum;
}

}  // namespace roi_ops
