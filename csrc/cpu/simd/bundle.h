// A pixel's channels as a few vectors, and the ways of reading them from a Source.
#pragma once

#include "cpu/simd/vec.h"

namespace roi_ops::cpu::ROI_ISA {

template <class T>
using Sum = decltype(widen(T{}));

constexpr int kCacheLine = 64;

// Takes a number, because the address may lie outside every object.
ROI_INLINE void prefetch(const void* base, int64_t bytes) {
  const char* address = reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(base) + bytes);
#if !defined(_MSC_VER)
  __builtin_prefetch(address, 0, 2);
#elif defined(ROI_ISA_AVX2)
  _mm_prefetch(address, _MM_HINT_T1);
#else
  static_cast<void>(address);
#endif
}

// Every width of bundle and count of rows is another copy of each kernel to compile, so only the
// builds and dtypes that most calls use get them all.
#if defined(ROI_ISA_GENERIC)
constexpr int kWidestBundle = 1;
#else
constexpr int kWidestBundle = 4;
#endif

template <class T>
constexpr bool kIsCommon = sizeof(T) == 4;

template <int N>
struct Count {
  static constexpr int value = N;
};

// Calls visit(Count<count>), for 1 to 4, such as a photo's channels.
template <class Visit>
ROI_INLINE void with_count_up_to_4(int count, Visit visit) {
  switch (count) {
    case 1: return visit(Count<1>{});
    case 2: return visit(Count<2>{});
    case 3: return visit(Count<3>{});
    default: return visit(Count<4>{});
  }
}

template <class P, int N>
struct Bundle {
  using V = Vec<P>;
  static constexpr int kVectors = N;
  V part[N];

  static ROI_INLINE Bundle all(P x) {
    Bundle bundle;
    for (int i = 0; i < N; ++i) bundle.part[i] = V::all(x);
    return bundle;
  }
  template <class T>
  static ROI_INLINE Bundle load(const T* from) {
    Bundle bundle;
    for (int i = 0; i < N; ++i) bundle.part[i] = V::load(from + i * kLanes);
    return bundle;
  }
  template <class T>
  ROI_INLINE void store(T* to) const {
    for (int i = 0; i < N; ++i) part[i].store(to + i * kLanes);
  }
  ROI_INLINE Bundle operator*(V weight) const {
    Bundle bundle;
    for (int i = 0; i < N; ++i) bundle.part[i] = part[i] * weight;
    return bundle;
  }
  ROI_INLINE void add(const Bundle& other, V weight) {
    for (int i = 0; i < N; ++i) part[i] = V::fma(other.part[i], weight, part[i]);
  }
};

template <class P, int N>
ROI_INLINE void add_to(P* pixel, const Bundle<P, N>& value, Vec<P> weight) {
  auto sum = Bundle<P, N>::load(pixel);
  sum.add(value, weight);
  sum.store(pixel);
}

template <class T, int N>
struct ContiguousReader {
  static constexpr bool kFixesRows = kIsCommon<T> || N == 4;
  using Value = Bundle<Sum<T>, N>;
  const T* data;
  bool fetches_next = false;  // the bundle of channels after this one
  ROI_INLINE Value operator()(const T* pixel) const {
    constexpr int kBytes = N * kLanes * sizeof(T);
    if (N == 4 && fetches_next) {
      for (int line = 0; line < kBytes; line += kCacheLine) prefetch(pixel, kBytes + line);
    }
    return Value::load(pixel);
  }
};

// Up to one vector of channels at any stride. Spare lanes repeat the last channel.
template <class T>
struct StridedReader {
  static constexpr bool kFixesRows = kIsCommon<T>;
  using Value = Bundle<Sum<T>, 1>;
  const T* data;
  int64_t at[kLanes];

  StridedReader(const T* first, int64_t stride, int64_t channels) : data(first) {
    for (int i = 0; i < kLanes; ++i) at[i] = (i < channels ? i : channels - 1) * stride;
  }
  static StridedReader of(const Source& source, int lane) {
    const T* first = static_cast<const T*>(source.data) + lane * source.channel_stride;
    return {first, source.channel_stride, source.channels - lane};
  }
  ROI_INLINE Value operator()(const T* p) const {
    using V = Vec<Sum<T>>;
    if (at[1] == 0) return {{V::all(widen(*p))}};
    return {{V::of(widen(*p), widen(p[at[1]]), widen(p[at[2]]), widen(p[at[3]]), widen(p[at[4]]),
                   widen(p[at[5]]), widen(p[at[6]]), widen(p[at[7]]))}};
  }
};

