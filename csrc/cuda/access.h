// How a thread finds its pixels and its elements.
#pragma once

#include <type_traits>

#include "cuda/launch.h"
#include "geometry/box.h"
#include "geometry/winners.h"

namespace roi_ops::cuda {

ROI_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }

ROI_DEVICE int64_t channel_offset(const Array& array, int64_t entry, int64_t channel) {
  return entry * array.count_stride + channel * array.channel_stride;
}

// Calls visit(pointer to an element) for a floating-point array whose sums are P. Outside the
// innermost loops the dtype is a run-time value: the branch is uniform, and it saves compiling
// every kernel for every pair of dtypes.
template <class P, class Visit>
ROI_DEVICE void with_float(const Array& array, int64_t at, Visit visit) {
  if (sizeof(P) == 8 || array.dtype == Dtype::Float32)
    return visit(static_cast<P*>(array.data) + at);
  if constexpr (sizeof(P) == 4) {
    if (array.dtype == Dtype::Float16) return visit(static_cast<Half*>(array.data) + at);
    visit(static_cast<BFloat16*>(array.data) + at);
  }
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

// The same for a map, whose bools may be any byte.
template <class P, class Visit>
ROI_DEVICE void with_pixel(const Array& map, int64_t at, Visit visit) {
  if constexpr (sizeof(P) == 4) {
    if (map.dtype == Dtype::Bool) return visit(static_cast<Bool*>(map.data) + at);
    with_element<P>(map, at, visit);
  } else {
    with_float<P>(map, at, visit);
  }
}

template <class P>
ROI_DEVICE P load_float(const Array& array, int64_t at) {
  P value;
  with_float<P>(array, at, [&](const auto* from) { value = widen(*from); });
  return value;
}

// Each thread of the first warp copies its share.
template <class T>
ROI_DEVICE void copy_by_warp(const T& from, T& to) {
  constexpr int kWord = 8, kBytes = sizeof(T);
  static_assert(alignof(T) % kWord == 0);
  ROI_UNROLL
  for (int first = 0; first < kBytes; first += kWarp * kWord) {
    const int at = first + thread_index() * kWord;
    if (at < kBytes)
      copy_8_bytes(reinterpret_cast<const char*>(&from) + at, reinterpret_cast<char*>(&to) + at);
  }
}

// An empty span, which any other widens.
ROI_DEVICE Span no_pixels() { return {kMaxMapSide, 0}; }

// For a span in shared memory.
ROI_DEVICE void include_atomically(Span& span, Span other) {
  atomicMin(&span.begin, other.begin);
  atomicMax(&span.end, other.end);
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
