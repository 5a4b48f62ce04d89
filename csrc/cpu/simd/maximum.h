// The largest sample of each cell. The first maximum wins, NaN propagates, and no samples give 0.
#pragma once

#include <math.h>

#include "cpu/simd/bundle.h"

namespace roi_ops::cpu::ROI_ISA {

// The samples of one cell along one axis.
template <class P>
struct SampleRun {
  const Tap<P>*first, *last;

  ROI_INLINE SampleRun(const Runs<P>& runs, int64_t cell)
      : first(runs.taps + runs.starts[cell]), last(runs.taps + runs.starts[cell + 1]) {}
  ROI_INLINE const Tap<P>* begin() const { return first; }
  ROI_INLINE const Tap<P>* end() const { return last; }
};

template <class P>
struct Cell {
  SampleRun<P> depth, rows, columns;
  ROI_INLINE bool empty() const {
    return depth.first == depth.last || rows.first == rows.last || columns.first == columns.last;
  }
};

// Calls visit(cell, offset in the tile).
template <class P, class Visit>
ROI_INLINE void for_each_cell(const BoxTaps<P>& taps, const Rect& cells, int cell_height, int pitch,
                              Visit visit) {
  int64_t at = 0;
  for (int64_t row = cells.top; row < cells.bottom; ++row) {
    const SampleRun<P> depth(taps.depth, row / cell_height), rows(taps.rows, row % cell_height);
    for (int64_t column = cells.left; column < cells.right; ++column, at += pitch) {
      visit(Cell<P>{depth, rows, {taps.columns, column}}, at);
    }
  }
}

// A sample with the source rows that it blends; none if it lies outside the map.
template <class P>
struct Candidate {
  Tap<P> z, y, x;
  Tap<P> rows[4];
  int row_count;
};

// Calls visit(value, candidate) for each sample of a cell, in order.
template <bool kWholePixels, class Reader, class P, class Visit>
ROI_INLINE void for_each_candidate(const Reader& read, const Source& source, const Cell<P>& cell,
                                   Visit visit) {
  using V = Vec<P>;
  const int64_t stride = source.column_stride;
  if constexpr (kWholePixels) {
    for (const Tap<P>& y : cell.rows) {
      const auto* row = read.data + row_offset(source, y.index);
      for (const Tap<P>& x : cell.columns) {
        visit(read(row + x.index * stride),
              Candidate<P>{{0, 0}, y, {x.index, 0}, {{y.index, 1}}, 1});
      }
    }
  } else {
    for (const Tap<P>& z : cell.depth) {
      for (const Tap<P>& y : cell.rows) {
        Candidate<P> candidate{z, y, {}, {}, 0};
        int count = 0;
        for (int dz = 0; z.index >= 0 && y.index >= 0 && dz <= (z.weight != 0); ++dz) {
          for (int dy = 0; dy <= (y.weight != 0); ++dy) {
            candidate.rows[count++] = {
                (z.index + dz) * source.height + y.index + dy,
                (dz ? z.weight : 1 - z.weight) * (dy ? y.weight : 1 - y.weight)};
          }
        }
        const RowBlend<P, 0> blend{source, candidate.rows, count};
        for (const Tap<P>& x : cell.columns) {
          candidate.x = x;
          candidate.row_count = x.index >= 0 ? count : 0;
          auto value = Reader::Value::all(0);
          for (int dx = 0; candidate.row_count && dx <= (x.weight != 0); ++dx) {
            value.add(blend(read, (x.index + dx) * stride), V::all(dx ? x.weight : 1 - x.weight));
          }
          visit(value, candidate);
        }
      }
    }
  }
}

template <bool kWholePixels, class Reader, class P>
ROI_INLINE auto largest(const Reader& read, const Source& source, const Cell<P>& cell) {
  using Value = typename Reader::Value;
  Value best = Value::all(cell.empty() ? 0 : -INFINITY);
  for_each_candidate<kWholePixels>(read, source, cell,
                                   [&](const Value& value, const Candidate<P>&) {
                                     for (int i = 0; i < Value::kVectors; ++i)
                                       best.part[i] = Vec<P>::max(value.part[i], best.part[i]);
                                   });
  return best;
}

// Calls visit(share, candidate), where `share` is `prize` in the lanes that the candidate wins and
// 0 in the others.
template <bool kWholePixels, class Reader, class P, class Value, class Visit>
ROI_INLINE void award(const Reader& read, const Source& source, const Cell<P>& cell, Value prize,
                      Visit visit) {
  using V = Vec<P>;
  const Value best = largest<kWholePixels>(read, source, cell);
  for_each_candidate<kWholePixels>(
      read, source, cell, [&](const Value& value, const Candidate<P>& candidate) {
        Value share;
        for (int i = 0; i < Value::kVectors; ++i) {
          share.part[i] = V::if_beats(best.part[i], value.part[i], V::all(0), prize.part[i]);
          prize.part[i] = V::if_beats(best.part[i], value.part[i], prize.part[i], V::all(0));
        }
        visit(share, candidate);
      });
}

// Only second derivatives need this, so it takes the one reader that suits every source.
template <class T, class P>
void locate(const Source& source, const BoxTaps<P>& taps, const Rect& cells, int cell_height,
            P* winners) {
  using Value = Bundle<P, 1>;
  const int pitch = tile_pitch(source);
  const int64_t size = (cells.bottom - cells.top) * (cells.right - cells.left) * pitch;
  for (int lane = 0; lane < source.channels; lane += kLanes) {
    const auto read = StridedReader<T>::of(source, lane);
    for_each_cell(taps, cells, cell_height, pitch, [&](const Cell<P>& cell, int64_t at) {
      const Value none = Value::all(cell.empty() ? -1 : 0);
      Value where[3] = {none, none, none};
      award<false>(
          read, source, cell, Value::all(1), [&](const Value& won, const Candidate<P>& candidate) {
            const Tap<P> position[3] = {candidate.z, candidate.y, candidate.x};
            for (int axis = 0; axis < 3; ++axis) {
              where[axis].add(
                  won, Vec<P>::all(static_cast<P>(position[axis].index) + position[axis].weight));
            }
          });
      for (int axis = 0; axis < 3; ++axis) where[axis].store(winners + axis * size + at + lane);
    });
  }
}

template <class T, class P = Sum<T>>
void maximum(const Source& source, const BoxTaps<P>& taps, const Rect& cells, Candidates candidates,
             P* tile, P* winners) {
  for_each_reader<T>(source, [&](const auto& read, int lane) {
    const Source own = source;  // a copy, which the stores cannot alias
    for_each_cell(taps, cells, candidates.cell_height, tile_pitch(own),
                  [&](const Cell<P>& cell, int64_t at) {
                    const auto best = candidates.whole_pixels ? largest<true>(read, own, cell)
                                                              : largest<false>(read, own, cell);
                    best.store(tile + at + lane);
                  });
  });
  if (winners) locate<T>(source, taps, cells, candidates.cell_height, winners);
}

template <bool kWholePixels, class Reader, class P>
void spread_to_maximum(const Reader read, const Source source, const Cell<P> cell,
                       const P* gradient, const Sink<P> sink) {
  using Value = typename Reader::Value;
  const Rect window = sink.window;
  const auto add = [&](const Value& share, const Candidate<P>& candidate) {
    const Tap<P> x = candidate.x;
    for (int r = 0; r < candidate.row_count; ++r) {
      const Tap<P> row = candidate.rows[r];
      for (int dx = 0;
           row.index >= window.top && row.index < window.bottom && dx <= (x.weight != 0); ++dx) {
        if (x.index + dx < window.left || x.index + dx >= window.right) continue;
        const int64_t pixel =
            (row.index - window.top) * (window.right - window.left) + x.index + dx - window.left;
        add_to(sink.data + pixel * sink.pitch, share,
               Vec<P>::all(row.weight * (dx ? x.weight : 1 - x.weight)));
      }
    }
  };
  award<kWholePixels>(read, source, cell, Value::load(gradient), add);
}

template <class T, class P = Sum<T>>
void spread_to_maxima(const Source& source, const BoxTaps<P>& taps, const Rect& cells,
                      Candidates candidates, const P* tile, const Sink<P>& sink) {
  for_each_reader<T>(source, [&](auto read, int lane) {
    using Reader = decltype(read);
    const auto kernel = candidates.whole_pixels ? spread_to_maximum<true, Reader, P>
                                                : spread_to_maximum<false, Reader, P>;
    for_each_cell(
        taps, cells, candidates.cell_height, sink.pitch, [&](const Cell<P>& cell, int64_t at) {
          kernel(read, source, cell, tile + at + lane, {sink.data + lane, sink.window, sink.pitch});
        });
  });
}

}  // namespace roi_ops::cpu::ROI_ISA
