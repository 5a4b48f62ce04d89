// Samples a map of few channels along a line through a quad, and the transpose of that.
// Here the lanes are points.
#pragma once

#include <type_traits>

#include "cpu/simd/bundle.h"
#include "geometry/quad.h"

namespace roi_ops::cpu::ROI_ISA {

// For each of a block of points: where its first tap lies, and the weights of kTaps by kTaps pixels
// that are all on the map.
template <class P, int kTaps>
struct Stencils {
  static constexpr int kBefore = kTaps / 2 - 1;  // of the taps, before the pixel under a point

  int32_t offset[kWarpBlock];
  P down[kTaps][kWarpBlock], across[kTaps][kWarpBlock];
  bool are_inside;        // no point reaches the border
  P missing[kWarpBlock];  // if some do, the share of each that falls on no pixel

  void place(const Warp<P> warp, const P* shares, int32_t row_stride, int32_t column_stride) {
    const QuadLine<P> line = *warp.line;
    const P bottom = static_cast<P>(warp.map_height - kTaps / 2);
    const P right = static_cast<P>(warp.map_width - kTaps / 2);
    P ys[kWarpBlock], xs[kWarpBlock];
    int inside = 1;
    for (int i = 0; i < kWarpBlock; ++i) {
      line.position(shares[i], ys[i], xs[i]);
      inside &= (ys[i] >= kBefore) & (ys[i] < bottom) & (xs[i] >= kBefore) & (xs[i] < right);
    }
    if (warp.filter.interpolation == Interpolation::Nearest) {
      for (int i = 0; i < kWarpBlock; ++i) ys[i] = floor(ys[i]), xs[i] = floor(xs[i]);
    }
    are_inside = inside;
    if (are_inside) {
      for (int i = 0; i < kWarpBlock; ++i) {
        const int32_t row = static_cast<int32_t>(ys[i]), column = static_cast<int32_t>(xs[i]);
        offset[i] = (row - kBefore) * row_stride + (column - kBefore) * column_stride;
        for (int tap = 0; tap < kTaps; ++tap) {
          down[tap][i] = weight_of(tap, ys[i] - static_cast<P>(row)) * warp.weight;
          across[tap][i] = weight_of(tap, xs[i] - static_cast<P>(column));
        }
      }
      return;
    }
    const AxisAtBorder rows(warp.filter, ys, warp.map_height, warp.weight, down);
    const AxisAtBorder columns(warp.filter, xs, warp.map_width, P(1), across);
    for (int i = 0; i < kWarpBlock; ++i) {
      offset[i] = rows.first[i] * row_stride + columns.first[i] * column_stride;
      missing[i] = missing_on_either(rows.missing[i], columns.missing[i]);
    }
  }

  static ROI_INLINE P weight_of(int tap, P fraction) {
    if constexpr (kTaps == 2) return tap == 0 ? 1 - fraction : fraction;
    const P distance = tap < 2 ? fraction : 1 - fraction;
    return tap == 1 || tap == 2 ? inner_cubic(distance, P(kSharpCubic))
                                : outer_cubic(distance + 1, P(kSharpCubic));
  }

  // Moves each stencil onto the map, and hands its weights to the pixels that it then covers.
  struct AxisAtBorder {
    int32_t first[kWarpBlock];
    P missing[kWarpBlock];

    AxisAtBorder(const Filter filter, const P* __restrict positions, int length, P factor,
                 P (*__restrict weights)[kWarpBlock]) {
      // With a border, a tap beyond the stencil goes to its end. Otherwise it is lost.
      const P lowest = filter.border ? 0 : -kInfinity,
              highest = filter.border ? kTaps - 1 : kInfinity;
      for (int i = 0; i < kWarpBlock; ++i) {
        const P position = near_the_map(filter, positions[i], length), under = floor(position);
        const P moved = clamped<P>(under - kBefore, 0, static_cast<P>(length - kTaps));
        P kept[kTaps] = {}, beyond = 0, within = 0;
        for (int tap = 0; tap < kTaps; ++tap) {
          const P weight = weight_of(tap, position - under);
          const P target = clamped(under - moved + static_cast<P>(tap - kBefore), lowest, highest);
          for (int to = 0; to < kTaps; ++to) kept[to] += target == static_cast<P>(to) ? weight : 0;
          beyond += ((target < 0) | (target >= kTaps)) ? weight : 0;
        }
        for (int tap = 0; tap < kTaps; ++tap) {
          weights[tap][i] = kept[tap] * factor;
          within += kept[tap];
        }
        first[i] = static_cast<int32_t>(moved);
        missing[i] = within == 0 ? 1 : beyond;
      }
    }
  };

