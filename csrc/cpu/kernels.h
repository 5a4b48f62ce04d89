// The boundary between the engines, which plan and thread, and the vector kernels in simd/, which
// are compiled once for each instruction set. Its functions are always inlined: an ordinary
// inline one could be linked from its AVX2 copy, and crash an older processor.
#pragma once

#include <cstdint>

#include "cpu/byte_kernels.h"
#include "geometry/convention.h"
#include "scalar.h"

namespace roi_ops {
template <class P>
struct QuadLine;
}

namespace roi_ops::cpu {

constexpr int kLanes = 8;

// Kernels work on tiles: [pixel or cell][channel], the channels padded to whole vectors.
constexpr int kTileChannels = 4 * kLanes;

// Rows and columns of pixels or of cells. A volume's rows run through its slices in turn.
struct Rect {
  int64_t top, bottom, left, right;
};

template <class W>
struct Tap {
  int64_t index;
  W weight;
};

// A weight with its slopes to the box's two ends on its own axis and, for rows, on the depth axis.
template <class P>
struct Slopes {
  P value, low, high, depth_low, depth_high;
};

// The taps of one cell along one axis, in rising order.
template <class W>
struct CellTaps {
  const Tap<W>* first;
  const Tap<W>* last;  // one beyond

  ROI_INLINE const Tap<W>* begin() const { return first; }
  ROI_INLINE const Tap<W>* end() const { return last; }
  ROI_INLINE bool empty() const { return first == last; }
};

// Those of every cell along one axis.
template <class W>
struct Runs {
  const int64_t* starts;
  const Tap<W>* taps;

  ROI_INLINE CellTaps<W> of(int64_t cell) const {
    return {taps + starts[cell], taps + starts[cell + 1]};
  }
};

// For sums, `rows` includes the depth. For Mode::Max the three axes stay apart and a tap is a
// sample: its pixel (-1 outside the map) and its fraction toward the next. A box on points has only
// `rows`, with the runs of all its cells, and only if the plan kept them.
template <class W>
struct BoxTaps {
  Runs<W> depth, rows, columns;
};

// A box that does not separate by axis has a run for each cell, whose taps are not in order. Their
// index holds a row and a column.
ROI_INLINE int64_t point_index(int row, int column) { return int64_t{row} << 32 | column; }
ROI_INLINE int64_t row_of_point(int64_t index) { return index >> 32; }
ROI_INLINE int64_t column_of_point(int64_t index) { return index & 0xFFFFFFFF; }

// A [channels, pixels] piece of a tensor.
struct Strip {
  void* data;
  int64_t channel_stride, pixel_stride;
  int64_t channels, pixels;
  int64_t bytes_ahead = 0;  // from here to the like strip that is read next, or 0
};

// Where a tile will be stored, so that a kernel can fetch those lines while it computes.
struct Destination {
  const char* data;
  int64_t bytes_per_cell;
};

// Some channels of one image: in its tensor, or packed into a ring of rows.
struct Source {
  const void* data;
  int64_t origin;    // the offset at which row 0 and column 0 would lie
  int64_t row_mask;  // takes a row to its slot in a ring; all ones in a tensor
  int64_t row_stride;
  int64_t height, slice_gap;  // the gap is what a step in depth adds beyond `height` rows
  int64_t column_stride, channel_stride;
  int channels;
  bool whole_vectors;   // whole vectors may be read
  int64_t cell_stride;  // position-sensitive: from the channels of one cell to those of the next
};

// Sums for the pixels of a window, laid out as a tile. Taps outside the window are skipped.
template <class P>
struct Sink {
  P* data;
  Rect window;
  int pitch;
  int64_t cell_stride;  // position-sensitive: each cell of a row has a window of its own
};

// What a maximum is taken over.
struct Candidates {
  int cell_height;     // rows of cells in one slice of the crops
  bool whole_pixels;   // consecutive ones, in 2-D
  int numbered_width;  // the map's, if winners are the numbers of pixels; else 0
};

// Points at some shares of the way along a line. kWarpBlock of those may be read at a time.
constexpr int kWarpBlock = 64;

template <class P>
struct Warp {
  const QuadLine<P>* line;
  const P* shares;
  int64_t count;
  Filter filter;
  int map_height, map_width;
  int64_t bytes_ahead;  // in the map, to the points of a row that comes soon
  P weight;
  bool adds;   // to what the lines hold
  P* missing;  // if not null, each point adds the share of its weight that falls on no pixel
};

// Kernels for tensors of one dtype. P is the type of the sums.
template <class P>
struct TensorKernels {
  void (*load_tile)(const Strip& from, P* tile, int pitch);
  void (*store_tile)(const P* tile, int pitch, const Strip& to);
  void (*load_line)(const Strip& from, P* line);  // line is [pixels] of one channel
  void (*store_line)(const P* line, const Strip& to);
  void (*fill)(P value, const Strip& to);

