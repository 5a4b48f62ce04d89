// Cuts a call into jobs: a tile of one box's cells, and some channels.
#pragma once

#include "cuda/access.h"

namespace roi_ops::cuda {

// What a kernel asks of its jobs. A thread works on a group of `lanes` channels.
struct TileLimits {
  int lanes;
  int side = kTileSide, cells = kTileSide * kTileSide;
  int items = kMaxGroups * kTileThreads;  // cells times groups
  int groups = kMaxGroups;
  int side_by_side = kMaxGroups;  // see Tiling
  bool has_even_widths = true;    // or else the last tile of a row takes what is left
};

struct Tiling {
  Divisor side[3];  // of a tile
  int tiles[3];
  int lines;             // rows of cells in a tile, through all its slices
  Divisor cells;         // in a tile
  int groups;            // in a job
  Divisor side_by_side;  // groups that neighbouring threads take, before they take the next cell
  int64_t jobs;
};

inline bool channels_adjacent(const Array& array) {
  return array.channel_stride == 1 && array.channels > 1;
}

// Whether every `lanes` channels of a pixel, from the first on, are one aligned piece of memory.
inline bool has_vectors(const Array& array, int lanes) {
  const int64_t strides =
      array.channels | array.count_stride | array.stride[0] | array.stride[1] | array.stride[2];
  const uintptr_t bytes = static_cast<uintptr_t>(lanes * element_size(array.dtype));
  return array.channel_stride == 1 && strides % lanes == 0 &&
         reinterpret_cast<uintptr_t>(array.data) % bytes == 0;
}

inline bool maps_have_vectors(const Problem& problem, int lanes) {
  for (int level = 0; level < problem.level_count; ++level) {
    if (!has_vectors(problem.levels[level].map, lanes)) return false;
  }
  return problem.mode != Mode::PositionSensitive;
}

// Each job fetches its taps again, so it should have many channels. But the jobs in flight should
// share a part of the maps that fits L2, and there should be several waves of them.
inline int groups_in_a_job(const Problem& problem, const TileLimits& limits, int64_t tiles,
                           int cells) {
  if (limits.groups == 1) return 1;
  const Card card = current_card();
  const Array& first = problem.levels[0].map;
  const int64_t groups = std::max<int64_t>(divide_up(problem.crops.channels, limits.lanes), 1);
  double pixel_bytes = 0;
  for (int level = 0; level < problem.level_count; ++level) {
    const int* side = problem.levels[level].map.side;
    pixel_bytes += 1.0 * side[0] * side[1] * side[2] * element_size(first.dtype);
  }
  const double group_bytes = std::max(pixel_bytes * first.channels / groups, 1.0);
  const double cached = card.l2_bytes / group_bytes;
  const double shared_out = 1.0 * groups * tiles / (kWantedJobs * card.multiprocessors);
  const int64_t in_a_line = 128 / (limits.lanes * element_size(first.dtype));
  const int64_t step = channels_adjacent(first) ? in_a_line : 1;
  const int64_t least = std::max<int64_t>(kTileThreads / cells, step);
  const int64_t most = std::min<int64_t>({groups, limits.groups, limits.items / cells});
  const int64_t wanted = static_cast<int64_t>(std::min({cached, shared_out, 1.0 * most}));
  return static_cast<int>(std::min(std::max(wanted / step * step, least), most));
}

inline Tiling plan_tiles(const Problem& problem, int64_t boxes, const TileLimits& limits) {
  const Array &crops = problem.crops, &map = problem.levels[0].map;
  Tiling tiling{};
  int cells = 1;
  int64_t tiles = boxes;
  for (int axis = kWidth; axis >= kDepth; --axis) {
    const int most = std::min({limits.cells / cells, limits.side, crops.side[axis]});
    const int64_t count = divide_up(crops.side[axis], most);
    const bool is_even = limits.has_even_widths || axis != kWidth;
    const int side = is_even ? static_cast<int>(divide_up(crops.side[axis], count)) : most;
    tiling.side[axis] = Divisor::of(side);
    tiling.tiles[axis] = static_cast<int>(count);
    cells *= side;
    tiles *= count;
  }
  tiling.lines = cells / tiling.side[kWidth].divisor;
  tiling.cells = Divisor::of(cells);
  tiling.groups = groups_in_a_job(problem, limits, tiles, cells);
  tiling.side_by_side =
      Divisor::of(channels_adjacent(map) ? std::min(tiling.groups, limits.side_by_side) : 1);
  tiling.jobs = tiles * divide_up(crops.channels, tiling.groups * limits.lanes);
  return tiling;
}

}  // namespace roi_ops::cuda
