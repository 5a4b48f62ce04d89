// Rows of a map, transposed so that a pixel's channels are vectors.
//
// It serves maps whose channels are planes; sweep.h says when. Boxes come band by band, so a ring
// as tall as a band and the tallest box packs each row once, just before it is read.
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
bool ring_fits(const RingShape& shape, const Problem& problem) {
  constexpr double kMaxBytes = 24 << 20;
  const int most_planes = problem.mode == Mode::PositionSensitive ? kLanes : 1;
  const double pixel_bytes =
      most_planes * pitch_for(std::min<int64_t>(problem.crops.channels, kTileChannels)) * sizeof(P);
  return static_cast<double>(ring_slots(shape.rows)) *
             static_cast<double>(width_of(shape.window) + kLanes) * pixel_bytes <=
         kMaxBytes;
}

// A position-sensitive slice has a plane of channels for each of its cells.
struct Planes {
  int64_t first, end;  // relative to its first cell's
  int64_t stride;      // in the map
};

inline Planes planes_of(const Problem& problem, const Slice& slice, const Array& map) {
  if (problem.mode != Mode::PositionSensitive) return {/*first=*/0, /*end=*/1, /*stride=*/0};
  const int64_t cell = slice.map_first % slice.map_step;
  Rect planes = in_row(0, cell, cell + plane_count(problem, slice));
  if (map.channel_stride == 1) planes = at_least_a_vector(planes, slice.map_step);
  return {planes.left - cell, planes.right - cell, map.channel_stride};
}

template <class P>
class RowRing {
 public:
  // Starts empty, on the columns of the shape's window.
  Source open(const TensorKernels<P>& kernels, const View& map, const RingShape& shape,
              Planes planes) {
    kernels_ = &kernels;
    map_ = map;
    planes_ = planes;
    window_ = at_least_a_vector(shape.window, map.width);
    pitch_ = pitch_for(map.channels);
    plane_size_ = width_of(window_) * pitch_;
    row_size_ = (planes.end - planes.first) * plane_size_;
    held_.assign(ring_slots(shape.rows), -1);
    const int64_t slots = static_cast<int64_t>(held_.size());
    rows_ = scratch_.get(slots * row_size_);
    Source source{};
    source.data = rows_;
    source.origin = -planes.first * plane_size_ - window_.left * pitch_;
    source.row_mask = slots - 1;
    source.row_stride = row_size_;
    source.height = map.height;
    source.column_stride = pitch_;
    source.channel_stride = 1;
    source.channels = static_cast<int>(map.channels);
    source.whole_vectors = true;
    source.cell_stride = planes.end - planes.first > 1 ? plane_size_ : 0;
    return source;
  }

  void need(int64_t row) {
    const int64_t slot = row & static_cast<int64_t>(held_.size() - 1);
    if (held_[slot] == row) return;
    held_[slot] = row;
    pack(row, rows_ + slot * row_size_);
  }

 private:
  void pack(int64_t row, P* to) const {
    const int64_t size = map_->element_size, count = planes_.end - planes_.first;
    char* const from =
        static_cast<char*>(map_->at(row, window_.left)) + planes_.first * planes_.stride * size;
    if (planes_.stride == 1) {  // the planes of a pixel are adjacent
      const int64_t pixel_bytes = map_->column_stride * size;
      for (int64_t x = 0; x < width_of(window_); ++x) {
        Strip strip =
            strip_of_lines(from + x * pixel_bytes, map_->channels, count, map_->channel_stride);
        strip.bytes_ahead = 2 * pixel_bytes;
        kernels_->load_tile(strip, to + x * pitch_, static_cast<int>(plane_size_));
      }
      return;
    }
    // A long row is fetched a little ahead of itself, a short one a row ahead.
    constexpr int64_t kNearBytes = 256;
    const bool is_long = map_->column_stride == 1 && width_of(window_) * size >= 2 * kNearBytes;
    for (int64_t plane = 0; plane < count; ++plane) {
      Strip strip = map_->strip(row, window_.left, width_of(window_));
      strip.data = from + plane * planes_.stride * size;
      strip.bytes_ahead = is_long ? kNearBytes : map_->row_stride * size;
      kernels_->load_tile(strip, to + plane * plane_size_, pitch_);
    }
  }

  const TensorKernels<P>* kernels_ = nullptr;
  std::optional<View> map_;
  Planes planes_{};
  Rect window_{};
  int pitch_ = 0;
  int64_t plane_size_ = 0, row_size_ = 0;
  P* rows_ = nullptr;
  std::vector<int64_t> held_;
  Scratch<P> scratch_;
};

}  // namespace roi_ops::cpu
