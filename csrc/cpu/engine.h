// The CPU engine's entry points. They use no torch types, so they can be cross-compiled alone.
#pragma once

#include "cpu/kernels.h"
#include "problem.h"

namespace roi_ops::cpu {

struct Threads {
  int count;
  // Calls work(state) from up to `count` threads, at least once, and waits for them.
  void (*run)(int count, void (*work)(void*), void* state);
};

// Each pass throws this for the first bad index or level.
struct FaultyBox {
  int64_t number;
};

// Writes problem.crops, and problem.winners if present.
void forward(const Problem& problem, const InstructionSet& kernels, Threads threads);

// Overwrites each level's map with the gradient that problem.crops sends it.
void spread(const Problem& problem, const InstructionSet& kernels, Threads threads);

// Writes the gradient to the boxes, contiguous and in their dtype.
void box_gradient(const Problem& problem, const InstructionSet& kernels, Threads threads,
                  void* result);

// Blends problem.crops into the maps, in the boxes' order.
void paste(const Problem& problem, const InstructionSet& kernels, Threads threads,
           const Array& alpha);

}  // namespace roi_ops::cpu
