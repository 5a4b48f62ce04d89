// Applies taps. Every path adds the rows first and then the columns, so the layout of the input
// does not change a bit of the output.
#pragma once

#include "cpu/simd/transfer.h"

namespace roi_ops::cpu::ROI_ISA {

template <class Reader, class Blend, class P>
void sum_row(Reader read, const Blend blend, int64_t column_stride, int64_t cell_stride,
             const Runs<P> columns, int64_t left, int64_t right, P fill, P* out, int pitch,
             const Destination destination) {
  using Value = typename Reader::Value;
  const auto* const data = read.data;
  const Tap<P>* tap = columns.taps + columns.starts[left];
  for (int64_t cell = left; cell < right; ++cell, out += pitch) {
    const Tap<P>* end = columns.taps + columns.starts[cell + 1];
    read.data = data + (cell - left) * cell_stride;
    const int64_t ahead = (cell - left) * destination.bytes_per_cell;
    for (size_t line = 0; line < sizeof(Value); line += kCacheLine)
      prefetch(destination.data, ahead + line);
    if (tap == end) {
      Value::all(fill).store(out);
      continue;
    }
    Value sum = blend(read, tap->index * column_stride) * Vec<P>::all(tap->weight);
    while (++tap != end) sum.add(blend(read, tap->index * column_stride), Vec<P>::all(tap->weight));
    sum.store(out);
  }
}

template <class T, class P = Sum<T>>
void sum(const Source& source, const BoxTaps<P>& taps, const Rect& cells, P fill, P* tile,
         Destination destination) {
  const int pitch = tile_pitch(source);
  const int64_t width = cells.right - cells.left;
  for_each_reader<T>(source, [&](const auto read, int lane) {
    using Value = decltype(read(nullptr));
    constexpr bool kFixesRows = decltype(read)::kFixesRows;
    P* out = tile + lane;
    for (int64_t row = cells.top; row < cells.bottom; ++row, out += width * pitch) {
      if (taps.rows.starts[row] == taps.rows.starts[row + 1]) {
        for (int64_t cell = 0; cell < width; ++cell) Value::all(fill).store(out + cell * pitch);
        continue;
      }
      with_row_blend<kFixesRows>(source, taps.rows, row, [&](const auto& blend) {
        sum_row(read, blend, source.column_stride, source.cell_stride, taps.columns, cells.left,
                cells.right, fill, out, pitch,
                {destination.data + (row - cells.top) * width * destination.bytes_per_cell +
                     lane * sizeof(P),
                 destination.bytes_per_cell});
      });
    }
  });
}

template <class T, class P = Sum<T>>
void sum_points(const Source& given, Runs<P> points, int64_t cells, P* tile) {
  const Source source = given;  // a copy, which the stores below cannot alias
  const int pitch = tile_pitch(source);
  for_each_reader<T>(source, [&](const auto read, int lane) {
    using Value = decltype(read(nullptr));
    for (int64_t cell = 0; cell < cells; ++cell) {
      Value sum = Value::all(0);  // a batch apart from the rest, or a large bin loses digits
      for (const Tap<P>& tap : points.of(cell)) {
        const int64_t at = source.origin +
                           (row_of_point(tap.index) & source.row_mask) * source.row_stride +
                           column_of_point(tap.index) * source.column_stride;
        sum.add(read(read.data + at), Vec<P>::all(tap.weight));
      }
      add_to(tile + cell * pitch + lane, sum, Vec<P>::all(1));
    }
  });
}

// The end of a row, as one bundle whose last vectors overlap. One pass then does for a short row.
template <class T>
struct RestReader {
  using Value = Bundle<Sum<T>, kWidestBundle>;
  const T* data;
  int64_t at[kWidestBundle];

