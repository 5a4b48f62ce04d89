// How a thread finds its box, its pixels and its elements.
#pragma once

#include "cuda/launch.h"
#include "geometry/box.h"

namespace roi_ops::cuda {

// The kinds of box whose taps are found in different ways.
enum class Kind { Separable, Points, Max };

inline Kind kind_of(const Problem& problem) {
  if (problem.mode == Mode::Max) return Kind::Max;
  return has(problem, kSeparable) ? Kind::Separable : Kind::Points;
}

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

// Outside the innermost loops the dtype is a run-time value: the branch is uniform, and it saves
// compiling every kernel for every pair of dtypes.
template <class P>
ROI_DEVICE P load_element(const Array& array, int64_t at) {
  if (sizeof(P) == 8 || array.dtype == Dtype::Float32) return static_cast<const P*>(array.data)[at];
  if (array.dtype == Dtype::Float16) return widen(static_cast<const Half*>(array.data)[at]);
  if (array.dtype == Dtype::BFloat16) return widen(static_cast<const BFloat16*>(array.data)[at]);
  return widen(static_cast<const uint8_t*>(array.data)[at]);
}

ROI_DEVICE void store_element(const Array& array, int64_t at, double value) {
  if (array.dtype == Dtype::UInt8) {
    narrow(value, static_cast<uint8_t*>(array.data)[at]);
  } else {
    static_cast<double*>(array.data)[at] = value;
  }
}

ROI_DEVICE void store_element(const Array& array, int64_t at, float value) {
  switch (array.dtype) {
    case Dtype::Float32: return narrow(value, static_cast<float*>(array.data)[at]);
    case Dtype::Float16: return narrow(value, static_cast<Half*>(array.data)[at]);
    case Dtype::BFloat16: return narrow(value, static_cast<BFloat16*>(array.data)[at]);
    default: return narrow(value, static_cast<uint8_t*>(array.data)[at]);
  }
}

// Calls emit(z, y, x, weight) for the pixels of the sample that won an element of the crops.
template <class P, class Emit>
ROI_DEVICE void walk_winner(const Problem& problem, const Array& map, int64_t box, int64_t channel,
                            const int* cell, Emit emit) {
  const Array& like = problem.winners[kWidth];
  const int64_t at =
      channel_offset(like, box, channel) + pixel_offset(like, cell[0], cell[1], cell[2]);
  P position[3];
  ROI_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const P* winners = static_cast<const P*>(problem.winners[axis].data);
    position[axis] = winners ? winners[at] : 0;
  }
  for_each_tap(position, map.side, emit);
}

// Divides numbers below 2^15 by multiplying.
struct Divisor {
  int divisor;
  uint32_t inverse;

  static Divisor of(int divisor) { return {divisor, (1u << 31) / divisor + 1}; }
  // Returns the remainder and leaves the quotient in `n`.
  ROI_DEVICE int take(int& n) const {
    const int quotient = static_cast<int>(uint64_t{static_cast<uint32_t>(n)} * inverse >> 31);
    const int remainder = n - quotient * divisor;
    n = quotient;
    return remainder;
  }
};

ROI_DEVICE int64_t take(int64_t& n, int64_t divisor) {
  const int64_t quotient = n / divisor, remainder = n - quotient * divisor;
  n = quotient;
  return remainder;
}

}  // namespace roi_ops::cuda
