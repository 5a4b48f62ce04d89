// The largest sample of each cell. The first maximum wins, NaN propagates, and no samples give 0.
#pragma once

#include "cpu/simd/bundle.h"

namespace roi_ops::cpu::ROI_ISA {

// Here a tap is a sample; see BoxTaps.
template <class P>
struct Cell {
  CellTaps<P> depth, rows, columns;
  ROI_INLINE bool empty() const { return depth.empty() || rows.empty() || columns.empty(); }
};

// Calls visit(cell, offset in the tile).
template <class P, class Visit>
ROI_INLINE void for_each_cell(const BoxTaps<P>& taps, const Rect& cells, int cell_height, int pitch,
                              Visit visit) {
  int64_t at = 0;
  for (int64_t row = cells.top; row < cells.bottom; ++row) {
    const CellTaps<P> depth = taps.depth.of(row / cell_height);
    const CellTaps<P> rows = taps.rows.of(row % cell_height);
    for (int64_t column = cells.left; column < cells.right; ++column, at += pitch) {
      visit(Cell<P>{depth, rows, taps.columns.of(column)}, at);
    }
  }
}

// Calls visit(value, z, y, x) for each sample of a cell, in order.
template <bool kWholePixels, class Reader, class P, class Visit>
ROI_INLINE void for_each_candidate(const Reader& read, const Source& source, const Cell<P>& cell,
                                   Visit visit) {
  using V = Vec<P>;
  const int64_t stride = source.column_stride;
  if constexpr (kWholePixels) {
    for (const Tap<P>& y : cell.rows) {
      const auto* row = read.data + row_offset(source, y.index);
      for (const Tap<P>& x : cell.columns) visit(read(row + x.index * stride), Tap<P>{}, y, x);
    }
  } else {
    for (const Tap<P>& z : cell.depth) {
      for (const Tap<P>& y : cell.rows) {
        Tap<P> rows[4];
        int count = 0;
        for (int dz = 0; z.index >= 0 && y.index >= 0 && dz <= (z.weight != 0); ++dz) {
          for (int dy = 0; dy <= (y.weight != 0); ++dy) {
            rows[count++] = {(z.index + dz) * source.height + y.index + dy,
                             (dz ? z.weight : 1 - z.weight) * (dy ? y.weight : 1 - y.weight)};
          }
        }
        const RowBlend<P, 0> blend{source, rows, count};
        for (const Tap<P>& x : cell.columns) {
          auto value = Reader::Value::all(0);
          for (int dx = 0; count && x.index >= 0 && dx <= (x.weight != 0); ++dx) {
            value.add(blend(read, (x.index + dx) * stride), V::all(dx ? x.weight : 1 - x.weight));
          }
          visit(value, z, y, x);
        }
      }
    }
  }
}

template <bool kWholePixels, class Reader, class P>
ROI_INLINE auto largest(const Reader& read, const Source& source, const Cell<P>& cell) {
  using Value = typename Reader::Value;
  Value best = Value::all(cell.empty() ? 0 : -kInfinity);
  for_each_candidate<kWholePixels>(read, source, cell, [&](const Value& value, const auto&...) {
    for (int i = 0; i < Value::kVectors; ++i)
      best.part[i] = Vec<P>::max(value.part[i], best.part[i]);
  });
  return best;
}

// Like `largest`, and writes where each was found to tiles that lie `size` apart.
template <bool kNumbers, class Reader, class P>
ROI_INLINE auto locate(const Reader& read, const Source& source, const Cell<P>& cell, int width,
                       P* winners, int64_t size) {
  using Value = typename Reader::Value;
  using V = Vec<P>;
  constexpr int kFirstAxis = kNumbers ? 2 : 0;
  const auto place = [=](int axis, const Tap<P>& z, const Tap<P>& y, const Tap<P>& x) {
    const Tap<P>& own = axis == 0 ? z : axis == 1 ? y : x;
    return kNumbers ? static_cast<P>(y.index * width + x.index)
                    : static_cast<P>(own.index) + own.weight;
  };
  Value best = Value::all(cell.empty() ? 0 : -kInfinity), where[3];
  for (int axis = kFirstAxis; axis < 3; ++axis) {
    where[axis] = Value::all(
        cell.empty() ? -1 : place(axis, *cell.depth.first, *cell.rows.first, *cell.columns.first));
  }
  for_each_candidate<kNumbers>(read, source, cell, [&](const Value& value, const auto&... sample) {
    for (int axis = kFirstAxis; axis < 3; ++axis) {
      const V here = V::all(place(axis, sample...));
      for (int i = 0; i < Value::kVectors; ++i)
        where[axis].part[i] = V::if_beats(value.part[i], best.part[i], here, where[axis].part[i]);
    }
    for (int i = 0; i < Value::kVectors; ++i) best.part[i] = V::max(value.part[i], best.part[i]);
  });
  for (int axis = kFirstAxis; axis < 3; ++axis) where[axis].store(winners + axis * size);
  return best;
}

template <class T, class P = Sum<T>>
void maximum(const Source& source, const BoxTaps<P>& taps, const Rect& cells, Candidates candidates,
             P* tile, P* winners) {
  const int pitch = tile_pitch(source), width = candidates.numbered_width;
  const int64_t size = (cells.bottom - cells.top) * (cells.right - cells.left) * pitch;
  for_each_reader<T>(source, [&](const auto& read, int lane) {
    const Source own = source;  // a copy, which the stores cannot alias
    const auto write = [&](auto search) {
      for_each_cell(taps, cells, candidates.cell_height, pitch,
                    [&](const Cell<P>& cell, int64_t at) {
                      search(cell, at + lane).store(tile + at + lane);
                    });
    };
    if (!winners) {
      return write([&](const Cell<P>& cell, int64_t) {
        return candidates.whole_pixels ? largest<true>(read, own, cell)
                                       : largest<false>(read, own, cell);
      });
    }
    write([&](const Cell<P>& cell, int64_t at) {
      return width ? locate<true>(read, own, cell, width, winners + at, size)
                   : locate<false>(read, own, cell, width, winners + at, size);
    });
  });
}

}  // namespace roi_ops::cpu::ROI_ISA
