// A thread's channels of one pixel or cell: reading, summing and storing them.
#pragma once

#include "cuda/tile_taps.h"

namespace roi_ops::cuda {

// Aligned, so that it moves in as few instructions as it can.
constexpr size_t alignment_for(size_t bytes) {
  return bytes % 16 == 0 ? 16 : bytes & (~bytes + 1);  // the lowest bit that is set
}

template <class T, int kLanes>
struct alignas(alignment_for(sizeof(T) * kLanes)) Lanes {
  T of[kLanes];

  static ROI_DEVICE Lanes all(T value) {
    Lanes lanes;
    ROI_UNROLL
    for (T& each : lanes.of) each = value;
    return lanes;
  }

  template <class U>
  ROI_DEVICE void add(const Lanes<U, kLanes>& values, T weight) {
    ROI_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      of[lane] = fma(widen(values.of[lane]), weight, of[lane]);
  }
};

// Reads an item's lanes from the map. Wide: with a single load.
template <class T, int kCount, bool kWide = false>
struct Reader {
  using Element = T;
  using P = decltype(widen(T{}));
  using Loaded = std::conditional_t<kWide, T, decltype(load_global(std::declval<const T*>()))>;
  using Values = Lanes<Loaded, kCount>;
  using Sums = Lanes<P, kCount>;
  static constexpr int kLanes = kCount, kMostInFlight = 4;
  static constexpr bool kIsWide = kWide;

  const T* data[kWide ? 1 : kLanes];  // a missing lane reads the last one again

  ROI_DEVICE Reader(const Tile<P>& tile, const Item& item) {
    const auto [first, stride] = tile.lanes_in_map(item);
    data[0] = static_cast<const T*>(tile.map().data) + first;
    ROI_UNROLL
    for (int lane = 1; lane < (kWide ? 1 : kLanes); ++lane)
      data[lane] = data[lane - 1] + (lane < item.lanes ? stride : 0);
  }

  ROI_DEVICE Values operator()(int64_t offset) const {
    if constexpr (kWide) {
      return load_vector<Values>(data[0] + offset);
    } else {
      Values values;
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) values.of[lane] = load_global(data[lane] + offset);
      return values;
    }
  }
};

template <class T>
using WideReader = Reader<T, 16 / sizeof(T), true>;

// Stands for every type with float32 sums. Its reader asks for the dtype at each load, so the types
// that an op rarely meets share one slower kernel.
struct AnyType {};

template <int kCount>
struct Reader<AnyType, kCount> {
  using Element = AnyType;
  using P = float;
  using Values = Lanes<P, kCount>;
  using Sums = Values;
  static constexpr int kLanes = kCount, kMostInFlight = 1;
  static constexpr bool kIsWide = false;

  const Array& map;
  Tile<P>::MapLanes place;
  int lanes;

  ROI_DEVICE Reader(const Tile<P>& tile, const Item& item)
      : map(tile.map()), place(tile.lanes_in_map(item)), lanes(item.lanes) {}

  ROI_DEVICE Values operator()(int64_t offset) const {
    Values values;
    with_pixel<P>(map, place.first + offset, [&](const auto* from) {
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        values.of[lane] = widen(load_global(from));
        if (lane + 1 < lanes) from += place.stride;
      }
    });
    return values;
  }
};

// For pixels that were read whether they have any weight or not. Without one, their NaN stays out.
template <class Read>
ROI_DEVICE void add_if_weighed(typename Read::Sums& sums, const typename Read::Values& values,
                               typename Read::P weight) {
  if (std::is_integral_v<typename Read::Element> || weight != 0) sums.add(values, weight);
}

template <class T>
constexpr Dtype dtype_of_element() {
  using std::is_same_v;
  return is_same_v<T, float>      ? Dtype::Float32
         : is_same_v<T, double>   ? Dtype::Float64
         : is_same_v<T, Half>     ? Dtype::Float16
         : is_same_v<T, BFloat16> ? Dtype::BFloat16
         : is_same_v<T, int16_t>  ? Dtype::Int16
         : is_same_v<T, uint16_t> ? Dtype::UInt16
         : is_same_v<T, Bool>     ? Dtype::Bool
                                  : Dtype::UInt8;
}

// Calls visit(element) if the maps' type is among those named, and returns whether it was.
template <class... Named, class Visit>
bool if_map_type(const Problem& problem, Visit visit) {
  const Dtype dtype = problem.levels[0].map.dtype;
  return ((dtype == dtype_of_element<Named>() && (visit(Named{}), true)) || ...);
}

// Calls visit(element) with the maps' type if it is double or is named, and else with AnyType.
template <class... Named, class Visit>
void with_map_type(const Problem& problem, Visit visit) {
  if (!if_map_type<double, Named...>(problem, visit)) visit(AnyType{});
}

// A sum that keeps its digits over millions of terms.
template <class Sums>
struct LongSum {
  Sums settled{}, recent{};
  int steps = 0;

  // Call it after every few terms that are added to `recent`.
  ROI_DEVICE void step() {
    if (++steps % 32 != 0) return;
    ROI_UNROLL
    for (size_t lane = 0; lane < sizeof recent.of / sizeof *recent.of; ++lane) {
      // What the addition rounds away stays for the next one.
      const auto sum = settled.of[lane] + recent.of[lane];
      const auto lost = recent.of[lane] - (sum - settled.of[lane]);
      settled.of[lane] = sum;
      recent.of[lane] = lost - lost == 0 ? lost : 0;
    }
  }

  ROI_DEVICE Sums total() const {
    Sums sums = settled;
    sums.add(recent, 1);
    return sums;
  }

  // Adds read(pixel) * weight * factor for each tap. The loads of a batch are all in flight before
  // the first is needed.
  template <int kBatch, class P, class Read>
  ROI_DEVICE void add_taps(TapRun<P> run, P factor, Read read) {
    ROI_KEEP_ROLLED
    for (; run.count > 0; run = run.from(kBatch)) {
      decltype(read(0)) values[kBatch] = {};
      P weights[kBatch] = {};
      ROI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (i > 0 && i >= run.count) continue;
        const Tap<P> tap = run.taps[i];
        values[i] = read(tap.pixel);
        weights[i] = tap.weight * factor;
      }
      ROI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (i == 0 || i < run.count) recent.add(values[i], weights[i]);
      }
      step();
    }
  }
};

// Of a cell that may weigh any number of pixels, or none.
template <int kBatch, class Read, class P>
ROI_DEVICE typename Read::Sums sum_of_cell(const TapTile<P>& tile, const int* local,
                                           const Read& read) {
  using Sums = typename Read::Sums;
  const TapRun<P> columns = tile.taps(kWidth, local[kWidth]);
  const int64_t stride = tile.map().stride[kWidth];
  LongSum<Sums> sum;
  bool weighs = false;
  tile.for_each_row(local[kDepth], local[kHeight], [&](int64_t row, P weight) {
    sum.template add_taps<kBatch>(columns, weight, [&](int x) { return read(row + x * stride); });
    weighs = columns.count > 0;
  });
  return weighs ? sum.total() : Sums::all(tile.empty_sum());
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

template <class P, int kLanes>
ROI_DEVICE void store_item(const Tile<P>& tile, const Item& item, const Lanes<P, kLanes>& sums,
                           bool as_vector = false) {
  const Array& crops = tile.problem.crops;
  with_element<P>(crops, tile.offset_in(crops, item), [&](auto* to) {
    store_lanes(to, crops.channel_stride, item.lanes, sums, as_vector);
  });
}

}  // namespace roi_ops::cuda
