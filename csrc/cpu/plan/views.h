// Addresses parts of a Problem's tensors for the kernels.
#pragma once

#include <type_traits>

#include "cpu/plan/jobs.h"
#include "cpu/plan/memory.h"
#include "geometry/box.h"
#include "geometry/winners.h"

namespace roi_ops::cpu {

// Cells in a tile: with kTileChannels of float32, about what a first-level cache holds.
constexpr int64_t kTileCells = 256;

// Boxes are visited in bands of this many top rows, and from left to right within a band, so that
// neighbours find each other's pixels in the cache.
constexpr int64_t kBandRows = 16;

inline int64_t height_of(const Rect& rect) { return rect.bottom - rect.top; }
inline int64_t width_of(const Rect& rect) { return rect.right - rect.left; }
inline int64_t area_of(const Rect& rect) { return height_of(rect) * width_of(rect); }

inline Span rows_of(const Rect& rect) {
  return {static_cast<int>(rect.top), static_cast<int>(rect.bottom)};
}
inline Span columns_of(const Rect& rect) {
  return {static_cast<int>(rect.left), static_cast<int>(rect.right)};
}

inline Rect rect_of(Span rows, Span columns) {
  return {rows.begin, rows.end, columns.begin, columns.end};
}

inline bool overlap(const Rect& a, const Rect& b) {
  return a.top < b.bottom && b.top < a.bottom && a.left < b.right && b.left < a.right;
}

inline bool holds(const Rect& rect, int64_t row, int64_t column) {
  return row >= rect.top && row < rect.bottom && column >= rect.left && column < rect.right;
}

inline Rect intersection(const Rect& a, const Rect& b) {
  return {std::max(a.top, b.top), std::min(a.bottom, b.bottom), std::max(a.left, b.left),
          std::min(a.right, b.right)};
}

inline Rect in_row(int64_t row, int64_t left, int64_t right) { return {row, row + 1, left, right}; }

inline Rect hull(const Rect& a, const Rect& b) {
  return {std::min(a.top, b.top), std::max(a.bottom, b.bottom), std::min(a.left, b.left),
          std::max(a.right, b.right)};
}

// Grows a rect to a whole vector of columns where `width` has room, which spares scalar loops.
inline Rect at_least_a_vector(Rect rect, int64_t width) {
  rect.right = std::min(std::max(rect.right, rect.left + kLanes), width);
  rect.left = std::max<int64_t>(std::min(rect.left, rect.right - kLanes), 0);
  return rect;
}

inline Rect whole(const Array& array) {
  return {0, int64_t{array.side[kDepth]} * array.side[kHeight], 0, array.side[kWidth]};
}

// The channels of a BGR view run backwards. This has the same ones, from the lowest address on.
inline Array in_memory_order(Array array) {
  if (array.channel_stride >= 0) return array;
  const int64_t last = (array.channels - 1) * array.channel_stride;
  array.data = static_cast<char*>(array.data) + last * element_size(array.dtype);
  array.channel_stride = -array.channel_stride;
  return array;
}

inline double element_count(const Array& array) {
  return static_cast<double>(array.count) * static_cast<double>(array.channels) *
         static_cast<double>(whole(array).bottom) * array.side[kWidth];
}

inline int pitch_for(int64_t channels) {
  return static_cast<int>(divide_up(channels, kLanes)) * kLanes;
}

// Lines of `length` adjacent elements that lie `pitch` apart, as a strip whose channels they are.
inline Strip strip_of_lines(void* lines, int64_t count, int64_t length, int64_t pitch) {
  return {lines, /*channel_stride=*/pitch, /*pixel_stride=*/1, /*channels=*/count, length};
}

inline Strip strip_of_elements(void* first, int64_t count, int64_t stride) {
  return {first, /*channel_stride=*/0, stride, /*channels=*/1, count};
}

// Channels first, first + step, ... of one entry of an Array.
struct View {
  char* data;
  int64_t element_size, channels, channel_stride;
  int64_t height, width, row_stride, column_stride, slice_gap;

  static View of_channel(const Array& array, int64_t entry, int64_t channel) {
    return {array, entry, channel, /*count=*/1};
  }

  static View of_entry(const Array& array, int64_t entry) {
    return {array, entry, /*first=*/0, array.channels};
  }

  View(const Array& array, int64_t entry, int64_t first, int64_t count, int64_t step = 1)
      : element_size(roi_ops::element_size(array.dtype)),
        channels(count),
        channel_stride(array.channel_stride * step),
        height(array.side[kHeight]),
        width(array.side[kWidth]),
        row_stride(array.stride[kHeight]),
        column_stride(array.stride[kWidth]),
        slice_gap(array.side[kDepth] > 1 ? array.stride[kDepth] - height * row_stride : 0) {
    data = static_cast<char*>(array.data) +
           (entry * array.count_stride + first * array.channel_stride) * element_size;
  }

  void* at(int64_t row, int64_t column) const {
    const int64_t gaps = slice_gap ? row / height * slice_gap : 0;
    return data + (row * row_stride + gaps + column * column_stride) * element_size;
  }

  Source source() const {
    Source source{};
    source.data = data;
    source.row_mask = -1;
    source.row_stride = row_stride;
    source.height = height;
    source.slice_gap = slice_gap;
    source.column_stride = column_stride;
    source.channel_stride = channel_stride;
    source.channels = static_cast<int>(channels);
    return source;
  }

  // So many pixels from (row, column) on, which must be evenly spaced.
  Strip strip(int64_t row, int64_t column, int64_t pixels) const {
    return {at(row, column), channel_stride, column_stride, channels, pixels};
  }

  // For a tile that is not to be fetched ahead.
  Destination no_destination() const { return {data, /*bytes_per_cell=*/0}; }

