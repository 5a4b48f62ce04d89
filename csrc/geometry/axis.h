// One axis of a box: each of its cells is a Run of samples, and each Sample blends two neighbouring
// pixels. Comparisons are written so that NaN, which overflowing boxes produce, counts as outside.
#pragma once

#include <cstdint>

#include "geometry/dual.h"
#include "geometry/filter.h"

namespace roi_ops {

// How an axis' cells get their samples.
enum class Spacing : unsigned char {
  Even,
  Nearest,
  Bins,
  Pixels,
  CoveredPixels,
  Extrapolated,
  Mask,
  Integrated,
  Filtered
};

template <class N>
struct Axis {
  Spacing spacing;
  Filter filter;      // if Filtered or Mask
  bool is_uncropped;  // if Filtered: the cells are an image's pixels, and the map is the crop
  int length;         // of the map
  N start;            // if Filtered and uncropped with "nearest", among the cells
  N step;             // from cell to cell; if Mask, the box's extent
  Real<N> limit;      // Even, Nearest, Filtered and the Pixels: no sample lies beyond it
  union {
    Real<N> samples;        // Bins: in a cell, which may exceed every integer
    Real<N> slack;          // Even and Nearest: how far rounding may carry a sample off the map
    Real<N> inverse_width;  // Filtered: of the filter
    Real<N> extent;         // Filtered with "nearest", which has no width: of the box
  };
  Real<N> end;                    // Filtered, unless uncropped: of the box, which `limit` rounds up
  uint16_t first_cell, end_cell;  // Filtered: the others have no samples
};

// Without a filter or a limit.
template <class N>
ROI_SHARED Axis<N> plain_axis(Spacing spacing, int length, N start, N step) {
  Axis<N> axis{};
  axis.spacing = spacing;
  axis.length = length;
  axis.start = start;
  axis.step = step;
  return axis;
}

// One of the two axes of a plane.
enum class Along { Height, Width };

template <class P>
struct Ends {
  P low, high;
};

// Pixels, or cells, [begin, end) of one axis.
struct Span {
  int begin, end;

  ROI_SHARED bool empty() const { return end <= begin; }
  ROI_SHARED bool holds(int pixel) const { return pixel >= begin && pixel < end; }
  ROI_SHARED Span within(Span other) const {
    return {begin > other.begin ? begin : other.begin, end < other.end ? end : other.end};
  }

