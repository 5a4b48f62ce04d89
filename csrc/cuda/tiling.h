// Cuts a call into jobs: a tile of one box's cells, and some channels.
#pragma once

#include "cuda/access.h"

namespace roi_ops::cuda {

constexpr int kTileThreads = 128;
constexpr int kTileSide = 32;
constexpr int kTileTaps = 448;  // for the cells of all three axes
constexpr int kMaxGroups = 64;

// What a kernel asks of its jobs. A thread works on a group of `lanes` channels.
struct TileLimits {
  int lanes;
  int side = kTileSide, cells = kTileSide * kTileSide;
  int items = kMaxGroups * kTileThreads;  // cells times groups
};

struct Tiling {
  Divisor side[3];  // of a tile
  int tiles[3];
  int tap_pitch;         // the taps kept for a cell; odd, against bank conflicts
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
  return problem.mode != Mode::PositionSensitive &&
         std::all_of(problem.levels.first, problem.levels.first + problem.level_count,
                     [&](const Level& level) { return has_vectors(level.map, lanes); });
}

// Each job makes its taps again, so it should have many channels. But the jobs in flight should
// share a part of the maps that fits L2, and there should be several waves of them.
inline int groups_in_a_job(const Problem& problem, const TileLimits& limits, int64_t tiles,
                           int cells) {
  constexpr int kWantedJobs = 24;  // for each multiprocessor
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
  const int64_t most = std::min<int64_t>({groups, kMaxGroups, limits.items / cells});
  const int64_t wanted = static_cast<int64_t>(std::min({cached, shared_out, 1.0 * most}));
  return static_cast<int>(std::min(std::max(wanted / step * step, least), most));
}

inline Tiling plan_tiles(const Problem& problem, TileLimits limits) {
  const Array &crops = problem.crops, &map = problem.levels[0].map;
  // Long sides leave room for few taps in a cell.
  const int bin =
      std::max(map.side[kHeight] / crops.side[kHeight], map.side[kWidth] / crops.side[kWidth]);
  const int taps = problem.sampling_ratio ? 2 * problem.sampling_ratio : bin + 2;
  if (taps >= kTileTaps / (2 * kTileSide + 1)) limits.side = std::min(limits.side, kTileSide / 2);

  Tiling tiling{};
  int cells = 1, sides = 0;
  int64_t tiles = crops.count;
  for (int axis = kWidth; axis >= kDepth; --axis) {
    const int64_t count = divide_up(crops.side[axis], std::min(limits.cells / cells, limits.side));
    const int side = static_cast<int>(divide_up(crops.side[axis], count));
    tiling.side[axis] = Divisor::of(side);
    tiling.tiles[axis] = static_cast<int>(count);
    cells *= side;
    sides += side;
    tiles *= count;
  }
  tiling.tap_pitch = (kTileTaps / sides - 1) | 1;
  tiling.cells = Divisor::of(cells);
  tiling.groups = groups_in_a_job(problem, limits, tiles, cells);
  tiling.side_by_side = Divisor::of(channels_adjacent(map) ? tiling.groups : 1);
  tiling.jobs = tiles * divide_up(crops.channels, tiling.groups * limits.lanes);
  return tiling;
}

}  // namespace roi_ops::cuda
