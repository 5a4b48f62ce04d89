// The CUDA engine's entry points. They use no torch types, so the tests can build the same source
// for the host. Nothing here allocates or waits for the device.
#pragma once

#include "problem.h"

namespace roi_ops::cuda {

using Stream = void*;

// What the launch plans need to know of a GPU.
struct Card {
  int multiprocessors, l2_bytes;
  bool adds_vectors;  // one atomic adds four floats
};

// Writes problem.crops, and problem.winners if present.
void forward(const Problem& problem, Stream stream);

// Adds, atomically, to each level's map: zeros in float32 or float64.
void spread_atomically(const Problem& problem, Stream stream);

// Overwrites each level's map, with the same bits every time. `footprints` is [boxes, 6] scratch.
void spread_in_order(const Problem& problem, int32_t* footprints, Stream stream);

// Writes the gradient to the boxes, contiguous and in their dtype.
void box_gradient(const Problem& problem, void* result, Stream stream);

// 0 if the current device can run these kernels, else the CUDA error that says why not.
int status();

}  // namespace roi_ops::cuda
