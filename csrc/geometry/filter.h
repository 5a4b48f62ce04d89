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

ROI_SHARED constexpr int radius_of(Interpolation kind) {
  return kind == Interpolation::Lanczos ? 3 : kind == Interpolation::Cubic ? 2 : 1;
}

template <class P>
ROI_SHARED P inner_cubic(P x, P a) {
  return ((a + 2) * x - (a + 3)) * x * x + 1;
}

template <class P>
ROI_SHARED P outer_cubic(P x, P a) {
  return (((x - 5) * x + 8) * x - 4) * a;
}

// Of the triangle or the cubic.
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

template <class P, class... Rest>
ROI_SHARED P polynomial(P x, double constant, Rest... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return static_cast<P>(constant);
  } else {
    return polynomial(x, higher...) * x + static_cast<P>(constant);
  }
}

// sinc(x) * sinc(x / 3), as its zeros times a polynomial that is fitted to the rest, within 6e-7 or
// 9e-14. A sine would not vectorise, would differ between devices, and would miss the zeros.
template <class P>
ROI_SHARED P lanczos(P x) {
  const P t = x * x, zeros = (1 - t) * (4 - t) * (9 - t) * (9 - t);
  const P rest =
      sizeof(P) == sizeof(float)
          ? polynomial(t, 3.0864179186879819e-3, -1.0971414409422423e-3, 1.8184235924296715e-4,
                       -1.8773070095761002e-5, 1.3485019384877215e-6, -6.9280713190512524e-8,
                       2.3669860280033675e-9, -4.0377998485272678e-11)
          : polynomial(t, 3.0864197530861447e-3, -1.0971675817737092e-3, 1.8190396938939509e-4,
                       -1.8828911211625277e-5, 1.3736849114603663e-6, -7.5580624531199023e-8,
                       3.2760159804862539e-9, -1.1534212204437515e-10, 3.3717506598326276e-12,
                       -8.2802671555910965e-14, 1.6856989575356299e-15, -2.6134484386833096e-17,
                       2.3017878811847567e-19);
  return x < 3 ? zeros * rest : 0;
}

// Over pixels [from, to), in a bounded number of groups. Two points with the mean and the variance
// of a group stand for it, which is exact for up to two pixels, and within rounding for more.
template <class P>
ROI_SHARED P lanczos_sum(P centre, P spacing, P from, P to) {
  constexpr int kGroups = sizeof(P) == sizeof(float) ? 48 : 768;
  const P in_a_group = ceil((to - from) * P(1.0 / kGroups));
  P sum = 0, first = from - centre;
  ROI_KEEP_ROLLED
  for (P left = to - from; left > 0 && left < P(kInfinity);
       left -= in_a_group, first += in_a_group) {
    const P count = fmin(in_a_group, left), extent = count * spacing;
    const P mean = (first + count * P(0.5)) * spacing;
    if (count == 1) {
      sum += lanczos(fabs(mean));
    } else {
      const P deviation = sqrt((extent * extent - spacing * spacing) * P(1.0 / 12));
      sum += count * P(0.5) * (lanczos(fabs(mean - deviation)) + lanczos(fabs(mean + deviation)));
    }
  }
  return sum;
}

// Of pixels [from, to) with a cell that is `width` wide.
template <class P>
ROI_SHARED P overlap_with_cell(P centre, P width, P from, P to) {
  const P half = width * P(0.5);
  return clamped(to - centre, -half, half) - clamped(from - centre, -half, half);
}

}  // namespace roi_ops
