// The boundary to the kernels that resample bytes in 16-bit integers, as kernels.h is for floats.
//
// A value is a level of the image times 64, which leaves room for a cubic's overshoot. Weights are
// integers that add up to exactly a power of two, so a constant image stays constant.
#pragma once

#include <cstdint>

namespace roi_ops {
template <class N>
struct Axis;
template <class P>
struct QuadLine;
}  // namespace roi_ops

namespace roi_ops::cpu {

constexpr int kLevelBits = 6;
constexpr int kMostPhotoChannels = 4;

// A vector holds this many values: neighbours in a line, or one from each line of a band.
constexpr int kBand = 16;

// The taps of some consecutive cells. Each cell has `pairs` pairs of consecutive pixels.
struct PairedTaps {
  int32_t* first;    // for each cell, its first pixel, which may lie outside the image
  int32_t* weights;  // [pair][cell]: the first weight in the low half, the second in the high one
  int pitch;         // from pair to pair
  int pairs;
  int bits;  // the weights of a cell add up to 1 << bits
};

// With more than this, the rounding of the weights would add up to too much.
constexpr int kMostPairs = 64;

// The vectors of up to 4 channels, before and after the horizontal step. Pixel x has its vector at
// from + (x - origin) * from_step, and cell i at to + i * to_step.
struct Columns {
  int channels;
  const int16_t* from[4];
  int origin, from_step;
  int16_t* to[4];
  int to_step;
};

// Points at some shares of the way along a line through a quad.
struct BytePoints {
  int64_t bytes_ahead;  // to the points of a row that comes soon
  const QuadLine<float>* line;
  const float* shares;  // these, and the lines that are written, go on to a multiple of 8
  int count;
  bool border;
};

// Bytes in which a pixel's channels, up to 4, lie within `pixel_stride`.
struct BytePlane {
  const uint8_t* data;
  int64_t row_stride;
  int pixel_stride, channels;
  int height, width;
};

constexpr int kMostPoints = 256;

// Where the bytes of a line lie in a row of an image. A block of kBand of them is found within a
// few consecutive vectors of the row. The last block ends with the line, so it may overlap another.
struct Picks {
  int length;              // of the line; at least a block
  int vectors;             // 1, 2, 3, 4, 6 or 8
  const int32_t* origins;  // for each block: of its first vector, in the row
  const uint8_t* order;    // for each byte of each block: its place in those vectors
};

struct ByteKernels {
  // For the cells [first_cell, first_cell + count) of a filtered axis. `scratch` has room for
  // 2 * pairs + 3 rows of `pitch` floats.
  void (*quantise)(const Axis<float>&, int first_cell, int count, const PairedTaps&,
                   float* scratch);

  // The vertical step for one cell, whose pixels lie in `rows`. `length` is at least kBand.
  void (*blend_rows)(const uint8_t* const* rows, const PairedTaps&, int cell, int length,
                     int16_t* line, int64_t bytes_ahead);

  // Between kBand lines, and a vector for each of their elements. Lengths are rounded up to 8.
  void (*to_vectors)(const int16_t* lines, int pitch, int length, int16_t* vectors);
  void (*to_lines)(const int16_t* vectors, int length, int16_t* lines, int pitch);
  // The same, rounded to whole levels. `length` is at least kBand, and nothing beyond it is
  // written.
  void (*to_byte_lines)(const int16_t* vectors, int length, uint8_t* lines, int64_t pitch);

  void (*blend_columns)(const Columns&, const PairedTaps&, int count);

  void (*pick)(const uint8_t* row, const Picks&, uint8_t* line);
  // Bilinear samples, into a line for each channel. `fill` has a level for each.
  void (*warp)(const BytePlane&, const BytePoints&, const int32_t* fill, int16_t* const* lines);

  void (*interleave)(const int16_t* lines, int pitch, int channels, int count, int16_t* pixels);
  void (*prefetch_bytes)(const void* from, int64_t count);
  void (*store_bytes)(const int16_t* values, int count, uint8_t* to);
  void (*store_scaled)(const int16_t* values, int count, const float* factors, const float* offsets,
                       float* to);
};

}  // namespace roi_ops::cpu
