// What the kernels for photos share. A photo has too few channels to spend a cell's addresses on,
// so a thread keeps one column of its tile, and its warp takes one row after another.
#pragma once

#include "cuda/lanes.h"

namespace roi_ops::cuda {

constexpr int kTileWarps = kTileThreads / kWarp;

// A job has one group of channels.
template <class Kernel, int kLanes>
void launch_columns(const Problem& problem, Queue queue) {
  TileLimits limits{kLanes};
  limits.groups = 1;
  limits.has_even_widths = false;  // so that a warp stores whole pieces of memory
  launch_tiles<Kernel>(problem, queue, limits);
}

// Launches a kernel, and returns true, if the maps have just so many channels of a named type.
template <template <class> class Kernel, int kChannels, class... Named>
bool try_launch(const Problem& problem, Queue queue) {
  return problem.crops.channels == kChannels && if_map_type<Named...>(problem, [&](auto element) {
           launch_columns<Kernel<Reader<decltype(element), kChannels>>, kChannels>(problem, queue);
         });
}

// For every map. The named types get a kernel of their own.
template <template <class> class Kernel, class... Named>
void launch_for_any_channels(const Problem& problem, Queue queue) {
  with_map_type<Named...>(problem, [&](auto element) {
    launch_columns<Kernel<Reader<decltype(element), 4>>, 4>(problem, queue);
  });
}

template <class P, int kLanes>
struct PhotoColumn {
  const Tile<P>& tile;
  int local;       // of this thread's column in the tile
  bool is_inside;  // of the tile and of the crop; other threads only help their warp
  Item top;        // the tile's first cell, for its lanes
  int64_t offset;  // of the column in the crops
  ChannelFinish<P> finish[kLanes];
  P threshold;

  explicit ROI_DEVICE PhotoColumn(const Tile<P>& tile_)
      : tile(tile_), local(thread_index() % kWarp), top(tile.template item_at<kLanes>(0, 0)) {
    const Problem& problem = tile.problem;
    if (kLanes < 4) top.lanes = kLanes;  // as a constant: see try_launch
    threshold = 0;
    if (problem.conversion == Conversion::Threshold) threshold = static_cast<P>(problem.threshold);
    is_inside = local < cells_inside(kWidth);
    offset = tile.offset_in(problem.crops, top) + local * problem.crops.stride[kWidth];
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      finish[lane] = {/*fill=*/0, /*factor=*/1, /*offset=*/0};
      if (problem.finish.count > 0)
        finish[lane] = problem.finish.template of<P>(tile.memory.first_channel + lane);
    }
  }

  ROI_DEVICE int cells_inside(int axis) const {
    return min(tile.side(axis), tile.problem.crops.side[axis] - tile.memory.origin[axis]);
  }

  // Calls visit(row) for this warp's rows of a slice.
  template <class Visit>
  ROI_DEVICE void for_each_row(Visit visit) const {
    const int rows = cells_inside(kHeight);
    ROI_KEEP_ROLLED
    for (int row = thread_index() / kWarp; row < rows; row += kTileWarps) visit(row);
  }

  // `missing` is the share of the cell's weight that falls on no pixel.
  ROI_DEVICE void store(int slice, int row, Lanes<P, kLanes> sums, P missing) const {
    const Problem& problem = tile.problem;
    if (missing != 0) {
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        sums.of[lane] = with_fill(sums.of[lane], finish[lane].fill, missing);
    }
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      sums.of[lane] = fma(sums.of[lane], finish[lane].factor, finish[lane].offset);
    const Array& crops = problem.crops;
    with_element<P>(crops, offset + pixel_offset(crops, slice, row, 0), [&](auto* to) {
      if (sizeof *to == 1 && problem.conversion == Conversion::Threshold) {
        ROI_UNROLL
        for (P& value : sums.of) value = thresholded(value, threshold);
      }
      store_lanes(to, crops.channel_stride, top.lanes, sums);
    });
  }
};

}  // namespace roi_ops::cuda
