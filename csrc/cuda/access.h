// How a thread finds its box, its pixels and its elements.
#pragma once

#include <type_traits>

#include "cuda/launch.h"
#include "geometry/box.h"
#include "geometry/winners.h"

namespace roi_ops::cuda {

// What a kernel needs to know of a cell: its taps along each axis, its taps as points, its samples,
// its whole pixels, or nothing but its winner.
enum class Kind { Separable, Points, Max, Pixels, Winners };

// The blocks that fit a multiprocessor if a thread takes this many registers.
constexpr int resident_blocks(int registers, int threads) { return 65536 / (registers * threads); }

ROI_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }

template <class P>
ROI_DEVICE Placement checked_place(const Problem& problem, int64_t box) {
  const Placement place = place_box<P>(problem, box);
  const bool box_index_and_level_are_whole_and_in_range = place.state != BoxState::Faulty;
  ROI_DEVICE_ASSERT(box_index_and_level_are_whole_and_in_range);
  return place;
}

ROI_DEVICE int64_t pixel_offset(const Array& array, int z, int y, int x) {
  return z * array.stride[kDepth] + y * array.stride[kHeight] + x * array.stride[kWidth];
}

ROI_DEVICE int64_t channel_offset(const Array& array, int64_t entry, int64_t channel) {
  return entry * array.count_stride + channel * array.channel_stride;
}

// Calls visit(pointer to an element) for a floating-point array whose sums are P. Outside the
// innermost loops the dtype is a run-time value: the branch is uniform, and it saves compiling
// every kernel for every pair of dtypes.
template <class P, class Visit>
ROI_DEVICE void with_float(const Array& array, int64_t at, Visit visit) {
  if constexpr (sizeof(P) == 4) {
    if (array.dtype == Dtype::Float16) return visit(static_cast<Half*>(array.data) + at);
    if (array.dtype == Dtype::BFloat16) return visit(static_cast<BFloat16*>(array.data) + at);
  }
  visit(static_cast<P*>(array.data) + at);
}

// The same for an array that may hold integers, as no gradient does.
template <class P, class Visit>
ROI_DEVICE void with_element(const Array& array, int64_t at, Visit visit) {
  if (is_floating(array.dtype)) return with_float<P>(array, at, visit);
  if constexpr (sizeof(P) == 4) {
    if (array.dtype == Dtype::Int16) return visit(static_cast<int16_t*>(array.data) + at);
    if (array.dtype == Dtype::UInt16) return visit(static_cast<uint16_t*>(array.data) + at);
  }
  visit(static_cast<uint8_t*>(array.data) + at);
}

template <class P>
ROI_DEVICE P load_float(const Array& array, int64_t at) {
  P value;
  with_float<P>(array, at, [&](const auto* from) { value = widen(*from); });
  return value;
}

// Divides by multiplying. Exact while the product of the two numbers is below 2^31.
struct Divisor {
  int divisor;
  uint32_t inverse;

  static ROI_SHARED Divisor of(int divisor) { return {divisor, (1u << 31) / divisor + 1}; }
  // Returns the remainder and leaves the quotient in `n`.
  ROI_DEVICE int take(int& n) const {
    const int quotient = static_cast<int>(uint64_t{static_cast<uint32_t>(n)} * inverse >> 31);
    const int remainder = n - quotient * divisor;
    n = quotient;
    return remainder;
  }

  struct Parts {
    int quotient, remainder;
  };
  ROI_DEVICE Parts split(int n) const {
    const int remainder = take(n);
    return {n, remainder};
  }
};

ROI_DEVICE int64_t take(int64_t& n, int64_t divisor) {
  const int64_t quotient = n / divisor, remainder = n - quotient * divisor;
  n = quotient;
  return remainder;
}

}  // namespace roi_ops::cuda
