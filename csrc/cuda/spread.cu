// The fast backward pass: the forward pass' mirror, with atomic adds.
//
// Atomics are what it costs. Unless a tile's taps lie far apart, threads take the pixels of its
// footprint in place of its cells, and each pixel gets one atomic add in place of one for every
// tap.
#include "cuda/inverse_taps.h"
#include "cuda/lanes.h"

namespace roi_ops::cuda {
namespace {

// How a thread's lanes lie in the gradient. Where channels are adjacent but one atomic adds only
// one number, lanes are dealt out, so that a warp's atomic still fills its transactions.
enum class LaneForm { Apart, Dealt, Vector };

template <class P, int kLanes>
struct Adder {
  P* data;
  int64_t lane_stride;
  int lanes;
  LaneForm form;

  ROI_DEVICE Adder(const Tile<P>& tile, const Item& item, LaneForm form_)
      : lanes(item.lanes), form(form_) {
    const auto [first, stride] = tile.lanes_in_map(item);
    data = static_cast<P*>(tile.map().data) + first;
    lane_stride = stride;
  }

  ROI_DEVICE void operator()(int64_t offset, const Lanes<P, kLanes>& amounts, P weight = 1) const {
    const P* of = amounts.of;
    P* to = data + offset;
    if constexpr (sizeof(P) == 4 && kLanes == 4) {
      if (form == LaneForm::Vector)
        return atomic_add_4(to, of[0] * weight, of[1] * weight, of[2] * weight, of[3] * weight);
    }
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane, to += lane_stride) {
      if (lane == 0 || lane < lanes) atomic_add(to, of[lane] * weight);
    }
  }
};

// An item's lanes of the crops' gradient. A missing lane reads the last one again.
template <int kLanes, class P>
ROI_DEVICE Lanes<P, kLanes> load_item(const Tile<P>& tile, const Item& item) {
  const Array& crops = tile.problem.crops;
  Lanes<P, kLanes> values;
  with_float<P>(crops, tile.offset_in(crops, item), [&](const auto* from) {
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      values.of[lane] = widen(from[min(lane, item.lanes - 1) * item.step * crops.channel_stride]);
  });
  return values;
}

// Calls visit(item, its gradient, its adder) for this thread's share of a job.
template <int kLanes, class P, class Visit>
ROI_DEVICE void for_each_gradient(const Tile<P>& tile, LaneForm form, Visit visit) {
  if (!tile.is_live()) return;
  tile.template for_each_item<kLanes>(form == LaneForm::Dealt, [&](const Item& item) {
    visit(item, load_item<kLanes>(tile, item), Adder<P, kLanes>(tile, item, form));
  });
}

template <int kLanes, class P>
ROI_DEVICE void add_by_cell(const TapTile<P>& tile, LaneForm form) {
  for_each_gradient<kLanes>(
      tile, form, [&](const Item& item, const auto& gradient, const auto& add) {
        const TapRun<P> columns = tile.taps(kWidth, item.local[kWidth]);
        const int64_t across = tile.map().stride[kWidth];
        tile.for_each_row(item.local[kDepth], item.local[kHeight], [&](int64_t row, P row_weight) {
          ROI_KEEP_ROLLED
          for (int i = 0; i < columns.count; ++i) {
            const Tap<P> tap = columns.taps[i];
            add(row + tap.pixel * across, gradient, row_weight * tap.weight);
          }
        });
      });
}

template <class Real, int kCount>
struct CellSpreadKernel {
  using P = Real;
  using Shared = TapMemory<P>;
  static constexpr int kLanes = kCount;
  static constexpr Block kBlock = kCellSpreadBlock;

  TileJobs<P> jobs;
  LaneForm form;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    add_by_cell<kLanes>(TapTile<P>(problem, jobs, memory, job, kLanes), form);
  }
};