  // `read(row, column)` gives that tap of the points from `first` on.
  template <class Read>
  ROI_INLINE Vec<P> blend(int first, Vec<P> sum, Read read) const {
    using V = Vec<P>;
    for (int row = 0; row < kTaps; ++row) {
      V line = read(row, 0) * V::load(across[0] + first);
      for (int column = 1; column < kTaps; ++column)
        line = V::fma(read(row, column), V::load(across[column] + first), line);
      sum = V::fma(line, V::load(down[row] + first), sum);
    }
    return sum;
  }
};

template <class T, int kTaps, class P = Sum<T>>
void warp_as(const Source& given, const Warp<P>& warp, P* lines, int64_t pitch) {
  using V = Vec<P>;
  const Source source = given;  // a copy, which the stores cannot alias
  const T* const data = static_cast<const T*>(source.data);
  // One 32-bit load then has all the channels of a pixel, and some bytes of the next.
  const int lowest_channel = source.channel_stride == -1 ? source.channels - 1 : 0;
  const bool has_words = source.channels == 1 || source.channel_stride == 1 || lowest_channel > 0;
  const int64_t last_word = (warp.map_height - kTaps) * source.row_stride +
                            (warp.map_width - kTaps) * source.column_stride + source.channels - 4;
  for (int64_t done = 0; done < warp.count; done += kWarpBlock) {
    Stencils<P, kTaps> at;
    at.place(warp, warp.shares + done, static_cast<int32_t>(source.row_stride),
             static_cast<int32_t>(source.column_stride));
    if (warp.missing && !at.are_inside) {
      for (int i = 0; i < kWarpBlock; ++i) warp.missing[done + i] += at.missing[i];
    }
    int32_t furthest = 0;
    for (int i = 0; std::is_same_v<T, uint8_t> && i < kWarpBlock; ++i)
      furthest = at.offset[i] > furthest ? at.offset[i] : furthest;
    [[maybe_unused]] const bool in_words = has_words && furthest <= last_word;
    [[maybe_unused]] const bool in_fours =
        kTaps == 4 && source.column_stride <= 4 && furthest + 12 <= last_word;
    for (int i = 0; i < kWarpBlock && done + i < warp.count; i += kLanes) {
      const int32_t* const offset = at.offset + i;
      prefetch(data + offset[0], warp.bytes_ahead);
      prefetch(data + offset[kLanes / 2], warp.bytes_ahead);
      const auto tap = [&](int row, int column) {
        return data + row * source.row_stride + column * source.column_stride;
      };
      const auto write = [&](int channel, auto read) {
        P* const to = lines + channel * pitch + done + i;
        at.blend(i, warp.adds ? V::load(to) : V::all(0), read).store(to);
      };
      if constexpr (std::is_same_v<T, uint8_t>) {
        if (in_words) {
          typename V::Words words[kTaps][kTaps];
          for (int row = 0; row < kTaps; ++row) {
            if constexpr (kTaps == 4) {
              if (in_fours) {
                V::gather_four(tap(row, 0) - lowest_channel, offset,
                               static_cast<int>(source.column_stride), words[row]);
                continue;
              }
            }
            for (int column = 0; column < kTaps; ++column)
              words[row][column] = V::gather(tap(row, column) - lowest_channel, offset);
          }
          for (int channel = 0; channel < source.channels; ++channel) {
            const int byte = lowest_channel ? lowest_channel - channel : channel;
            write(channel, [&](int y, int x) { return V::byte_of(words[y][x], byte); });
          }
          continue;
        }
      }
      for (int channel = 0; channel < source.channels; ++channel) {
        write(channel, [&](int y, int x) {
          const T* const p = tap(y, x) + channel * source.channel_stride;
          const auto lane = [&](int n) { return widen(p[offset[n]]); };
          return V::of(lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7));
        });
      }
    }
  }
}

