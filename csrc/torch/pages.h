// Prepares the memory of large CPU results.
#pragma once

#include <torch/csrc/stable/ops.h>

#include <algorithm>

#include "problem.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace roi_ops {

// Page faults on a large fresh tensor cost more than computing it. Where transparent huge pages are
// granted on request, this takes 512 times fewer. `map_now` has the threads take them at once, each
// in its own part: threads that meet on a fresh huge page all spend the time to clear one.
inline void prepare_pages([[maybe_unused]] const Array& array, [[maybe_unused]] bool map_now) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHugePage = 2 << 20, kPage = 4096;
  int64_t elements = array.count * array.channels;
  int64_t extent =
      1 + (array.count - 1) * array.count_stride + (array.channels - 1) * array.channel_stride;
  for (int axis = 0; axis < 3; ++axis) {
    elements *= array.side[axis];
    extent += (array.side[axis] - 1) * array.stride[axis];
  }
  const uintptr_t bytes = static_cast<uintptr_t>(elements * element_size(array.dtype));
  if (bytes < 2 * kHugePage || extent != elements) return;  // only a dense tensor owns the range
  const uintptr_t address = reinterpret_cast<uintptr_t>(array.data);
  const uintptr_t first = address + (0 - address) % kPage, last = address + bytes;
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
  if (!map_now) return;
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE; kernels before 5.14 refuse it
  const auto populate = [=](int64_t begin, int64_t end) noexcept {
    const uintptr_t from = std::max<uintptr_t>(begin * kHugePage, first);
    madvise(reinterpret_cast<void*>(from), std::min<uintptr_t>(end * kHugePage, last) - from,
            kPopulateWrite);
  };
  torch::stable::parallel_for(first / kHugePage, divide_up(last, kHugePage), 1, populate);
#endif
}

}  // namespace roi_ops