  ROI_SHARED void include(int pixel) {
    if (pixel < begin) begin = pixel;
    if (pixel >= end) end = pixel + 1;
  }
};

// Samples first, first + 1, ... of a cell. Those that cannot reach the map are left out.
template <class P>
struct Run {
  P first;
  int count;
  P weight = 1;  // of each, if Pixels. If Filtered, their normaliser, or 0 for a lone one
};

// Weighs `pixel` by weight * (1 - fraction) and the next one by weight * fraction. Either may lie
// one past the border, where the map is zero.
template <class N>
struct Sample {
  bool inside;
  int pixel;
  N fraction;
  N weight;
};

template <class N>
ROI_SHARED Sample<N> outside() {
  return {};
}

template <class N>
ROI_SHARED Sample<N> after_pixel(int pixel, N fraction, N weight) {
  return {/*inside=*/true, pixel, fraction, weight};
}

template <class N>
ROI_SHARED Sample<N> on_pixel(int pixel, N weight) {
  return after_pixel(pixel, N(0), weight);
}

// For a position >= 0. The last pixel is the far end of the last interval, so it has a slope.
template <class N>
ROI_SHARED Sample<N> blend_at(N position, int length, N weight) {
  if (length == 1) return on_pixel(0, weight);
  const int below = static_cast<int>(value_of(position));
  const int pixel = below < length - 2 ? below : length - 2;
  return after_pixel(pixel, position - N(static_cast<Real<N>>(pixel)), weight);
}

template <class N>
ROI_SHARED N bin_start(const Axis<N>& axis, int cell) {
  return axis.start + axis.step * static_cast<Real<N>>(cell);
}

// Holds every pixel that a cell weighs, if its samples lie within its bin. NaN gives the whole map.
template <class P>
ROI_SHARED Span span_around_bin(const Axis<P>& axis, int cell) {
  const P one = bin_start(axis, cell), other = bin_start(axis, cell + 1);
  const P slack = P(1.5) + (fabs(axis.start) + fabs(one) + fabs(other)) * P(1e-6);
  const P length = static_cast<P>(axis.length);
  return {static_cast<int>(clamped<P>(fmin(one, other) - slack, 0, length)),
          static_cast<int>(-clamped<P>(-(fmax(one, other) + slack + 1), -length, 0))};
}

// Even and Nearest: one sample in a cell.

template <class N>
ROI_SHARED Sample<N> even_sample(const Axis<N>& axis, int cell) {
  using P = Real<N>;
  N position = bin_start(axis, cell);
  P& p = Number<N>::value(position);
  const P step = value_of(axis.step);
  if ((step > 0 && p > axis.limit) || (step < 0 && p < axis.limit)) p = axis.limit;
  const P nearest = clamped<P>(p, 0, static_cast<P>(axis.length - 1));
  if (!(fabs(p - nearest) <= axis.slack)) return outside<N>();
  p = nearest;
  if (axis.spacing == Spacing::Even) return blend_at(position, axis.length, N(1));
  return on_pixel(static_cast<int>(round(p)), N(1));
}

// Bins: the mean of evenly spaced samples in each.

template <class N, class P = Real<N>>
ROI_SHARED Axis<N> bins(N start, N extent, int length, int cells, int sampling_ratio) {
  Axis<N> axis = plain_axis(Spacing::Bins, length, start, extent / static_cast<P>(cells));
  axis.samples = sampling_ratio > 0 ? static_cast<P>(sampling_ratio) : ceil(value_of(axis.step));
  return axis;
}

// Bins of up to this many samples are walked whole.
constexpr int kFewSamples = 8;

// Covers rounding, and keeps a zero-valued sample for Mode::Max.
constexpr int kSpareSamples = 4;

// The samples of a bin that may fall in [low, high], an interval no longer than `reach`. That
// bounds their number even where the box is so large that the interval's ends are lost to rounding.
template <class N, class P = Real<N>>
ROI_SHARED Run<P> samples_between(const Axis<N>& axis, int cell, P low, P high, P reach) {
  const P gap = value_of(axis.step) / axis.samples, origin = value_of(bin_start(axis, cell));
  const P first = clamped<P>(floor((low - origin) / gap) - kSpareSamples, 0, axis.samples);
  const P end = clamped<P>(ceil((high - origin) / gap) + kSpareSamples, 0, axis.samples);
  // Adaptive samples lie over half a pixel apart. Those of a sampling ratio are few anyway.
  const P most = gap > P(0.5) ? 2 * reach + 4 * kSpareSamples : axis.samples;
  return {first, static_cast<int>(clamped<P>(end - first, 0, most))};
}

template <class N, class P = Real<N>>
ROI_SHARED Run<P> align_run(const Axis<N>& axis, int cell, P low, P high, P reach) {
  if (!(axis.samples > 0)) return {0, 0};
  // Any other large count comes from a sampling ratio, which has a limit.
  const bool adaptive = axis.samples > kFewSamples && axis.samples == ceil(value_of(axis.step));
  if (!adaptive) return {0, static_cast<int>(axis.samples)};
  return samples_between(axis, cell, low, high, reach);
}

template <class N>
ROI_SHARED N align_position(const Axis<N>& axis, int cell, Real<N> sample) {
  return bin_start(axis, cell) + axis.step * (sample + Real<N>(0.5)) / axis.samples;
}

// Up to a pixel beyond the border the map repeats its edge; further out it is zero.
template <class N>
ROI_SHARED Sample<N> align_border(N position, int length, N weight) {
  using P = Real<N>;
  const P p = value_of(position), last = static_cast<P>(length - 1);
  if (!(p >= -1 && p <= static_cast<P>(length))) return outside<N>();
  return blend_at(p < 0 ? N(0) : p > last ? N(last) : position, length, weight);
}

// Pixels and CoveredPixels: every whole pixel of a bin.

template <class N, class P = Real<N>>
ROI_SHARED Run<P> pool_run(const Axis<N>& axis, int cell) {
  // The peers add the start after rounding, or before.
  const P after = axis.spacing == Spacing::Pixels ? value_of(axis.start) : 0;
  const P before = value_of(axis.start) - after, bin = value_of(axis.step);
  const P first = clamped<P>(after + floor(static_cast<P>(cell) * bin + before), 0, axis.limit);
  const P end =
      clamped<P>(after + ceil(static_cast<P>(cell + 1) * bin + before), first, axis.limit);
  return {first, static_cast<int>(end - first), 1 / (end - first)};
}

// Extrapolated: one sample in a cell; the last interval goes on for one more pixel.

template <class N>
ROI_SHARED Sample<N> extrapolated_sample(const Axis<N>& axis, int cell) {
  const N position = bin_start(axis, cell);
  const Real<N> p = value_of(position);
  if (!(p >= 0 && p < static_cast<Real<N>>(axis.length))) return outside<N>();
  return blend_at(position, axis.length, N(1));
}

// Mask: the cells are the image's pixels, and the map is the mask that fills the box.

template <class N>
ROI_SHARED Sample<N> mask_sample(const Axis<N>& axis, int cell) {
  using P = Real<N>;
  const P length = static_cast<P>(axis.length);
  const P along = (static_cast<P>(cell) + P(0.5) - value_of(axis.start)) / value_of(axis.step);
  const P p = along * length - P(0.5);
  const bool inside = axis.filter.ends_at_the_box ? along >= 0 && along < 1 : p > -1 && p < length;
  if (!inside) return outside<N>();
  return after_pixel(static_cast<int>(floor(p)), N(p - floor(p)), N(1));
}

// Integrated: between two pixel centres the surface is linear, so its integral over that piece of a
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
  const N weight = width > 0 ? (right - left) / (to - from) : N(1);
  const N middle = ((left - N(pixel)) + (right - N(pixel))) * P(0.5);
  return after_pixel(static_cast<int>(pixel), middle, weight);
}

