// The images of the fused photo op, and what becomes of their values.
#pragma once

#include <vector>

#include "problem.h"

namespace roi_ops::cpu {

constexpr int kMostPhotoChannels = 4;

// One image of the batch.
struct Photo {
  Array bytes;    // with a count of 1
  bool reversed;  // its last channel is the crops' first
};

struct Photos {
  std::vector<Photo> images;
  bool clip;  // each box to its image

  // For each channel of the crops. Floats hold level * factor + offset.
  int32_t fill[kMostPhotoChannels];
  float factor[kMostPhotoChannels], offset[kMostPhotoChannels];
};

}  // namespace roi_ops::cpu
