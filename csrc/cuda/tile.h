// A job of the forward pass or of the atomic backward pass: a tile of one box's cells, and some
// channels. A block fetches what the table says of them once, for all those channels.
#pragma once

#include "cuda/table.h"
#include "cuda/tiling.h"

namespace roi_ops::cuda {

// The first member of each kernel that takes tiles.
template <class P>
struct TileJobs {
  Table<P> table;
  Tiling tiling;
};

// `own` are the kernel's other members.
template <class Kernel, class... Own>
void launch_tiles(const Problem& problem, Queue queue, const TileLimits& limits, Own... own) {
  for_each_batch<typename Kernel::P>(problem, queue, [&](const auto& table) {
    const Tiling tiling = plan_tiles(problem, table.boxes, limits);
    launch(problem, Kernel{{table, tiling}, own...}, tiling.jobs, queue.stream);
  });
}

template <class P>
struct TileMemory {
  BoxRecord<P> record;
  int64_t first_channel;
  int box, channels;  // the box is counted in its batch
  int origin[3];
  Span footprint[3];  // of the tile, once a TapTile has found it
};

// One cell, and `lanes` of the job's channels: first, first + step, ...
struct Item {
  int local[3], cell[3];  // in the tile, and in the crop
  int first, step, lanes;
};

template <class P>
struct Tile {
  const Problem& problem;
  const Table<P>& table;
  const Tiling& tiling;
  const TileMemory<P>& memory;

  // Ends with a barrier.
  ROI_DEVICE Tile(const Problem& problem_, const TileJobs<P>& jobs, TileMemory<P>& own, int64_t job,
                  int lanes)
      : problem(problem_), table(jobs.table), tiling(jobs.tiling), memory(own) {
    if (thread_index() < kWarp) fetch_box(own, job, tiling.groups * lanes);
    __syncthreads();
  }

  ROI_DEVICE const BoxRecord<P>& record() const { return memory.record; }
  ROI_DEVICE const Array& map() const { return record().map; }
  ROI_DEVICE bool is_live() const { return record().state == BoxState::Live; }
  ROI_DEVICE int side(int axis) const { return tiling.side[axis].divisor; }

  // For a box that is not live, and beyond the crops' edge, it has no taps.
  ROI_DEVICE CellEntry<P> entry(int axis, int local) const {
    const int cell = memory.origin[axis] + local;
    if (is_live() && cell < problem.crops.side[axis]) return table.entry(memory.box, axis, cell);
    return {/*first_tap=*/0, /*count=*/0, no_pixels(), /*weights=*/{}, /*missing=*/1};
  }

  ROI_DEVICE int most_taps(int axis) const { return record().most_taps[axis]; }

  ROI_DEVICE P empty_sum() const { return record().empty_sum; }

  // Where an item's first lane lies in the crops, or in a tensor of their shape.
  ROI_DEVICE int64_t offset_in(const Array& crops, const Item& item) const {
    return channel_offset(crops, table.first_box + memory.box, memory.first_channel + item.first) +
           pixel_offset(crops, item.cell[0], item.cell[1], item.cell[2]);
  }

  // Where an item's first lane begins in the map, and the distance between its lanes.
  struct MapLanes {
    int64_t first, stride;
  };
  ROI_DEVICE MapLanes lanes_in_map(const Item& item) const {
    int64_t channel = memory.first_channel + item.first, step = item.step;
    if (problem.mode == Mode::PositionSensitive) {
      const int height = problem.crops.side[kHeight], width = problem.crops.side[kWidth];
      channel = (channel * height + item.cell[kHeight]) * width + item.cell[kWidth];
      step *= int64_t{height} * width;
    }
    return {channel * map().channel_stride, step * map().channel_stride};
  }

  // The item of a cell's number in the tile. Beyond the crops' edge it has no lanes. A group's
  // lanes are adjacent channels, or dealt out so that neighbouring groups hold neighbouring
  // channels.
  template <int kLanes>
  ROI_DEVICE Item item_at(int cell, int group, bool dealt = false) const {
    Item item;
    item.local[kWidth] = tiling.side[kWidth].take(cell);
    item.local[kHeight] = tiling.side[kHeight].take(cell);
    item.local[kDepth] = cell;
    item.first = dealt ? group : group * kLanes;
    item.step = dealt ? tiling.groups : 1;
    item.lanes = 0;
    if (dealt) {
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        item.lanes += group < tiling.groups && group + lane * item.step < memory.channels;
    } else {
      item.lanes = min(memory.channels - item.first, kLanes);
    }
    ROI_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      item.cell[axis] = memory.origin[axis] + item.local[axis];
      if (item.cell[axis] >= problem.crops.side[axis]) item.lanes = 0;
    }
    return item;
  }

  // Calls visit(item) for this thread's share of the job.
  template <int kLanes, class Visit>
  ROI_DEVICE void for_each_item(bool dealt, Visit visit) const {
    const Divisor run = tiling.side_by_side;
    ROI_KEEP_ROLLED
    for (int n = thread_index();; n += kTileThreads) {
      int outer = n;
      const int inner = run.take(outer), cell = tiling.cells.take(outer);
      if (outer * run.divisor >= tiling.groups) break;
      const Item item = item_at<kLanes>(cell, outer * run.divisor + inner, dealt);
      if (item.lanes > 0) visit(item);
    }
  }

 private:
  // On the first warp.
  ROI_DEVICE void fetch_box(TileMemory<P>& own, int64_t job, int job_channels) const {
    ROI_UNROLL
    for (int axis = kWidth; axis >= kDepth; --axis) {
      const int tile = tiling.tiles[axis] > 1 ? static_cast<int>(take(job, tiling.tiles[axis])) : 0;
      if (thread_index() == 0) own.origin[axis] = tile * side(axis);
    }
    // Boxes vary faster than channels, so the blocks in flight share a part of the map.
    const int box = static_cast<int>(take(job, table.boxes));
    copy_by_warp(table.records[box], own.record);
    if (thread_index() < 3) own.footprint[thread_index()] = no_pixels();
    if (thread_index() != 0) return;
    own.box = box;
    own.first_channel = job * job_channels;
    const int64_t rest = problem.crops.channels - job * job_channels;
    own.channels = rest < job_channels ? static_cast<int>(rest) : job_channels;
  }
};

}  // namespace roi_ops::cuda
