// The largest sample of each cell. The first maximum wins, NaN propagates, and no samples give 0.
#pragma once

#include <math.h>

#include "cpu/simd/block.h"

namespace roi_ops::cpu::ROI_ISA {

// For 2-D cells whose samples are whole, consecutive pixels.
template <class T, class P = Sum<T>>
void max_of_pixels(const Source& source, const BoxTaps<P>& taps, const Rect& cells, P* tile) {
  const int pitch = tile_pitch(source);
  const Runs<P> rows = taps.rows, columns = taps.columns;
  const int64_t stride = source.column_stride;
  for_each_reader<T>(source, [&](const auto& read, int lane) {
    using Value = decltype(read(nullptr));
    P* out = tile + lane;
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      const int64_t height = rows.starts[row + 1] - rows.starts[row];
      for (int64_t cell = cells.left; cell < cells.right; ++cell, out += pitch) {
        const int64_t width = columns.starts[cell + 1] - columns.starts[cell];
        if (width == 0 || height == 0) {
          Value::all(0).store(out);
          continue;
        }
        const int64_t top = rows.taps[rows.starts[row]].index;
        const int64_t left = columns.taps[columns.starts[cell]].index * stride;
        Value best = Value::all(-INFINITY);
        for (int64_t y = top; y < top + height; ++y) {
          const T* first = read.data + (row_offset(source, y) + left);
          for (int64_t x = 0; x < width; ++x) {
            const Value pixel = read(first + x * stride);
            for (int i = 0; i < Value::kVectors; ++i) {
              best.part[i] = Vec<P>::max(pixel.part[i], best.part[i]);
            }
          }
        }
        best.store(out);
      }
    }
  });
}

// The source rows that a sample blends, given its depth and height taps.
template <class P>
struct SampleRows {
  Tap<P> taps[4];
  int count = 0;

  ROI_INLINE SampleRows(const Tap<P>& z, const Tap<P>& y, int64_t height) {
    if (z.index < 0 || y.index < 0) return;
    for (int dz = 0; dz <= (z.weight != 0); ++dz) {
      for (int dy = 0; dy <= (y.weight != 0); ++dy) {
        taps[count++] = {(z.index + dz) * height + y.index + dy,
                         (dz ? z.weight : 1 - z.weight) * (dy ? y.weight : 1 - y.weight)};
      }
    }
  }
};

template <class P, int N>
struct Contest {
  Block<P, N> best = Block<P, N>::all(0);
  Block<P, N> where[3] = {Block<P, N>::all(-1), Block<P, N>::all(-1), Block<P, N>::all(-1)};
  bool started = false;

  ROI_INLINE void enter(const Block<P, N>& value, const P* position, bool track) {
    using V = Vec<P>;
    for (int axis = 0; track && axis < 3; ++axis) {
      const V here = V::all(position[axis]);
      for (int i = 0; i < N; ++i) {
        V& winner = where[axis].part[i];
        winner = started ? V::if_beats(value.part[i], best.part[i], here, winner) : here;
      }
    }
    for (int i = 0; i < N; ++i) {
      best.part[i] = started ? V::max(value.part[i], best.part[i]) : value.part[i];
    }
    started = true;
  }
};

template <class Reader, class P>
void max_of_cell(const Reader& read, const Source& source, const BoxTaps<P>& taps,
                 const int64_t* cell, P* out, P* winners, int64_t tile_size) {
  using Value = typename Reader::Value;
  const auto position = [](const Tap<P>& tap) { return static_cast<P>(tap.index) + tap.weight; };
  Contest<P, Value::kVectors> contest;
  for (int64_t d = taps.depth.starts[cell[0]]; d < taps.depth.starts[cell[0] + 1]; ++d) {
    for (int64_t r = taps.rows.starts[cell[1]]; r < taps.rows.starts[cell[1] + 1]; ++r) {
      const Tap<P>&z = taps.depth.taps[d], &y = taps.rows.taps[r];
      const SampleRows<P> rows(z, y, source.height);
      const RowBlend<P, 0> blend{source, rows.taps, rows.count};
      for (int64_t c = taps.columns.starts[cell[2]]; c < taps.columns.starts[cell[2] + 1]; ++c) {
        const Tap<P>& x = taps.columns.taps[c];
        Value value = Value::all(0);
        if (rows.count > 0 && x.index >= 0) {
          value = blend(read, x.index * source.column_stride) * Vec<P>::all(1 - x.weight);
          if (x.weight != 0) {
            value.add(blend(read, (x.index + 1) * source.column_stride), Vec<P>::all(x.weight));
          }
        }
        const P here[3] = {position(z), position(y), position(x)};
        contest.enter(value, here, winners != nullptr);
      }
    }
  }
  contest.best.store(out);
  for (int axis = 0; winners && axis < 3; ++axis) {
    contest.where[axis].store(winners + axis * tile_size);
  }
}

template <class T, class P = Sum<T>>
void max_of_samples(const Source& source, const BoxTaps<P>& taps, const Rect& cells,
                    int cell_height, P* tile, P* winners) {
  const int pitch = tile_pitch(source);
  const int64_t tile_size = (cells.bottom - cells.top) * (cells.right - cells.left) * pitch;
  for_each_reader<T>(source, [&](const auto& read, int lane) {
    int64_t at = lane;
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      int64_t cell[3] = {row / cell_height, row % cell_height, cells.left};
      for (; cell[2] < cells.right; ++cell[2], at += pitch) {
        max_of_cell(read, source, taps, cell, tile + at, winners ? winners + at : nullptr,
                    tile_size);
      }
    }
  });
}

}  // namespace roi_ops::cpu::ROI_ISA
