// Rows of a map, transposed so that a pixel's channels are vectors. Boxes come band by band, so a
// ring as tall as a band and the tallest box packs each row once, just before it is read.
#pragma once

#include <optional>
#include <vector>

#include "cpu/plan/views.h"

namespace roi_ops::cpu {

struct RingShape {
  Rect window;
  int64_t rows;  // that must be held at once
};

template <class Range>
RingShape ring_shape(const Range& boxes) {
  RingShape shape{(*boxes.first)->footprint.rect, 0};
  for (const auto* box : boxes) {
    shape.window = hull(shape.window, box->footprint.rect);
    shape.rows = std::max(shape.rows, height_of(box->footprint.rect));
  }
  shape.rows = std::min(shape.rows + kBandRows, height_of(shape.window));
  return shape;
}

inline int64_t ring_slots(int64_t rows) {
  int64_t slots = 1;
  while (slots < rows) slots *= 2;
  return slots;
}

template <class P>
bool ring_fits(const RingShape& shape, int64_t channels) {
  constexpr double kMaxBytes = 24 << 20;
  const double pixel_bytes = pitch_for(std::min<int64_t>(channels, kTileChannels)) * sizeof(P);
  return static_cast<double>(ring_slots(shape.rows)) *
             static_cast<double>(width_of(shape.window) + kLanes) * pixel_bytes <=
         kMaxBytes;
}

template <class P>
class RowRing {
 public:
  // Starts empty, on the columns of the shape's window.
  Source open(const TensorKernels<P>& kernels, const View& map, const RingShape& shape) {
    kernels_ = &kernels;
    map_ = map;
    window_ = at_least_a_vector(shape.window, map.width);
    pitch_ = pitch_for(map.channels);
    row_size_ = width_of(window_) * pitch_;
    held_.assign(ring_slots(shape.rows), -1);
    const int64_t slots = static_cast<int64_t>(held_.size());
    rows_ = scratch_.get(slots * row_size_);
    return {rows_, -window_.left * pitch_,         slots - 1, row_size_, map.height, 0, pitch_,
            1,     static_cast<int>(map.channels), true};
  }

  void need(int64_t row) {
    const int64_t slot = row & static_cast<int64_t>(held_.size() - 1);
    if (held_[slot] == row) return;
    held_[slot] = row;
    // A long row is fetched a little ahead of itself, a short one a row ahead.
    constexpr int64_t kNearBytes = 256;
    const bool is_long =
        map_->column_stride == 1 && width_of(window_) * map_->element_size >= 2 * kNearBytes;
    const Strip strip{
        map_->at(row, window_.left), map_->channel_stride,
        map_->column_stride,         map_->channels,
        width_of(window_),           is_long ? kNearBytes : map_->row_stride * map_->element_size};
    kernels_->load_tile(strip, rows_ + slot * row_size_, pitch_);
  }

 private:
  const TensorKernels<P>* kernels_ = nullptr;
  std::optional<View> map_;
  Rect window_{};
  int pitch_ = 0;
  int64_t row_size_ = 0;
  P* rows_ = nullptr;
  std::vector<int64_t> held_;
  Scratch<P> scratch_;
};

}  // namespace roi_ops::cpu
