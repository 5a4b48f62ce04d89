// The kernels that take fixed-point values to what the crops hold.
#pragma once

#include "cpu/simd/bundle.h"
#include "cpu/simd/shorts.h"

namespace roi_ops::cpu::ROI_ISA {

inline void interleave(const int16_t* __restrict lines, int pitch, int channels, int count,
                       int16_t* __restrict pixels) {
  with_count_up_to_4(channels, [&](auto known) ROI_INLINE_LAMBDA {
    constexpr int kChannels = decltype(known)::value;
    for (int64_t i = 0; i < count; ++i) {
      for (int c = 0; c < kChannels; ++c) pixels[i * kChannels + c] = lines[c * pitch + i];
    }
  });
}

inline void prefetch_bytes(const void* from, int64_t count) {
  for (int64_t at = 0; at < count; at += kCacheLine) prefetch(from, at);
}

// `values` may be read up to a whole vector.
inline void store_bytes(const int16_t* values, int count, uint8_t* to) {
  if (count < kBand) {
    uint8_t bytes[kBand];
    Shorts::load(values).store(bytes);
    memcpy(to, bytes, static_cast<size_t>(count));
    return;
  }
  for (int i = 0; i + kBand < count; i += kBand) Shorts::load(values + i).store(to + i);
  Shorts::load(values + count - kBand).store(to + count - kBand);
}

inline void store_scaled(const int16_t* values, int count, const float* factors,
                         const float* offsets, float* to) {
  using V = Vec<float>;
  int i = 0;
  for (; i + kLanes <= count; i += kLanes)
    V::fma(V::load(values + i), V::load(factors + i), V::load(offsets + i)).store(to + i);
  for (; i < count; ++i) to[i] = V::fma(values[i], factors[i], offsets[i]);
}

}  // namespace roi_ops::cpu::ROI_ISA