  void (*sum)(const Source&, const BoxTaps<P>&, const Rect& cells, P fill, P* tile, Destination);
  void (*sum_points)(const Source&, Runs<P>, int64_t cells, P* tile);  // adds to the tile
  // `winners`, if not null, receives three tiles: the z, y and x of each maximum. A number
  // takes the place of x.
  void (*maximum)(const Source&, const BoxTaps<P>&, const Rect& cells, Candidates, P* tile,
                  P* winners);
  // Adds to sums[2 * axis + end] the slope of <gradient tile, output> to that end of the box.
  void (*sum_slopes)(const Source&, const BoxTaps<Slopes<P>>&, const Rect& cells, const P* tile,
                     double* sums);
  // The vertical half of a sum: one line for each row of `area`, over its source columns.
  void (*blend_rows)(const Source&, const Runs<P>& rows, const Rect& area, P* lines,
                     int64_t line_pitch, int64_t bytes_ahead);
  // Writes a line for each channel, and returns whether it is free of NaN. A point beside a NaN
  // that it does not weigh gets NaN too.
  bool (*warp)(const Source&, const Warp<P>&, P* lines, int64_t line_pitch);
};

template <class P>
struct Kernels {
  TensorKernels<P> of[8];  // by Dtype; only those whose sums are P

  void (*spread)(const P* tile, const BoxTaps<P>&, const Rect& cells, const Sink<P>&);
  void (*spread_points)(const P* tile, Runs<P>, int64_t cells, const Sink<P>&);
  // `numbers` is a tile of whole pixels, and the window is as wide as the map. The sink has a spare
  // pixel after its window, which takes what lies outside.
  void (*spread_to_numbers)(const P* tile, const P* numbers, int64_t size, const Sink<P>&);
  // The horizontal half of `spread`, into a line of bundles that begins at column `left`.
  void (*spread_columns)(const P* tile, int pitch, const Runs<P>& columns, int64_t cells, P* line,
                         int64_t left, int64_t column_stride);
  // For one block of points. `values` has a block for each of the sink's `pitch` channels, and the
  // window is as wide as the map.
  void (*spread_warp)(const P* values, const Warp<P>&, const Sink<P>&);
  void (*add_line)(const P* line, P weight, int64_t count, P* sums);
  // value * factor + offset, where each of a tile's `pitch` lanes has its own two.
  void (*scale)(P* tile, int64_t size, int pitch, const P* factors, const P* offsets);
  // The offset of each point's nearest pixel, or -1 for none. It writes whole blocks, and returns
  // true only if every point has a pixel.
  bool (*locate)(const Source&, int element_size, const Warp<P>&, int32_t* offsets);
};

struct InstructionSet {
  // Copies without first fetching what it overwrites, where the processor can. Null if not.
  void (*stream)(const char* from, char* to, int64_t bytes);
  void (*end_streams)();
  Kernels<float> single;
  Kernels<double> twice;
  const ByteKernels& bytes;
  // For a paste, from a crop of floats or of bytes. At one block of points, they add the alpha to
  // the first line, and each channel times the alpha to another. Without an alpha, its data is
  // null.
  void (*add_layers)(const Source& crop, const Source& alpha, const Warp<float>&, float* lines);
  decltype(add_layers) add_byte_layers;
};

// clang-format off
namespace generic { extern const InstructionSet kKernels; extern const ByteKernels kByteKernels; }
namespace avx2 { extern const InstructionSet kKernels; extern const ByteKernels kByteKernels; }
namespace neon { extern const InstructionSet kKernels; extern const ByteKernels kByteKernels; }
// clang-format on

}  // namespace roi_ops::cpu
