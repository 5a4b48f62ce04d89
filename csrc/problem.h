// One call to a kernel, described without torch types.
#pragma once

#include <cstdint>

#include "geometry/convention.h"
#include "scalar.h"

namespace roi_ops {

// What the parameters of a CUDA launch have room for. A call with more takes several.
constexpr int kLevelsAtOnce = 16, kFinishesAtOnce = 16;

constexpr int kMaxOutputSide = 32768;
constexpr int kMaxSamplingRatio = 1024;
constexpr int kMaxSamplesOfAMaximum = 1 << 20;  // that a sampling ratio may give a bin
constexpr int kMaxMapSide = 1 << 24;

// Spatial axes. A 2-D tensor has a depth of 1.
enum : int { kDepth = 0, kHeight = 1, kWidth = 2 };

// What happens to a cell's sum before it is stored. Threshold gives 1 or 0.
enum class Conversion { None, Threshold };

// A strided [count, channels, depth, height, width] tensor. Strides are in elements.
struct Array {
  void* data;
  Dtype dtype;
  int64_t count, channels;
  int64_t count_stride, channel_stride;
  int side[3];
  int64_t stride[3];
};

ROI_SHARED int64_t pixel_offset(const Array& array, int z, int y, int x) {
  return z * array.stride[kDepth] + y * array.stride[kHeight] + x * array.stride[kWidth];
}

// One number for each box. `data` is null where there are none.
struct PerBox {
  const void* data;
  Dtype dtype;
  int64_t stride;
};

struct Level {
  Array map;  // or its gradient
  double scale[3];
  int octave;  // the k for which 2^-k is nearest to its scale
};

struct Levels {
  Level first[kLevelsAtOnce];
  const Level* rest;  // in the host's memory

  ROI_SHARED const Level& operator[](int number) const {
#if !defined(__CUDA_ARCH__)
    if (number >= kLevelsAtOnce) return rest[number - kLevelsAtOnce];
#endif
    return first[number];
  }
};

// A photo's cell holds (sum + fill * missing) * factor + offset, where `missing` is the share of
// its weight that falls on no pixel.
template <class P>
struct ChannelFinish {
  P fill, factor, offset;
};

struct Finish {
  bool fills, scales;
  int count;  // one for each channel, or one for all
  // In both precisions, since most GPUs are slow to convert.
  ChannelFinish<float> single[kFinishesAtOnce];
  ChannelFinish<double> twice[kFinishesAtOnce];

  template <class P>
  ROI_SHARED const ChannelFinish<P>& of(int64_t channel) const {
    const int64_t number = channel < count ? channel : 0;
    if constexpr (sizeof(P) == sizeof(float)) {
      return single[number];
    } else {
      return twice[number];
    }
  }
};

struct Problem {
  Convention convention;
  Traits traits;
  Mode mode;
  Conversion conversion;
  int dims;
  int sampling_ratio;
  Filter filter;
  Fit fit;
  bool clip;       // each box to its map
  double fill;     // value of a cell that weighs no pixel
  double invalid;  // value of a box with a non-finite coordinate
  double threshold;
  Finish finish;

  // Coordinates are float64 for float64 maps and for matrices, and float32 otherwise.
  const void* boxes;
  int64_t box_stride, coordinate_stride;
  PerBox indices, box_levels;
  // If positive, levels go by area, and a square box of this side suits this octave.
  double canonical_scale, canonical_octave;

  Array crops;  // or their gradient

  // Mode::Max: for each element of the crops, the position of the largest sample, or -1. One array
  // for each axis, all with the same strides. Or, in the last alone, a whole pixel's number.
  Array winners[3];

  int64_t batch_size;
  bool is_image_list;  // each level is then one image of the batch

  int level_count;
  Levels levels;
};

ROI_SHARED bool has(const Problem& problem, Trait trait) { return problem.traits.flags & trait; }

ROI_SHARED int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline bool sums_in_double(const Problem& problem) {
  return problem.levels[0].map.dtype == Dtype::Float64;
}

}  // namespace roi_ops
