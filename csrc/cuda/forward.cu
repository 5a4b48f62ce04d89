// The forward pass.
#include "cuda/tile.h"

namespace roi_ops::cuda {
namespace {

// An item's channels of one pixel. Wide: a single 16-byte load.
template <class T, bool kWide>
struct Reader {
  using P = decltype(widen(T{}));
  static constexpr int kLanes = kWide ? 16 / sizeof(T) : kStridedLanes;

  const T* data;
  int64_t lane_stride;
  int lanes;

  ROI_DEVICE void add(int64_t offset, P weight, P* sums) const {
    T values[kLanes] = {};
    if constexpr (kWide) {
      const auto bytes = load_16_bytes(data + offset);
      memcpy(values, &bytes, sizeof values);
    } else {
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < lanes) values[lane] = data[offset + lane * lane_stride];
      }
    }
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      sums[lane] = fma(widen(values[lane]), weight, sums[lane]);
  }
};

template <class T, bool kWide, Kind kind>
struct ForwardKernel {
  using Read = Reader<T, kWide>;
  using P = typename Read::P;
  using Shared = TileMemory<P>;
  static constexpr int kLanes = Read::kLanes;
  static constexpr int kThreads = kTileThreads;
  static constexpr int kResident = sizeof(P) == 4 && kLanes <= 8 && kind == Kind::Separable ? 4 : 3;

  Tiling tiling;

  ROI_DEVICE void run(const Problem& problem, Shared& memory, int64_t job) const {
    const Tile<P, kind> tile(problem, tiling, memory, job);
    for (int64_t channel = tile.first_channel; channel < tile.end_channel;
         channel += tiling.chunk.divisor) {
      tile.template for_each_item<kLanes, kWide>(
          tile.channels_from(channel), [&](const Item& item) { stage_item(tile, channel, item); });
      __syncthreads();
      tile.for_each_staged(channel,
                           [&](P value, int64_t at) { store_element(problem.crops, at, value); });
      __syncthreads();
    }
  }

