// Taps turned around: for each pixel of a small window, the cells that weigh it. With these a
// thread owns a pixel and sums its gradient in registers.
#pragma once

#include "cuda/access.h"

namespace roi_ops::cuda {

// For up to 32 cells along an axis.
template <class P, int kPixels, int kCells>
struct InverseTaps {
  uint32_t cells[kPixels];         // a bit for each cell that weighs the pixel
  P weights[kPixels][kCells + 1];  // an odd pitch, against bank conflicts

  ROI_DEVICE void clear(int pixel) {
    if (pixel < kPixels) cells[pixel] = 0;
  }

  ROI_DEVICE void add(int pixel, int cell, P weight) {
    if (pixel < 0 || pixel >= kPixels) return;
    weights[pixel][cell] = weight;
    atomicOr(&cells[pixel], 1u << cell);
  }

  // In rising order of cell.
  template <class Visit>
  ROI_DEVICE void for_each_cell(int pixel, Visit visit) const {
    ROI_KEEP_ROLLED
    for (uint32_t rest = cells[pixel]; rest; rest &= rest - 1) {
      const int cell = __ffs(rest) - 1;
      visit(cell, weights[pixel][cell]);
    }
  }
};

}  // namespace roi_ops::cuda
