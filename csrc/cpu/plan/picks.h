// Plans how the bytes of a line are shuffled out of each row of an image. All rows share the plan.
#pragma once

#include "cpu/plan/views.h"

namespace roi_ops::cpu {

class PickPlan {
 public:
  // For the caller to fill: where each byte of the line lies in a row.
  int32_t* offsets(int length) {
    picks_.length = length;
    return offsets_.get(length);
  }

  // Null if the line is short, or its bytes lie too far apart. The kernels will read nothing before
  // the lowest offset or beyond the highest.
  const Picks* make(int most_vectors) {
    const int length = picks_.length, blocks = static_cast<int>(divide_up(length, kBand));
    if (length < kBand) return nullptr;
    const int32_t* const offsets = offsets_.get(length);
    const auto of_block = [=](int block) {
      return offsets + std::min(block * kBand, length - kBand);
    };
    int32_t* const origins = origins_.get(blocks);
    int32_t lowest = INT32_MAX, highest = INT32_MIN, widest = 0;
    for (int block = 0; block < blocks; ++block) {
      const int32_t* const own = of_block(block);
      int32_t low = own[0], high = own[0];
      for (int i = 0; i < kBand; ++i) low = std::min(low, own[i]), high = std::max(high, own[i]);
      origins[block] = low;
      lowest = std::min(lowest, low);
      highest = std::max(highest, high);
      widest = std::max(widest, high - low);
    }
    const int needed = widest / kBand + 1;
    picks_.vectors = needed > 4 ? needed + needed % 2 : needed;
    if (picks_.vectors > most_vectors) return nullptr;
    const int32_t last_origin = highest + 1 - picks_.vectors * kBand;
    if (last_origin < lowest) return nullptr;
    uint8_t* const order = order_.get(blocks * kBand);
    for (int block = 0; block < blocks; ++block) {
      const int32_t* const own = of_block(block);
      const int32_t origin = origins[block] = std::min(origins[block], last_origin);
      for (int i = 0; i < kBand; ++i)
        order[block * kBand + i] = static_cast<uint8_t>(own[i] - origin);
    }
    picks_.origins = origins;
    picks_.order = order;
    return &picks_;
  }

 private:
  Picks picks_{};
  Scratch<int32_t> offsets_, origins_;
  Scratch<uint8_t> order_;
};

}  // namespace roi_ops::cpu
