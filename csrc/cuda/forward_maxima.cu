// The forward pass of maxima, with a thread for each cell. The first maximum wins and NaN
// propagates.
//
// A maximum does not separate into rows and columns, so every call of one comes here. Bins of whole
// pixels have a loop of their own, which interpolates nothing.
#include "cuda/forward.h"
#include "cuda/lanes.h"

namespace roi_ops::cuda {
namespace {

constexpr int kLanes = 4;

template <class P>
ROI_DEVICE bool beats(P value, P best) {
  return !(value <= best) && best == best;
}

template <class T, Kind kind>
struct MaximumKernel {
  using Read = Reader<T, kLanes>;
  using P = typename Read::P;
  using Values = typename Read::Sums;
  using Shared = TileMemory<P>;
  static constexpr int kThreads = kTileThreads;
  static constexpr int kResident =
      resident_blocks(sizeof(P) == 8 || kind == Kind::Max ? 128 : 64, kThreads);

  Tiling tiling;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P, kind> tile{problem, tiling, memory};
    tile.start(job, kLanes);
    tile.template for_each_item<kLanes>(/*dealt=*/false, [&](const Item& item) {
      Values best{}, where[3];
      where[0] = where[1] = where[2] = {{-1, -1, -1, -1}};
      if (tile.is_live())
        (kind == Kind::Max ? search_samples : search_pixels)(tile, item, best, where);
      store_item(tile, item, best, tile.is_live());
      ROI_UNROLL
      for (int axis = kind == Kind::Max ? kDepth : kWidth; axis < 3; ++axis) {
        const Array& winners = problem.winners[axis];
        if (!winners.data) continue;
        store_lanes(static_cast<P*>(winners.data) + tile.offset_in(winners, item),
                    winners.channel_stride, item.lanes, where[axis]);
      }
    });
  }

  // A cell's pixels are consecutive, so its first tap and their count say it all.
  static ROI_DEVICE void search_pixels(const Tile<P, kind>& tile, const Item& item, Values& best,
                                       Values* where) {
    constexpr int kBatch = 3;
    const Array& map = tile.map();
    const TileTaps<P> rows = tile.taps(kHeight, item.local[kHeight]),
                      columns = tile.taps(kWidth, item.local[kWidth]);
    if (rows.count == 0 || columns.count == 0) return;
    const Read read(tile, item);
    const int top = rows.taps->pixel, left = columns.taps->pixel, last = left + columns.count - 1;
    // Unsigned, because it overflows on maps too large to be asked for it.
    const auto number = [&](unsigned y, unsigned x) { return y * map.side[kWidth] + x; };
    unsigned winners[kLanes];
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      best.of[lane] = -kInfinity;
      winners[lane] = number(top, left);
    }
    ROI_KEEP_ROLLED
    for (int y = top; y < top + rows.count; ++y) {
      ROI_KEEP_ROLLED
      for (int x = left; x <= last; x += kBatch) {
        typename Read::Values values[kBatch];
        ROI_UNROLL
        for (int i = 0; i < kBatch; ++i)
          values[i] = read(pixel_offset(map, 0, y, min(x + i, last)));  // a repeat cannot win
        ROI_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          ROI_UNROLL
          for (int lane = 0; lane < kLanes; ++lane) {
            const P value = widen(values[i].of[lane]);
            const bool wins = beats(value, best.of[lane]);
            best.of[lane] = wins ? value : best.of[lane];
            winners[lane] = wins ? number(y, x + i) : winners[lane];
          }
        }
      }
    }
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      where[kWidth].of[lane] = static_cast<P>(winners[lane]);
  }

  static ROI_DEVICE void search_samples(const Tile<P, kind>& tile, const Item& item, Values& best,
                                        Values* where) {
    const Axis<P>* axes = tile.memory.axes;
    const Array& map = tile.map();
    const Read read(tile, item);
    bool first = true;
    const auto enter = [&](P z, P y, P x) {
      const P position[3] = {z, y, x};
      Values values{};
      for_each_tap(position, map.side, [&](int pz, int py, int px, P weight) {
        values.add(read(pixel_offset(map, pz, py, px)), weight);
      });
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        if (!first && !beats(values.of[lane], best.of[lane])) continue;
        best.of[lane] = values.of[lane];
        ROI_UNROLL
        for (int axis = 0; axis < 3; ++axis) where[axis].of[lane] = position[axis];
      }
      first = false;
    };
    walk_samples(axes[kDepth], item.cell[kDepth], [&](const Sample<P>& z) {
      walk_samples(axes[kHeight], item.cell[kHeight], [&](const Sample<P>& y) {
        walk_samples(axes[kWidth], item.cell[kWidth], [&](const Sample<P>& x) {
          enter(position_of(z), position_of(y), position_of(x));
        });
      });
    });
  }
};

}  // namespace

void forward_maxima(const Problem& problem, Stream stream) {
  const Tiling tiling = plan_tiles(problem, {kLanes});
  const auto run = [&](auto kernel) { launch(problem, kernel, tiling.jobs, stream); };
  with_map_type(problem, [&](auto element) {
    using T = decltype(element);
    if (has(problem, kWholePixels) && winners_are_numbers(problem))
      return run(MaximumKernel<T, Kind::Pixels>{tiling});
    run(MaximumKernel<T, Kind::Max>{tiling});
  });
}

}  // namespace roi_ops::cuda