template <class Real>
struct PointSpreadKernel {
  using P = Real;
  using Shared = TileMemory<P>;
  static constexpr int kLanes = 4;
  static constexpr Block kBlock = kPointSpreadBlock;

  TileJobs<P> jobs;
  LaneForm form;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P> tile(problem, jobs, memory, job, kLanes);
    const Array& map = tile.map();
    for_each_gradient<kLanes>(
        tile, form, [&](const Item& item, const auto& gradient, const auto& add) {
          for_each_tap(tile.record().points, item.cell[kHeight], item.cell[kWidth],
                       {0, map.side[kHeight]}, {0, map.side[kWidth]}, [&](int y, int x, P weight) {
                         add(pixel_offset(map, 0, y, x), gradient, weight);
                       });
        });
  }
};

template <class Real>
struct WinnerSpreadKernel {
  using P = Real;
  using Shared = TileMemory<P>;
  static constexpr int kLanes = 4;
  static constexpr Block kBlock = kCellSpreadBlock;

  TileJobs<P> jobs;
  LaneForm form;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P> tile(problem, jobs, memory, job, kLanes);
    const Array& like = problem.winners[kWidth];
    for_each_gradient<kLanes>(
        tile, form, [&](const Item& item, const auto& gradient, const auto& add) {
          const int64_t first = tile.offset_in(like, item), step = item.step * like.channel_stride;
          Winner<P> winners[kLanes];
          ROI_UNROLL
          for (int lane = 0; lane < kLanes; ++lane)
            winners[lane] = winner_at<P>(problem, first + min(lane, item.lanes - 1) * step);
          ROI_UNROLL
          for (int lane = 0; lane < kLanes; ++lane) {
            if (lane >= item.lanes) break;
            for_each_tap(problem, winners[lane], [&](int z, int y, int x, P weight) {
              atomic_add(add.data + lane * add.lane_stride + pixel_offset(tile.map(), z, y, x),
                         weight * gradient.of[lane]);
            });
          }
        });
  }
};

// For 2-D sums.
template <class Real>
struct PixelSpreadKernel {
  using P = Real;
  using OwnTile = TapTile<P>;
  static constexpr int kLanes = 4;
  using Sums = Lanes<P, kLanes>;
  static constexpr Block kBlock = kPixelSpreadBlock;

  struct Shared {
    TapMemory<P> tile;
    InverseTaps<P, kSpreadSpan, kSpreadSide> inverse[2];  // rows, columns
    Sums gradient[kSpreadItems + kMaxGroups];             // [group][cell], with an odd pitch
  };

  TileJobs<P> jobs;
  LaneForm form;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    shared.inverse[0].clear(thread_index());
    shared.inverse[1].clear(thread_index());
    const OwnTile tile(problem, jobs, shared.tile, job, kLanes);
    const Tiling& tiling = jobs.tiling;
    const Span rows = tile.footprint(kHeight), columns = tile.footprint(kWidth);
    const int height = rows.end - rows.begin, width = columns.end - columns.begin;
    if (height <= 0 || width <= 0) return;
    // The atomics of neighbouring pixels share transactions, so each costs less than a cell's.
    if (height > kSpreadSpan || width > kSpreadSpan ||
        height * width >
            int64_t{4} * tile.most_taps(kHeight) * tile.most_taps(kWidth) * tiling.cells.divisor) {
      return add_by_cell<kLanes>(tile, form);
    }
    stage_gradient(tile, shared);
    invert_taps(tile, shared);
    __syncthreads();

