// One call to a kernel, described without torch types.
#pragma once

#include <cstdint>

#include "geometry/convention.h"
#include "scalar.h"

namespace roi_ops {

constexpr int kMaxLevels = 16;
constexpr int kMaxOutputSide = 32768;
constexpr int kMaxSamplingRatio = 1024;
constexpr int kMaxMapSide = 1 << 24;

// Spatial axes. A 2-D tensor has a depth of 1.
enum : int { kDepth = 0, kHeight = 1, kWidth = 2 };

// How a cell's samples become its value. Mirrored by roi_ops._options.Mode.
enum class Mode { Sum, Max, PositionSensitive, Count };

// A strided [count, channels, depth, height, width] tensor. Strides are in elements.
struct Array {
  void* data;
  Dtype dtype;
  int64_t count, channels;
  int64_t count_stride, channel_stride;
  int side[3];
  int64_t stride[3];
};

// One number for each box. `data` is null where the column is absent.
struct Column {
  const void* data;
  Dtype dtype;
  int64_t stride;
};

struct Level {
  Array map;  // or its gradient
  double scale[3];
};

struct Problem {
  Convention convention;
  Mode mode;
  int dims;
  int sampling_ratio;
  double fill;       // value of a cell that weighs no pixel
  double invalid;    // value of a box with a non-finite coordinate
  double threshold;  // applies when the crops are bytes

  // Coordinates are float64 for float64 maps and float32 otherwise.
  const void* boxes;
  int64_t box_stride, coordinate_stride;
  Column indices, box_levels;

  Array crops;  // or their gradient

  // Mode::Max: for each element of the crops, the position of the largest sample, or -1. One array
  // for each axis, all with the same strides.
  Array winners[3];

  // Mode::Max, backward on the CPU: the map itself, in place of the winners.
  Array guide;

  int level_count;
  Level levels[kMaxLevels];
};

ROI_SHARED int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline bool sums_in_double(const Problem& problem) {
  return problem.levels[0].map.dtype == Dtype::Float64;
}

}  // namespace roi_ops
