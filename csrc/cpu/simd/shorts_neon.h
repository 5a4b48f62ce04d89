// Shorts for 64-bit NEON. shorts.h says what each function does.
#pragma once

#include <arm_neon.h>

namespace roi_ops::cpu::neon {

struct Shorts {
  int16x8_t low, high;

  static ROI_INLINE Shorts load(const int16_t* from) {
    return {vld1q_s16(from), vld1q_s16(from + 8)};
  }
  static ROI_INLINE Shorts load(const uint8_t* from) {
    const uint8x16_t bytes = vld1q_u8(from);
    return {vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))),
            vreinterpretq_s16_u16(vmovl_high_u8(bytes))};
  }
  ROI_INLINE void store(int16_t* to) const {
    vst1q_s16(to, low);
    vst1q_s16(to + 8, high);
  }
  ROI_INLINE void store(uint8_t* to) const { vst1q_u8(to, levels()); }

  ROI_INLINE Shorts as_values() const {
    return {vshlq_n_s16(low, kLevelBits), vshlq_n_s16(high, kLevelBits)};
  }

  static ROI_INLINE Shorts between(Shorts a, Shorts b, int16_t share) {
    return {vaddq_s16(a.low, vqrdmulhq_n_s16(vsubq_s16(a.low, b.low), share)),
            vaddq_s16(a.high, vqrdmulhq_n_s16(vsubq_s16(a.high, b.high), share))};
  }

  static ROI_INLINE Shorts paired_levels(Shorts first, Shorts second) {
    const uint8x16x2_t pairs = vzipq_u8(first.levels(), second.levels());
    return {vreinterpretq_s16_u8(pairs.val[0]), vreinterpretq_s16_u8(pairs.val[1])};
  }

  static ROI_INLINE void to_vectors(const int16_t* lines, int pitch, int16_t* vectors) {
    constexpr int64_t kVectorBytes = kBand * sizeof(int16_t);
    transpose(lines, pitch, reinterpret_cast<uint8_t*>(vectors), kVectorBytes);
    transpose(lines + 8 * pitch, pitch, reinterpret_cast<uint8_t*>(vectors + 8), kVectorBytes);
  }
  static ROI_INLINE void to_lines(const int16_t* vectors, uint8_t* lines, int64_t bytes_apart) {
    transpose(vectors, kBand, lines, bytes_apart);
    transpose(vectors + 8, kBand, lines + 8 * bytes_apart, bytes_apart);
  }

 private:
  ROI_INLINE uint8x16_t levels() const {
    return vcombine_u8(vqrshrun_n_s16(low, kLevelBits), vqrshrun_n_s16(high, kLevelBits));
  }

  // Of 8 by 8. Each round interleaves the first four rows with the last four.
  static ROI_INLINE void transpose(const int16_t* from, int from_pitch, uint8_t* to,
                                   int64_t bytes_apart) {
    int16x8_t rows[8], next[8];
    for (int i = 0; i < 8; ++i) rows[i] = vld1q_s16(from + i * from_pitch);
    for (int step = 0; step < 3; ++step) {
      for (int i = 0; i < 4; ++i) {
        next[2 * i] = vzip1q_s16(rows[i], rows[i + 4]);
        next[2 * i + 1] = vzip2q_s16(rows[i], rows[i + 4]);
      }
      for (int i = 0; i < 8; ++i) rows[i] = next[i];
    }
    for (int i = 0; i < 8; ++i) vst1q_u8(to + i * bytes_apart, vreinterpretq_u8_s16(rows[i]));
  }
};

template <int kVectors>
ROI_INLINE void pick_block(const uint8_t* from, const uint8_t* order, uint8_t* to) {
  uint8x16_t bytes = vdupq_n_u8(0);
  for (int first = 0; first < kVectors * kBand; first += kBand) {
    const uint8x16_t place = vsubq_u8(vld1q_u8(order), vdupq_n_u8(static_cast<uint8_t>(first)));
    bytes = vqtbx1q_u8(bytes, vld1q_u8(from + first), place);
  }
  vst1q_u8(to, bytes);
}

