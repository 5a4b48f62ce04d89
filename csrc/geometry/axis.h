// The sampling conventions, one axis at a time: a box's two ends become an Axis, each output cell
// of an Axis is a Run of samples, and each Sample blends two neighbouring pixels.
//
// The order of operations is the peers' own and must be compiled without fused multiply-add: it
// decides on which side of the border a sample falls. Comparisons are written so that NaN, which
// overflowing boxes produce, counts as outside.
#pragma once

#include <math.h>

#include "geometry/convention.h"
#include "geometry/dual.h"

namespace roi_ops {

template <class N>
struct Axis {
  Convention convention;
  int length;  // of the map
  N start;
  N step;        // from cell to cell; for Paste, the box's extent
  Real<N> end;   // Crop: no sample lies beyond it
  Real<N> grid;  // Align: samples in a cell; a real, as it may exceed every integer type
};

// Samples first, first + 1, ... of a cell. Those that cannot reach the map are left out.
template <class P>
struct Run {
  P first;
  int count;
};

// Weighs `pixel` by mass * (1 - fraction) and the next one by mass * fraction. Either may lie one
// past the border, where the map is zero.
template <class N>
struct Sample {
  bool inside;
  int pixel;
  N fraction;
  N mass;
};

template <class P>
ROI_SHARED P clamped(P x, P low, P high) {
  return x > low ? (x < high ? x : high) : low;
}

template <class N>
ROI_SHARED Sample<N> outside() {
  return {false, 0, N(0), N(0)};
}

// For a position >= 0. The last pixel is the far end of the last interval, so it has a slope.
template <class N>
ROI_SHARED Sample<N> blend_at(N position, int length, N mass) {
  if (length == 1) return {true, 0, N(0), mass};
  const int below = static_cast<int>(value_of(position));
  const int pixel = below < length - 2 ? below : length - 2;
  return {true, pixel, position - N(static_cast<Real<N>>(pixel)), mass};
}

// Crop: evenly spaced samples from end to end, in coordinates normalised to the map.

template <class N>
ROI_SHARED void set_crop(Axis<N>& axis, N a, N b, int cells) {
  using P = Real<N>;
  const P last = static_cast<P>(axis.length - 1);
  axis.start = cells > 1 ? a * last : (a + b) * P(0.5) * last;
  axis.step = cells > 1 ? (b - a) * last / static_cast<P>(cells - 1) : N(0);
  axis.end = value_of(b) * last;
}

template <class N>
ROI_SHARED void set_legacy_align(Axis<N>& axis, N a, N b, int cells) {
  using P = Real<N>;
  const P last = static_cast<P>(axis.length > 1 ? axis.length - 1 : 1);
  if (axis.convention == Convention::LegacyAlignCorners) {
    return set_crop(axis, a / last, b / last, cells);
  }
  const N spacing = (b - a) / static_cast<P>(cells);
  const N first = (a + spacing * P(0.5) - N(P(0.5))) / last;
  set_crop(axis, first, first + spacing * static_cast<P>(cells - 1) / last, cells);
}

template <class N>
ROI_SHARED Sample<N> crop_sample(const Axis<N>& axis, int cell) {
  using P = Real<N>;
  N position = axis.start + axis.step * static_cast<P>(cell);
  P& p = Number<N>::value(position);
  if (axis.convention == Convention::Crop || axis.convention == Convention::CropNearest) {
    const P step = value_of(axis.step);
    if ((step > 0 && p > axis.end) || (step < 0 && p < axis.end)) p = axis.end;
  }
  if (!(p >= 0 && p <= static_cast<P>(axis.length - 1))) return outside<N>();
  if (axis.convention != Convention::CropNearest) return blend_at(position, axis.length, N(1));
  return {true, static_cast<int>(round(p)), N(0), N(1)};
}

// Align: the mean of a grid of samples in each bin.

template <class N>
ROI_SHARED void set_bins(Axis<N>& axis, N start, N extent, int cells, int sampling_ratio) {
  using P = Real<N>;
  axis.start = start;
  axis.step = extent / static_cast<P>(cells);
  axis.grid = sampling_ratio > 0 ? static_cast<P>(sampling_ratio) : ceil(value_of(axis.step));
}

template <class N>
ROI_SHARED void set_align(Axis<N>& axis, N a, N b, int cells, int sampling_ratio) {
  using P = Real<N>;
  const N offset = axis.convention == Convention::Aligned ? P(0.5) : P(0);
  const N start = a - offset;
  N extent = (b - offset) - start;
  if (axis.convention == Convention::Unaligned && value_of(extent) < 1) extent = N(1);
  set_bins(axis, start, extent, cells, sampling_ratio);
}

template <class N>
ROI_SHARED N bin_start(const Axis<N>& axis, int cell) {
  return axis.start + axis.step * static_cast<Real<N>>(cell);
}

// Grids up to this size are walked whole.
constexpr int kSmallGrid = 8;

// The samples of a bin that may fall in [low, high], an interval no longer than `reach`. That
// bounds their number even where the box is so large that the interval's ends are lost to rounding.
template <class N, class P = Real<N>>
ROI_SHARED Run<P> align_run(const Axis<N>& axis, int cell, P low, P high, P reach) {
  if (!(axis.grid > 0)) return {0, 0};
  const P spacing = value_of(axis.step) / axis.grid;
  // Any other large grid comes from a sampling ratio, which has a limit.
  const bool adaptive = axis.grid > kSmallGrid && axis.grid == ceil(value_of(axis.step));
  if (!adaptive) return {0, static_cast<int>(axis.grid)};
  const P margin = 4;  // covers rounding, and keeps a zero-valued sample for Mode::Max
  const P origin = value_of(bin_start(axis, cell));
  const P first = clamped<P>(floor((low - origin) / spacing) - margin, 0, axis.grid);
  const P end = clamped<P>(ceil((high - origin) / spacing) + margin, 0, axis.grid);
  return {first, static_cast<int>(clamped<P>(end - first, 0, 2 * reach + 4 * margin))};
}

template <class N>
ROI_SHARED N align_position(const Axis<N>& axis, int cell, Real<N> sample) {
  return bin_start(axis, cell) + axis.step * (sample + Real<N>(0.5)) / axis.grid;
}

// Up to a pixel beyond the border the map repeats its edge; further out it is zero.
template <class N>
ROI_SHARED Sample<N> align_border(N position, int length, N mass) {
  using P = Real<N>;
  const P p = value_of(position), last = static_cast<P>(length - 1);
  if (!(p >= -1 && p <= static_cast<P>(length))) return outside<N>();
  return blend_at(p < 0 ? N(0) : p > last ? N(last) : position, length, mass);
}

// Pool: whole pixels.

template <class N>
ROI_SHARED void set_pool(Axis<N>& axis, Real<N> a, Real<N> b, int cells) {
  using P = Real<N>;
  const P extent = round(b) - round(a) + (axis.convention == Convention::Pool ? P(1) : P(0));
  axis.start = round(a);
  axis.step = (extent > 1 ? extent : P(1)) / static_cast<P>(cells);
}

template <class N, class P = Real<N>>
ROI_SHARED Run<P> pool_run(const Axis<N>& axis, int cell) {
  const P limit = static_cast<P>(axis.length - (axis.convention == Convention::Pool ? 0 : 1));
  const P start = value_of(axis.start), bin = value_of(axis.step);
  const P first = clamped<P>(start + floor(static_cast<P>(cell) * bin), 0, limit);
  const P end = clamped<P>(start + ceil(static_cast<P>(cell + 1) * bin), first, limit);
  return {first, static_cast<int>(end - first)};
}

// FasterRcnn: samples from end to end of a box that includes its last pixel.

template <class N>
ROI_SHARED void set_faster_rcnn(Axis<N>& axis, N a, N b, int cells) {
  const N extent = b - a + N(1);
  axis.start = a;
  axis.step = cells > 1 && value_of(extent) > 0 ? extent / static_cast<Real<N>>(cells - 1) : N(0);
}

template <class N>
ROI_SHARED Sample<N> faster_rcnn_sample(const Axis<N>& axis, int cell) {
  const N position = bin_start(axis, cell);
  const Real<N> p = value_of(position);
  if (!(p >= 0 && p < static_cast<Real<N>>(axis.length))) return outside<N>();
  return blend_at(position, axis.length, N(1));
}

// Paste: the cells are the image's pixels, and the map is the mask that fills the box.

template <class N>
ROI_SHARED Sample<N> paste_sample(const Axis<N>& axis, int cell) {
  using P = Real<N>;
  const P length = static_cast<P>(axis.length);
  const P along = (static_cast<P>(cell) + P(0.5) - value_of(axis.start)) / value_of(axis.step);
  const P p = along * length - P(0.5);
  if (!(p > -1 && p < length)) return outside<N>();
  return {true, static_cast<int>(floor(p)), N(p - floor(p)), N(1)};
}

// Precise: between two pixel centres the surface is linear, so its integral over that piece of a
// bin is one sample at the piece's middle.

template <class N, class P = Real<N>>
ROI_SHARED Run<P> precise_run(const Axis<N>& axis, int cell) {
  if (!(value_of(axis.step) > 0)) return {0, 0};
  const P length = static_cast<P>(axis.length);
  const P from = floor(value_of(bin_start(axis, cell)));
  const P to = ceil(value_of(bin_start(axis, cell + 1)));
  const P first = clamped<P>(from, -1, length);
  const P end = clamped<P>(to > from ? to : from + 1, first, length);
  return {first, static_cast<int>(end - first)};
}

template <class N>
ROI_SHARED Sample<N> precise_sample(const Axis<N>& axis, int cell, Real<N> pixel) {
  using P = Real<N>;
  const N from = bin_start(axis, cell), to = bin_start(axis, cell + 1);
  const N left = value_of(from) >= pixel ? from : N(pixel);
  const N right = value_of(to) <= pixel + 1 ? to : N(pixel + 1);
  const P width = value_of(to) - value_of(from);
  if (!(width - width == 0 && value_of(right) >= value_of(left))) return outside<N>();
  // A bin narrower than the spacing of floats is a point.
  const N mass = width > 0 ? (right - left) / (to - from) : N(1);
  return {true, static_cast<int>(pixel), ((left - N(pixel)) + (right - N(pixel))) * P(0.5), mass};
}

// The three steps, for any convention but Rotated.

template <class N>
ROI_SHARED Axis<N> make_axis(Convention convention, N a, N b, Real<N> scale, int length, int cells,
                             int sampling_ratio) {
  Axis<N> axis{convention, length, N(0), N(0), 0, 1};
  a = a * scale;
  b = b * scale;
  switch (convention) {
    case Convention::LegacyAlignCentres:
    case Convention::LegacyAlignCorners: set_legacy_align(axis, a, b, cells); break;
    case Convention::Aligned:
    case Convention::Unaligned: set_align(axis, a, b, cells, sampling_ratio); break;
    case Convention::Pool:
    case Convention::PositionSensitivePool: set_pool(axis, value_of(a), value_of(b), cells); break;
    case Convention::FasterRcnn: set_faster_rcnn(axis, a, b, cells); break;
    case Convention::Paste: set_bins(axis, a, b - a, 1, 1); break;
    case Convention::Precise: set_bins(axis, a, b - a, cells, 1); break;
    default: set_crop(axis, a, b, cells);
  }
  return axis;
}

template <class N, class P = Real<N>>
ROI_SHARED Run<P> cell_run(const Axis<N>& axis, int cell) {
  switch (axis.convention) {
    case Convention::Aligned:
    case Convention::Unaligned: {
      const P length = static_cast<P>(axis.length);
      return align_run(axis, cell, P(-1), length, length + 1);
    }
    case Convention::Pool:
    case Convention::PositionSensitivePool: return pool_run(axis, cell);
    case Convention::Precise: return precise_run(axis, cell);
    default: return {0, 1};
  }
}

// Positions rise with `nth`, or fall where the step is negative.
template <class N, class P = Real<N>>
ROI_SHARED Sample<N> sample_at(const Axis<N>& axis, int cell, Run<P> run, int nth) {
  switch (axis.convention) {
    case Convention::Aligned:
    case Convention::Unaligned:
      return align_border(align_position(axis, cell, run.first + static_cast<P>(nth)), axis.length,
                          N(1 / axis.grid));
    case Convention::Pool:
    case Convention::PositionSensitivePool:
      return {true, static_cast<int>(run.first) + nth, N(0), N(1 / static_cast<P>(run.count))};
    case Convention::FasterRcnn: return faster_rcnn_sample(axis, cell);
    case Convention::Paste: return paste_sample(axis, cell);
    case Convention::Precise: return precise_sample(axis, cell, run.first + static_cast<P>(nth));
    default: return crop_sample(axis, cell);
  }
}

}  // namespace roi_ops
