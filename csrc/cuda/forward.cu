// The forward pass of sums, with a thread for each cell and a few of its channels.
//
// It is chosen for adjacent channels, few channels, boxes on points and position-sensitive cells.
// With adjacent channels a tap is one 16-byte load, and neighbouring threads read neighbouring
// memory. The other cases have too little in common between cells to gain from forward_lines.cu.
#include "cuda/forward.h"
#include "cuda/lanes.h"

namespace roi_ops::cuda {
namespace {

template <class Read, Kind kind>
struct CellKernel {
  using P = typename Read::P;
  using Shared = TileMemory<P>;
  using Sums = typename Read::Sums;
  static constexpr int kThreads = kTileThreads;
  static constexpr int kRegisters = sizeof(Sums) > 32 || sizeof(P) == 8 ? 128
                                    : Read::kLanes == 1                 ? 64
                                    : Read::kIsWide&& Read::kLanes == 4 ? 80
                                                                        : 96;
  static constexpr int kResident = resident_blocks(kRegisters, kThreads);

  Tiling tiling;
  bool crops_have_vectors;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P, kind> tile{problem, tiling, memory};
    tile.start(job, Read::kLanes);
    tile.find_missing_shares();
    // Asked each time, since keeping the answers would take one register too many.
    const auto are_kept = [&] { return tile.is_live() && tile.has_all_taps(); };
    const auto are_few = [&](int axis) { return memory.most_taps[axis] <= 2; };
    if constexpr (kind == Kind::Separable && !Read::kIsWide) {
      const bool planar = problem.dims == 2 && problem.mode == Mode::Sum;
      if (planar && tiling.groups == 1 && are_kept() && are_few(kWidth) && are_few(kHeight))
        return write_column(tile);
    }
    tile.template for_each_item<Read::kLanes>(/*dealt=*/false, [&](const Item& item) {
      Sums sums{};
      bool weighs = tile.is_live();
      if (are_kept()) {
        weighs = are_few(kWidth) ? add_kept_taps<2>(tile, item, sums)
                                 : add_kept_taps<4>(tile, item, sums);
      } else if (weighs) {
        sums = sum_walked_taps(tile, item, Read(tile, item));
      }
      store_item(tile, item, sums, weighs, Read::kIsWide && crops_have_vectors);
    });
  }

  // Crops of images have no channels to spend a cell's addresses on, so here a thread takes
  // several cells of one column, each with up to four pixels.
  ROI_DEVICE void write_column(const Tile<P, kind>& tile) const {
    int step = kThreads;
    tiling.side[kWidth].take(step);
    Item item = tile.template item_at<Read::kLanes>(thread_index(), /*group=*/0);
    if (item.local[kDepth] > 0 || item.local[kHeight] >= step || item.lanes <= 0) return;
    const Array &map = tile.map(), &crops = tile.problem.crops;
    const Read read(tile, item);
    const TileTaps<P> columns = tile.taps(kWidth, item.local[kWidth]);
    const TileTap<P> left = columns.at(0), right = columns.at(1);
    const int64_t x[2] = {left.pixel * map.stride[kWidth], right.pixel * map.stride[kWidth]};
    const auto blend = [&](const typename Read::Values* pair) {
      Sums sums{};
      sums.add(pair[0], left.weight);
      if (columns.count > 1) sums.add(pair[1], right.weight);
      return sums;
    };
    const int end = min(tile.side(kHeight), crops.side[kHeight] - tile.memory.origin[kHeight]);
    with_element<P>(crops, tile.offset_in(crops, item), [&](auto* to) {
      ROI_KEEP_ROLLED
      for (int& row = item.local[kHeight]; row < end; row += step) {
        const TileTaps<P> rows = tile.taps(kHeight, row);
        const bool weighs = rows.count > 0 && columns.count > 0;
        Sums sums{};
        if (weighs) {
          const TileTap<P> top = rows.at(0), bottom = rows.at(1);
          const int64_t y[2] = {top.pixel * map.stride[kHeight],
                                bottom.pixel * map.stride[kHeight]};
          const typename Read::Values values[4] = {read(y[0] + x[0]), read(y[0] + x[1]),
                                                   read(y[1] + x[0]), read(y[1] + x[1])};
          sums.add(blend(values), top.weight);
          if (rows.count > 1) sums.add(blend(values + 2), bottom.weight);
        }
        store_lanes(to, crops.channel_stride, item.lanes, finished(tile, item, sums, weighs));
        to += step * crops.stride[kHeight];
      }
    });
  }

  // Returns whether there are any.
  template <int kBatch>
  static ROI_DEVICE bool add_kept_taps(const Tile<P, kind>& tile, const Item& item, Sums& sums) {
    const Read read(tile, item);
    const TileTaps<P> columns = tile.taps(kWidth, item.local[kWidth]);
    bool weighs = false;
    tile.for_each_kept_row(item, [&](int64_t row, P weight) {
      sums.add(sum_taps<kBatch>(read, columns, row, tile.map().stride[kWidth]), weight);
      weighs = columns.count > 0;
    });
    return weighs;
  }
};

template <class Read, Kind kind = Kind::Separable>
void launch_cells(const Problem& problem, Stream stream) {
  Tiling tiling = plan_tiles(problem, {Read::kLanes});
  // Where the layouts differ, a warp reads two adjacent groups and writes 16 adjacent cells.
  if (!channels_adjacent(problem.crops))
    tiling.side_by_side = Divisor::of(std::min(tiling.side_by_side.divisor, 2));
  const bool vectors = has_vectors(problem.crops, Read::kLanes);
  launch(problem, CellKernel<Read, kind>{tiling, vectors}, tiling.jobs, stream);
}

}  // namespace

void forward(const Problem& problem, Stream stream) {
  if (problem.mode == Mode::Max) return forward_maxima(problem, stream);
  with_map_type(problem, [&](auto element) {
    using T = decltype(element);
    if (!has(problem, kSeparable)) return launch_cells<Reader<T, 4>, Kind::Points>(problem, stream);
    // Masks rarely have many channels, so they are not worth compiling those kernels for.
    if constexpr (!std::is_same_v<T, Bool>) {
      if (maps_have_vectors(problem, WideReader<T>::kLanes))
        return launch_cells<WideReader<T>>(problem, stream);
      const bool shares_taps = problem.mode != Mode::PositionSensitive;
      if (shares_taps && problem.crops.channels >= 4 && !channels_adjacent(problem.levels[0].map))
        return forward_by_lines(problem, stream);
      if (shares_taps && problem.crops.channels >= 3)
        return launch_cells<Reader<T, 4>>(problem, stream);
    }
    launch_cells<Reader<T, 1>>(problem, stream);
  });
}

}  // namespace roi_ops::cuda
