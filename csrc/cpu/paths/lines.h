// What the passes by lines share: line_forward.h, line_spread.h and line_slopes.h.
//
// They sum in two steps. The vertical one runs along the map's rows, and gives a line for each
// channel and row of cells. A batch of lines is then transposed, and the horizontal step is the
// usual kernel, with rows of cells in its lanes. So few channels still fill whole vectors.
#pragma once

#include "cpu/plan/tap_table.h"

namespace roi_ops::cpu {

// Longer lines would outgrow a thread's scratch.
constexpr int64_t kMaxLineLength = 1 << 16;

inline bool is_separable_sum(const Problem& problem) {
  return problem.mode == Mode::Sum && has(problem, kSeparable);
}

inline bool has_few_channels(const Problem& problem) {
  return is_separable_sum(problem) && problem.crops.channels <= kLanes / 2;
}

// Channels whose elements alternate along a row, as in an RGB image, share their lines.
inline int64_t channels_per_line(const Array& map) {
  const bool alternate = map.channel_stride == 1 && map.stride[kWidth] == map.channels;
  return alternate ? map.channels : 1;
}

// The taps of all columns of cells.
template <class W>
int64_t column_taps(const Problem& problem, const BoxTaps<W>& taps) {
  return taps.columns.starts[problem.crops.side[kWidth]] - taps.columns.starts[0];
}

// A pass over whole lines loses to single taps when most columns have no weight.
template <class W>
bool weighs_most_columns(const Problem& problem, const BoxTaps<W>& taps, const Rect& footprint) {
  return width_of(footprint) <= 12 * column_taps(problem, taps);
}

// Transposed lines as a source of one row, whose channels are the lines. Its column 0 would be at
// `origin`.
inline Source line_source(const void* transposed, int64_t origin, int64_t stride, int64_t lines) {
  Source source{};
  source.data = transposed;
  source.origin = origin;
  source.height = 1;
  source.column_stride = stride;
  source.channel_stride = 1;
  source.channels = static_cast<int>(lines);
  source.whole_vectors = true;
  return source;
}

// The same columns, for a source that is a single row.
template <class W>
BoxTaps<W> columns_only(const BoxTaps<W>& taps, const Tap<W>* row) {
  static constexpr int64_t kStarts[2] = {0, 1};
  return {/*depth=*/{}, /*rows=*/{kStarts, row}, taps.columns};
}

// Calls visit(top, bottom, wanted) for stretches of rows that are all wanted or all not. The wanted
// ones are at most `limit` long.
template <class Wanted, class Visit>
void for_each_stretch(int64_t top, int64_t bottom, int64_t limit, Wanted wanted, Visit visit) {
  while (top < bottom) {
    const bool kind = wanted(top);
    int64_t end = top + 1;
    while (end < bottom && (!kind || end - top < limit) && wanted(end) == kind) ++end;
    visit(top, end, kind);
    top = end;
  }
}

// The same for rows of cells, where the wanted ones are those with taps: visit(rect, has taps).
template <class W, class Visit>
void for_each_stretch_of_cells(const Runs<W>& rows, const Rect& cells, int64_t limit, Visit visit) {
  const auto has_taps = [&](int64_t row) { return !rows.of(row).empty(); };
  for_each_stretch(cells.top, cells.bottom, limit, has_taps,
                   [&](int64_t top, int64_t bottom, bool weighs) {
                     visit(Rect{top, bottom, cells.left, cells.right}, weighs);
                   });
}

// Some rows of one channel of the crops, as a strip whose channels are those rows.
inline Strip rows_as_lanes(const View& crops, const Rect& cells) {
  Strip strip = crops.strip(cells.top, cells.left, width_of(cells));
  strip.channel_stride = crops.row_stride;
  strip.channels = height_of(cells);
  return strip;
}

// Rows of cells to handle at once. Shared lines are longer, so fewer of them fit the cache.
inline int64_t line_batch(const Array& crops, int64_t channels_per_line) {
  if (View::of_entry(crops, 0).slice_gap) return 1;  // a strip has one stride between its rows
  return channels_per_line > 1 ? kLanes : 2 * kLanes;
}

template <class P>
struct LineScratch {
  Scratch<P> lines, transposed, tile;
};

}  // namespace roi_ops::cpu