template <class T, class P = Sum<T>>
bool warp(const Source& source, const Warp<P>& points, P* lines, int64_t pitch) {
  const bool is_cubic = points.filter.interpolation == Interpolation::Cubic;
  (is_cubic ? warp_as<T, 4> : warp_as<T, 2>)(source, points, lines, pitch);
  int nans = 0;
  for (int channel = 0; !std::is_integral_v<T> && channel < source.channels; ++channel) {
    const P* const line = lines + channel * pitch;
    for (int64_t i = 0; i < points.count; ++i) nans |= line[i] != line[i];
  }
  return nans == 0;
}

template <class P>
bool locate(const Source& source, int element_size, const Warp<P>& warp,
            int32_t* __restrict offsets) {
  const QuadLine<P> line = *warp.line;
  const P height = static_cast<P>(warp.map_height), width = static_cast<P>(warp.map_width);
  const int32_t row_stride = static_cast<int32_t>(source.row_stride);
  const int32_t column_stride = static_cast<int32_t>(source.column_stride);
  const int32_t if_outside = warp.filter.border ? 0 : -1;
  const P* const shares = warp.shares;
  const int count = static_cast<int>((warp.count + kWarpBlock - 1) / kWarpBlock * kWarpBlock);
  if (line.is_affine() && line.is_well_inside(shares[0], height, width) &&
      line.is_well_inside(shares[count - 1], height, width)) {
    for (int i = 0; i < count; ++i) {
      P y, x;
      line.template position</*kIsAffine=*/true>(shares[i], y, x);
      offsets[i] = static_cast<int32_t>(y) * row_stride + static_cast<int32_t>(x) * column_stride;
    }
    for (int i = 0; i < count; i += kLanes)
      prefetch(source.data, int64_t{offsets[i]} * element_size + warp.bytes_ahead);
    return true;
  }
  for (int i = 0; i < count; ++i) {
    P y, x;
    line.position(shares[i], y, x);
    const int32_t row = static_cast<int32_t>(clamped<P>(y, 0, height - 1));
    const int32_t column = static_cast<int32_t>(clamped<P>(x, 0, width - 1));
    const bool inside = (y >= 0) & (y < height) & (x >= 0) & (x < width);
    offsets[i] = (row * row_stride + column * column_stride) | (inside ? 0 : if_outside);
  }
  return warp.filter.border;
}

template <class P, int kTaps>
void spread_warp_as(const P* values, const Warp<P> warp, const Sink<P> sink) {
  const int64_t width = warp.map_width, first = sink.window.top * width;
  const uint64_t area = static_cast<uint64_t>(sink.window.bottom * width - first);
  Stencils<P, kTaps> at;
  at.place(warp, warp.shares, warp.map_width, 1);
  for (int i = 0; i < warp.count; ++i) {
    for (int row = 0; row < kTaps; ++row) {
      for (int column = 0; column < kTaps; ++column) {
        const int64_t pixel = at.offset[i] + row * width + column - first;
        const P weight = at.down[row][i] * at.across[column][i];
        if (static_cast<uint64_t>(pixel) >= area || weight == 0) continue;
        for (int channel = 0; channel < sink.pitch; ++channel)
          sink.data[pixel * sink.pitch + channel] += weight * values[channel * kWarpBlock + i];
      }
    }
  }
}

template <class P>
void spread_warp(const P* values, const Warp<P>& points, const Sink<P>& sink) {
  const bool is_cubic = points.filter.interpolation == Interpolation::Cubic;
  (is_cubic ? spread_warp_as<P, 4> : spread_warp_as<P, 2>)(values, points, sink);
}

}  // namespace roi_ops::cpu::ROI_ISA
