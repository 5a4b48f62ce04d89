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

// A cell's maxima, and where they lie on each axis. A pixel's number takes the last axis alone.
template <class P>
struct Maxima {
  using Values = Lanes<P, kLanes>;

  Values best, where[3];

  explicit ROI_DEVICE Maxima(const Tile<P>& tile)
      : best(Values::all(tile.is_live() ? 0 : tile.empty_sum())) {
    where[kDepth] = where[kHeight] = where[kWidth] = Values::all(-1);
  }

  template <int kFirstAxis>
  ROI_DEVICE void store(const Tile<P>& tile, const Item& item) const {
    store_item(tile, item, best);
    ROI_UNROLL
    for (int axis = kFirstAxis; axis < 3; ++axis) {
      const Array& winners = tile.problem.winners[axis];
      if (!winners.data) continue;
      store_lanes(static_cast<P*>(winners.data) + tile.offset_in(winners, item),
                  winners.channel_stride, item.lanes, where[axis]);
    }
  }
};

// For bins of whole pixels.
template <class T, bool kKeepsNumbers>
struct PoolKernel {
  using Read = Reader<T, kLanes>;
  using P = typename Read::P;
  using Shared = TileMemory<P>;
  static constexpr Block kBlock = kKeepsNumbers ? kPoolBlock : kMaximumBlock;

  TileJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P> tile(problem, jobs, memory, job, kLanes);
    tile.template for_each_item<kLanes>(/*dealt=*/false, [&](const Item& item) {
      Maxima<P> maxima(tile);
      search(tile, item, maxima);
      maxima.template store<kKeepsNumbers ? kWidth : kHeight>(tile, item);
    });
  }

  static ROI_DEVICE void search(const Tile<P>& tile, const Item& item, Maxima<P>& maxima) {
    constexpr int kBatch = Read::kMostInFlight > 1 ? 3 : 1;
    const Array& map = tile.map();
    const Span rows = tile.entry(kHeight, item.local[kHeight]).pixels;
    const Span columns = tile.entry(kWidth, item.local[kWidth]).pixels;
    if (rows.empty() || columns.empty()) return;
    const Read read(tile, item);
    // Unsigned, because it overflows on maps too large to be asked for it.
    const auto last_number = [&](unsigned y, unsigned x) {
      return kKeepsNumbers ? y * map.side[kWidth] + x : x;
    };
    auto& best = maxima.best.of;
    unsigned winners[kLanes];
    int winning_rows[kLanes];
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      best[lane] = -kInfinity;
      winners[lane] = last_number(rows.begin, columns.begin);
      winning_rows[lane] = rows.begin;
    }
    ROI_KEEP_ROLLED
    for (int y = rows.begin; y < rows.end; ++y) {
      ROI_KEEP_ROLLED
      for (int x = columns.begin; x < columns.end; x += kBatch) {
        typename Read::Values values[kBatch];
        ROI_UNROLL
        for (int i = 0; i < kBatch; ++i)  // a repeat cannot win
          values[i] = read(pixel_offset(map, 0, y, min(x + i, columns.end - 1)));
        ROI_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          ROI_UNROLL
          for (int lane = 0; lane < kLanes; ++lane) {
            const P value = widen(values[i].of[lane]);
            const bool wins = beats(value, best[lane]);
            best[lane] = wins ? value : best[lane];
            winners[lane] = wins ? last_number(y, x + i) : winners[lane];
            winning_rows[lane] = wins ? y : winning_rows[lane];
          }
        }
      }
    }
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      maxima.where[kHeight].of[lane] = static_cast<P>(winning_rows[lane]);
      maxima.where[kWidth].of[lane] = static_cast<P>(winners[lane]);
    }
  }
};

// For bins of interpolated samples.
template <class T>
struct MaximumKernel {
  using Read = Reader<T, kLanes>;
  using P = typename Read::P;
  using Shared = TileMemory<P>;
  static constexpr Block kBlock = kMaximumBlock;

  TileJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P> tile(problem, jobs, memory, job, kLanes);
    tile.template for_each_item<kLanes>(/*dealt=*/false, [&](const Item& item) {
      Maxima<P> maxima(tile);
      if (tile.is_live()) search(tile, item, maxima);
      maxima.template store<kDepth>(tile, item);
    });
  }

  // Calls visit(position) for the samples of a cell along one axis.
  template <class Visit>
  static ROI_DEVICE void for_each_sample(const Tile<P>& tile, const Item& item, int axis,
                                         Visit visit) {
    Axis<P> bins = tile.record().axes[axis];
    bins.spacing = Spacing::Bins;  // as a constant, so that no other geometry is compiled here
    if (axis < 3 - tile.problem.dims) bins.samples = 1;
    const Run<P> run = cell_run(bins, item.cell[axis]);
    ROI_KEEP_ROLLED
    for (int i = 0; i < run.count; ++i)
      visit(position_of(sample_at(bins, item.cell[axis], run, i)));
  }

  static ROI_DEVICE void search(const Tile<P>& tile, const Item& item, Maxima<P>& maxima) {
    const Array& map = tile.map();
    const Read read(tile, item);
    bool first = true;
    const auto enter = [&](P z, P y, P x) {
      const P position[3] = {z, y, x};
      typename Read::Sums values{};
      for_each_tap(position, map.side, [&](int pz, int py, int px, P weight) {
        values.add(read(pixel_offset(map, pz, py, px)), weight);
      });
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        if (!first && !beats(values.of[lane], maxima.best.of[lane])) continue;
        maxima.best.of[lane] = values.of[lane];
        ROI_UNROLL
        for (int axis = 0; axis < 3; ++axis) maxima.where[axis].of[lane] = position[axis];
      }
      first = false;
    };
    for_each_sample(tile, item, kDepth, [&](P z) {
      for_each_sample(tile, item, kHeight, [&](P y) {
        for_each_sample(tile, item, kWidth, [&](P x) { enter(z, y, x); });
      });
    });
  }
};

}  // namespace

void forward_maxima(const Problem& problem, Queue queue) {
  if (!has(problem, kWholePixels)) {
    return with_map_type<float>(problem, [&](auto element) {
      launch_tiles<MaximumKernel<decltype(element)>>(problem, queue, {kLanes});
    });
  }
  if (winners_are_numbers(problem)) {
    return with_map_type<float, Half>(problem, [&](auto element) {
      launch_tiles<PoolKernel<decltype(element), /*kKeepsNumbers=*/true>>(problem, queue, {kLanes});
    });
  }
  with_map_type<float>(problem, [&](auto element) {
    launch_tiles<PoolKernel<decltype(element), /*kKeepsNumbers=*/false>>(problem, queue, {kLanes});
  });
}

}  // namespace roi_ops::cuda
