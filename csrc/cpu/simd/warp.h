// Samples a map of few channels along a line through a quad, and the transpose of that.
// Here the lanes are points.
#pragma once

#include <type_traits>

#include "cpu/simd/bundle.h"
#include "geometry/quad.h"

namespace roi_ops::cpu::ROI_ISA {

// For each of some points: where its first tap lies, and the weights of kTaps by kTaps pixels.
template <class P, int kTaps>
struct Stencils {
  int32_t offset[kWarpBlock];
  P down[kTaps][kWarpBlock], across[kTaps][kWarpBlock];

  // A point whose pixels, and `spare` more to their right, are not all on the map weighs NaN.
  template <bool kNearest>
  ROI_INLINE void place(const Warp<P>& warp, const P* shares, int64_t down_stride,
                        int64_t across_stride, int spare) {
    constexpr int kBefore = kTaps / 2 - 1;
    const QuadLine<P> line = *warp.line;
    const P bottom = static_cast<P>(warp.map_height - kTaps / 2);
    const P right = static_cast<P>(warp.map_width - kTaps / 2 - spare), weight = warp.weight;
    const int32_t row_stride = static_cast<int32_t>(down_stride),
                  column_stride = static_cast<int32_t>(across_stride);
    for (int i = 0; i < kWarpBlock; ++i) {
      P y, x;
      line.position(shares[i], y, x);
      if (kNearest) y = floor(y), x = floor(x);
      const bool inside = (y >= kBefore) & (y < bottom) & (x >= kBefore) & (x < right);
      y = inside ? y : kBefore;
      x = inside ? x : kBefore;
      const int32_t row = static_cast<int32_t>(y), column = static_cast<int32_t>(x);
      offset[i] = (row - kBefore) * row_stride + (column - kBefore) * column_stride;
      set_weights(y - static_cast<P>(row), inside ? weight : P(kNan), down, i);
      set_weights(x - static_cast<P>(column), P(1), across, i);
    }
  }

  static ROI_INLINE void set_weights(P fraction, P factor, P (*weights)[kWarpBlock], int i) {
    const P distance[2] = {fraction, 1 - fraction};
    for (int side = 0; side < 2; ++side) {
      if constexpr (kTaps == 2) {
        weights[side][i] = distance[1 - side] * factor;
      } else {
        weights[1 + side][i] = inner_cubic(distance[side], P(kSharpCubic)) * factor;
        weights[3 * side][i] = outer_cubic(distance[side] + 1, P(kSharpCubic)) * factor;
      }
    }
  }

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

template <class T, int kTaps, bool kNearest, class P = Sum<T>>
void warp_as(const Source& given, const Warp<P>& warp, P* lines, int64_t pitch) {
  using V = Vec<P>;
  const Source source = given;  // a copy, which the stores cannot alias
  const T* const data = static_cast<const T*>(source.data);
  // One 32-bit load then has all the channels of a pixel, and some bytes of the next.
  const bool in_words = sizeof(T) == 1 && source.column_stride == source.channels &&
                        (source.channels == 1 || source.channel_stride == 1);
  for (int64_t done = 0; done < warp.count; done += kWarpBlock) {
    Stencils<P, kTaps> at;
    at.template place<kNearest>(warp, warp.shares + done, source.row_stride, source.column_stride,
                                in_words ? 3 / source.channels : 0);
    for (int i = 0; i < kWarpBlock && done + i < warp.count; i += kLanes) {
      const int32_t* const offset = at.offset + i;
      const auto tap = [&](int row, int column) {
        return data + row * source.row_stride + column * source.column_stride;
      };
      const auto write = [&](int channel, auto read) {
        P* const to = lines + channel * pitch + done + i;
        at.blend(i, warp.adds ? V::load(to) : V::all(0), read).store(to);
      };
      if constexpr (sizeof(T) == 1) {
        if (in_words) {
          typename V::Words words[kTaps][kTaps];
          for (int n = 0; n < kTaps * kTaps; ++n)
            words[n / kTaps][n % kTaps] = V::gather(tap(n / kTaps, n % kTaps), offset);
          for (int channel = 0; channel < source.channels; ++channel)
            write(channel, [&](int y, int x) { return V::byte_of(words[y][x], channel); });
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
  const auto run = points.filter.interpolation == Interpolation::Cubic     ? warp_as<T, 4, false>
                   : points.filter.interpolation == Interpolation::Nearest ? warp_as<T, 2, true>
                                                                           : warp_as<T, 2, false>;
  run(source, points, lines, pitch);
  int nans = 0;
  // Integers have no NaN of their own, so one channel tells.
  for (int channel = 0; channel < (std::is_integral_v<T> ? 1 : source.channels); ++channel) {
    const P* const line = lines + channel * pitch;
    for (int64_t i = 0; i < points.count; ++i) nans |= line[i] != line[i];
  }
  return nans == 0;
}

template <class P, int kTaps, bool kNearest>
void spread_warp_as(const P* values, const Warp<P> warp, const Sink<P> sink) {
  const int64_t width = warp.map_width, first = sink.window.top * width;
  const uint64_t area = static_cast<uint64_t>(sink.window.bottom * width - first);
  Stencils<P, kTaps> at;
  at.template place<kNearest>(warp, warp.shares, width, 1, 0);
  for (int i = 0; i < warp.count; ++i) {
    const auto add = [&](int64_t pixel, P weight) {
      if (static_cast<uint64_t>(pixel - first) >= area || weight == 0) return;
      P* const sums = sink.data + (pixel - first) * sink.pitch;
      for (int channel = 0; channel < sink.pitch; ++channel)
        sums[channel] += weight * values[channel * kWarpBlock + i];
    };
    if (at.down[0][i] == at.down[0][i]) {
      for (int row = 0; row < kTaps; ++row) {
        for (int column = 0; column < kTaps; ++column)
          add(at.offset[i] + row * width + column, at.down[row][i] * at.across[column][i]);
      }
      continue;
    }
    P y, x;
    warp.line->position(warp.shares[i], y, x);
    for_each_tap(warp.filter, y, warp.map_height, [&](int row, P down) {
      for_each_tap(warp.filter, x, warp.map_width, [&](int column, P across) {
        add(row * width + column, down * warp.weight * across);
      });
    });
  }
}

template <class P>
void spread_warp(const P* values, const Warp<P>& points, const Sink<P>& sink) {
  const Interpolation kind = points.filter.interpolation;
  const auto run = kind == Interpolation::Cubic     ? spread_warp_as<P, 4, false>
                   : kind == Interpolation::Nearest ? spread_warp_as<P, 2, true>
                                                    : spread_warp_as<P, 2, false>;
  run(values, points, sink);
}

}  // namespace roi_ops::cpu::ROI_ISA
