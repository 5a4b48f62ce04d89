// The start of a job, which the forward and the atomic backward pass share: a block places its box
// and makes the taps of a tile of cells once, for all the job's channels.
#pragma once

#include "cuda/tiling.h"

namespace roi_ops::cuda {

template <class P>
struct alignas(2 * sizeof(P)) TileTap {
  int pixel;
  P weight;
};

// The kept taps of one cell along one axis.
template <class P>
struct TileTaps {
  const TileTap<P>* taps;
  int count;

  // Beyond the last, that one again, so that a load needs no test. With none, not a valid tap.
  ROI_DEVICE TileTap<P> at(int nth) const {
    return taps[nth < count ? nth : count > 0 ? count - 1 : 0];
  }
};

template <class P>
struct TileMemory {
  Placement place;
  int64_t box, first_channel;
  int channels;
  int origin[3];
  int most_taps[3];  // in a cell
  Span spans[3];     // of all taps
  Axis<P> axes[3];
  PointBox<P> points;
  int tap_counts[3 * kTileSide];  // the cells of each axis in turn
  P missing[3 * kTileSide];       // likewise, if a photo has a fill
  TileTap<P> taps[kTileTaps];
};

// One cell, and `lanes` of the job's channels: first, first + step, ...
struct Item {
  int local[3], cell[3];  // in the tile, and in the crop
  int first, step, lanes;
};

template <class P, Kind kind>
struct Tile {
  const Problem& problem;
  const Tiling& tiling;
  TileMemory<P>& memory;

  // Has two barriers, the second at its end.
  ROI_DEVICE void start(int64_t job, int lanes) const {
    if (thread_index() == 0) place_job(job, tiling.groups * lanes);
    __syncthreads();
    if (is_live()) make_taps();
    __syncthreads();
  }

  // After `start`, in a forward pass. It ends with a barrier, if it does anything.
  ROI_DEVICE void find_missing_shares() const {
    if (kind != Kind::Separable || !problem.finish.fills) return;
    with_own_cell([&](int axis, int local) {
      memory.missing[thread_index()] =
          is_live() ? missing_share(memory.axes[axis], memory.origin[axis] + local) : 1;
    });
    __syncthreads();
  }

  // The share of an item's weight that falls on no pixel.
  ROI_DEVICE P missing_share_of(const Item& item) const {
    if constexpr (kind == Kind::Points) {
      return is_live() ? missing_share(memory.points.quad, item.cell[kHeight], item.cell[kWidth])
                       : 1;
    } else {
      const auto on = [&](int axis) { return memory.missing[number_of(axis, item.local[axis])]; };
      return missing_on_either(missing_on_either(on(kDepth), on(kHeight)), on(kWidth));
    }
  }

  ROI_DEVICE const Array& map() const { return problem.levels[memory.place.level].map; }
  ROI_DEVICE bool is_live() const { return memory.place.state == BoxState::Live; }
  ROI_DEVICE int side(int axis) const { return tiling.side[axis].divisor; }

  // If not, they are made on demand.
  ROI_DEVICE bool has_all_taps() const {
    const int *most = memory.most_taps, pitch = tiling.tap_pitch;
    return kind == Kind::Separable && most[0] <= pitch && most[1] <= pitch && most[2] <= pitch;
  }

  ROI_DEVICE TileTaps<P> taps(int axis, int local) const {
    const int number = number_of(axis, local);
    return {memory.taps + number * tiling.tap_pitch, memory.tap_counts[number]};
  }

  // Where an item's first lane lies in the crops, or in a tensor of their shape.
  ROI_DEVICE int64_t offset_in(const Array& crops, const Item& item) const {
    return channel_offset(crops, memory.box, memory.first_channel + item.first) +
           pixel_offset(crops, item.cell[0], item.cell[1], item.cell[2]);
  }

