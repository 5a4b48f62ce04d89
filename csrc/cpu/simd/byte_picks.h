// The kernels that take the bytes of a line from a row of an image by shuffling; see Picks.
#pragma once

#include "cpu/simd/bundle.h"
#include "cpu/simd/shorts.h"

namespace roi_ops::cpu::ROI_ISA {

// Calls visit(place in the line, origin in the row, order).
template <class Visit>
ROI_INLINE void for_each_block(const Picks picks, Visit visit) {
  for (int block = 0, next = 0; next < picks.length; ++block, next += kBand) {
    const int at = next + kBand <= picks.length ? next : picks.length - kBand;
    visit(at, picks.origins[block], Bytes::load(picks.order + next));
  }
}

inline void pick(const uint8_t* row, const Picks& picks, uint8_t* line) {
  const auto pick_from = [&](auto vectors) {
    for_each_block(picks, [=](int at, int32_t origin, Bytes order) ROI_INLINE_LAMBDA {
      Bytes::picked<decltype(vectors)::value>(row + origin, order).store(line + at);
    });
  };
  if (picks.vectors <= 4) return with_count_up_to_4(picks.vectors, pick_from);
  picks.vectors == 6 ? pick_from(Count<6>{}) : pick_from(Count<8>{});
}

// In the order of byte_resize.h, rows and then columns, so that both give the same bits.
inline void blend_picked(const PickedSquares& given, const Picks& picks, int16_t* line) {
  with_count_up_to_4(picks.vectors, [&](auto vectors) {
    const PickedSquares squares = given;  // a copy, which the stores cannot alias
    for_each_block(picks, [=](int at, int32_t origin, Bytes order) ROI_INLINE_LAMBDA {
      const auto values = [&](const uint8_t* row) ROI_INLINE_LAMBDA {
        return Bytes::picked<decltype(vectors)::value>(row + origin, order).widened().as_values();
      };
      const auto column = [&](int offset) ROI_INLINE_LAMBDA {
        return Shorts::between(values(squares.upper + offset), values(squares.lower + offset),
                               squares.down);
      };
      prefetch(squares.upper + origin, squares.bytes_ahead);
      prefetch(squares.lower + origin, squares.bytes_ahead);
      Shorts::between(column(0), column(squares.pixel_stride), Shorts::load(squares.across + at))
          .store(line + at);
    });
  });
}

}  // namespace roi_ops::cpu::ROI_ISA
