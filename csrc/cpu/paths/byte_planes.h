// A photo as the fixed-point kernels read it.
#pragma once

#include "cpu/plan/boxes.h"
#include "cpu/plan/views.h"

namespace roi_ops::cpu {

// It is one plane if its channels alternate along a row, and otherwise a plane for each channel.
class BytePlanes {
 public:
  BytePlanes(const Problem& problem, const PlacedBox& box)
      : bytes_(in_memory_order(problem.levels[box.place.level].map)),
        image_(box.place.image),
        is_reversed_(problem.levels[box.place.level].map.channel_stride < 0) {}

  bool suit_the_kernels() const {
    const BytePlane plane = at(0);
    const bool offsets_fit = plane.row_stride * plane.height < INT32_MAX / 2;
    return bytes_.stride[kWidth] >= plane.channels && bytes_.stride[kWidth] <= kMostPhotoChannels &&
           plane.row_stride > 0 && offsets_fit && plane.height >= 2 && plane.width >= kBand;
  }

  int count() const { return alternate() ? 1 : static_cast<int>(bytes_.channels); }

  BytePlane at(int number) const {
    BytePlane plane{};
    plane.data = static_cast<const uint8_t*>(bytes_.data) + image_ * bytes_.count_stride +
                 number * bytes_.channel_stride;
    plane.row_stride = bytes_.stride[kHeight];
    plane.pixel_stride = static_cast<int>(bytes_.stride[kWidth]);
    plane.channels = alternate() ? static_cast<int>(bytes_.channels) : 1;
    plane.height = bytes_.side[kHeight];
    plane.width = bytes_.side[kWidth];
    return plane;
  }

  // The channel of the crops that a channel of a plane goes to.
  int destination_of(int number, int channel) const {
    const int in_memory = number + channel;  // one of the two is 0
    return is_reversed_ ? static_cast<int>(bytes_.channels) - 1 - in_memory : in_memory;
  }

 private:
  bool alternate() const { return bytes_.channel_stride == 1; }

  const Array bytes_;
  const int64_t image_;
  const bool is_reversed_;
};

}  // namespace roi_ops::cpu
