// Chooses the forward pass' kernel. Those here give a thread one cell and a few of its channels.
//
// They serve adjacent channels, position-sensitive cells and rotated boxes. With adjacent channels
// a tap is one 16-byte load, and neighbouring threads read neighbouring memory. The other two have
// too little in common between cells to gain from forward_lines.cu.
#include "cuda/forward.h"
#include "cuda/lanes.h"

namespace roi_ops::cuda {
namespace {

template <class Read>
struct CellKernel {
  using P = typename Read::P;
  using Shared = TapMemory<P>;
  static constexpr Block kBlock = Read::kLanes == 1 ? kSingleCellBlock : kCellBlock;

  TileJobs<P> jobs;
  bool crops_have_vectors;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const TapTile<P> tile(problem, jobs, memory, job, Read::kLanes);
    tile.template for_each_item<Read::kLanes>(/*dealt=*/false, [&](const Item& item) {
      const Read read(tile, item);
      constexpr int kMany = Read::kMostInFlight, kFew = kMany > 2 ? 2 : kMany;
      const auto sums = kFew == kMany || tile.most_taps(kWidth) <= kFew
                            ? sum_of_cell<kFew>(tile, item.local, read)
                            : sum_of_cell<kMany>(tile, item.local, read);
      store_item(tile, item, sums, Read::kIsWide && crops_have_vectors);
    });
  }
};

template <class Read>
struct RotatedKernel {
  using P = typename Read::P;
  using Sums = typename Read::Sums;
  using Shared = TileMemory<P>;
  static constexpr Block kBlock = kRotatedBlock;

  TileJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P> tile(problem, jobs, memory, job, Read::kLanes);
    tile.template for_each_item<Read::kLanes>(/*dealt=*/false, [&](const Item& item) {
      store_item(tile, item, tile.is_live() ? sum_of(tile, item) : Sums::all(tile.empty_sum()));
    });
  }

  static ROI_DEVICE Sums sum_of(const Tile<P>& tile, const Item& item) {
    const Array& map = tile.map();
    const Read read(tile, item);
    LongSum<Sums> sum;
    for_each_tap(tile.record().points.rotated, item.cell[kHeight], item.cell[kWidth],
                 {0, map.side[kHeight]}, {0, map.side[kWidth]}, [&](int y, int x, P weight) {
                   sum.recent.add(read(pixel_offset(map, 0, y, x)), weight);
                   sum.step();
                 });
    return sum.total();
  }
};

// Where the layouts differ, a warp reads two adjacent groups and writes 16 adjacent cells.
TileLimits limits_of_cells(const Problem& problem, int lanes) {
  TileLimits limits{lanes};
  if (!channels_adjacent(problem.crops)) limits.side_by_side = 2;
  return limits;
}

template <class Read>
void launch_cells(const Problem& problem, Queue queue) {
  launch_tiles<CellKernel<Read>>(problem, queue, limits_of_cells(problem, Read::kLanes),
                                 has_vectors(problem.crops, Read::kLanes));
}

void forward_adjacent_channels(const Problem& problem, Queue queue) {
  const auto if_aligned = [&](auto element) {
    using Read = WideReader<decltype(element)>;
    if (maps_have_vectors(problem, Read::kLanes)) return launch_cells<Read>(problem, queue);
    launch_cells<Reader<decltype(element), 4>>(problem, queue);
  };
  if_map_type<float, double, Half, BFloat16>(problem, if_aligned);
}

}  // namespace

void forward(const Problem& problem, Queue queue) {
  if (problem.mode == Mode::Max) return forward_maxima(problem, queue);
  if (has_quads(problem)) return forward_warps(problem, queue);
  if (!has(problem, kSeparable)) {
    return with_map_type<float, Half>(problem, [&](auto element) {
      using Read = Reader<decltype(element), 4>;
      launch_tiles<RotatedKernel<Read>>(problem, queue, limits_of_cells(problem, Read::kLanes));
    });
  }
  if (problem.mode == Mode::PositionSensitive) {
    return with_map_type<float, Half>(
        problem, [&](auto element) { launch_cells<Reader<decltype(element), 1>>(problem, queue); });
  }
  const Array& map = problem.levels[0].map;
  const bool stores_its_sums = problem.finish.count == 0 && problem.conversion == Conversion::None;
  const bool is_feature_map = map.channels > 4 && is_floating(map.dtype) && stores_its_sums;
  if (is_feature_map && channels_adjacent(map)) return forward_adjacent_channels(problem, queue);
  if (is_feature_map && !has(problem, kPhotos)) return forward_by_lines(problem, queue);
  forward_photos(problem, queue);
}

}  // namespace roi_ops::cuda
