// A photo as the fixed-point kernels read it.
#pragma once

#include "cpu/plan/photo_batch.h"
#include "cpu/plan/views.h"

namespace roi_ops::cpu {

// It is one plane if its channels alternate along a row, and otherwise a plane for each channel.
class BytePlanes {
 public:
  explicit BytePlanes(const Photo& photo) : photo_(photo) {}

  bool suit_the_kernels() const {
    const Array& bytes = photo_.bytes;
    const BytePlane plane = at(0);
    const bool offsets_fit = plane.row_stride * plane.height < INT32_MAX / 2;
    return bytes.stride[kWidth] >= plane.channels && bytes.stride[kWidth] <= kMostPhotoChannels &&
           plane.row_stride > 0 && offsets_fit && plane.height >= 2 && plane.width >= kBand;
  }

  int count() const { return alternate() ? 1 : static_cast<int>(photo_.bytes.channels); }

  BytePlane at(int number) const {
    const Array& bytes = photo_.bytes;
    BytePlane plane{};
    plane.data = static_cast<const uint8_t*>(bytes.data) + number * bytes.channel_stride;
    plane.row_stride = bytes.stride[kHeight];
    plane.pixel_stride = static_cast<int>(bytes.stride[kWidth]);
    plane.channels = alternate() ? static_cast<int>(bytes.channels) : 1;
    plane.height = bytes.side[kHeight];
    plane.width = bytes.side[kWidth];
    return plane;
  }

  // The channel of the crops that a channel of a plane goes to.
  int destination_of(int number, int channel) const {
    const int in_memory = number + channel;  // one of the two is 0
    return photo_.reversed ? static_cast<int>(photo_.bytes.channels) - 1 - in_memory : in_memory;
  }

 private:
  bool alternate() const { return photo_.bytes.channel_stride == 1; }

  const Photo& photo_;
};

}  // namespace roi_ops::cpu
