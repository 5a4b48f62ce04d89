// Straightens a quad of a photo in 16-bit integers, with one bilinear sample in a cell.
//
// It is chosen for bytes whose crops are bytes too, or are normalised; see direct.cpp. One load
// then has every channel of two neighbouring pixels, and one multiplication weighs both.
#pragma once

#include "cpu/paths/byte_planes.h"
#include "cpu/paths/byte_writer.h"
#include "cpu/paths/warps.h"

namespace roi_ops::cpu {

class ByteWarp {
 public:
  ByteWarp(const ByteKernels& kernels, ByteWriter& writer) : kernels_(kernels), writer_(writer) {}

  static bool suits(const Quad<float>& quad) {
    return quad.filter.interpolation == Interpolation::Linear && quad.samples == 1;
  }

  // `cells` lie within those that the quad uses.
  void write(int64_t box, const BytePlanes& planes, const Quad<float>& quad, const Rect& cells) {
    const Span rows = rows_of(cells), columns = columns_of(cells);
    Reader readers[kMostPhotoChannels];
    const int count = planes.count();
    for (int number = 0; number < count; ++number) readers[number] = reader_of(planes, number);
    const BytePlane& first = readers[0].plane;
    BytePoints points{};
    points.shares = shares_;
    points.border = quad.filter.border;
    points.bytes_ahead = elements_ahead(quad, first.row_stride, first.pixel_stride);
    for (int left = columns.begin; left < columns.end; left += kMostPoints) {
      points.count = std::min(kMostPoints, columns.end - left);
      for (int i = 0; i < pitch_for(points.count); ++i)  // the spare ones repeat the last
        shares_[i] = share_across(quad, left + std::min(i, points.count - 1), /*sample=*/0);
      for (int row = rows.begin; row < rows.end; ++row) {
        const QuadLine<float> line(quad, share_down(quad, row, /*sample=*/0));
        points.line = &line;
        for (const Reader* each = readers; each < readers + count; ++each)
          kernels_.warp(each->plane, points, each->fill, each->lines);
        store(box, row, left, points.count);
      }
    }
  }

 private:
  // A plane, and for each of its channels the fill and the line that takes its samples.
  struct Reader {
    BytePlane plane;
    int32_t fill[kMostPhotoChannels];
    int16_t* lines[kMostPhotoChannels];
  };

  Reader reader_of(const BytePlanes& planes, int number) {
    Reader reader{};
    reader.plane = planes.at(number);
    for (int channel = 0; channel < reader.plane.channels; ++channel) {
      const int destination = planes.destination_of(number, channel);
      reader.fill[channel] = writer_.fill_of(destination);
      reader.lines[channel] = by_channel_ + destination * kMostPoints;
    }
    return reader;
  }

  void store(int64_t box, int row, int left, int count) {
    const int together = writer_.channels_in_a_line();
    if (together > 1) kernels_.interleave(by_channel_, kMostPoints, together, count, by_cell_);
    for (int line = 0; line < writer_.lines_of_a_row(); ++line) {
      const int16_t* const values = together > 1 ? by_cell_ : by_channel_ + line * kMostPoints;
      writer_.write(box, row, left, count, line, values);
    }
  }

  const ByteKernels& kernels_;
  ByteWriter& writer_;
  float shares_[kMostPoints];
  int16_t by_channel_[ByteWriter::kLongestLine] = {}, by_cell_[ByteWriter::kLongestLine] = {};
};

}  // namespace roi_ops::cpu