  // Where an item's first lane begins in the map, and the distance between its lanes.
  ROI_DEVICE int64_t map_offset(const Item& item, int64_t& lane_stride) const {
    int64_t channel = memory.first_channel + item.first;
    lane_stride = item.step * map().channel_stride;
    if (kind == Kind::Separable && problem.mode == Mode::PositionSensitive) {
      const int height = problem.crops.side[kHeight], width = problem.crops.side[kWidth];
      channel = (channel * height + item.cell[kHeight]) * width + item.cell[kWidth];
      lane_stride *= int64_t{height} * width;
    }
    return channel_offset(map(), memory.place.image, channel);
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

  // Calls visit(offset, weight) for the map rows of a cell, from the kept taps.
  template <class Visit>
  ROI_DEVICE void for_each_kept_row(const Item& item, Visit visit) const {
    const Array& array = map();
    const TileTaps<P> slices = taps(kDepth, item.local[kDepth]),
                      rows = taps(kHeight, item.local[kHeight]);
    ROI_KEEP_ROLLED
    for (int i = 0; i < slices.count; ++i) {
      const TileTap<P> z = slices.taps[i];
      ROI_KEEP_ROLLED
      for (int j = 0; j < rows.count; ++j) {
        const TileTap<P> y = rows.taps[j];
        visit(pixel_offset(array, z.pixel, y.pixel, 0), z.weight * y.weight);
      }
    }
  }

  // Calls visit(offset, weight) for the pixels of a cell, straight from the geometry.
  template <class Visit>
  ROI_DEVICE void walk_pixels(const Item& item, Visit visit) const {
    const Array& array = map();
    if constexpr (kind == Kind::Points) {
      for_each_tap(memory.points, item.cell[kHeight], item.cell[kWidth], {0, array.side[kHeight]},
                   {0, array.side[kWidth]},
                   [&](int y, int x, P weight) { visit(pixel_offset(array, 0, y, x), weight); });
    } else {
      const auto walk_outer = [&](int axis, auto emit) {
        const int cell = item.cell[axis];
        walk_taps(memory.axes[axis], cell, emit,
                  [&] { return cell_run(afresh(memory.axes[axis]), cell); });
      };
      walk_outer(kDepth, [&](int z, P weight_z) {
        walk_outer(kHeight, [&](int y, P weight_y) {
          const int64_t row = pixel_offset(array, z, y, 0);
          walk_taps(afresh(memory.axes[kWidth]), item.cell[kWidth], [&](int x, P weight_x) {
            visit(row + x * array.stride[kWidth], weight_z * weight_y * weight_x);
            afresh(memory);
          });
        });
      });
    }
  }

 private:
  // Among the cells of each axis in turn.
  ROI_DEVICE int number_of(int axis, int local) const {
    return local + (axis > kDepth ? side(kDepth) : 0) + (axis > kHeight ? side(kHeight) : 0);
  }

  // Calls visit(axis, local) for the cell that has this thread's number, if there is one.
  template <class Visit>
  ROI_DEVICE void with_own_cell(Visit visit) const {
    const int number = thread_index(), rows = side(kDepth), columns = rows + side(kHeight);
    if (number >= columns + side(kWidth)) return;
    const int axis = (number >= rows) + (number >= columns);
    visit(axis, number - number_of(axis, 0));
  }

  ROI_DEVICE void place_job(int64_t job, int job_channels) const {
    ROI_UNROLL
    for (int axis = kWidth; axis >= kDepth; --axis) {
      const int tile = tiling.tiles[axis] > 1 ? static_cast<int>(take(job, tiling.tiles[axis])) : 0;
      memory.origin[axis] = tile * side(axis);
      memory.most_taps[axis] = 0;
      memory.spans[axis] = {kMaxMapSide, 0};
    }
    // Boxes vary faster than channels, so the blocks in flight share a part of the map.
    const int64_t box = memory.box = take(job, problem.crops.count);
    memory.first_channel = job * job_channels;
    const int64_t rest = problem.crops.channels - job * job_channels;
    memory.channels = rest < job_channels ? static_cast<int>(rest) : job_channels;
    memory.place = checked_place<P>(problem, box);
    if (memory.place.state == BoxState::Elsewhere) memory.channels = 0;
  }

  // A thread for each cell of each axis.
  ROI_DEVICE void make_taps() const {
    const int level = memory.place.level;
    if constexpr (kind == Kind::Points) {
      if (thread_index() == 0) memory.points = point_box<P>(problem, memory.box, level);
    } else if constexpr (kind != Kind::Winners) {
      with_own_cell([&](int axis, int local) {
        const Axis<P> geometry = box_axis<P>(problem, memory.box, level, axis);
        if (local == 0) memory.axes[axis] = geometry;
        if (kind != Kind::Max) keep_taps(geometry, axis, memory.origin[axis] + local);
      });
    }
  }

  ROI_DEVICE void keep_taps(const Axis<P>& geometry, int axis, int cell) const {
    TileTap<P>* const kept = memory.taps + thread_index() * tiling.tap_pitch;
    int count = 0, last = 0;
    if (axis < 3 - problem.dims) {
      kept[count++] = {0, 1};
    } else if (cell < problem.crops.side[axis]) {
      for_each_tap(geometry, cell, cell_run(geometry, cell), [&](int pixel, P weight) {
        if (count < tiling.tap_pitch) kept[count] = {pixel, weight};
        ++count;
        last = pixel;
      });
    }
    memory.tap_counts[thread_index()] = count;
    if (count == 0) return;
    atomicMax(&memory.most_taps[axis], count);
    atomicMin(&memory.spans[axis].begin, kept[0].pixel);
    atomicMax(&memory.spans[axis].end, last + 1);
  }
};

}  // namespace roi_ops::cuda
