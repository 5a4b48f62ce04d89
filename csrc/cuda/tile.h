// The block structure that the forward and the atomic backward pass share.
//
// A block takes a tile of one box's cells, works out their taps once, and reuses them for several
// chunks of channels. A chunk passes through shared memory, so that the map and the crops are each
// walked in their own layout's order and both are coalesced.
#pragma once

#include "cuda/access.h"

namespace roi_ops::cuda {

// Four such blocks fit a multiprocessor at 96 registers a thread, which the sums need, and three at
// the 128 that the other kernels need.
constexpr int kTileThreads = 160;
constexpr int kTileSide = 32;  // cells along an axis: a warp makes an axis' taps
constexpr int kTileCells = 512;
constexpr int kTapsPerAxis = 9 * kTileSide;
constexpr int kStageBytes = 17 << 10;
constexpr int kStridedLanes = 4;  // channels that a thread handles at once, unless loads are wide

struct Tiling {
  Divisor side[3];  // of a tile
  int tiles[3];
  int tap_pitch[3];  // the taps kept for a cell; odd, against bank conflicts
  Divisor cells;     // in a tile
  Divisor chunk;     // channels in the stage
  Divisor groups;    // of lanes, in a chunk
  int stage_pitch;
  int64_t job_channels, channel_jobs, jobs;
};

inline bool channels_adjacent(const Array& array) {
  return array.channel_stride == 1 && array.channels > 1;
}

inline Tiling plan_tiles(const Problem& problem, int lanes) {
  const Array& crops = problem.crops;
  const int64_t stage = kStageBytes / (sums_in_double(problem) ? 8 : 4);
  const int64_t channels = std::max<int64_t>(crops.channels, 1);
  const auto whole_lanes = [&](int64_t n) { return divide_up(n, lanes) * lanes; };
  // Where channels are adjacent, a chunk must be wide enough to fill memory transactions.
  const bool wide = channels_adjacent(problem.levels[0].map) || channels_adjacent(crops);
  const int64_t least_chunk = whole_lanes(std::min(channels, stage / (wide ? 68 : 272)));

  Tiling tiling{};
  int64_t room = std::min<int64_t>(stage / least_chunk - 1, kTileCells), cells = 1, tiles = 1;
  for (int axis = kWidth; axis >= kDepth; --axis) {
    const int64_t count = divide_up(crops.side[axis], std::min<int64_t>(room, kTileSide));
    const int side = static_cast<int>(divide_up(crops.side[axis], count));
    tiling.side[axis] = Divisor::of(side);
    tiling.tiles[axis] = static_cast<int>(count);
    tiling.tap_pitch[axis] = (kTapsPerAxis / side - 1) | 1;
    room /= side;
    cells *= side;
    tiles *= count;
  }
  tiling.cells = Divisor::of(static_cast<int>(cells));
  tiling.stage_pitch = static_cast<int>(cells) | 1;
  const int64_t chunk =
      std::min(whole_lanes(channels), stage / tiling.stage_pitch / least_chunk * least_chunk);
  tiling.chunk = Divisor::of(static_cast<int>(chunk));
  tiling.groups = Divisor::of(static_cast<int>(chunk / lanes));

  // As many chunks to a block as still leaves several waves of blocks on the largest cards.
  constexpr int64_t kWantedBlocks = 2048;
  const int64_t chunks = divide_up(channels, chunk), tile_jobs = crops.count * tiles;
  const int64_t splits =
      std::min(chunks, divide_up(kWantedBlocks, std::max<int64_t>(tile_jobs, 1)));
  tiling.job_channels = divide_up(chunks, splits) * chunk;
  tiling.channel_jobs = divide_up(crops.channels, tiling.job_channels);
  tiling.jobs = tile_jobs * tiling.channel_jobs;
  return tiling;
}

template <class P>
struct alignas(2 * sizeof(P)) TileTap {
  int pixel;
  P weight;
};

template <class P>
struct TileMemory {
  Placement place;
  Axis<P> axes[3];
  PointBox<P> points;
  int tap_counts[3][kTileSide];
  TileTap<P> taps[3][kTapsPerAxis];
  int64_t cell_offsets[kTileCells];  // in the crops; -1 beyond their edge
  P stage[kStageBytes / sizeof(P)];  // [channel][cell]
};

// One cell and the channels first, first + step, ... of a chunk.
struct Item {
  int index;  // of the cell, in the tile
  int local[3], cell[3];
  int first, step, lanes;
};

template <class P, Kind kind>
struct Tile {
  const Problem& problem;
  const Tiling& tiling;
  TileMemory<P>& memory;
  int64_t box, first_channel, end_channel;
  int origin[3];
  bool has_all_taps;  // false if a cell has more than are kept; they are then made on demand

