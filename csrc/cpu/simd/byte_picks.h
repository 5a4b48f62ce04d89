// The kernel that takes the bytes of a line from a row of an image by shuffling; see Picks.
#pragma once

#include "cpu/simd/bundle.h"
#include "cpu/simd/shorts.h"

namespace roi_ops::cpu::ROI_ISA {

inline void pick(const uint8_t* row, const Picks& given, uint8_t* line) {
  const auto pick_from = [=, picks = given](auto vectors) {
    for (int block = 0, next = 0; next < picks.length; ++block, next += kBand) {
      const int at = next + kBand <= picks.length ? next : picks.length - kBand;
      pick_block<decltype(vectors)::value>(row + picks.origins[block], picks.order + next,
                                           line + at);
    }
  };
  if (given.vectors <= 4) return with_count_up_to_4(given.vectors, pick_from);
  given.vectors == 6 ? pick_from(Count<6>{}) : pick_from(Count<8>{});
}

}  // namespace roi_ops::cpu::ROI_ISA
