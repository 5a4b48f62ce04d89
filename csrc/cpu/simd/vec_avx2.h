// Vec for AVX2 with FMA and F16C.
#pragma once

#include <immintrin.h>

namespace roi_ops::cpu::avx2 {

template <>
struct Vec<float> {
  __m256 v;

  static ROI_INLINE Vec all(float x) { return {_mm256_set1_ps(x)}; }
  static ROI_INLINE Vec of(float a, float b, float c, float d, float e, float f, float g, float h) {
    return {_mm256_setr_ps(a, b, c, d, e, f, g, h)};
  }

  static ROI_INLINE Vec load(const float* from) { return {_mm256_loadu_ps(from)}; }
  static ROI_INLINE Vec load(const Half* from) {
    return {_mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)))};
  }
  static ROI_INLINE Vec load(const BFloat16* from) {
    // A broadcast load and one in-lane shuffle, where widening and shifting would take two steps.
    const __m256i both =
        _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    const __m256i to_high_halves =
        _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1, -1, 8, 9, -1,
                         -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
    return {_mm256_castsi256_ps(_mm256_shuffle_epi8(both, to_high_halves))};
  }
  static ROI_INLINE Vec load(const uint8_t* from) {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
    return {_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes))};
  }
  static ROI_INLINE Vec load(const Bool* from) {
    return {_mm256_min_ps(load(&from->bits).v, _mm256_set1_ps(1))};
  }
  static ROI_INLINE Vec load(const int16_t* from) {
    const __m128i words = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return {_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(words))};
  }
  static ROI_INLINE Vec load(const uint16_t* from) {
    const __m128i words = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return {_mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(words))};
  }

  ROI_INLINE void store(float* to) const { _mm256_storeu_ps(to, v); }
  ROI_INLINE void store(Half* to) const {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
  }
  ROI_INLINE void store(BFloat16* to) const {
    const __m256i bits = _mm256_castps_si256(v);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const __m256i rounded =
        _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff)));
    const __m256i nan = _mm256_castps_si256(_mm256_cmp_ps(v, v, _CMP_UNORD_Q));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                     low_halves(_mm256_srli_epi32(_mm256_or_si256(rounded, nan), 16)));
  }
  ROI_INLINE void store(uint8_t* to) const {
    const __m128i words = signed_words(rounded_within(v, 255));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(words, words));
  }
  ROI_INLINE void store(int16_t* to) const {
    const __m256 no_nan = _mm256_and_ps(v, _mm256_cmp_ps(v, v, _CMP_ORD_Q));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), signed_words(rounded_within(no_nan, 32767)));
  }
  ROI_INLINE void store(uint16_t* to) const {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), low_halves(rounded_within(v, 65535)));
  }

  using Words = __m256i;
  // Loads and blends, since the gather instruction is slow on many processors.
  static ROI_INLINE Words gather(const uint8_t* from, const int32_t* offsets) {
    const auto everywhere = [=](int i) ROI_INLINE_LAMBDA {
      int32_t word;
      memcpy(&word, from + offsets[i], sizeof word);
      return _mm256_set1_epi32(word);
    };
    const auto two = [&](int i) ROI_INLINE_LAMBDA {
      return _mm256_blend_epi32(everywhere(i), everywhere(i + 1), 0xaa);
    };
    const auto four = [&](int i) ROI_INLINE_LAMBDA {
      return _mm256_blend_epi32(two(i), two(i + 2), 0xcc);
    };
    return _mm256_blend_epi32(four(0), four(4), 0xf0);
  }
  static ROI_INLINE void gather_four(const uint8_t* from, const int32_t* offsets, int stride,
                                     Words* words) {
    const __m256i starts = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3),
                                              _mm256_set1_epi32(stride * 0x01010101));
    const __m256i order = _mm256_add_epi32(starts, _mm256_set1_epi32(0x03020100));
    const auto at = [=](int i) ROI_INLINE_LAMBDA {
      return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + offsets[i]));
    };
    __m256i points[4];
    for (int i = 0; i < 4; ++i)
      points[i] = _mm256_shuffle_epi8(
          _mm256_inserti128_si256(_mm256_castsi128_si256(at(i)), at(i + 4), 1), order);
    const __m256i left[2] = {_mm256_unpacklo_epi32(points[0], points[1]),
                             _mm256_unpacklo_epi32(points[2], points[3])};
    const __m256i right[2] = {_mm256_unpackhi_epi32(points[0], points[1]),
                              _mm256_unpackhi_epi32(points[2], points[3])};
    words[0] = _mm256_unpacklo_epi64(left[0], left[1]);
    words[1] = _mm256_unpackhi_epi64(left[0], left[1]);
    words[2] = _mm256_unpacklo_epi64(right[0], right[1]);
    words[3] = _mm256_unpackhi_epi64(right[0], right[1]);
  }
  static ROI_INLINE Vec byte_of(Words words, int byte) {
    const __m256i first = _mm256_setr_epi32(-256, -252, -248, -244, -256, -252, -248, -244);
    const __m256i chosen = _mm256_add_epi32(first, _mm256_set1_epi32(byte));
    return {_mm256_cvtepi32_ps(_mm256_shuffle_epi8(words, chosen))};
  }

  ROI_INLINE Vec operator*(Vec other) const { return {_mm256_mul_ps(v, other.v)}; }
  static ROI_INLINE float fma(float a, float b, float c) {
    return _mm_cvtss_f32(_mm_fmadd_ss(_mm_set_ss(a), _mm_set_ss(b), _mm_set_ss(c)));
  }
  static ROI_INLINE Vec fma(Vec a, Vec b, Vec c) { return {_mm256_fmadd_ps(a.v, b.v, c.v)}; }
  static ROI_INLINE Vec if_beats(Vec x, Vec best, Vec yes, Vec no) {
    const __m256 beats = _mm256_and_ps(_mm256_cmp_ps(x.v, best.v, _CMP_NLE_UQ),
                                       _mm256_cmp_ps(best.v, best.v, _CMP_ORD_Q));
    return {_mm256_blendv_ps(no.v, yes.v, beats)};
  }
  static ROI_INLINE Vec max(Vec x, Vec best) {
    // The instruction keeps a NaN in `best`; one in x sets every bit, which is a NaN too.
    return {_mm256_or_ps(_mm256_max_ps(x.v, best.v), _mm256_cmp_ps(x.v, x.v, _CMP_UNORD_Q))};
  }

  template <class From, class To>
  static ROI_INLINE void transpose(const From* from, int64_t from_pitch, To* to, int64_t to_pitch) {
    __m256 left[4], right[4];
    for (int i = 0; i < 4; ++i) {
      pair_halves(from + i * from_pitch, from + (i + 4) * from_pitch, left[i], right[i]);
    }
    transpose_quads(left, to, to_pitch);
    transpose_quads(right, to + 4 * to_pitch, to_pitch);
  }

 private:
  // NaN and huge negative values give the lowest integer, which packing then saturates.
  static ROI_INLINE __m256i rounded_within(__m256 x, float limit) {
    return _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(limit), x));
  }
  static ROI_INLINE __m128i signed_words(__m256i x) {
    return _mm_packs_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
  }
  static ROI_INLINE __m128i low_halves(__m256i x) {
    return _mm_packus_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
  }
  // The load ports do this step for floats, which spares the shuffle ports.
  static ROI_INLINE void pair_halves(const float* a, const float* b, __m256& left, __m256& right) {
    left = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(a)), _mm_loadu_ps(b), 1);
    right =
        _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(a + 4)), _mm_loadu_ps(b + 4), 1);
  }
  template <class T>
  static ROI_INLINE void pair_halves(const T* a, const T* b, __m256& left, __m256& right) {
    const __m256 first = load(a).v, second = load(b).v;
    left = _mm256_permute2f128_ps(first, second, 0x20);
    right = _mm256_permute2f128_ps(first, second, 0x31);
  }
  template <class To>
  static ROI_INLINE void transpose_quads(const __m256* rows, To* to, int64_t pitch) {
    const __m256 a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpackhi_ps(rows[0], rows[1]);
    const __m256 c = _mm256_unpacklo_ps(rows[2], rows[3]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
    Vec{_mm256_shuffle_ps(a, c, 0x44)}.store(to);
    Vec{_mm256_shuffle_ps(a, c, 0xee)}.store(to + pitch);
    Vec{_mm256_shuffle_ps(b, d, 0x44)}.store(to + 2 * pitch);
    Vec{_mm256_shuffle_ps(b, d, 0xee)}.store(to + 3 * pitch);
  }
};

