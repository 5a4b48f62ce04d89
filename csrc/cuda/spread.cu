// The fast backward pass: the forward pass' mirror, with atomic adds.
//
// Atomics are what it costs. Where a tile's cells crowd a small window, threads take the window's
// pixels in place of the cells, and each pixel gets one atomic add in place of one for every tap.
#include "cuda/inverse_taps.h"
#include "cuda/tile.h"

namespace roi_ops::cuda {
namespace {

template <class P, Kind kind>
struct SpreadKernel {
  static constexpr int kLanes = kStridedLanes;
  static constexpr int kThreads = kTileThreads;
  static constexpr int kResident = sizeof(P) == 4 && kind == Kind::Separable ? 4 : 3;
  static constexpr int kWindowSide = sizeof(P) == 4 ? 40 : 16;

  struct Shared {
    TileMemory<P> tile;
    InverseTaps<P, kWindowSide> inverse[2];  // rows, columns
  };

  struct Window {
    Span rows, columns;
    bool used;
  };

  Tiling tiling;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    shared.inverse[0].clear(thread_index());
    shared.inverse[1].clear(thread_index());
    const Tile<P, kind> tile(problem, tiling, shared.tile, job);
    if (!tile.is_live()) return;
    const Window window = invert_taps(tile, shared);
    for (int64_t channel = tile.first_channel; channel < tile.end_channel;
         channel += tiling.chunk.divisor) {
      tile.for_each_staged(
          channel, [&](P& value, int64_t at) { value = load_element<P>(problem.crops, at); });
      __syncthreads();
      if (window.used) {
        add_by_pixel(tile, shared, window, channel);
      } else {
        tile.template for_each_item<kLanes, false>(
            tile.channels_from(channel),
            [&](const Item& item) { add_by_cell(tile, channel, item); });
      }
      __syncthreads();
    }
  }

  static ROI_DEVICE Span span_of(const Tile<P, kind>& tile, int axis, int& taps) {
    Span span{kMaxMapSide, 0};
    taps = 0;
    for (int local = 0; local < tile.tiling.side[axis].divisor; ++local) {
      const int count = tile.memory.tap_counts[axis][local],
                first = local * tile.tiling.tap_pitch[axis];
      if (count == 0) continue;
      span.include(tile.memory.taps[axis][first].pixel);
      span.include(tile.memory.taps[axis][first + count - 1].pixel);
      taps += count;
    }
    return span;
  }

  // Every thread reaches the same verdict. The barrier after staging publishes the taps.
  static ROI_DEVICE Window invert_taps(const Tile<P, kind>& tile, Shared& shared) {
    if (kind != Kind::Separable || !tile.has_all_taps) return {};
    if (tile.problem.dims != 2 || tile.problem.mode != Mode::Sum) return {};
    int row_taps, column_taps;
    const Span rows = span_of(tile, kHeight, row_taps),
               columns = span_of(tile, kWidth, column_taps);
    const int height = rows.end - rows.begin, width = columns.end - columns.begin;
    if (height <= 0 || width <= 0 || height > kWindowSide || width > kWindowSide) return {};
    if (height * width >= row_taps * column_taps) return {};
    const int which = thread_index() / kTileSide, local = thread_index() % kTileSide;
    if (which < 2 && local < tile.tiling.side[kHeight + which].divisor) {
      tile.for_each_kept_tap(kHeight + which, local, [&](int pixel, P weight) {
        shared.inverse[which].add(pixel - (which ? columns.begin : rows.begin), local, weight);
      });
    }
    return {rows, columns, true};
  }

  static ROI_DEVICE void add_by_pixel(const Tile<P, kind>& tile, const Shared& shared,
                                      const Window& window, int64_t channel) {
    const Array& map = tile.map();
    const int channels = tile.channels_from(channel), groups = tile.tiling.groups.divisor;
    const unsigned width = window.columns.end - window.columns.begin;
    const unsigned pixels = (window.rows.end - window.rows.begin) * width;
    const int tile_width = tile.tiling.side[kWidth].divisor;
    const bool channels_first = map.channel_stride == 1;
    P* const corner = static_cast<P*>(map.data) +
                      channel_offset(map, tile.memory.place.image, channel) +
                      pixel_offset(map, 0, window.rows.begin, window.columns.begin);
    for (unsigned n = thread_index(); n < pixels * groups; n += kThreads) {
      const unsigned run = channels_first ? groups : pixels, outer = n / run,
                     inner = n - outer * run;
      const int group = channels_first ? inner : outer, pixel = channels_first ? outer : inner;
      const int y = pixel / width, x = pixel - y * width;
      P sums[kLanes] = {};
      shared.inverse[0].for_each_cell(y, [&](int row, P weight_y) {
        shared.inverse[1].for_each_cell(x, [&](int column, P weight_x) {
          ROI_UNROLL
          for (int lane = 0; lane < kLanes; ++lane) {
            const P gradient = tile.staged(group + lane * groups, row * tile_width + column);
            sums[lane] = fma(gradient, weight_y * weight_x, sums[lane]);
          }
        });
      });
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        const int c = group + lane * groups;
        if (c >= channels || sums[lane] == 0) continue;
        atomicAdd(corner + c * map.channel_stride + pixel_offset(map, 0, y, x), sums[lane]);
      }
    }
  }

  static ROI_DEVICE void add_by_cell(const Tile<P, kind>& tile, int64_t channel, const Item& item) {
    const Array& map = tile.map();
    int64_t lane_stride;
    P* const sums = static_cast<P*>(map.data) + tile.map_offset(channel, item, lane_stride);
    if constexpr (kind == Kind::Max) {
      for (int lane = 0; lane < item.lanes; ++lane) {
        const int c = item.first + lane * item.step;
        walk_winner<P>(tile.problem, map, tile.box, channel + c, item.cell,
                       [&](int z, int y, int x, P weight) {
                         atomicAdd(sums + lane * lane_stride + pixel_offset(map, z, y, x),
                                   weight * tile.staged(c, item.index));
                       });
      }
    } else {
      P gradient[kLanes];
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        gradient[lane] = tile.staged(item.first + lane * item.step, item.index);
      const auto add = [&](int64_t offset, P weight) {
        ROI_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) {
          if (lane < item.lanes)
            atomicAdd(sums + lane * lane_stride + offset, weight * gradient[lane]);
        }
      };
      if (kind == Kind::Points || !tile.has_all_taps) return tile.walk_pixels(item, add);
      tile.for_each_kept_row(item, [&](int64_t row, P row_weight) {
        tile.for_each_kept_tap(kWidth, item.local[kWidth], [&](int x, P weight) {
          add(row + x * map.stride[kWidth], row_weight * weight);
        });
      });
    }
  }
};

template <class P>
void spread_as(const Problem& problem, Stream stream) {
  const Tiling tiling = plan_tiles(problem, kStridedLanes);
  const auto run = [&](auto kernel) { launch(problem, kernel, tiling.jobs, stream); };
  switch (kind_of(problem)) {
    case Kind::Separable: return run(SpreadKernel<P, Kind::Separable>{tiling});
    case Kind::Points: return run(SpreadKernel<P, Kind::Points>{tiling});
    case Kind::Max: return run(SpreadKernel<P, Kind::Max>{tiling});
  }
}

}  // namespace

void spread_atomically(const Problem& problem, Stream stream) {
  (sums_in_double(problem) ? spread_as<double> : spread_as<float>)(problem, stream);
}

}  // namespace roi_ops::cuda