// Filtered: each pixel of the box within a filter's reach of the cell's centre is a sample.

template <class N, class P = Real<N>>
ROI_SHARED P filter_width(Filter filter, N step) {
  constexpr P kNarrowest = P(1e-20);  // whose inverse is still finite
  if (filter.interpolation == Interpolation::Area)
    return clamped<P>(value_of(step), kNarrowest, kInfinity);
  return filter.antialias && value_of(step) > 1 ? value_of(step) : 1;
}

template <class N, class P = Real<N>>
ROI_SHARED P filter_centre(const Axis<N>& axis, int cell) {
  const P nth = static_cast<P>(cell - axis.first_cell);
  const P centre = value_of(axis.start) + (nth + P(0.5)) * value_of(axis.step);
  return axis.is_uncropped ? clamped<P>(centre, 0, axis.limit) : centre;
}

// No pixel before this one has any weight, and none from the axis' limit on.
template <class N, class P = Real<N>>
ROI_SHARED P first_filtered(const Axis<N>& axis) {
  return axis.is_uncropped ? 0 : floor(value_of(axis.start));
}

// The pixel that holds a cell's centre. Whole pixels are counted in integers, so that a centre on a
// pixel's border always takes the pixel after it.
template <class N, class P = Real<N>>
ROI_SHARED P pixel_at_centre(const Axis<N>& axis, int cell) {
  const uint32_t half_cells = 2 * (axis.end_cell - axis.first_cell);
  const uint32_t before_centre = 2 * (cell - axis.first_cell) + 1;
  const P start = value_of(axis.start), extent = axis.extent;
  if (axis.is_uncropped) {  // so those two count cells
    // The product has too many digits for float32.
    const double from_start = static_cast<P>(cell) + P(0.5) - start;
    return clamped<P>(static_cast<P>(floor(from_start * axis.limit / extent)), 0, axis.limit - 1);
  }
  const P whole_extent = fmin(floor(extent), P(1 << 24));
  // In two parts that fit 32 bits. A division in 64 would take a GPU too many registers.
  const uint32_t whole = static_cast<uint32_t>(whole_extent);
  const uint32_t left_over = whole % half_cells * before_centre;
  const uint32_t pixels = whole / half_cells * before_centre + left_over / half_cells;
  const P rest = static_cast<P>(left_over % half_cells) +
                 (extent - whole_extent) * static_cast<P>(before_centre);
  const P fraction = (start - floor(start)) + rest / static_cast<P>(half_cells);
  const P pixel = (floor(start) + static_cast<P>(pixels)) + floor(fraction);
  return pixel < axis.limit ? pixel : axis.limit - 1;  // which rounding may have passed
}

