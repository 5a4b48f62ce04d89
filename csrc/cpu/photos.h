// The CPU's one call from bytes of photos to a model's input. Like engine.h, it uses no torch
// types.
#pragma once

#include <vector>

#include "cpu/engine.h"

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

// Writes problem.crops from `photos`, which stand in for problem's map. Returns false, having
// written nothing, if fixed point does not suit some image or box.
bool crop_photos(const Problem& problem, const Photos& photos, const InstructionSet& kernels,
                 Threads threads);

}  // namespace roi_ops::cpu
