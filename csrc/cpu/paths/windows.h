// Cuts the gradient of a map into windows: the jobs of the backward pass.
//
// A window is some rows, columns and channels of one image. It is small enough that its sums stay
// in the cache while every box that touches it is added.
#pragma once

#include "cpu/paths/lines.h"
#include "cpu/paths/warps.h"

namespace roi_ops::cpu {

struct Window {
  int64_t image;
  Slice slice;
  Rect pixels;
};

template <class P>
class Windows {
 public:
  Windows(const Problem& problem, const Array& map, int threads) : problem_(problem), map_(map) {
    if (element_count(map) == 0) return;
    const Rect all = whole(map);
    by_lines_ = (has_few_channels(problem) || is_warp(problem, map)) &&
                all.right * map.channels <= kMaxLineLength;
    slices_ = by_lines_ ? map.channels / channels_per_line(map) : slice_count(problem);
    columns_ = by_lines_ ? all.right : std::min(all.right, kMaxColumns);
    across_ = divide_up(all.right, columns_);

    const int64_t jobs_per_band = map.count * slices_ * across_;
    const int64_t bands_for_threads =
        threads == 1 ? 1 : divide_up(int64_t{threads} * 4, jobs_per_band);
    const int64_t bands = std::max(divide_up(all.bottom, rows_that_fit()), bands_for_threads);
    rows_ = divide_up(all.bottom, bands);
    down_ = divide_up(all.bottom, rows_);
    count_ = jobs_per_band * down_;
  }

  int64_t count() const { return count_; }

  // Whether sums are laid out as the map's rows are. Otherwise they are a tile.
  bool by_lines() const { return by_lines_; }

  // The elements of one pixel in the sums.
  int pitch_of(const Slice& slice) const {
    return by_lines_ ? static_cast<int>(slice.channels) : pitch_for(slice.channels);
  }

  // Consecutive ones write neighbouring memory.
  Window at(int64_t number) const {
    const int64_t places = down_ * across_;
    const bool slices_inner = map_.channel_stride == 1;
    const int64_t slice = slices_inner ? number % slices_ : number / places % slices_;
    const int64_t place = slices_inner ? number / slices_ % places : number % places;
    const int64_t top = place / across_ * rows_, left = place % across_ * columns_;
    const Rect pixels = intersection({top, top + rows_, left, left + columns_}, whole(map_));
    return {/*image=*/number / (places * slices_), slice_number(slice), pixels};
  }

 private:
  static constexpr int64_t kMaxColumns = 4096;

  Slice slice_number(int64_t index) const {
    if (!by_lines_) return slice_at(problem_, index);
    const int64_t together = channels_per_line(map_), first = index * together;
    return {first, together, whole(problem_.crops), /*map_first=*/first, /*map_step=*/1};
  }

  // As many as stay in the cache, but not so few that most cells straddle two windows.
  int64_t rows_that_fit() const {
    constexpr int64_t kUsualBytes = 1 << 20, kMostBytes = 16 << 20, kFewestRows = 16;
    const Slice widest = slice_number(0);
    const int64_t row_bytes =
        plane_count(problem_, widest) * columns_ * pitch_of(widest) * int64_t{sizeof(P)};
    return std::clamp(kFewestRows, kUsualBytes / row_bytes, kMostBytes / row_bytes);
  }

  const Problem& problem_;
  const Array& map_;
  bool by_lines_ = false;
  int64_t slices_ = 0;
  int64_t rows_ = 0, columns_ = 0;  // of one window
  int64_t down_ = 0, across_ = 0;   // windows in an image
  int64_t count_ = 0;
};

}  // namespace roi_ops::cpu
