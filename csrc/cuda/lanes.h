// A thread's channels of one pixel or cell: reading, summing and storing them.
#pragma once

#include "cuda/tile.h"

namespace roi_ops::cuda {

// Aligned, so that it moves in as few instructions as it can.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) Lanes {
  T of[kLanes];

  template <class U>
  ROI_DEVICE void add(const Lanes<U, kLanes>& values, T weight) {
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      of[lane] = fma(widen(values.of[lane]), weight, of[lane]);
  }
};

// Reads an item's lanes from the map. Wide: with a single 16-byte load.
template <class T, int kCount, bool kWide = false>
struct Reader {
  using P = decltype(widen(T{}));
  using Values = Lanes<T, kCount>;
  using Sums = Lanes<P, kCount>;
  static constexpr int kLanes = kCount;
  static constexpr bool kIsWide = kWide;

  const T* data[kWide ? 1 : kLanes];  // a missing lane reads the last one again

  template <Kind kind>
  ROI_DEVICE Reader(const Tile<P, kind>& tile, const Item& item) {
    int64_t lane_stride;
    data[0] = static_cast<const T*>(tile.map().data) + tile.map_offset(item, lane_stride);
    ROI_UNROLL
    for (int lane = 1; lane < (kWide ? 1 : kLanes); ++lane)
      data[lane] = data[lane - 1] + (lane < item.lanes ? lane_stride : 0);
  }

  ROI_DEVICE Values operator()(int64_t offset) const {
    Values values;
    if constexpr (kWide) {
      const auto bytes = load_16_bytes(data[0] + offset);
      memcpy(&values, &bytes, sizeof values);
    } else {
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) values.of[lane] = load_global(data[lane] + offset);
    }
    return values;
  }
};

template <class T>
using WideReader = Reader<T, 16 / sizeof(T), true>;

// The loads of a batch of taps are all in flight before the first is needed.
template <int kBatch, class Read, class P>
ROI_DEVICE typename Read::Sums sum_taps(const Read& read, TileTaps<P> run, int64_t origin,
                                        int64_t stride) {
  typename Read::Sums sums{};
  ROI_KEEP_ROLLED
  for (int first = 0; first < run.count; first += kBatch) {
    typename Read::Values values[kBatch] = {};
    P weights[kBatch] = {};
    ROI_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (i > 0 && first + i >= run.count) continue;
      const TileTap<P> tap = run.taps[first + i];
      values[i] = read(origin + tap.pixel * stride);
      weights[i] = tap.weight;
    }
    ROI_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (i == 0 || first + i < run.count) sums.add(values[i], weights[i]);
    }
  }
  return sums;
}

// For taps that were not kept. Sums in batches, or a large bin loses digits.
template <class Read, class P, Kind kind>
ROI_DEVICE typename Read::Sums sum_walked_taps(const Tile<P, kind>& tile, const Item& item,
                                               const Read& read) {
  typename Read::Sums sums{}, batch{};
  unsigned count = 0;
  tile.walk_pixels(item, [&](int64_t offset, P weight) {
    batch.add(read(offset), weight);
    if (++count % 128 != 0) return;
    ROI_UNROLL
    for (int lane = 0; lane < Read::kLanes; ++lane) {
      // What the addition rounds away stays for the next batch.
      const P total = sums.of[lane] + batch.of[lane],
              lost = batch.of[lane] - (total - sums.of[lane]);
      sums.of[lane] = total;
      batch.of[lane] = lost - lost == 0 ? lost : 0;
    }
  });
  sums.add(batch, 1);
  return sums;
}

// From an item's sums to what the crops hold. A cell that `weighs` no pixel gets its own value.
template <class P, Kind kind, int kLanes>
ROI_DEVICE Lanes<P, kLanes> finished(const Tile<P, kind>& tile, const Item& item,
                                     Lanes<P, kLanes> sums, bool weighs) {
  const Problem& problem = tile.problem;
  const Finish& finish = problem.finish;
  if (!weighs) {
    const BoxState state = tile.memory.place.state;
    const double empty = state == BoxState::NonFinite ? problem.invalid : problem.fill;
    ROI_UNROLL
    for (P& value : sums.of) value = state == BoxState::Unused ? 0 : static_cast<P>(empty);
    if (state == BoxState::NonFinite || (state == BoxState::Unused && !has(problem, kPhotos)))
      return sums;
  }
  if ((kind == Kind::Separable || kind == Kind::Points) && finish.count > 0) {
    const P missing = finish.fills ? tile.missing_share_of(item) : 0;
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto& own = finish.of<P>(tile.memory.first_channel + item.first + lane);
      sums.of[lane] = fma(with_fill(sums.of[lane], own.fill, missing), own.factor, own.offset);
    }
  }
  if (problem.conversion == Conversion::Threshold) {
    ROI_UNROLL
    for (P& value : sums.of) value = thresholded(value, static_cast<P>(problem.threshold));
  }
  return sums;
}

template <class T, class P, int kLanes>
ROI_DEVICE void store_lanes(T* to, int64_t stride, int count, const Lanes<P, kLanes>& values,
                            bool as_vector = false) {
  Lanes<T, kLanes> narrowed;
  ROI_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) narrow(values.of[lane], narrowed.of[lane]);
  if (as_vector) return store_vector(to, narrowed);
  ROI_UNROLL
  for (int lane = 0; lane < kLanes; ++lane, to += stride) {
    if (lane == 0 || lane < count) *to = narrowed.of[lane];
  }
}

template <class P, Kind kind, int kLanes>
ROI_DEVICE void store_item(const Tile<P, kind>& tile, const Item& item, Lanes<P, kLanes> sums,
                           bool weighs, bool as_vector = false) {
  const Array& crops = tile.problem.crops;
  sums = finished(tile, item, sums, weighs);
  with_element<P>(crops, tile.offset_in(crops, item), [&](auto* to) {
    store_lanes(to, crops.channel_stride, item.lanes, sums, as_vector);
  });
}

// Calls visit(element), with an element of the maps' type.
template <class Visit>
void with_map_type(const Problem& problem, Visit visit) {
  switch (problem.levels[0].map.dtype) {
    case Dtype::Float32: return visit(float{});
    case Dtype::Float64: return visit(double{});
    case Dtype::Float16: return visit(Half{});
    case Dtype::BFloat16: return visit(BFloat16{});
    case Dtype::Int16: return visit(int16_t{});
    case Dtype::UInt16: return visit(uint16_t{});
    case Dtype::Bool: return visit(Bool{});
    default: return visit(uint8_t{});
  }
}

}  // namespace roi_ops::cuda