template <class N>
ROI_SHARED bool has_extent(const Axis<N>& axis) {
  return value_of(axis.step) > 0 && value_of(axis.step) < Real<N>(kInfinity);
}

template <class N>
ROI_SHARED Span used_cells(const Axis<N>& axis) {
  return {axis.first_cell, axis.end_cell};
}

template <class N, class P = Real<N>>
ROI_SHARED P filter_reach(const Axis<N>& axis) {
  const P width = filter_width(axis.filter, axis.step);
  if (axis.filter.interpolation == Interpolation::Area) return (width + 1) * P(0.5);
  return static_cast<P>(radius_of(axis.filter.interpolation)) * width;
}

// The pixels [from, to) of the box that a cell's filter covers, on the map or not.
template <class P>
struct FilterWindow {
  P from, to;
};

template <class N, class P = Real<N>>
ROI_SHARED FilterWindow<P> filter_window(const Axis<N>& axis, int cell) {
  const P centre = filter_centre(axis, cell), reach = filter_reach(axis);
  const P low = first_filtered(axis);
  if (axis.filter.interpolation == Interpolation::Area) {
    // However narrow the cell is, it has a pixel.
    const P half = filter_width(axis.filter, axis.step) * P(0.5);
    const P from = clamped<P>(floor(centre - half), low, axis.limit - 1);
    return {from, clamped<P>(ceil(centre + half), from + 1, axis.limit)};
  }
  return {clamped<P>(ceil(centre - reach - P(0.5)), low, axis.limit),
          clamped<P>(ceil(centre + reach - P(0.5)), low, axis.limit)};
}

// Before it is normalised.
template <class N, class P = Real<N>>
ROI_SHARED P filter_weight_of(const Axis<N>& axis, int cell, P pixel) {
  const Interpolation kind = axis.filter.interpolation;
  const P centre = filter_centre(axis, cell), width = filter_width(axis.filter, axis.step);
  if (kind == Interpolation::Area) return overlap_with_cell(centre, width, pixel, pixel + 1);
  const P x = fabs(pixel + P(0.5) - centre) / width;
  return kind == Interpolation::Lanczos ? lanczos(x) : filter_weight(kind, x, P(kSoftCubic));
}

// The share of its weight that a pixel keeps. If a box ends within the first pixel beyond the map,
// that counts only as far as the box covers it, or the slightest overhang would darken a whole rim.
template <class N, class P = Real<N>>
ROI_SHARED P kept_share(const Axis<N>& axis, P pixel) {
  const bool has_rim =
      !axis.is_uncropped && !axis.filter.border && axis.filter.interpolation != Interpolation::Area;
  const P length = static_cast<P>(axis.length);
  const P overhang = pixel == -1 ? -value_of(axis.start) : pixel == length ? axis.end - length : 1;
  return has_rim && overhang > 0 && overhang < 1 ? overhang : 1;
}