  // Ends with a barrier.
  ROI_DEVICE Tile(const Problem& problem_, const Tiling& tiling_, TileMemory<P>& memory_,
                  int64_t job)
      : problem(problem_), tiling(tiling_), memory(memory_) {
    ROI_UNROLL
    for (int axis = kWidth; axis >= kDepth; --axis) {
      const int tile = tiling.tiles[axis] > 1 ? static_cast<int>(take(job, tiling.tiles[axis])) : 0;
      origin[axis] = tile * tiling.side[axis].divisor;
    }
    // Boxes vary faster than channels, so the blocks in flight share a part of the map that fits
    // L2.
    box = take(job, problem.crops.count);
    first_channel = job * tiling.job_channels;
    end_channel = first_channel + tiling.job_channels;
    if (end_channel > problem.crops.channels) end_channel = problem.crops.channels;

    const int* side = problem.crops.side;
    for (int index = thread_index(); index < tiling.cells.divisor; index += kTileThreads) {
      const Item item = item_at(index);
      const bool exists =
          item.cell[0] < side[0] && item.cell[1] < side[1] && item.cell[2] < side[2];
      memory.cell_offsets[index] =
          exists ? pixel_offset(problem.crops, item.cell[0], item.cell[1], item.cell[2]) : -1;
    }
    has_all_taps = !__syncthreads_or(!make_taps());
  }

  ROI_DEVICE const Array& map() const { return problem.levels[memory.place.level].map; }
  ROI_DEVICE bool is_live() const { return memory.place.state == BoxState::Live; }

  ROI_DEVICE int channels_from(int64_t channel) const {
    const int64_t rest = end_channel - channel;
    return rest < tiling.chunk.divisor ? static_cast<int>(rest) : tiling.chunk.divisor;
  }

  ROI_DEVICE P& staged(int channel, int cell) const {
    return memory.stage[channel * tiling.stage_pitch + cell];
  }

  // Where an item's first lane begins in the map, and the distance between its lanes.
  ROI_DEVICE int64_t map_offset(int64_t channel, const Item& item, int64_t& lane_stride) const {
    channel += item.first;
    lane_stride = item.step * map().channel_stride;
    if (problem.mode == Mode::PositionSensitive) {
      const int height = problem.crops.side[kHeight], width = problem.crops.side[kWidth];
      channel = (channel * height + item.cell[kHeight]) * width + item.cell[kWidth];
      lane_stride *= int64_t{height} * width;
    }
    return channel_offset(map(), memory.place.image, channel);
  }

  // Calls visit(item) for this thread's share of a chunk, in the order of the map's layout.
  template <int kLanes, bool kAdjacentLanes, class Visit>
  ROI_DEVICE void for_each_item(int channels, Visit visit) const {
    const bool channels_first = map().channel_stride == 1;
    const int groups = tiling.groups.divisor;
    for (int n = thread_index(); n < tiling.cells.divisor * groups; n += kTileThreads) {
      int outer = n;
      const int inner = channels_first ? tiling.groups.take(outer) : tiling.cells.take(outer);
      const int group = channels_first ? inner : outer;
      Item item = item_at(channels_first ? outer : inner);
      item.first = kAdjacentLanes ? group * kLanes : group;
      item.step = kAdjacentLanes ? 1 : groups;
      item.lanes = 0;
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        item.lanes += item.first + lane * item.step < channels;
      if (item.lanes > 0 && memory.cell_offsets[item.index] >= 0) visit(item);
    }
  }