// Covers `vectors` with calls of visit(Count<N>, first lane).
template <class T, class Visit>
ROI_INLINE void for_each_bundle(int vectors, Visit visit) {
  int done = 0;
  if constexpr (kWidestBundle == 4) {
    if (vectors == 4) return visit(Count<4>{}, 0);
    if constexpr (kIsCommon<T>) {
      done = vectors & 2;
      if (done) visit(Count<2>{}, 0);
    }
  }
  for (; done < vectors; ++done) visit(Count<1>{}, done * kLanes);
}

ROI_INLINE int tile_pitch(const Source& source) {
  return (source.channels + kLanes - 1) / kLanes * kLanes;
}

// Covers the source's channels with calls of visit(reader, first lane).
template <class T, class Visit>
ROI_INLINE void for_each_reader(const Source& source, Visit visit) {
  const T* data = static_cast<const T*>(source.data);
  const int readable = source.whole_vectors ? tile_pitch(source) : source.channels;
  const int vectors = source.channel_stride == 1 ? readable / kLanes : 0;
  // A map read in place comes a few lines of each pixel at a time, which hardware fails to foresee.
  const bool more_channels = source.column_stride > kTileChannels;
  for_each_bundle<T>(vectors, [&](auto count, int lane) {
    visit(ContiguousReader<T, decltype(count)::value>{data + lane, more_channels}, lane);
  });
  for (int lane = vectors * kLanes; lane < source.channels; lane += kLanes) {
    visit(StridedReader<T>::of(source, lane), lane);
  }
}

ROI_INLINE int64_t row_offset(const Source& source, int64_t row) {
  const int64_t offset = source.origin + (row & source.row_mask) * source.row_stride;
  return source.slice_gap ? offset + row / source.height * source.slice_gap : offset;
}

// The source rows of one row of cells. The common counts are fixed at compile time, which keeps
// the rows in registers; kRows = 0 takes any count.
template <class P, int kRows>
struct RowBlend {
  int64_t offset[kRows];
  Vec<P> weight[kRows];

  ROI_INLINE RowBlend(const Source& source, const Tap<P>* taps, int64_t) {
    for (int r = 0; r < kRows; ++r) {
      offset[r] = row_offset(source, taps[r].index);
      weight[r] = Vec<P>::all(taps[r].weight);
    }
  }
  template <class Reader>
  ROI_INLINE typename Reader::Value operator()(const Reader& read, int64_t column) const {
    auto sum = read(read.data + (offset[0] + column)) * weight[0];
    for (int r = 1; r < kRows; ++r) sum.add(read(read.data + (offset[r] + column)), weight[r]);
    return sum;
  }
};

template <class P>
struct RowBlend<P, 0> {
  const Source& source;
  const Tap<P>* taps;
  int64_t count;

  template <class Reader>
  ROI_INLINE typename Reader::Value operator()(const Reader& read, int64_t column) const {
    auto sum = read(read.data + (row_offset(source, taps[0].index) + column)) *
               Vec<P>::all(taps[0].weight);
    for (int64_t r = 1; r < count; ++r) {
      sum.add(read(read.data + (row_offset(source, taps[r].index) + column)),
              Vec<P>::all(taps[r].weight));
    }
    return sum;
  }
};

// Calls visit(blend) for a row of cells that has taps.
template <bool kFixesRows, class P, class Visit>
ROI_INLINE void with_row_blend(const Source& source, const Runs<P>& rows, int64_t row,
                               Visit visit) {
  const Tap<P>* taps = rows.taps + rows.starts[row];
  const int64_t count = rows.starts[row + 1] - rows.starts[row];
  if constexpr (kFixesRows) {
    switch (count) {
      case 1: return visit(RowBlend<P, 1>{source, taps, count});
      case 2: return visit(RowBlend<P, 2>{source, taps, count});
      case 3: return visit(RowBlend<P, 3>{source, taps, count});
      case 4: return visit(RowBlend<P, 4>{source, taps, count});
    }
  }
  visit(RowBlend<P, 0>{source, taps, count});
}

}  // namespace roi_ops::cpu::ROI_ISA