  RestReader(const T* row, int64_t x, int64_t count) : data(row) {
    for (int i = 0; i < kWidestBundle; ++i, x += kLanes)
      at[i] = x + kLanes <= count ? x : count - kLanes;
  }
  ROI_INLINE Value operator()(const T* row) const {
    Value value;
    for (int i = 0; i < kWidestBundle; ++i) value.part[i] = Value::V::load(row + at[i]);
    return value;
  }
};

// Here the lanes are neighbouring elements of a row, not channels.
template <class T, class P = Sum<T>>
void blend_rows(const Source& source, const Runs<P>& rows, const Rect& area, P* line,
                int64_t line_pitch, int64_t bytes_ahead) {
  const T* data = static_cast<const T*>(source.data);
  const int64_t count = area.right - area.left, left = area.left, stride = source.column_stride;
  for (int64_t row = area.top; row < area.bottom; ++row, line += line_pitch) {
    if (stride != 1 || count < kLanes) {
      with_row_blend<false>(source, rows, row, [=](const auto blend) {
        for (int64_t x = 0; x < count; x += kLanes) {
          blend(StridedReader<T>(data, stride, count - x), (left + x) * stride).store(line + x);
        }
      });
      continue;
    }
    const int64_t last_byte = count * sizeof(T) - 1;
    for (int64_t i = rows.starts[row]; i < rows.starts[row + 1]; ++i) {
      const T* first = data + row_offset(source, rows.taps[i].index) + left;
      for (int64_t at = 0; at < last_byte; at += kCacheLine) prefetch(first, bytes_ahead + at);
      prefetch(first, bytes_ahead + last_byte);
    }
    with_row_blend<ContiguousReader<T, kWidestBundle>::kFixesRows>(
        source, rows, row, [=](const auto blend) {
          int64_t x = 0;
          for (; x + kWidestBundle * kLanes <= count; x += kWidestBundle * kLanes) {
            blend(ContiguousReader<T, kWidestBundle>{data}, left + x).store(line + x);
          }
          if (x == count) return;
          const RestReader<T> rest(data, x, count);
          const auto sums = blend(rest, left);
          for (int i = 0; i < kWidestBundle; ++i) sums.part[i].store(line + rest.at[i]);
        });
  }
}

template <class T, class P = Sum<T>>
void sum_slopes(const Source& source, const BoxTaps<Slopes<P>>& taps, const Rect& cells,
                const P* tile, double* sums) {
  using V = Vec<P>;
  const int pitch = tile_pitch(source);
  const Runs<Slopes<P>> rows = taps.rows, columns = taps.columns;
  V total[6];
  for (V& sum : total) sum = V::all(0);
  for_each_reader<T>(source, [&](const auto& read, int lane) {
    using Value = decltype(read(nullptr));
    const P* row_gradient = tile + lane;
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      for (int64_t r = rows.starts[row]; r < rows.starts[row + 1]; ++r) {
        const int64_t offset = row_offset(source, rows.taps[r].index);
        V value = V::all(0), low = value, high = value;
        for (int64_t cell = cells.left; cell < cells.right; ++cell) {
          const Value gradient = Value::load(row_gradient + (cell - cells.left) * pitch);
          for (int64_t c = columns.starts[cell]; c < columns.starts[cell + 1]; ++c) {
            const Tap<Slopes<P>>& tap = columns.taps[c];
            const Value pixel = read(read.data + (offset + tap.index * source.column_stride));
            V dot = pixel.part[0] * gradient.part[0];
            for (int i = 1; i < Value::kVectors; ++i)
              dot = V::fma(pixel.part[i], gradient.part[i], dot);
            value = V::fma(dot, V::all(tap.weight.value), value);
            low = V::fma(dot, V::all(tap.weight.low), low);
            high = V::fma(dot, V::all(tap.weight.high), high);
          }
        }
        const Slopes<P>& weight = rows.taps[r].weight;
        total[0] = V::fma(value, V::all(weight.depth_low), total[0]);
        total[1] = V::fma(value, V::all(weight.depth_high), total[1]);
        total[2] = V::fma(value, V::all(weight.low), total[2]);
        total[3] = V::fma(value, V::all(weight.high), total[3]);
        total[4] = V::fma(low, V::all(weight.value), total[4]);
        total[5] = V::fma(high, V::all(weight.value), total[5]);
      }
      row_gradient += (cells.right - cells.left) * pitch;
    }
  });
  for (int i = 0; i < 6; ++i) {
    P lanes[kLanes];
    total[i].store(lanes);
    sums[i] += ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) +
               ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));
  }
}

}  // namespace roi_ops::cpu::ROI_ISA