class ShortSums {
 public:
  ROI_INLINE explicit ShortSums(int bits) : shift_(vdupq_n_s32(-bits)) {
    for (int32x4_t& sum : sums_) sum = vdupq_n_s32(0);
  }

  ROI_INLINE void add(Shorts a, Shorts b, int32_t weights) {
    add(a, first_of(weights));
    add(b, second_of(weights));
  }

  ROI_INLINE Shorts result() const {
    const auto narrowed = [&](int i) { return vqmovn_s32(vrshlq_s32(sums_[i], shift_)); };
    return {vcombine_s16(narrowed(0), narrowed(1)), vcombine_s16(narrowed(2), narrowed(3))};
  }

 private:
  ROI_INLINE void add(Shorts x, int16_t weight) {
    sums_[0] = vmlal_n_s16(sums_[0], vget_low_s16(x.low), weight);
    sums_[1] = vmlal_high_n_s16(sums_[1], x.low, weight);
    sums_[2] = vmlal_n_s16(sums_[2], vget_low_s16(x.high), weight);
    sums_[3] = vmlal_high_n_s16(sums_[3], x.high, weight);
  }

  int32x4_t sums_[4], shift_;
};

// For eight points, the two pixels of one row of their squares.
class PixelPairs {
 public:
  ROI_INLINE PixelPairs(const uint8_t* row, const int32_t* at, const int32_t* weights)
      : weights_(vld2q_s16(reinterpret_cast<const int16_t*>(weights))) {
    for (int i = 0; i < 4; ++i)
      bytes_.val[i] = vcombine_u8(vld1_u8(row + at[2 * i]), vld1_u8(row + at[2 * i + 1]));
  }

  ROI_INLINE void add_weighed(int channel, int pixel_stride, int32x4_t* sums) const {
    const uint8x8_t points = vcreate_u8(0x3830282018100800);  // where the bytes of each begin
    for (int side = 0; side < 2; ++side) {
      const uint8x8_t which = vdup_n_u8(static_cast<uint8_t>(channel + side * pixel_stride));
      const uint8x8_t picked = vqtbl4_u8(bytes_, vadd_u8(points, which));
      const int16x8_t levels = vreinterpretq_s16_u16(vmovl_u8(picked));
      sums[0] = vmlal_s16(sums[0], vget_low_s16(levels), vget_low_s16(weights_.val[side]));
      sums[1] = vmlal_high_s16(sums[1], levels, weights_.val[side]);
    }
  }

 private:
  uint8x16x4_t bytes_;
  int16x8x2_t weights_;
};

template <int kChannels, bool kHasFill>
ROI_INLINE void blend_squares(const BytePlane& plane, const Squares& squares, int count,
                              const int32_t* fill, int16_t* const* lines) {
  constexpr int kShift = kPointBits - kLevelBits;
  for (int i = 0; i < count; i += 8) {
    prefetch_beyond(plane.data, squares, i);
    const PixelPairs upper(plane.data, squares.offset + i, squares.upper + i);
    const PixelPairs lower(plane.data + plane.row_stride, squares.offset + i, squares.lower + i);
    for (int channel = 0; channel < kChannels; ++channel) {
      int32x4_t sums[2];
      for (int half = 0; half < 2; ++half) {
        sums[half] = kHasFill
                         ? vmulq_n_s32(vld1q_s32(squares.missing + i + 4 * half), fill[channel])
                         : vdupq_n_s32(0);
      }
      upper.add_weighed(channel, plane.pixel_stride, sums);
      lower.add_weighed(channel, plane.pixel_stride, sums);
      vst1q_s16(lines[channel] + i,
                vcombine_s16(vrshrn_n_s32(sums[0], kShift), vrshrn_n_s32(sums[1], kShift)));
    }
  }
}

}  // namespace roi_ops::cpu::neon
