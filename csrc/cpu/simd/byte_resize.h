// The kernels that resize bytes in fixed point. paths/byte_resize.h puts them together.
#pragma once

#include "cpu/simd/bundle.h"
#include "cpu/simd/shorts.h"
#include "geometry/axis.h"

namespace roi_ops::cpu::ROI_ISA {

// Every loop runs over the cells, which lets the compiler vectorise it.
template <Interpolation kKind>
ROI_INLINE void quantise_as(Axis<float> axis, int first_cell, int count, const PairedTaps taps,
                            float* scratch) {
  axis.filter.interpolation = kKind;
  const int taps_of_a_cell = 2 * taps.pairs;
  float* __restrict const from = scratch;
  float* __restrict const to = from + taps.pitch;
  float* __restrict const sums = to + taps.pitch;  // [tap + 1][cell]: of the weights before it
  for (int i = 0; i < count; ++i) {
    const FilterWindow<float> window = filter_window(axis, first_cell + i);
    from[i] = window.from;
    to[i] = window.to;
    sums[i] = 0;
    // All the pixels on one side of the image are alike, so the nearest will do.
    const float nearest = clamped<float>(window.from, -taps_of_a_cell, axis.length);
    taps.first[i] = static_cast<int32_t>(nearest);
  }
  for (int tap = 0; tap < taps_of_a_cell; ++tap) {
    const float* __restrict const before = sums + tap * taps.pitch;
    float* __restrict const after = sums + (tap + 1) * taps.pitch;
    for (int i = 0; i < count; ++i) {
      const float pixel = from[i] + static_cast<float>(tap);
      const float weight = filter_weight_of(axis, first_cell + i, pixel) * kept_share(axis, pixel);
      after[i] = before[i] + (pixel < to[i] ? weight : 0);
    }
  }
  // Rounding the running sums, not the weights, makes those add up exactly.
  const float* const totals = sums + taps_of_a_cell * taps.pitch;
  const float one = static_cast<float>(1 << taps.bits);
  for (int pair = 0; pair < taps.pairs; ++pair) {
    for (int i = 0; i < count; ++i) {
      const auto rounded = [&](int tap) {
        return static_cast<int32_t>(
            rint(sums[(2 * pair + tap) * taps.pitch + i] * (one / totals[i])));
      };
      taps.weights[pair * taps.pitch + i] =
          pair_of(rounded(1) - rounded(0), rounded(2) - rounded(1));
    }
  }
}

inline void quantise(const Axis<float>& axis, int first_cell, int count, const PairedTaps& taps,
                     float* scratch) {
  using I = Interpolation;
  switch (axis.filter.interpolation) {
    case I::Cubic: return quantise_as<I::Cubic>(axis, first_cell, count, taps, scratch);
    case I::Lanczos: return quantise_as<I::Lanczos>(axis, first_cell, count, taps, scratch);
    case I::Area: return quantise_as<I::Area>(axis, first_cell, count, taps, scratch);
    default: return quantise_as<I::Linear>(axis, first_cell, count, taps, scratch);
  }
}

// For Shorts::between, from a cell's only pair of weights. Those have 14 bits.
ROI_INLINE int16_t share_of_second(int32_t weights) {
  return static_cast<int16_t>(-2 * second_of(weights));
}

// Covers [0, length), length >= kBand, with whole vectors; the last may overlap the one before.
template <class Visit>
ROI_INLINE void for_each_16(int length, Visit visit) {
  constexpr int kInALine = kCacheLine / kBand;
  int x = 0;
  for (; x + kCacheLine <= length; x += kCacheLine) {
    for (int i = 0; i < kInALine; ++i) visit(x + i * kBand, /*begins_a_line=*/i == 0);
  }
  for (; x < length; x += kBand) visit(x + kBand <= length ? x : length - kBand, true);
}

constexpr int kMostFixedPairs = 8;

// The common counts of pairs each get an unrolled loop. This counts down to the one that fits, and
// ends at 0, which takes any count.
template <int kPairs>
ROI_INLINE void blend_pairs_of_rows(const uint8_t* const* given, const PairedTaps& taps, int cell,
                                    int pairs, int length, int16_t* line, int64_t bytes_ahead) {
  if constexpr (kPairs > 0) {
    if (pairs != kPairs)
      return blend_pairs_of_rows<kPairs - 1>(given, taps, cell, pairs, length, line, bytes_ahead);
  }
  constexpr int kRoom = kPairs ? kPairs : kMostPairs;
  if (kPairs) pairs = kPairs;
  const uint8_t* rows[2 * kRoom];  // copies, which the stores cannot alias
  int32_t weights[kRoom];
  for (int pair = 0; pair < pairs; ++pair) {
    rows[2 * pair] = given[2 * pair];
    rows[2 * pair + 1] = given[2 * pair + 1];
    weights[pair] = taps.weights[pair * taps.pitch + cell];
  }
  const ShortSums empty(taps.bits - kLevelBits);
  // A filter moves on by at most half its pixels from cell to cell, so only those rows are new.
  const int first_new = pairs;
  for_each_16(length, [&](int x, bool begins_a_line) ROI_INLINE_LAMBDA {
    for (int i = first_new; begins_a_line && i < 2 * pairs; ++i) prefetch(rows[i] + x, bytes_ahead);
    ShortSums sums = empty;
    for (int pair = 0; pair < pairs; ++pair)
      sums.add(Shorts::load(rows[2 * pair] + x), Shorts::load(rows[2 * pair + 1] + x),
               weights[pair]);
    sums.result().store(line + x);
  });
}

inline void blend_byte_rows(const uint8_t* const* rows, const PairedTaps& taps, int cell,
                            int length, int16_t* line, int64_t bytes_ahead) {
  if (taps.pairs == 1) {
    const uint8_t* const upper = rows[0];
    const uint8_t* const lower = rows[1];
    const int16_t share = share_of_second(taps.weights[cell]);
    return for_each_16(length, [=](int x, bool begins_a_line) ROI_INLINE_LAMBDA {
      if (begins_a_line) prefetch(upper + x, bytes_ahead), prefetch(lower + x, bytes_ahead);
      const Shorts a = Shorts::load(upper + x).as_values(), b = Shorts::load(lower + x).as_values();
      Shorts::between(a, b, share).store(line + x);
    });
  }
  int pairs = taps.pairs;
  if (taps.weights[(pairs - 1) * taps.pitch + cell] == 0) --pairs;
  blend_pairs_of_rows<kMostFixedPairs>(rows, taps, cell, pairs, length, line, bytes_ahead);
}

inline void to_vectors(const int16_t* lines, int pitch, int length, int16_t* vectors) {
  for (int x = 0; x < length; x += 8) Shorts::to_vectors(lines + x, pitch, vectors + x * kBand);
}

inline void to_lines(const int16_t* vectors, int length, int16_t* lines, int pitch) {
  for (int x = 0; x < length; x += 8)
    Shorts::to_lines(vectors + x * kBand, reinterpret_cast<uint8_t*>(lines + x),
                     int64_t{2} * pitch);
}

// Two bytes move as one element, which halves the work of transposing.
inline void to_byte_lines(const int16_t* vectors, int length, uint8_t* lines, int64_t pitch) {
  for (int next = 0; next < length; next += kBand) {
    const int x = next + kBand <= length ? next : length - kBand;
    int16_t pairs[8 * kBand];
    for (int i = 0; i < 8; ++i) {
      const int16_t* const first = vectors + (x + 2 * i) * kBand;
      Shorts::paired_levels(Shorts::load(first), Shorts::load(first + kBand))
          .store(pairs + i * kBand);
    }
    Shorts::to_lines(pairs, lines + x, pitch);
  }
}

template <int kChannels>
ROI_INLINE void blend_columns_of(const Columns given, const PairedTaps taps, int count) {
  const int from_step = given.from_step;
  const int16_t* from[kChannels];
  int16_t* to[kChannels];
  for (int c = 0; c < kChannels; ++c) from[c] = given.from[c], to[c] = given.to[c];
  if (taps.pairs == 1) {
    for (int cell = 0; cell < count; ++cell) {
      const int64_t at = int64_t{taps.first[cell] - given.origin} * from_step;
      const int16_t share = share_of_second(taps.weights[cell]);
      for (int c = 0; c < kChannels; ++c) {
        const Shorts a = Shorts::load(from[c] + at), b = Shorts::load(from[c] + at + from_step);
        Shorts::between(a, b, share).store(to[c] + int64_t{cell} * given.to_step);
      }
    }
    return;
  }
  const ShortSums empty(taps.bits);
  for (int cell = 0; cell < count; ++cell) {
    int64_t at = int64_t{taps.first[cell] - given.origin} * from_step;
    ShortSums sums[4] = {empty, empty, empty, empty};
    for (int pair = 0; pair < taps.pairs; ++pair, at += 2 * from_step) {
      const int32_t weights = taps.weights[pair * taps.pitch + cell];
      for (int c = 0; c < kChannels; ++c)
        sums[c].add(Shorts::load(from[c] + at), Shorts::load(from[c] + at + from_step), weights);
    }
    for (int c = 0; c < kChannels; ++c)
      sums[c].result().store(to[c] + int64_t{cell} * given.to_step);
  }
}

inline void blend_columns(const Columns& columns, const PairedTaps& taps, int count) {
  with_count_up_to_4(columns.channels, [&](auto channels) {
    blend_columns_of<decltype(channels)::value>(columns, taps, count);
  });
}

}  // namespace roi_ops::cpu::ROI_ISA
