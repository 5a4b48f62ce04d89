// The conventions, one axis at a time: each turns a box's two scaled ends into an Axis.
//
// The order of operations is the peers' own and must be compiled without fused multiply-add: it
// decides on which side of the border a sample falls.
#pragma once

#include "geometry/axis.h"
#include "geometry/convention.h"

namespace roi_ops {

// From end to end, in coordinates normalised to the map.
template <class N, class P = Real<N>>
ROI_SHARED Axis<N> crop_axis(N a, N b, int length, int cells, Spacing spacing) {
  const P last = static_cast<P>(length - 1);
  const N start = cells > 1 ? a * last : (a + b) * P(0.5) * last;
  const N step = cells > 1 ? (b - a) * last / static_cast<P>(cells - 1) : N(0);
  Axis<N> axis = plain_axis(spacing, length, start, step);
  axis.limit = value_of(b) * last;
  const P size = (fabs(value_of(a)) + fabs(value_of(b))) * last;
  axis.slack = fmin(size * (4 * kEpsilon<P>), P(1) / 64);
  return axis;
}

template <class N, class P = Real<N>>
ROI_SHARED Axis<N> legacy_align_axis(N a, N b, int length, int cells, bool centres) {
  const P last = static_cast<P>(length > 1 ? length - 1 : 1);
  const N bin = (b - a) / static_cast<P>(cells);
  const N first = (centres ? a + bin * P(0.5) - N(P(0.5)) : a) / last;
  const N end = centres ? first + bin * static_cast<P>(cells - 1) / last : b / last;
  return crop_axis(first, end, length, cells, Spacing::Even);
}

template <class N, class P = Real<N>>
ROI_SHARED Axis<N> align_axis(N a, N b, int length, int cells, int sampling_ratio, bool aligned) {
  const N offset = aligned ? P(0.5) : P(0), start = a - offset, extent = (b - offset) - start;
  return bins(start, !aligned && value_of(extent) < 1 ? N(1) : extent, length, cells,
              sampling_ratio);
}

// `inclusive` is 1 if the box, and the map, hold their last pixel.
template <class N, class P = Real<N>>
ROI_SHARED Axis<N> pool_axis(N a, N b, int length, int cells, int inclusive) {
  const P start = round(value_of(a)),
          extent = round(value_of(b)) - start + static_cast<P>(inclusive);
  const P step = (extent > 1 ? extent : P(1)) / static_cast<P>(cells);
  Axis<N> axis = plain_axis(Spacing::Pixels, length, N(start), N(step));
  axis.limit = static_cast<P>(length - 1 + inclusive);
  return axis;
}

// The bins' ends are rounded, not the box's. A box without extent has no pixels.
template <class N, class P = Real<N>>
ROI_SHARED Axis<N> unrounded_pool_axis(N a, N b, int length, int cells) {
  Axis<N> axis = plain_axis(Spacing::CoveredPixels, length, a, (b - a) / static_cast<P>(cells));
  axis.limit = value_of(b) > value_of(a) ? static_cast<P>(length) : 0;
  return axis;
}

// From end to end of a box that includes its last pixel.
template <class N>
ROI_SHARED Axis<N> faster_rcnn_axis(N a, N b, int length, int cells) {
  const N extent = b - a + N(1);
  const N step =
      cells > 1 && value_of(extent) > 0 ? extent / static_cast<Real<N>>(cells - 1) : N(0);
  return plain_axis(Spacing::Extrapolated, length, a, step);
}

template <class N>
ROI_SHARED Axis<N> mask_axis(N a, N b, int length, Filter filter) {
  Axis<N> axis = plain_axis(Spacing::Mask, length, a, b - a);
  axis.filter = filter;
  return axis;
}

// Pixel j covers [j, j + 1), and only those that the box overlaps count.
template <class N, class P = Real<N>>
ROI_SHARED Axis<N> resized_axis(N a, N b, int length, Span used, Filter filter) {
  const int cells = used.end - used.begin;
  // An end that only rounding has carried off the map, as in a label of six decimals, is on its
  // edge.
  const P edge = static_cast<P>(length), slack = fmin(edge * P(0x1p-18), P(1) / 64);
  if (value_of(a) < 0 && value_of(a) >= -slack && value_of(b) > 0) a = N(0);
  if (value_of(b) > edge && value_of(b) - edge <= slack && value_of(a) < edge) b = N(edge);
  // To a box whose length would overflow, the map is one point, and a shorter box keeps that point.
  if (value_of(b - a) > kLargest<P> / 4) a = a * P(1.0 / 16), b = b * P(1.0 / 16);
  Axis<N> axis = plain_axis(Spacing::Filtered, length, a, (b - a) / static_cast<P>(cells));
  axis.filter = filter;
  axis.first_cell = static_cast<uint16_t>(used.begin);
  axis.end_cell = static_cast<uint16_t>(used.end);
  axis.end = value_of(b);
  axis.limit = ceil(axis.end);
  if (filter.interpolation == Interpolation::Nearest) {
    axis.extent = value_of(b - a);
  } else {
    axis.inverse_width = 1 / filter_width(filter, axis.step);
  }
  return axis;
}

// The reverse: the cells are an image's pixels, and the whole map fills a box among those.
template <class N, class P = Real<N>>
ROI_SHARED Axis<N> uncropped_axis(N a, N b, int length, int cells, Filter filter) {
  const N step = N(static_cast<P>(length)) / (b - a);
  Axis<N> axis = plain_axis(Spacing::Filtered, length, N(0) - a * step, step);
  axis.filter = filter;
  axis.is_uncropped = true;
  axis.end_cell = static_cast<uint16_t>(cells);
  axis.limit = static_cast<P>(length);
  if (filter.interpolation == Interpolation::Nearest) {
    axis.start = a;
    axis.extent = value_of(b - a);
  } else {
    axis.inverse_width = 1 / filter_width(filter, step);
  }
  return axis;
}

// `used` are the cells that the box fills: all of them, unless it is fitted.
template <class N>
ROI_SHARED Axis<N> make_axis(Convention convention, N a, N b, int length, Span used, int ratio,
                             Filter filter) {
  using C = Convention;
  const int cells = used.end;
  switch (convention) {
    case C::Crop: return crop_axis(a, b, length, cells, Spacing::Even);
    case C::CropNearest: return crop_axis(a, b, length, cells, Spacing::Nearest);
    case C::LegacyAlignCentres: return legacy_align_axis(a, b, length, cells, /*centres=*/true);
    case C::LegacyAlignCorners: return legacy_align_axis(a, b, length, cells, /*centres=*/false);
    case C::Aligned: return align_axis(a, b, length, cells, ratio, /*aligned=*/true);
    case C::Unaligned: return align_axis(a, b, length, cells, ratio, /*aligned=*/false);
    case C::Pool: return pool_axis(a, b, length, cells, /*inclusive=*/1);
    case C::PositionSensitivePool: return pool_axis(a, b, length, cells, /*inclusive=*/0);
    case C::FasterRcnn: return faster_rcnn_axis(a, b, length, cells);
    case C::MaskInBox: return mask_axis(a, b, length, filter);
    case C::Precise:
      return plain_axis(Spacing::Integrated, length, a, (b - a) / static_cast<Real<N>>(cells));
    case C::SizedBin: return bins(a, b, length, cells, ratio);
    case C::UnroundedPool: return unrounded_pool_axis(a, b, length, cells);
    case C::Resized: return resized_axis(a, b, length, used, filter);
    case C::Uncropped: return uncropped_axis(a, b, length, cells, filter);
    case C::Affine:
    case C::Quad:
    case C::Rotated: break;  // not separable
  }
  return {};
}

}  // namespace roi_ops
