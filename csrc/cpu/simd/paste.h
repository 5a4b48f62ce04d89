// Samples a crop times its alpha at a block of points, which are the lanes.
#pragma once

#include "cpu/simd/warp.h"

namespace roi_ops::cpu::ROI_ISA {

template <class T, int kTaps>
void add_layers_as(const Source crop, const Source alpha, const Warp<float>& warp, float* lines) {
  using V = Vec<float>;
  // The two tensors have strides of their own, so this keeps each row and column apart.
  Stencils<float, kTaps> at;
  at.place(warp, warp.shares, /*row_stride=*/1 << 16, /*column_stride=*/1);
  int32_t in_crop[kWarpBlock], in_alpha[kWarpBlock], furthest = 0;
  const auto offset_in = [&](const Source& source, int32_t place) {
    return (place >> 16) * static_cast<int32_t>(source.row_stride) +
           (place & 0xffff) * static_cast<int32_t>(source.column_stride);
  };
  for (int i = 0; i < kWarpBlock; ++i) {
    in_crop[i] = offset_in(crop, at.offset[i]);
    in_alpha[i] = offset_in(alpha, at.offset[i]);
    furthest = in_crop[i] > furthest ? in_crop[i] : furthest;
  }
  // One 32-bit load then has all the channels of a pixel, and some bytes of the next.
  const int64_t last_word = (warp.map_height - kTaps) * crop.row_stride +
                            (warp.map_width - kTaps) * crop.column_stride + crop.channels - 4;
  [[maybe_unused]] const bool in_words = crop.channel_stride == 1 && furthest <= last_word;
  const auto gather = [](const auto* from, const int32_t* offsets) ROI_INLINE_LAMBDA {
    const auto lane = [&](int n) { return widen(from[offsets[n]]); };
    return V::of(lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7));
  };
  for (int tap = 0; tap < kTaps * kTaps; ++tap) {
    const int row = tap / kTaps, column = tap % kTaps;
    const T* const colours =
        static_cast<const T*>(crop.data) + row * crop.row_stride + column * crop.column_stride;
    const int64_t to_alpha = row * alpha.row_stride + column * alpha.column_stride;
    for (int i = 0; i < warp.count; i += kLanes) {
      for (int lane = 0; column == 0 && lane < kLanes; lane += 2)
        prefetch(colours + in_crop[i + lane], warp.bytes_ahead);
      V weight = V::load(at.down[row] + i) * V::load(at.across[column] + i);
      if (alpha.data)
        weight = weight * gather(static_cast<const float*>(alpha.data) + to_alpha, in_alpha + i);
      const auto add = [&](int line, V values) ROI_INLINE_LAMBDA {
        float* const to = lines + line * kWarpBlock + i;
        V::fma(weight, values, V::load(to)).store(to);
      };
      add(0, V::all(1));
      if constexpr (std::is_same_v<T, uint8_t>) {
        if (in_words) {
          const auto words = V::gather(colours, in_crop + i);
          for (int c = 0; c < crop.channels; ++c) add(1 + c, V::byte_of(words, c));
          continue;
        }
      }
      for (int c = 0; c < crop.channels; ++c)
        add(1 + c, gather(colours + c * crop.channel_stride, in_crop + i));
    }
  }
}

template <class T>
void add_layers(const Source& crop, const Source& alpha, const Warp<float>& warp, float* lines) {
  const bool is_cubic = warp.filter.interpolation == Interpolation::Cubic;
  (is_cubic ? add_layers_as<T, 4> : add_layers_as<T, 2>)(crop, alpha, warp, lines);
}

}  // namespace roi_ops::cpu::ROI_ISA
