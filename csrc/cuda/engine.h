// The CUDA engine's entry points. They use no torch types, so the tests can build the same source
// for the host. Nothing here allocates or waits for the device.
#pragma once

#include "problem.h"

namespace roi_ops::cuda {

using Stream = void*;

// What the launches need to know of a GPU.
struct Card {
  int multiprocessors, l2_bytes;
  bool adds_vectors;  // one atomic adds four floats
};

// Where a pass runs. The workspace is memory on the device, for its table of taps.
struct Queue {
  Stream stream;
  void* workspace;
};

constexpr int kWorkspaceAlignment = 32;

// What the box gradient needs, and what each other pass does.
int64_t workspace_bytes_for_slopes(const Problem& problem);
int64_t workspace_bytes(const Problem& problem);

// Writes problem.crops, and problem.winners if present.
void forward(const Problem& problem, Queue queue);

// Adds, atomically, to each level's map: zeros in float32 or float64.
void spread_atomically(const Problem& problem, Queue queue);

// Overwrites each level's map, with the same bits every time.
void spread_in_order(const Problem& problem, Queue queue);

// Writes the gradient to the boxes, contiguous and in their dtype.
void box_gradient(const Problem& problem, void* result, Queue queue);

// Blends problem.crops into the maps, in the boxes' order. It needs no workspace.
void paste(const Problem& problem, const Array& alpha, Stream stream);

// 0 if the current device can run these kernels, else the CUDA error that says why not.
int status();

}  // namespace roi_ops::cuda