  // Exact where the rect is all of some planes, or where channels are adjacent.
  Destination destination(const Rect& rect) const {
    int64_t stride = 0;
    if (area_of(rect) == channel_stride) stride = channels;
    if (channel_stride == 1) stride = column_stride;
    return {static_cast<const char*>(at(rect.top, rect.left)), stride * element_size};
  }

  // Covers a rect with as few calls of visit(strip, pixels before it) as the strides allow.
  template <class Visit>
  void for_each_strip(const Rect& rect, Visit visit) const {
    const int64_t columns = width_of(rect);
    if (columns <= 0 || height_of(rect) <= 0) return;
    const bool flat = slice_gap == 0 && row_stride == columns * column_stride;
    const int64_t rows = flat ? height_of(rect) : 1;
    for (int64_t row = rect.top; row < rect.bottom; row += rows) {
      visit(strip(row, rect.left, rows * columns), (row - rect.top) * columns);
    }
  }
};

// A Problem's kernels, by the tensor that they read or write.
template <class P>
struct Toolkit {
  const InstructionSet& set;
  const Kernels<P>& on_tiles;
  const TensorKernels<P>& map;
  const TensorKernels<P>& crops;
  const TensorKernels<P>& scratch;  // for lines, tiles and winners, which hold P

  Toolkit(const Problem& problem, const InstructionSet& chosen)
      : set(chosen),
        on_tiles(kernels_of(set)),
        map(on_tiles.of[static_cast<int>(problem.levels[0].map.dtype)]),
        crops(on_tiles.of[static_cast<int>(problem.crops.dtype)]),
        scratch(on_tiles.of[static_cast<int>(sizeof(P) == 4 ? Dtype::Float32 : Dtype::Float64)]) {}

 private:
  static const Kernels<P>& kernels_of(const InstructionSet& set) {
    if constexpr (std::is_same_v<P, float>) {
      return set.single;
    } else {
      return set.twice;
    }
  }
};

template <class P>
void load_tile(const TensorKernels<P>& kernels, const View& view, const Rect& rect, P* tile,
               int64_t bytes_ahead = 0) {
  const int pitch = pitch_for(view.channels);
  view.for_each_strip(rect, [&](Strip strip, int64_t before) {
    strip.bytes_ahead = bytes_ahead;
    kernels.load_tile(strip, tile + before * pitch, pitch);
  });
}

template <class P>
void store_tile(const TensorKernels<P>& kernels, const P* tile, const View& view,
                const Rect& rect) {
  const int pitch = pitch_for(view.channels);
  view.for_each_strip(rect, [&](const Strip& strip, int64_t before) {
    kernels.store_tile(tile + before * pitch, pitch, strip);
  });
}

template <class P>
void fill(const TensorKernels<P>& kernels, P value, const View& view, const Rect& rect) {
  view.for_each_strip(rect, [&](const Strip& strip, int64_t) { kernels.fill(value, strip); });
}

// Covers cells with tiles, in row-major order.
template <class Visit>
void for_each_tile(const Rect& cells, Visit visit) {
  const int64_t columns = std::min(width_of(cells), kTileCells), rows = kTileCells / columns;
  for (int64_t top = cells.top; top < cells.bottom; top += rows) {
    for (int64_t left = cells.left; left < cells.right; left += columns) {
      visit(Rect{top, std::min(top + rows, cells.bottom), left,
                 std::min(left + columns, cells.right)});
    }
  }
}

// The channels, and the cells of every box, that a kernel handles at once. A position-sensitive
// slice is a few cells of one row, because each cell reads channels of its own.
struct Slice {
  int64_t first, channels;
  Rect cells;
  int64_t map_first, map_step;

  View of_crops(const Array& crops, int64_t box) const { return {crops, box, first, channels}; }
  View of_map(const Array& map, int64_t image, int64_t plane = 0) const {
    return {map, image, map_first + plane, channels, map_step};
  }
};

inline int64_t plane_count(const Problem& problem, const Slice& slice) {
  return problem.mode == Mode::PositionSensitive ? width_of(slice.cells) : 1;
}

inline int64_t bytes_between(const Array& crops, int64_t box, int64_t next_box) {
  return (next_box - box) * crops.count_stride * element_size(crops.dtype);
}

inline Candidates candidates_of(const Problem& problem) {
  Candidates candidates{};
  candidates.cell_height = problem.crops.side[kHeight];
  candidates.whole_pixels = has(problem, kWholePixels);
  if (winners_are_numbers(problem)) candidates.numbered_width = problem.levels[0].map.side[kWidth];
  return candidates;
}

inline int64_t slice_count(const Problem& problem) {
  const bool by_cell = problem.mode == Mode::PositionSensitive;
  const int64_t across = divide_up(problem.crops.side[kWidth], kLanes);
  const int64_t groups_of_cells = by_cell ? problem.crops.side[kHeight] * across : 1;
  return divide_up(problem.crops.channels, kTileChannels) * groups_of_cells;
}

inline Slice slice_at(const Problem& problem, int64_t index) {
  Rect cells = whole(problem.crops);
  int64_t step = 1, cell = 0;
  if (problem.mode == Mode::PositionSensitive) {
    const int64_t across = divide_up(problem.crops.side[kWidth], kLanes);
    const int64_t row = index / across % cells.bottom, left = index % across * kLanes;
    step = area_of(cells);
    cell = row * cells.right + left;
    index /= across * cells.bottom;
    cells = in_row(row, left, std::min(left + kLanes, cells.right));
  }
  const int64_t first = index * kTileChannels;
  const int64_t channels = std::min<int64_t>(kTileChannels, problem.crops.channels - first);
  return {first, channels, cells, /*map_first=*/first * step + cell, /*map_step=*/step};
}

}  // namespace roi_ops::cpu