template <>
struct Vec<double> {
  __m256d low, high;

  static ROI_INLINE Vec all(double x) { return {_mm256_set1_pd(x), _mm256_set1_pd(x)}; }
  static ROI_INLINE Vec of(double a, double b, double c, double d, double e, double f, double g,
                           double h) {
    return {_mm256_setr_pd(a, b, c, d), _mm256_setr_pd(e, f, g, h)};
  }
  static ROI_INLINE Vec load(const double* from) {
    return {_mm256_loadu_pd(from), _mm256_loadu_pd(from + 4)};
  }
  ROI_INLINE void store(double* to) const {
    _mm256_storeu_pd(to, low);
    _mm256_storeu_pd(to + 4, high);
  }

  ROI_INLINE Vec operator*(Vec other) const {
    return {_mm256_mul_pd(low, other.low), _mm256_mul_pd(high, other.high)};
  }
  static ROI_INLINE double fma(double a, double b, double c) {
    return _mm_cvtsd_f64(_mm_fmadd_sd(_mm_set_sd(a), _mm_set_sd(b), _mm_set_sd(c)));
  }
  static ROI_INLINE Vec fma(Vec a, Vec b, Vec c) {
    return {_mm256_fmadd_pd(a.low, b.low, c.low), _mm256_fmadd_pd(a.high, b.high, c.high)};
  }
  static ROI_INLINE Vec if_beats(Vec x, Vec best, Vec yes, Vec no) {
    return {_mm256_blendv_pd(no.low, yes.low, beats(x.low, best.low)),
            _mm256_blendv_pd(no.high, yes.high, beats(x.high, best.high))};
  }
  static ROI_INLINE Vec max(Vec x, Vec best) { return if_beats(x, best, x, best); }

  static ROI_INLINE void transpose(const double* from, int64_t from_pitch, double* to,
                                   int64_t to_pitch) {
    for (int row = 0; row < kLanes; row += 4) {
      for (int column = 0; column < kLanes; column += 2) {
        const double* corner = from + row * from_pitch + column;
        const __m256d even = pair(corner, corner + 2 * from_pitch);
        const __m256d odd = pair(corner + from_pitch, corner + 3 * from_pitch);
        _mm256_storeu_pd(to + column * to_pitch + row, _mm256_unpacklo_pd(even, odd));
        _mm256_storeu_pd(to + (column + 1) * to_pitch + row, _mm256_unpackhi_pd(even, odd));
      }
    }
  }

 private:
  static ROI_INLINE __m256d beats(__m256d x, __m256d best) {
    return _mm256_and_pd(_mm256_cmp_pd(x, best, _CMP_NLE_UQ),
                         _mm256_cmp_pd(best, best, _CMP_ORD_Q));
  }
  static ROI_INLINE __m256d pair(const double* a, const double* b) {
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(a)), _mm_loadu_pd(b), 1);
  }
};

}  // namespace roi_ops::cpu::avx2
