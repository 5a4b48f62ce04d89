// Vec<float> for 64-bit NEON. Compilers vectorise the plain Vec<double> for it by themselves.
#pragma once

#include <arm_neon.h>
namespace roi_ops::cpu::neon {

template <>
struct Vec<float> {
  float32x4_t low, high;

  static ROI_INLINE Vec all(float x) { return {vdupq_n_f32(x), vdupq_n_f32(x)}; }
  static ROI_INLINE Vec of(float a, float b, float c, float d, float e, float f, float g, float h) {
    const float lanes[kLanes] = {a, b, c, d, e, f, g, h};
    return load(lanes);
  }

  static ROI_INLINE Vec load(const float* from) { return {vld1q_f32(from), vld1q_f32(from + 4)}; }
  static ROI_INLINE Vec load(const Half* from) {
    const uint16x8_t bits = vld1q_u16(&from->bits);
    return {vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16(bits))),
            vcvt_f32_f16(vreinterpret_f16_u16(vget_high_u16(bits)))};
  }
  static ROI_INLINE Vec load(const BFloat16* from) {
    const uint16x8_t bits = vld1q_u16(&from->bits);
    return {vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(bits), 16)),
            vreinterpretq_f32_u32(vshll_n_u16(vget_high_u16(bits), 16))};
  }
  static ROI_INLINE Vec load(const uint8_t* from) { return of_words(vmovl_u8(vld1_u8(from))); }
  static ROI_INLINE Vec load(const Bool* from) {
    return of_words(vmovl_u8(vmin_u8(vld1_u8(&from->bits), vdup_n_u8(1))));
  }
  static ROI_INLINE Vec load(const uint16_t* from) { return of_words(vld1q_u16(from)); }
  static ROI_INLINE Vec load(const int16_t* from) {
    const int16x8_t words = vld1q_s16(from);
    return {vcvtq_f32_s32(vmovl_s16(vget_low_s16(words))),
            vcvtq_f32_s32(vmovl_s16(vget_high_s16(words)))};
  }

  ROI_INLINE void store(float* to) const {
    vst1q_f32(to, low);
    vst1q_f32(to + 4, high);
  }
  ROI_INLINE void store(Half* to) const {
    vst1q_u16(&to->bits, vcombine_u16(vreinterpret_u16_f16(vcvt_f16_f32(low)),
                                      vreinterpret_u16_f16(vcvt_f16_f32(high))));
  }
  ROI_INLINE void store(BFloat16* to) const {
    vst1q_u16(&to->bits, vcombine_u16(to_bfloat16(low), to_bfloat16(high)));
  }
  // These conversions round to nearest, saturate, and give 0 for NaN.
  ROI_INLINE void store(uint8_t* to) const { vst1_u8(to, vqmovn_u16(words())); }
  ROI_INLINE void store(uint16_t* to) const { vst1q_u16(to, words()); }
  ROI_INLINE void store(int16_t* to) const {
    vst1q_s16(to, vcombine_s16(vqmovn_s32(vcvtnq_s32_f32(low)), vqmovn_s32(vcvtnq_s32_f32(high))));
  }

  using Words = uint32x4x2_t;
  static ROI_INLINE Words gather(const uint8_t* from, const int32_t* offsets) {
    uint32_t words[kLanes];
    for (int i = 0; i < kLanes; ++i) memcpy(words + i, from + offsets[i], 4);
    return {{vld1q_u32(words), vld1q_u32(words + 4)}};
  }
  static ROI_INLINE void gather_four(const uint8_t* from, const int32_t* offsets, int stride,
                                     Words* words) {
    const uint32_t nth[4] = {0, 1, 2, 3};
    const uint8x16_t order = vreinterpretq_u8_u32(vmlaq_n_u32(
        vdupq_n_u32(0x03020100), vld1q_u32(nth), static_cast<uint32_t>(stride) * 0x01010101u));
    for (int half = 0; half < 2; ++half) {
      float32x4_t points[4];
      for (int i = 0; i < 4; ++i)
        points[i] = vreinterpretq_f32_u8(vqtbl1q_u8(vld1q_u8(from + offsets[4 * half + i]), order));
      transpose_quad(points);
      for (int i = 0; i < 4; ++i) words[i].val[half] = vreinterpretq_u32_f32(points[i]);
    }
  }
  static ROI_INLINE Vec byte_of(const Words& words, int byte) {
    const auto pick = [=](uint32x4_t four) {
      return vcvtq_f32_u32(vandq_u32(vshlq_u32(four, vdupq_n_s32(-8 * byte)), vdupq_n_u32(255)));
    };
    return {pick(words.val[0]), pick(words.val[1])};
  }

  ROI_INLINE Vec operator*(Vec other) const {
    return {vmulq_f32(low, other.low), vmulq_f32(high, other.high)};
  }
  static ROI_INLINE float fma(float a, float b, float c) { return roi_ops::fma(a, b, c); }
  static ROI_INLINE Vec fma(Vec a, Vec b, Vec c) {
    return {vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
  }
  static ROI_INLINE Vec if_beats(Vec x, Vec best, Vec yes, Vec no) {
    return {vbslq_f32(beats(x.low, best.low), yes.low, no.low),
            vbslq_f32(beats(x.high, best.high), yes.high, no.high)};
  }
  static ROI_INLINE Vec max(Vec x, Vec best) {
    return {vmaxq_f32(x.low, best.low), vmaxq_f32(x.high, best.high)};
  }

  template <class From, class To>
  static ROI_INLINE void transpose(const From* from, int64_t from_pitch, To* to, int64_t to_pitch) {
    float32x4_t left[kLanes], right[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      const Vec row = load(from + i * from_pitch);
      left[i] = row.low;
      right[i] = row.high;
    }
    for (int i = 0; i < kLanes; i += 4) {
      transpose_quad(left + i);
      transpose_quad(right + i);
    }
    for (int i = 0; i < 4; ++i) {
      Vec{left[i], left[i + 4]}.store(to + i * to_pitch);
      Vec{right[i], right[i + 4]}.store(to + (i + 4) * to_pitch);
    }
  }

 private:
  static ROI_INLINE Vec of_words(uint16x8_t words) {
    return {vcvtq_f32_u32(vmovl_u16(vget_low_u16(words))),
            vcvtq_f32_u32(vmovl_u16(vget_high_u16(words)))};
  }
  ROI_INLINE uint16x8_t words() const {
    return vcombine_u16(vqmovn_u32(vcvtnq_u32_f32(low)), vqmovn_u32(vcvtnq_u32_f32(high)));
  }
  static ROI_INLINE uint32x4_t beats(float32x4_t x, float32x4_t best) {
    return vbicq_u32(vceqq_f32(best, best), vcleq_f32(x, best));
  }
  static ROI_INLINE uint16x4_t to_bfloat16(float32x4_t x) {
    const uint32x4_t bits = vreinterpretq_u32_f32(x);
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    const uint32x4_t rounded = vaddq_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7fff)));
    return vshrn_n_u32(vornq_u32(rounded, vceqq_f32(x, x)), 16);
  }
  static ROI_INLINE void transpose_quad(float32x4_t* rows) {
    const float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    for (int i = 0; i < 2; ++i) {
      rows[2 * i] = vzip1q_f32(even.val[i], odd.val[i]);
      rows[2 * i + 1] = vzip2q_f32(even.val[i], odd.val[i]);
    }
  }
};

}  // namespace roi_ops::cpu::neon
