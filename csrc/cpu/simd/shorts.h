// Sixteen lanes of 16-bit integers, and their sums in 32 bits. As in vec.h, the plain form is the
// fallback. Every form gives the same bits.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd/bundle.h"

namespace roi_ops::cpu::ROI_ISA {

constexpr int kPointBits = 14;  // the four weights of a point add up to 1 << kPointBits

ROI_INLINE int32_t pair_of(int32_t first, int32_t second) {
  return static_cast<int32_t>((static_cast<uint32_t>(first) & 0xffffu) |
                              static_cast<uint32_t>(second) << 16);
}
ROI_INLINE int16_t first_of(int32_t pair) { return static_cast<int16_t>(pair); }
ROI_INLINE int16_t second_of(int32_t pair) { return static_cast<int16_t>(pair >> 16); }

// Some points, each of which blends a square of two by two pixels.
struct Squares {
  int64_t bytes_ahead;                             // from a point to where a later row will sample
  int32_t offset[kMostPoints];                     // of the top left pixel
  int32_t upper[kMostPoints], lower[kMostPoints];  // the pairs of weights
  int32_t missing[kMostPoints];                    // the weight of what lies beyond the image
};

// For the 8 points from `first`. A slanted line meets new cache lines in no order that the
// processor could foresee. Each serves many points, so asking for every second one finds most.
ROI_INLINE void prefetch_beyond(const uint8_t* data, const Squares& squares, int first) {
  for (int i = 0; i < 8; i += 2) prefetch(data, squares.bytes_ahead + squares.offset[first + i]);
}

// Reads nothing but its four pixels.
ROI_INLINE void blend_square(const BytePlane& plane, const Squares& squares, int i, bool has_fill,
                             const int32_t* fill, int16_t* const* lines) {
  constexpr int kShift = kPointBits - kLevelBits;
  for (int channel = 0; channel < plane.channels; ++channel) {
    const uint8_t* const upper = plane.data + squares.offset[i] + channel;
    const uint8_t* const lower = upper + plane.row_stride;
    int32_t sum = has_fill ? squares.missing[i] * fill[channel] : 0;
    sum += upper[0] * first_of(squares.upper[i]);
    sum += upper[plane.pixel_stride] * second_of(squares.upper[i]);
    sum += lower[0] * first_of(squares.lower[i]);
    sum += lower[plane.pixel_stride] * second_of(squares.lower[i]);
    lines[channel][i] = static_cast<int16_t>((sum + (1 << (kShift - 1))) >> kShift);
  }
}

}  // namespace roi_ops::cpu::ROI_ISA

#if defined(ROI_ISA_AVX2)
#include "cpu/simd/shorts_avx2.h"
#elif defined(ROI_ISA_NEON)
#include "cpu/simd/shorts_neon.h"
#else
namespace roi_ops::cpu::ROI_ISA {

struct Shorts {
  int16_t lane[kBand];

  template <class F>
  static ROI_INLINE Shorts each(F value) {
    Shorts result;
    for (int i = 0; i < kBand; ++i) result.lane[i] = static_cast<int16_t>(value(i));
    return result;
  }

  template <class T>
  static ROI_INLINE Shorts load(const T* from) {
    return each([=](int i) { return from[i]; });
  }
  ROI_INLINE void store(int16_t* to) const { memcpy(to, lane, sizeof lane); }

  // From values to whole levels, rounded and saturated.
  ROI_INLINE void store(uint8_t* to) const {
    for (int i = 0; i < kBand; ++i) {
      const int level = (lane[i] + (1 << (kLevelBits - 1))) >> kLevelBits;
      to[i] = static_cast<uint8_t>(level < 0 ? 0 : level > 255 ? 255 : level);
    }
  }

  // From whole levels to values.
  ROI_INLINE Shorts as_values() const {
    return each([&](int i) { return lane[i] * (1 << kLevelBits); });
  }

  // a + (a - b) * share / 2^15. A share is negative, since -2^15 fits and 2^15 would not.
  static ROI_INLINE Shorts between(Shorts a, Shorts b, int16_t share) {
    return each(
        [&](int i) { return a.lane[i] + (((a.lane[i] - b.lane[i]) * share + (1 << 14)) >> 15); });
  }

  // Each lane holds two bytes: the whole levels of `first`, then of `second`.
  static ROI_INLINE Shorts paired_levels(Shorts first, Shorts second) {
    uint8_t low[kBand], high[kBand];
    first.store(low);
    second.store(high);
    return each([&](int i) { return low[i] | high[i] << 8; });
  }

  // Eight elements of each of kBand lines become eight vectors, and back.
  static ROI_INLINE void to_vectors(const int16_t* lines, int pitch, int16_t* vectors) {
    for (int line = 0; line < kBand; ++line) {
      for (int i = 0; i < 8; ++i) vectors[i * kBand + line] = lines[line * pitch + i];
    }
  }
  static ROI_INLINE void to_lines(const int16_t* vectors, uint8_t* lines, int64_t bytes_apart) {
    for (int line = 0; line < kBand; ++line) {
      int16_t elements[8];
      for (int i = 0; i < 8; ++i) elements[i] = vectors[i * kBand + line];
      memcpy(lines + line * bytes_apart, elements, sizeof elements);
    }
  }
};

// to[i] = from[order[i]], for kBand bytes. It may read all of so many vectors.
template <int kVectors>
ROI_INLINE void pick_block(const uint8_t* from, const uint8_t* order, uint8_t* to) {
  for (int i = 0; i < kBand; ++i) to[i] = from[order[i]];
}

// A weighted sum that will be divided by 2^bits, and rounded.
class ShortSums {
 public:
  ROI_INLINE explicit ShortSums(int bits) : bits_(bits) {
    for (uint32_t& sum : sums_) sum = 1u << (bits - 1);
  }

  // Unsigned, because a sum may wrap on its way to a result that fits.
  ROI_INLINE void add(Shorts a, Shorts b, int32_t weights) {
    for (int i = 0; i < kBand; ++i) {
      sums_[i] +=
          static_cast<uint32_t>(a.lane[i] * first_of(weights) + b.lane[i] * second_of(weights));
    }
  }

  ROI_INLINE Shorts result() const {
    return Shorts::each([&](int i) { return static_cast<int32_t>(sums_[i]) >> bits_; });
  }

 private:
  uint32_t sums_[kBand];
  int bits_;
};

// Like blend_square for `count` points, a multiple of 8. It may read 8 bytes at each offset.
template <int kChannels, bool kHasFill>
ROI_INLINE void blend_squares(const BytePlane& plane, const Squares& squares, int count,
                              const int32_t* fill, int16_t* const* lines) {
  for (int i = 0; i < count; ++i) blend_square(plane, squares, i, kHasFill, fill, lines);
}

}  // namespace roi_ops::cpu::ROI_ISA
#endif
