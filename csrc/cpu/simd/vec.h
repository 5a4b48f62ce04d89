// Eight lanes of float or double. The plain form below is the fallback; vec_avx2.h and vec_neon.h
// specialise it. ROI_ISA names the namespace of the instruction set being compiled.
#pragma once

#include "cpu/kernels.h"

namespace roi_ops::cpu::ROI_ISA {

template <class P>
struct Vec {
  P lane[kLanes];

  template <class F>
  static ROI_INLINE Vec each(F value) {
    Vec result;
    for (int i = 0; i < kLanes; ++i) result.lane[i] = value(i);
    return result;
  }

  static ROI_INLINE Vec all(P x) {
    return each([=](int) { return x; });
  }
  static ROI_INLINE Vec of(P a, P b, P c, P d, P e, P f, P g, P h) {
    return {{a, b, c, d, e, f, g, h}};
  }
  template <class T>
  static ROI_INLINE Vec load(const T* from) {
    return each([=](int i) { return widen(from[i]); });
  }
  template <class T>
  ROI_INLINE void store(T* to) const {
    for (int i = 0; i < kLanes; ++i) narrow(lane[i], to[i]);
  }

  // Four bytes from each of eight places, and one byte of each of those.
  struct Words {
    uint8_t bytes[kLanes][4];
  };
  static ROI_INLINE Words gather(const uint8_t* from, const int32_t* offsets) {
    Words words;
    for (int i = 0; i < kLanes; ++i) memcpy(words.bytes[i], from + offsets[i], 4);
    return words;
  }
  // The same for four pixels that lie `stride` apart, at most 4. It may read 16 bytes at each
  // place.
  static ROI_INLINE void gather_four(const uint8_t* from, const int32_t* offsets, int stride,
                                     Words* words) {
    for (int i = 0; i < 4; ++i) words[i] = gather(from + i * stride, offsets);
  }
  static ROI_INLINE Vec byte_of(const Words& words, int byte) {
    return each([&](int i) { return widen(words.bytes[i][byte]); });
  }

  ROI_INLINE Vec operator*(Vec other) const {
    return each([&](int i) { return lane[i] * other.lane[i]; });
  }
  // a * b + c. The scalar form rounds as the vector form does.
  static ROI_INLINE P fma(P a, P b, P c) { return a * b + c; }
  static ROI_INLINE Vec fma(Vec a, Vec b, Vec c) {
    return each([&](int i) { return fma(a.lane[i], b.lane[i], c.lane[i]); });
  }
  // `yes` where x is larger than `best` or is the first NaN, else `no`.
  static ROI_INLINE Vec if_beats(Vec x, Vec best, Vec yes, Vec no) {
    return each([&](int i) {
      const bool beats = !(x.lane[i] <= best.lane[i]) & (best.lane[i] == best.lane[i]);
      return beats ? yes.lane[i] : no.lane[i];
    });
  }
  // Propagates NaN.
  static ROI_INLINE Vec max(Vec x, Vec best) { return if_beats(x, best, x, best); }

  // Writes the transpose of an 8x8 square.
  template <class From, class To>
  static ROI_INLINE void transpose(const From* from, int64_t from_pitch, To* to, int64_t to_pitch) {
    for (int row = 0; row < kLanes; ++row) {
      each([&](int i) { return widen(from[i * from_pitch + row]); }).store(to + row * to_pitch);
    }
  }
};

}  // namespace roi_ops::cpu::ROI_ISA

#if defined(ROI_ISA_AVX2)
#include "cpu/simd/vec_avx2.h"
#elif defined(ROI_ISA_NEON)
#include "cpu/simd/vec_neon.h"
#endif