// What those two pixels lose of a cell's weight, before it is normalised.
template <class N, class P = Real<N>>
ROI_SHARED P weight_lost_at_rims(const Axis<N>& axis, int cell) {
  P lost = 0;
  ROI_KEEP_ROLLED
  for (int rim = 0; rim < 2; ++rim) {
    const P pixel = rim == 0 ? P(-1) : static_cast<P>(axis.length), kept = kept_share(axis, pixel);
    if (kept < 1) lost += (1 - kept) * filter_weight_of(axis, cell, pixel);
  }
  return lost;
}

// A filter's weights over the pixels [from, to), as if each kept all of its own.
template <class N, class P = Real<N>>
ROI_SHARED P filter_sum_of(const Axis<N>& axis, int cell, P from, P to) {
  const Interpolation kind = axis.filter.interpolation;
  const P centre = filter_centre(axis, cell), width = filter_width(axis.filter, axis.step);
  if (kind != Interpolation::Lanczos && kind != Interpolation::Area)
    return filter_sum(kind, centre, width, axis.inverse_width, from, to);
  const FilterWindow<P> window = filter_window(axis, cell);
  from = clamped(window.from, from, to);
  to = clamped(window.to, from, to);
  if (kind == Interpolation::Area) return overlap_with_cell(centre, width, from, to);
  return lanczos_sum(centre, axis.inverse_width, from, to);
}

template <class N, class P = Real<N>>
ROI_SHARED FilterWindow<P> pixels_of_cell(const Axis<N>& axis, int cell) {
  if (axis.filter.interpolation != Interpolation::Nearest) return filter_window(axis, cell);
  const P only = pixel_at_centre(axis, cell);
  return {only, only + 1};
}

template <class N, class P = Real<N>>
ROI_SHARED Run<P> filtered_run(const Axis<N>& axis, int cell) {
  if (!has_extent(axis) || !used_cells(axis).holds(cell)) return {0, 0};
  const P length = static_cast<P>(axis.length);
  const auto [from, to] = pixels_of_cell(axis, cell);
  const P least = axis.filter.border ? 1 : 0, first = clamped<P>(from, 0, length - least);
  const int count = static_cast<int>(clamped<P>(to, first + least, length) - first);
  if (axis.filter.interpolation == Interpolation::Nearest || count <= least)
    return {first, count, /*weight=*/0};
  const P sum =
      filter_sum_of(axis, cell, first_filtered(axis), axis.limit) - weight_lost_at_rims(axis, cell);
  return {first, sum > 0 ? count : 0, 1 / sum};
}

template <class N, class P = Real<N>>
ROI_SHARED Sample<N> filtered_sample(const Axis<N>& axis, int cell, Run<P> run, int nth) {
  const int pixel = static_cast<int>(run.first) + nth;
  if (run.weight == 0) return on_pixel(pixel, N(1));
  const P at = static_cast<P>(pixel);
  // An edge pixel takes the weights of its copies.
  const bool is_first = pixel == 0, is_last = pixel == axis.length - 1;
  const P weight = axis.filter.border && (is_first || is_last)
                       ? filter_sum_of(axis, cell, is_first ? first_filtered(axis) : at,
                                       is_last ? axis.limit : at + 1)
                       : filter_weight_of(axis, cell, at);
  return on_pixel(pixel, N(weight * run.weight));
}

