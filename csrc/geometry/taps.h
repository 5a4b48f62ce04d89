// From samples to taps: the (pixel, weight) pairs that the engines apply. Sums see nothing but an
// axis' taps, however many a cell has; only maxima know of samples.
#pragma once

#include "geometry/axis.h"

namespace roi_ops {

// The one gate between geometry and memory. Weightless pixels stay out, so their NaN does too.
ROI_TAKES_CALLBACK
template <class N, class Emit>
ROI_SHARED void emit_tap(int pixel, N weight, int length, Emit&& emit) {
  if (pixel >= 0 && pixel < length && !Number<N>::is_zero(weight)) emit(pixel, weight);
}

// Calls emit(pixel, weight) for the one or two pixels of a sample.
template <class N, class Emit>
ROI_SHARED void for_each_tap(const Sample<N>& sample, int length, Emit&& emit) {
  if (!sample.inside) return;
  emit_tap(sample.pixel, sample.weight * (N(1) - sample.fraction), length, emit);
  emit_tap(sample.pixel + 1, sample.weight * sample.fraction, length, emit);
}

// Calls emit(pixel, weight) once for each pixel that a run of a cell weighs, in rising order.
template <class N, class Emit>
ROI_SHARED void for_each_tap(const Axis<N>& axis, int cell, Run<Real<N>> run, Emit&& emit) {
  const bool reversed = value_of(axis.step) < 0;
  int pixel = -3;
  N weight(0), next_weight(0);
  for (int i = 0; i < run.count; ++i) {
    const Sample<N> sample = sample_at(axis, cell, run, reversed ? run.count - 1 - i : i);
    if (run.count == 1) return for_each_tap(sample, axis.length, emit);
    if (!sample.inside) continue;
    if (sample.pixel > pixel) {
      const bool adjacent = sample.pixel == pixel + 1;
      emit_tap(pixel, weight, axis.length, emit);
      if (!adjacent) emit_tap(pixel + 1, next_weight, axis.length, emit);
      weight = adjacent ? next_weight : N(0);
      next_weight = N(0);
      pixel = sample.pixel;
    }
    weight = weight + sample.weight * (N(1) - sample.fraction);
    next_weight = next_weight + sample.weight * sample.fraction;
  }
  emit_tap(pixel, weight, axis.length, emit);
  emit_tap(pixel + 1, next_weight, axis.length, emit);
}

// No fewer than the taps of a run.
template <class N>
ROI_SHARED int most_taps_of_run(const Axis<N>& axis, Run<Real<N>> run) {
  const bool are_pixels = axis.spacing == Spacing::Pixels ||
                          axis.spacing == Spacing::CoveredPixels ||
                          axis.spacing == Spacing::Filtered;
  const int taps = are_pixels ? run.count : 2 * run.count;
  return taps < axis.length ? taps : axis.length;
}

// No fewer than those of all cells together, for any box whose axis is of this kind. Where bins
// grow with the box, only a few of them can weigh any one pixel. The rest covers rounding.
inline int64_t most_taps_of_axis(const Axis<float>& kind, int64_t cells, int sampling_ratio) {
  const int64_t length = kind.length, in_growing_bins = 3 * length + 24 * cells;
  const auto in_each_cell = [&](int taps) { return cells * (taps < length ? taps : length); };
  switch (kind.spacing) {
    case Spacing::Even:
    case Spacing::Nearest:
    case Spacing::Extrapolated:
    case Spacing::Mask: return in_each_cell(2);
    case Spacing::Bins: return sampling_ratio ? in_each_cell(2 * sampling_ratio) : in_growing_bins;
    case Spacing::Pixels:
    case Spacing::CoveredPixels:
    case Spacing::Integrated: return in_growing_bins;
    case Spacing::Filtered: break;
  }
  const Interpolation filter = kind.filter.interpolation;
  if (filter == Interpolation::Nearest) return cells;
  const int diameter = 2 * radius_of(filter);
  const bool widens = kind.filter.antialias || filter == Interpolation::Area;
  return in_each_cell(diameter + 3) + (widens ? (diameter + 1) * length : 0);
}

// In each cell, likewise.
inline bool has_two_taps_at_most(const Axis<float>& kind, int sampling_ratio) {
  if (kind.spacing != Spacing::Filtered) {
    Axis<float> longest = kind;
    longest.length = 1 << 24;
    return most_taps_of_axis(longest, /*cells=*/1, sampling_ratio) <= 2;
  }
  const Interpolation filter = kind.filter.interpolation;
  return filter == Interpolation::Nearest ||
         (filter == Interpolation::Linear && !kind.filter.antialias);
}

// Mode::Max keeps a sample as its position alone, with -1 for one outside the map.
template <class P>
ROI_SHARED P position_of(const Sample<P>& sample) {
  return sample.inside ? static_cast<P>(sample.pixel) + sample.fraction : P(-1);
}

template <class P>
ROI_SHARED Sample<P> sample_from(P position, int length) {
  if (!(position >= 0 && position <= static_cast<P>(length - 1))) return outside<P>();
  const int pixel = static_cast<int>(position);
  return after_pixel(pixel, position - static_cast<P>(pixel), P(1));
}

// Calls emit(z, y, x, weight) for the pixels around a position.
ROI_TAKES_CALLBACK
template <class P, class Emit>
ROI_SHARED void for_each_tap(const P* position, const int* side, Emit&& emit) {
  for_each_tap(sample_from(position[0], side[0]), side[0], [&](int z, P weight_z) {
    for_each_tap(sample_from(position[1], side[1]), side[1], [&](int y, P weight_y) {
      for_each_tap(sample_from(position[2], side[2]), side[2],
                   [&](int x, P weight_x) { emit(z, y, x, weight_z * weight_y * weight_x); });
    });
  });
}

}  // namespace roi_ops