    const Divisor across = Divisor::of(width), pixels = Divisor::of(height * width);
    ROI_KEEP_ROLLED
    for (int n = thread_index(); n < pixels.divisor * tiling.groups; n += kTileThreads) {
      int group = n;
      const int inner = tiling.side_by_side.take(group);
      int y = pixels.take(group);
      const int x = across.take(y);
      group += inner;  // one of the two is 0
      const Item item = tile.template item_at<kLanes>(0, group, form == LaneForm::Dealt);
      if (item.lanes <= 0 || !shared.inverse[0].cells[y] || !shared.inverse[1].cells[x]) continue;
      const Sums* gradient = shared.gradient + group * (tiling.cells.divisor | 1);
      Sums sums{};
      shared.inverse[0].for_each_cell(y, [&](int row, P weight_y) {
        shared.inverse[1].for_each_cell(x, [&](int column, P weight_x) {
          sums.add(gradient[row * tile.side(kWidth) + column], weight_y * weight_x);
        });
      });
      Adder<P, kLanes>(tile, item, form)(
          pixel_offset(tile.map(), 0, rows.begin + y, columns.begin + x), sums);
    }
  }

  ROI_DEVICE void stage_gradient(const OwnTile& tile, Shared& shared) const {
    const Tiling& tiling = jobs.tiling;
    const bool groups_first = tile.problem.crops.channel_stride == 1;
    const Divisor run = groups_first ? Divisor::of(tiling.groups) : tiling.cells;
    ROI_KEEP_ROLLED
    for (int n = thread_index(); n < tiling.cells.divisor * tiling.groups; n += kTileThreads) {
      int outer = n;
      const int inner = run.take(outer);
      const int cell = groups_first ? outer : inner, group = groups_first ? inner : outer;
      const Item item = tile.template item_at<kLanes>(cell, group, form == LaneForm::Dealt);
      if (item.lanes > 0)
        shared.gradient[group * (tiling.cells.divisor | 1) + cell] = load_item<kLanes>(tile, item);
    }
  }

  // On the last warp, which has the least to stage.
  static ROI_DEVICE void invert_taps(const OwnTile& tile, Shared& shared) {
    const int number = kTileThreads - 1 - thread_index(), which = number / kSpreadSide,
              local = number % kSpreadSide;
    if (which >= 2 || local >= tile.side(kHeight + which)) return;
    const TapRun<P> run = tile.taps(kHeight + which, local);
    const int begin = tile.footprint(kHeight + which).begin;
    ROI_KEEP_ROLLED
    for (int i = 0; i < run.count; ++i)
      shared.inverse[which].add(run.taps[i].pixel - begin, local, run.taps[i].weight);
  }
};

template <class P>
void spread_as(const Problem& problem, Queue queue) {
  constexpr int kLanes = 4;
  const bool adjacent = channels_adjacent(problem.levels[0].map);
  const bool vectors = sizeof(P) == 4 && problem.mode == Mode::Sum && current_card().adds_vectors &&
                       maps_have_vectors(problem, kLanes);
  const LaneForm form = vectors ? LaneForm::Vector : adjacent ? LaneForm::Dealt : LaneForm::Apart;
  if (problem.mode == Mode::Max)
    return launch_tiles<WinnerSpreadKernel<P>>(problem, queue, {kLanes}, form);
  if (!has(problem, kSeparable))
    return launch_tiles<PointSpreadKernel<P>>(problem, queue, {kLanes}, form);
  if (problem.mode == Mode::PositionSensitive || problem.crops.channels == 1)
    return launch_tiles<CellSpreadKernel<P, 1>>(problem, queue, {/*lanes=*/1}, form);
  if (problem.dims != 2 || problem.crops.channels < kLanes)
    return launch_tiles<CellSpreadKernel<P, kLanes>>(problem, queue, {kLanes}, form);
  const int64_t groups =
      adjacent ? std::min<int64_t>(divide_up(problem.crops.channels, kLanes), 8) : 1;
  const TileLimits limits{kLanes, kSpreadSide, /*cells=*/kSpreadItems / static_cast<int>(groups),
                          kSpreadItems};
  launch_tiles<PixelSpreadKernel<P>>(problem, queue, limits, form);
}

}  // namespace

void spread_atomically(const Problem& problem, Queue queue) {
  (sums_in_double(problem) ? spread_as<double> : spread_as<float>)(problem, queue);
}

}  // namespace roi_ops::cuda
