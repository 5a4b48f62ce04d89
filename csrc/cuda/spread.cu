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

  template <Kind kind>
  ROI_DEVICE Adder(const Tile<P, kind>& tile, const Item& item, LaneForm form_)
      : lanes(item.lanes), form(form_) {
    data = static_cast<P*>(tile.map().data) + tile.map_offset(item, lane_stride);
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
template <int kLanes, class P, Kind kind>
ROI_DEVICE Lanes<P, kLanes> load_item(const Tile<P, kind>& tile, const Item& item) {
  const Array& crops = tile.problem.crops;
  Lanes<P, kLanes> values;
  with_float<P>(crops, tile.offset_in(crops, item), [&](const auto* from) {
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      values.of[lane] = widen(from[min(lane, item.lanes - 1) * item.step * crops.channel_stride]);
  });
  return values;
}

template <int kLanes, class P, Kind kind>
ROI_DEVICE void add_by_cell(const Tile<P, kind>& tile, LaneForm form) {
  const Array& map = tile.map();
  tile.template for_each_item<kLanes>(form == LaneForm::Dealt, [&](const Item& item) {
    const Adder<P, kLanes> add(tile, item, form);
    const Lanes<P, kLanes> gradient = load_item<kLanes>(tile, item);
    if constexpr (kind == Kind::Winners) {
      const Array& like = tile.problem.winners[kWidth];
      const int64_t first = tile.offset_in(like, item), step = item.step * like.channel_stride;
      Winner<P> winners[kLanes];
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        winners[lane] = winner_at<P>(tile.problem, first + min(lane, item.lanes - 1) * step);
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane >= item.lanes) break;
        for_each_tap(tile.problem, winners[lane], [&](int z, int y, int x, P weight) {
          atomic_add(add.data + lane * add.lane_stride + pixel_offset(map, z, y, x),
                     weight * gradient.of[lane]);
        });
      }
    } else if (!tile.has_all_taps()) {
      tile.walk_pixels(item, [&](int64_t offset, P weight) { add(offset, gradient, weight); });
    } else {
      const TileTaps<P> columns = tile.taps(kWidth, item.local[kWidth]);
      tile.for_each_kept_row(item, [&](int64_t row, P row_weight) {
        ROI_KEEP_ROLLED
        for (int i = 0; i < columns.count; ++i) {
          const TileTap<P> tap = columns.taps[i];
          add(row + tap.pixel * map.stride[kWidth], gradient, row_weight * tap.weight);
        }
      });
    }
  });
}

template <class P, Kind kind, int kLanes>
struct CellSpreadKernel {
  using Shared = TileMemory<P>;
  static constexpr int kThreads = kTileThreads;
  static constexpr int kResident = resident_blocks(sizeof(P) == 8         ? 128
                                                   : kind == Kind::Points ? 96
                                                                          : 64,
                                                   kThreads);

  Tiling tiling;
  LaneForm form;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P, kind> tile{problem, tiling, memory};
    tile.start(job, kLanes);
    if (tile.is_live()) add_by_cell<kLanes>(tile, form);
  }
};

// For 2-D sums.
template <class P>
struct PixelSpreadKernel {
  using OwnTile = Tile<P, Kind::Separable>;
  static constexpr int kLanes = 4;
  using Sums = Lanes<P, kLanes>;
  static constexpr int kThreads = kTileThreads;
  static constexpr int kResident = resident_blocks(sizeof(P) == 8 ? 128 : 80, kThreads);
  static constexpr int kItems = 400, kSpan = 48, kSide = 16;

  struct Shared {
    TileMemory<P> tile;
    InverseTaps<P, kSpan, kSide> inverse[2];  // rows, columns
    Sums gradient[kItems + kMaxGroups];       // [group][cell], with an odd pitch
  };

  Tiling tiling;
  LaneForm form;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    shared.inverse[0].clear(thread_index());
    shared.inverse[1].clear(thread_index());
    const OwnTile tile{problem, tiling, shared.tile};
    tile.start(job, kLanes);
    const Span rows = tile.memory.spans[kHeight], columns = tile.memory.spans[kWidth];
    const int height = rows.end - rows.begin, width = columns.end - columns.begin;
    if (height <= 0 || width <= 0) return;
    // The atomics of neighbouring pixels share transactions, so each costs less than a cell's.
    const int* most = tile.memory.most_taps;
    if (height > kSpan || width > kSpan || !tile.has_all_taps() ||
        height * width > 4 * most[kHeight] * most[kWidth] * tiling.cells.divisor) {
      return add_by_cell<kLanes>(tile, form);
    }
    stage_gradient(tile, shared);
    invert_taps(tile, shared);
    __syncthreads();

    const Divisor across = Divisor::of(width), pixels = Divisor::of(height * width);
    ROI_KEEP_ROLLED
    for (int n = thread_index(); n < pixels.divisor * tiling.groups; n += kThreads) {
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
    const bool groups_first = tile.problem.crops.channel_stride == 1;
    const Divisor run = groups_first ? Divisor::of(tiling.groups) : tiling.cells;
    ROI_KEEP_ROLLED
    for (int n = thread_index(); n < tiling.cells.divisor * tiling.groups; n += kThreads) {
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
    const int number = kThreads - 1 - thread_index(), which = number / kSide,
              local = number % kSide;
    if (which >= 2 || local >= tile.side(kHeight + which)) return;
    const TileTaps<P> run = tile.taps(kHeight + which, local);
    const int begin = tile.memory.spans[kHeight + which].begin;
    ROI_KEEP_ROLLED
    for (int i = 0; i < run.count; ++i)
      shared.inverse[which].add(run.taps[i].pixel - begin, local, run.taps[i].weight);
  }
};

template <class P>
void spread_as(const Problem& problem, Stream stream) {
  constexpr int kLanes = 4;
  const bool adjacent = channels_adjacent(problem.levels[0].map);
  const bool vectors = sizeof(P) == 4 && problem.mode == Mode::Sum && current_card().adds_vectors &&
                       maps_have_vectors(problem, kLanes);
  const LaneForm form = vectors ? LaneForm::Vector : adjacent ? LaneForm::Dealt : LaneForm::Apart;
  const auto run = [&](auto kernel, TileLimits limits) {
    kernel.tiling = plan_tiles(problem, limits);
    kernel.form = form;
    launch(problem, kernel, kernel.tiling.jobs, stream);
  };
  if (problem.mode == Mode::Max) return run(CellSpreadKernel<P, Kind::Winners, kLanes>{}, {kLanes});
  if (!has(problem, kSeparable)) return run(CellSpreadKernel<P, Kind::Points, kLanes>{}, {kLanes});
  if (problem.mode == Mode::PositionSensitive || problem.crops.channels == 1)
    return run(CellSpreadKernel<P, Kind::Separable, 1>{}, {1});
  if (problem.dims != 2 || problem.crops.channels < kLanes)
    return run(CellSpreadKernel<P, Kind::Separable, kLanes>{}, {kLanes});
  using Kernel = PixelSpreadKernel<P>;
  const int64_t groups =
      adjacent ? std::min<int64_t>(divide_up(problem.crops.channels, kLanes), 8) : 1;
  run(Kernel{}, {kLanes, Kernel::kSide,
                 Kernel::kItems / static_cast<int>(std::max<int64_t>(groups, 1)), Kernel::kItems});
}

}  // namespace

void spread_atomically(const Problem& problem, Stream stream) {
  (sums_in_double(problem) ? spread_as<double> : spread_as<float>)(problem, stream);
}

}  // namespace roi_ops::cuda
