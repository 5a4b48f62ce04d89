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

// Calls visit(sample) for those of `find_run()`. That is asked again for each sample, and so need
// not be kept in a GPU's registers meanwhile.
ROI_TAKES_CALLBACK
template <class N, class Find, class Visit>
ROI_SHARED void walk_samples(const Axis<N>& axis, int cell, Find find_run, Visit visit) {
  ROI_KEEP_ROLLED
  for (int i = 0;; ++i) {
    const auto run = find_run();
    if (i >= run.count) return;
    visit(sample_at(axis, cell, run, i));
  }
}

template <class N, class Visit>
ROI_SHARED void walk_samples(const Axis<N>& axis, int cell, Visit visit) {
  walk_samples(axis, cell, [run = cell_run(axis, cell)] { return run; }, visit);
}

// Like for_each_tap, but with a single call of `emit` in the code and no merging, so that three of
// these nest without growing large.
ROI_TAKES_CALLBACK
template <class N, class Emit, class... Find>
ROI_SHARED void walk_taps(const Axis<N>& axis, int cell, Emit emit, Find... find_run) {
  walk_samples(axis, cell, find_run..., [&](const Sample<N>& sample) {
    ROI_KEEP_ROLLED
    for (int next = 0; next < 2 && sample.inside; ++next) {
      const N share = next ? sample.fraction : N(1) - sample.fraction;
      emit_tap(sample.pixel + next, sample.weight * share, axis.length, emit);
    }
  });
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