  static ROI_DEVICE void stage_item(const Tile<P, kind>& tile, int64_t channel, const Item& item) {
    const Problem& problem = tile.problem;
    Read read{static_cast<const T*>(tile.map().data), 0, item.lanes};
    if (tile.is_live()) read.data += tile.map_offset(channel, item, read.lane_stride);
    P values[kLanes] = {};
    bool weighs = tile.is_live();
    if constexpr (kind == Kind::Max) {
      take_maximum(tile, channel, item, read, values);
    } else if (weighs && kind == Kind::Separable && tile.has_all_taps) {
      weighs = sum_kept_taps(tile, item, read, values);
    } else if (weighs) {
      sum_walked_taps(tile, item, read, values);
    }
    const P empty = weighs ? 0 : empty_value<P>(problem, tile.memory.place.state);
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const P value = converted(problem, values[lane]);
      tile.staged(item.first + lane * item.step, item.index) = weighs ? value : empty;
    }
  }

  static ROI_DEVICE bool sum_kept_taps(const Tile<P, kind>& tile, const Item& item,
                                       const Read& read, P* sums) {
    const int64_t column_stride = tile.map().stride[kWidth];
    bool weighs = false;
    tile.for_each_kept_row(item, [&](int64_t row, P row_weight) {
      P row_sums[kLanes] = {};
      tile.for_each_kept_tap(kWidth, item.local[kWidth], [&](int x, P weight) {
        read.add(row + x * column_stride, weight, row_sums);
        weighs = true;
      });
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        sums[lane] = fma(row_sums[lane], row_weight, sums[lane]);
    });
    return weighs;
  }

  // Sums in batches, or a large bin loses digits.
  static ROI_DEVICE void sum_walked_taps(const Tile<P, kind>& tile, const Item& item,
                                         const Read& read, P* sums) {
    P batch[kLanes] = {};
    unsigned count = 0;
    const auto flush = [&] {
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[lane] += batch[lane];
        batch[lane] = 0;
      }
    };
    tile.walk_pixels(item, [&](int64_t offset, P weight) {
      read.add(offset, weight, batch);
      if (++count % 512 == 0) flush();
    });
    flush();
  }

  // The first maximum wins and NaN propagates.
  static ROI_DEVICE void take_maximum(const Tile<P, kind>& tile, int64_t channel, const Item& item,
                                      const Read& read, P* best) {
    const Axis<P>* axes = tile.memory.axes;
    const Array& map = tile.map();
    P where[3][kLanes];
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) where[0][lane] = where[1][lane] = where[2][lane] = -1;
    bool first = true;
    const auto enter = [&](P z, P y, P x) {
      const P position[3] = {z, y, x};
      P values[kLanes] = {};
      for_each_tap(position, map.side, [&](int pz, int py, int px, P weight) {
        read.add(pixel_offset(map, pz, py, px), weight, values);
      });
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        if (!first && (values[lane] <= best[lane] || best[lane] != best[lane])) continue;
        best[lane] = values[lane];
        ROI_UNROLL
        for (int axis = 0; axis < 3; ++axis) where[axis][lane] = position[axis];
      }
      first = false;
    };
    if (tile.is_live()) {
      walk_samples(axes[kDepth], item.cell[kDepth], [&](const Sample<P>& z) {
        walk_samples(axes[kHeight], item.cell[kHeight], [&](const Sample<P>& y) {
          walk_samples(axes[kWidth], item.cell[kWidth], [&](const Sample<P>& x) {
            enter(position_of(z), position_of(y), position_of(x));
          });
        });
      });
    }
    ROI_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Array& winners = tile.problem.winners[axis];
      if (!winners.data) continue;
      const int64_t cell = pixel_offset(winners, item.cell[0], item.cell[1], item.cell[2]);
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        const int64_t at =
            channel_offset(winners, tile.box, channel + item.first + lane * item.step);
        if (lane < item.lanes) static_cast<P*>(winners.data)[at + cell] = where[axis][lane];
      }
    }
  }
};

bool allows_wide_loads(const Problem& problem) {
  for (int level = 0; level < problem.level_count; ++level) {
    const Array& map = problem.levels[level].map;
    const int64_t strides =
        map.channels | map.count_stride | map.stride[0] | map.stride[1] | map.stride[2];
    const uintptr_t bytes = static_cast<uintptr_t>(strides * element_size(map.dtype));
    if (map.channel_stride != 1 || (bytes | reinterpret_cast<uintptr_t>(map.data)) % 16)
      return false;
  }
  return problem.mode == Mode::Sum;
}

template <class T, bool kWide, Kind kind>
void launch_forward(const Problem& problem, Stream stream) {
  const ForwardKernel<T, kWide, kind> kernel{plan_tiles(problem, Reader<T, kWide>::kLanes)};
  launch(problem, kernel, kernel.tiling.jobs, stream);
}

template <class T>
void forward_as(const Problem& problem, Stream stream) {
  if (kind_of(problem) == Kind::Max) return launch_forward<T, false, Kind::Max>(problem, stream);
  if (kind_of(problem) == Kind::Points)
    return launch_forward<T, false, Kind::Points>(problem, stream);
  if (allows_wide_loads(problem)) return launch_forward<T, true, Kind::Separable>(problem, stream);
  launch_forward<T, false, Kind::Separable>(problem, stream);
}

}  // namespace

void forward(const Problem& problem, Stream stream) {
  switch (problem.levels[0].map.dtype) {
    case Dtype::Float32: return forward_as<float>(problem, stream);
    case Dtype::Float64: return forward_as<double>(problem, stream);
    case Dtype::Float16: return forward_as<Half>(problem, stream);
    case Dtype::BFloat16: return forward_as<BFloat16>(problem, stream);
    default: return forward_as<uint8_t>(problem, stream);
  }
}

}  // namespace roi_ops::cuda