// The share of a cell's weight that falls on no pixel. It is exactly 0 if no tap lies off the map.
template <class P>
ROI_SHARED P missing_share(const Axis<P>& axis, int cell) {
  if (axis.spacing != Spacing::Filtered) return 0;  // the depth of a 2-D photo
  if (!has_extent(axis) || !used_cells(axis).holds(cell)) return 1;
  if (axis.filter.border) return 0;
  const P length = static_cast<P>(axis.length), low = first_filtered(axis);
  const auto [from, to] = pixels_of_cell(axis, cell);
  if (to <= 0 || from >= length) return 1;
  if (from >= 0 && to <= length) return 0;
  P beyond = -weight_lost_at_rims(axis, cell), all = beyond, first = low;
  ROI_KEEP_ROLLED
  for (int part = 0; part < 3; ++part) {  // before the map, on it, and after it
    const P end = part == 2 ? axis.limit : clamped<P>(part == 0 ? 0 : length, low, axis.limit);
    const P sum = filter_sum_of(axis, cell, first, end);
    beyond += part == 1 ? 0 : sum;
    all += sum;
    first = end;
  }
  return all > 0 ? beyond / all : 1;
}

template <class N, class P = Real<N>>
ROI_SHARED Run<P> cell_run(const Axis<N>& axis, int cell) {
  const P length = static_cast<P>(axis.length);
  switch (axis.spacing) {
    case Spacing::Bins: return align_run(axis, cell, P(-1), length, length + 1);
    case Spacing::CoveredPixels:
    case Spacing::Pixels: return pool_run(axis, cell);
    case Spacing::Integrated: return precise_run(axis, cell);
    case Spacing::Filtered: return filtered_run(axis, cell);
    case Spacing::Even:
    case Spacing::Nearest:
    case Spacing::Extrapolated:
    case Spacing::Mask: break;
  }
  return {0, 1};
}

// Leaves out samples that cannot weigh the `wanted` pixels, so that a window of a large bin costs
// no more than its own size. Each of those pixels keeps all its samples.
template <class N, class P = Real<N>>
ROI_SHARED Run<P> cell_run(const Axis<N>& axis, int cell, Span wanted) {
  Run<P> run = cell_run(axis, cell);
  if (run.count <= kFewSamples) return run;
  P first = static_cast<P>(wanted.begin - 1), end = static_cast<P>(wanted.end);
  if (axis.spacing == Spacing::Bins) {
    // Positions in a bin of more samples than a map has pixels are too coarse to narrow further.
    if (!(value_of(axis.step) > 1 && axis.samples < P(1 << 24))) return run;
    const P slack =
        2 + (fabs(value_of(axis.start)) + fabs(value_of(bin_start(axis, cell + 1)))) * P(1e-6);
    const Run<P> nearby = samples_between(axis, cell, first - slack, end + slack, P(1 << 24));
    first = nearby.first;
    end = first + static_cast<P>(nearby.count);
  }
  const P count = static_cast<P>(run.count), skipped = clamped<P>(first - run.first, 0, count);
  run.count = static_cast<int>(clamped<P>(end - run.first, skipped, count) - skipped);
  run.first += skipped;
  return run;
}

// Positions rise with `nth`, or fall where the step is negative.
template <class N, class P = Real<N>>
ROI_SHARED Sample<N> sample_at(const Axis<N>& axis, int cell, Run<P> run, int nth) {
  const P number = run.first + static_cast<P>(nth);
  switch (axis.spacing) {
    case Spacing::Bins:
      return align_border(align_position(axis, cell, number), axis.length, N(1 / axis.samples));
    case Spacing::CoveredPixels:
    case Spacing::Pixels: return on_pixel(static_cast<int>(run.first) + nth, N(run.weight));
    case Spacing::Extrapolated: return extrapolated_sample(axis, cell);
    case Spacing::Mask: return mask_sample(axis, cell);
    case Spacing::Integrated: return precise_sample(axis, cell, number);
    case Spacing::Filtered: return filtered_sample(axis, cell, run, nth);
    case Spacing::Even:
    case Spacing::Nearest: break;
  }
  return even_sample(axis, cell);
}

}  // namespace roi_ops
