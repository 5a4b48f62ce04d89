// Shorts for AVX2. shorts.h says what each function does.
#pragma once

#include <immintrin.h>

namespace roi_ops::cpu::avx2 {

ROI_INLINE __m256i load_32_bytes(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
ROI_INLINE __m128i load_16_bytes(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
ROI_INLINE void store_16_bytes(void* to, __m128i bytes) {
  _mm_storeu_si128(static_cast<__m128i*>(to), bytes);
}

struct Shorts {
  __m256i v;

  static ROI_INLINE Shorts load(const int16_t* from) { return {load_32_bytes(from)}; }
  static ROI_INLINE Shorts load(const uint8_t* from) {
    return {_mm256_cvtepu8_epi16(load_16_bytes(from))};
  }
  ROI_INLINE void store(int16_t* to) const {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), v);
  }
  ROI_INLINE void store(uint8_t* to) const {
    const __m256i levels = rounded_to_levels();
    store_16_bytes(
        to, _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1)));
  }

  ROI_INLINE Shorts as_values() const { return {_mm256_slli_epi16(v, kLevelBits)}; }

  static ROI_INLINE Shorts between(Shorts a, Shorts b, int16_t share) {
    const __m256i step = _mm256_mulhrs_epi16(_mm256_sub_epi16(a.v, b.v), _mm256_set1_epi16(share));
    return {_mm256_add_epi16(a.v, step)};
  }

  static ROI_INLINE Shorts paired_levels(Shorts first, Shorts second) {
    const __m256i apart =
        _mm256_packus_epi16(first.rounded_to_levels(), second.rounded_to_levels());
    const __m128i in_turn = _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
    return {_mm256_shuffle_epi8(apart, _mm256_broadcastsi128_si256(in_turn))};
  }

  static ROI_INLINE void to_vectors(const int16_t* lines, int pitch, int16_t* vectors) {
    __m256i rows[8];
    for (int i = 0; i < 8; ++i) {
      const __m256i low = _mm256_castsi128_si256(load_16_bytes(lines + i * pitch));
      rows[i] = _mm256_inserti128_si256(low, load_16_bytes(lines + (i + 8) * pitch), 1);
    }
    transpose_each_half(rows);
    for (int i = 0; i < 8; ++i) Shorts{rows[i]}.store(vectors + i * kBand);
  }
  static ROI_INLINE void to_lines(const int16_t* vectors, uint8_t* lines, int64_t bytes_apart) {
    __m256i rows[8];
    for (int i = 0; i < 8; ++i) rows[i] = load_32_bytes(vectors + i * kBand);
    transpose_each_half(rows);
    for (int i = 0; i < 8; ++i) {
      store_16_bytes(lines + i * bytes_apart, _mm256_castsi256_si128(rows[i]));
      store_16_bytes(lines + (i + 8) * bytes_apart, _mm256_extracti128_si256(rows[i], 1));
    }
  }

 private:
  ROI_INLINE __m256i rounded_to_levels() const {
    return _mm256_mulhrs_epi16(v, _mm256_set1_epi16(1 << (15 - kLevelBits)));
  }

  static ROI_INLINE void transpose_each_half(__m256i* rows) {
    __m256i twos[8], fours[8];
    for (int i = 0; i < 8; i += 2) {
      twos[i] = _mm256_unpacklo_epi16(rows[i], rows[i + 1]);
      twos[i + 1] = _mm256_unpackhi_epi16(rows[i], rows[i + 1]);
    }
    for (int i = 0; i < 8; i += 4) {
      for (int half = 0; half < 2; ++half) {
        fours[i + 2 * half] = _mm256_unpacklo_epi32(twos[i + half], twos[i + half + 2]);
        fours[i + 2 * half + 1] = _mm256_unpackhi_epi32(twos[i + half], twos[i + half + 2]);
      }
    }
    for (int i = 0; i < 4; ++i) {
      rows[2 * i] = _mm256_unpacklo_epi64(fours[i], fours[i + 4]);
      rows[2 * i + 1] = _mm256_unpackhi_epi64(fours[i], fours[i + 4]);
    }
  }
};

template <int kVectors>
ROI_INLINE void pick_block(const uint8_t* from, const uint8_t* order, uint8_t* to) {
  __m128i bytes = _mm_setzero_si128();
  for (int first = 0; first < kVectors * kBand; first += kBand) {
    // A place in another vector gets its high bit set, for which the shuffle gives 0.
    const __m128i place =
        _mm_sub_epi8(load_16_bytes(order), _mm_set1_epi8(static_cast<char>(first)));
    const __m128i own = _mm_adds_epu8(place, _mm_set1_epi8(0x70));
    bytes = _mm_or_si128(bytes, _mm_shuffle_epi8(load_16_bytes(from + first), own));
  }
  store_16_bytes(to, bytes);
}

