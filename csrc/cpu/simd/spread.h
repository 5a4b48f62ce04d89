// Applies the transpose of the taps. A pixel receives its terms in order of cell, whatever the
// window, so the split among threads does not change a bit of the gradient.
#pragma once

#include "cpu/simd/bundle.h"

namespace roi_ops::cpu::ROI_ISA {

template <int N, int kRows, class P>
void spread_row(const P* gradient, const Tap<P>* rows, const Runs<P> columns, int64_t left,
                int64_t right, const Sink<P> sink) {
  const int64_t width = sink.window.right - sink.window.left;
  P* row[kRows];
  Vec<P> weight[kRows];
  for (int r = 0; r < kRows; ++r) {
    row[r] = sink.data + (rows[r].index - sink.window.top) * width * sink.pitch;
    weight[r] = Vec<P>::all(rows[r].weight);
  }
  const Tap<P>* tap = columns.taps + columns.starts[left];
  for (int64_t cell = left; cell < right; ++cell, gradient += sink.pitch) {
    const auto value = Bundle<P, N>::load(gradient);
    for (const Tap<P>* end = columns.taps + columns.starts[cell + 1]; tap != end; ++tap) {
      const int64_t x = tap->index - sink.window.left;
      if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(width)) continue;
      const auto share = value * Vec<P>::all(tap->weight);
      const int64_t at = x * sink.pitch + (cell - left) * sink.cell_stride;
      for (int r = 0; r < kRows; ++r) add_to(row[r] + at, share, weight[r]);
    }
  }
}

template <class P>
void spread(const P* tile, const BoxTaps<P>& taps, const Rect& cells, const Sink<P>& sink) {
  for_each_bundle<P>(sink.pitch / kLanes, [&](auto count, int lane) {
    constexpr int N = decltype(count)::value;
    const Sink<P> lanes{sink.data + lane, sink.window, sink.pitch, sink.cell_stride};
    const P* gradient = tile + lane;
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      const Tap<P>* tap = taps.rows.taps + taps.rows.starts[row];
      const Tap<P>* end = taps.rows.taps + taps.rows.starts[row + 1];
      while (tap != end && tap->index < sink.window.top) ++tap;
      while (tap != end && end[-1].index >= sink.window.bottom) --end;
      while (tap != end) {
        const int64_t rows = end - tap < 4 ? end - tap : 4;
        const auto kernel = rows == 1   ? spread_row<N, 1, P>
                            : rows == 2 ? spread_row<N, 2, P>
                            : rows == 3 ? spread_row<N, 3, P>
                                        : spread_row<N, 4, P>;
        kernel(gradient, tap, taps.columns, cells.left, cells.right, lanes);
        tap += rows;
      }
      gradient += (cells.right - cells.left) * sink.pitch;
    }
  });
}

template <class P>
void spread_points(const P* tile, Runs<P> points, int64_t cells, const Sink<P>& window_sums) {
  const Sink<P> sink = window_sums;  // a copy, which the stores below cannot alias
  const uint64_t height = sink.window.bottom - sink.window.top;
  const uint64_t width = sink.window.right - sink.window.left;
  for_each_bundle<P>(sink.pitch / kLanes, [=](auto vectors, int lane) {
    for (int64_t cell = 0; cell < cells; ++cell) {
      const auto value = Bundle<P, decltype(vectors)::value>::load(tile + cell * sink.pitch + lane);
      for (const Tap<P>& tap : points.of(cell)) {
        const uint64_t y = row_of_point(tap.index) - sink.window.top;
        const uint64_t x = column_of_point(tap.index) - sink.window.left;
        if (y >= height || x >= width) continue;
        add_to(sink.data + (y * width + x) * sink.pitch + lane, value, Vec<P>::all(tap.weight));
      }
    }
  });
}

template <class P>
void spread_to_numbers(const P* tile, const P* numbers, int64_t size, const Sink<P>& sink) {
  constexpr int kBlock = 256;
  const int64_t width = sink.window.right - sink.window.left;
  const P first = static_cast<P>(sink.window.top * width);
  const P count = static_cast<P>((sink.window.bottom - sink.window.top) * width);
  const int pitch = sink.pitch, block = kBlock / pitch * pitch;
  P* const sums = sink.data;
  int32_t lanes[kBlock], offsets[kBlock];
  for (int i = 0; i < block; i += pitch) {
    for (int lane = 0; lane < pitch; ++lane) lanes[i + lane] = lane;
  }
  for (int64_t done = 0; done < size; done += block) {
    const int rest = static_cast<int>(size - done < block ? size - done : block);
    for (int i = 0; i < rest; ++i) {
      const P pixel = numbers[done + i] - first;
      const bool inside = (pixel >= 0) & (pixel < count);
      offsets[i] = static_cast<int32_t>(inside ? pixel : count) * pitch + lanes[i];
    }
    for (int i = 0; i < rest; i += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) sums[offsets[i + lane]] += tile[done + i + lane];
    }
  }
}

template <class P>
void spread_columns(const P* tile, int pitch, const Runs<P>& runs, int64_t cells, P* line,
                    int64_t left, int64_t column_stride) {
  const Runs<P> columns = runs;
  for_each_bundle<P>(pitch / kLanes, [=](auto vectors, int lane) {
    const Tap<P>* tap = columns.taps + columns.starts[0];
    for (int64_t cell = 0; cell < cells; ++cell) {
      const auto value = Bundle<P, decltype(vectors)::value>::load(tile + cell * pitch + lane);
      for (const Tap<P>* end = columns.taps + columns.starts[cell + 1]; tap != end; ++tap) {
        add_to(line + (tap->index - left) * column_stride + lane, value, Vec<P>::all(tap->weight));
      }
    }
  });
}

template <class P>
void add_line(const P* line, P weight, int64_t count, P* sums) {
  int64_t x = 0;
  for (; x + kLanes <= count; x += kLanes) {
    add_to(sums + x, Bundle<P, 1>::load(line + x), Vec<P>::all(weight));
  }
  for (; x < count; ++x) sums[x] = Vec<P>::fma(line[x], weight, sums[x]);
}

}  // namespace roi_ops::cpu::ROI_ISA
