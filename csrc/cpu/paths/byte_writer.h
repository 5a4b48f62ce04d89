// The last step of the fixed-point paths: it rounds or normalises values as it stores them.
//
// Doing that here, a line at a time, spares a second pass over the crops.
#pragma once

#include "cpu/plan/views.h"

namespace roi_ops::cpu {

// A line has the values of up to kMostPoints cells of a row, in the order of the crops' memory: all
// the channels in turn for each cell, or else one channel. The latter makes a line for each.
class ByteWriter {
 public:
  static constexpr int kLongestLine = kMostPoints * kMostPhotoChannels;

  // Fixed point keeps a quarter of a level, which is enough for bytes and for a model's input.
  static bool suits(const Problem& problem) {
    const Array& crops = problem.crops;
    const bool is_coarse =
        problem.finish.scales ? is_floating(crops.dtype) : crops.dtype == Dtype::UInt8;
    return problem.levels[0].map.dtype == Dtype::UInt8 && problem.dims == 2 && is_coarse &&
           problem.conversion == Conversion::None && crops.channels <= kMostPhotoChannels &&
           crops.stride[kWidth] == (alternates(crops) ? crops.channels : 1);
  }

  static bool fills_are_bytes(const Problem& problem) {
    const ChannelFinish<float>* const first = problem.finish.single;
    return std::all_of(first, first + problem.finish.count, [](const ChannelFinish<float>& each) {
      return each.fill == static_cast<float>(saturated(each.fill, 0, 255));
    });
  }

  ByteWriter(const Problem& problem, const InstructionSet& kernels)
      : crops_(problem.crops),
        finish_(problem.finish),
        kernels_(kernels.bytes),
        on_floats_(kernels.single.of[static_cast<int>(crops_.dtype)]),
        together_(alternates(crops_) ? static_cast<int>(crops_.channels) : 1) {
    const int length = std::min(crops_.side[kWidth], kMostPoints) * together_;
    for (int line = 0; finish_.scales && line < lines_of_a_row(); ++line) {
      for (int i = 0; i < length; ++i) {
        const ChannelFinish<float>& own = finish_.of<float>(together_ > 1 ? i % together_ : line);
        factors_[line * kMostPoints + i] = own.factor / (1 << kLevelBits);
        offsets_[line * kMostPoints + i] = own.offset;
      }
    }
  }

  int32_t fill_of(int channel) const { return saturated(finish_.of<float>(channel).fill, 0, 255); }
  int channels_in_a_line() const { return together_; }
  int lines_of_a_row() const { return together_ > 1 ? 1 : static_cast<int>(crops_.channels); }

  void* place_of(int64_t box, int64_t row, int64_t left, int line) const {
    const int64_t at = box * crops_.count_stride + line * crops_.channel_stride +
                       row * crops_.stride[kHeight] + left * together_;
    return static_cast<char*>(crops_.data) + at * element_size(crops_.dtype);
  }

  // A band is stored all at once, which would otherwise wait for each cache line in turn.
  void prefetch_row(int64_t box, int64_t row, int64_t left, int cells) const {
    const int64_t bytes = cells * together_ * element_size(crops_.dtype);
    for (int line = 0; line < lines_of_a_row(); ++line)
      kernels_.prefetch_bytes(place_of(box, row, left, line), bytes);
  }

  void write(int64_t box, int64_t row, int64_t left, int cells, int line, const int16_t* values) {
    void* const to = place_of(box, row, left, line);
    const int count = cells * together_;
    if (crops_.dtype == Dtype::UInt8)
      return kernels_.store_bytes(values, count, static_cast<uint8_t*>(to));
    const bool is_float32 = crops_.dtype == Dtype::Float32;
    kernels_.store_scaled(values, count, factors_ + line * kMostPoints,
                          offsets_ + line * kMostPoints,
                          is_float32 ? static_cast<float*>(to) : wide_);
    if (!is_float32) on_floats_.store_line(wide_, strip_of_elements(to, count, /*stride=*/1));
  }

 private:
  static bool alternates(const Array& crops) {
    return crops.channel_stride == 1 && crops.stride[kWidth] == crops.channels;
  }

  const Array& crops_;
  const Finish& finish_;
  const ByteKernels& kernels_;
  const TensorKernels<float>& on_floats_;
  const int together_;
  // For each element of each line.
  float factors_[kLongestLine], offsets_[kLongestLine], wide_[kLongestLine];
};

}  // namespace roi_ops::cpu