  // Calls visit(staged value, offset in the crops) in the order of the crops' layout.
  template <class Visit>
  ROI_DEVICE void for_each_staged(int64_t channel, Visit visit) const {
    const Array& crops = problem.crops;
    const bool channels_first = crops.channel_stride == 1 && crops.channels > 1;
    const int channels = channels_from(channel);
    const int count = tiling.cells.divisor * (channels_first ? tiling.chunk.divisor : channels);
    const int64_t first = channel_offset(crops, box, channel);
    for (int n = thread_index(); n < count; n += kTileThreads) {
      int outer = n;
      const int inner = channels_first ? tiling.chunk.take(outer) : tiling.cells.take(outer);
      const int c = channels_first ? inner : outer, cell = channels_first ? outer : inner;
      const int64_t offset = memory.cell_offsets[cell];
      if (c < channels && offset >= 0)
        visit(staged(c, cell), first + c * crops.channel_stride + offset);
    }
  }

  template <class Visit>
  ROI_DEVICE void for_each_kept_tap(int axis, int local, Visit visit) const {
    const int first = local * tiling.tap_pitch[axis], end = first + memory.tap_counts[axis][local];
    ROI_KEEP_ROLLED
    for (int i = first; i < end; ++i) {
      const TileTap<P> tap = memory.taps[axis][i];
      visit(tap.pixel, tap.weight);
    }
  }

  // Calls visit(offset, weight) for the map rows of an item, from the kept taps.
  template <class Visit>
  ROI_DEVICE void for_each_kept_row(const Item& item, Visit visit) const {
    const Array& array = map();
    for_each_kept_tap(kDepth, item.local[kDepth], [&](int z, P weight_z) {
      for_each_kept_tap(kHeight, item.local[kHeight], [&](int y, P weight_y) {
        visit(pixel_offset(array, z, y, 0), weight_z * weight_y);
      });
    });
  }

  // Calls visit(offset, weight) for the pixels of an item, straight from the geometry.
  template <class Visit>
  ROI_DEVICE void walk_pixels(const Item& item, Visit visit) const {
    const Array& array = map();
    if constexpr (kind == Kind::Points) {
      for_each_tap(memory.points, item.cell[kHeight], item.cell[kWidth],
                   [&](int y, int x, P weight) { visit(pixel_offset(array, 0, y, x), weight); });
    } else {
      walk_taps(memory.axes[kDepth], item.cell[kDepth], [&](int z, P weight_z) {
        walk_taps(memory.axes[kHeight], item.cell[kHeight], [&](int y, P weight_y) {
          walk_taps(memory.axes[kWidth], item.cell[kWidth], [&](int x, P weight_x) {
            visit(pixel_offset(array, z, y, x), weight_z * weight_y * weight_x);
          });
        });
      });
    }
  }

 private:
  ROI_DEVICE Item item_at(int index) const {
    Item item{};
    item.index = index;
    item.local[kWidth] = tiling.side[kWidth].take(index);
    item.local[kHeight] = tiling.side[kHeight].take(index);
    item.local[kDepth] = index;
    ROI_UNROLL
    for (int axis = 0; axis < 3; ++axis) item.cell[axis] = origin[axis] + item.local[axis];
    return item;
  }

  // Returns whether this thread's cell, if it has one, kept all its taps.
  ROI_DEVICE bool make_taps() {
    const int axis = thread_index() / kTileSide, local = thread_index() % kTileSide;
    if (axis >= 3 || local >= tiling.side[axis].divisor) return true;
    const Placement place = checked_place<P>(problem, box);
    if (thread_index() == 0) memory.place = place;
    if (place.state != BoxState::Live) return true;
    if constexpr (kind == Kind::Points) {
      if (thread_index() == 0) memory.points = point_box<P>(problem, box, place.level);
      return false;
    } else {
      const Axis<P> geometry = box_axis<P>(problem, box, place.level, axis);
      if (local == 0) memory.axes[axis] = geometry;
      const int cell = local + (axis == 0 ? origin[0] : axis == 1 ? origin[1] : origin[2]);
      const int pitch = tiling.tap_pitch[axis];
      int count = 0;
      if (kind == Kind::Separable && cell < problem.crops.side[axis]) {
        for_each_tap(geometry, cell, [&](int pixel, P weight) {
          if (count < pitch) memory.taps[axis][local * pitch + count] = {pixel, weight};
          ++count;
        });
      }
      memory.tap_counts[axis][local] = count;
      return count <= pitch;
    }
  }
};

}  // namespace roi_ops::cuda