class ShortSums {
 public:
  ROI_INLINE explicit ShortSums(int bits)
      : low_(_mm256_set1_epi32(1 << (bits - 1))), high_(low_), bits_(_mm256_set1_epi32(bits)) {}

  ROI_INLINE void add(Shorts a, Shorts b, int32_t weights) {
    const __m256i both = _mm256_set1_epi32(weights);
    low_ = _mm256_add_epi32(low_, _mm256_madd_epi16(_mm256_unpacklo_epi16(a.v, b.v), both));
    high_ = _mm256_add_epi32(high_, _mm256_madd_epi16(_mm256_unpackhi_epi16(a.v, b.v), both));
  }

  ROI_INLINE Shorts result() const {
    return {_mm256_packs_epi32(_mm256_srav_epi32(low_, bits_), _mm256_srav_epi32(high_, bits_))};
  }

 private:
  __m256i low_, high_, bits_;
};

// For eight points, the two pixels of one row of their squares.
class PixelPairs {
 public:
  // Takes the 8 bytes of a point to: left and right of channel 0, of channel 1, and so on.
  static ROI_INLINE __m256i order_for(int pixel_stride) {
    const __m256i unshifted = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 0, 1, 1, 2, 2, 3, 3, 8, 8, 9, 9, 10, 10, 11, 11));
    return _mm256_add_epi8(unshifted, _mm256_set1_epi16(static_cast<int16_t>(pixel_stride << 8)));
  }

  ROI_INLINE PixelPairs(const uint8_t* row, const int32_t* at, __m256i order) {
    const __m256 one = four_points(row + at[0], row + at[1], row + at[4], row + at[5], order);
    const __m256 other = four_points(row + at[2], row + at[3], row + at[6], row + at[7], order);
    two_channels_[0] = _mm256_castps_si256(_mm256_shuffle_ps(one, other, 0x88));
    two_channels_[1] = _mm256_castps_si256(_mm256_shuffle_ps(one, other, 0xdd));
  }

  ROI_INLINE __m256i weighed(int channel, __m256i weights) const {
    const __m256i widen = _mm256_broadcastsi128_si256(
        channel % 2 ? _mm_setr_epi8(2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1)
                    : _mm_setr_epi8(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1));
    return _mm256_madd_epi16(_mm256_shuffle_epi8(two_channels_[channel / 2], widen), weights);
  }

 private:
  // Loads and blends, since the gather instruction is slow on many processors.
  static ROI_INLINE __m256 four_points(const uint8_t* a, const uint8_t* b, const uint8_t* c,
                                       const uint8_t* d, __m256i order) {
    const auto everywhere = [](const uint8_t* from) ROI_INLINE_LAMBDA {
      return _mm256_broadcastq_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
    };
    const __m256i low = _mm256_blend_epi32(everywhere(a), everywhere(b), 0x0c);
    const __m256i high = _mm256_blend_epi32(everywhere(c), everywhere(d), 0xc0);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_blend_epi32(low, high, 0xf0), order));
  }

  __m256i two_channels_[2];
};

template <int kChannels, bool kHasFill>
ROI_INLINE void blend_squares(const BytePlane& plane, const Squares& squares, int count,
                              const int32_t* fill, int16_t* const* lines) {
  constexpr int kShift = kPointBits - kLevelBits;
  const __m256i order = PixelPairs::order_for(plane.pixel_stride);
  const uint8_t* const upper_row = plane.data;
  const uint8_t* const lower_row = upper_row + plane.row_stride;
  int16_t* to[kChannels];  // copies, which the stores cannot alias
  for (int channel = 0; channel < kChannels; ++channel) to[channel] = lines[channel];
  for (int i = 0; i < count; i += 8) {
    prefetch_beyond(upper_row, squares, i);
    const PixelPairs upper(upper_row, squares.offset + i, order);
    const PixelPairs lower(lower_row, squares.offset + i, order);
    const __m256i upper_weights = load_32_bytes(squares.upper + i);
    const __m256i lower_weights = load_32_bytes(squares.lower + i);
    for (int channel = 0; channel < kChannels; ++channel) {
      __m256i sum = _mm256_add_epi32(upper.weighed(channel, upper_weights),
                                     lower.weighed(channel, lower_weights));
      if constexpr (kHasFill) {
        const __m256i level = _mm256_set1_epi32(fill[channel]);
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(load_32_bytes(squares.missing + i), level));
      }
      sum = _mm256_srai_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << (kShift - 1))), kShift);
      store_16_bytes(to[channel] + i, _mm_packs_epi32(_mm256_castsi256_si128(sum),
                                                      _mm256_extracti128_si256(sum, 1)));
    }
  }
}

}  // namespace roi_ops::cpu::avx2
