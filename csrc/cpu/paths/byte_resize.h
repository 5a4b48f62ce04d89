// Resizes an upright box of a photo in 16-bit integers.
//
// It is chosen for bytes whose crops are bytes too, or are normalised; see direct.cpp. A vector
// then holds 16 values where floats would make 8, and nothing is converted. For a band of 16 rows
// of cells it blends the image's rows into lines. Those are transposed, so that the horizontal step
// also takes whole vectors, whatever the number of channels. Then they are transposed back.
#pragma once

#include "cpu/paths/byte_planes.h"
#include "cpu/paths/byte_writer.h"

namespace roi_ops::cpu {

// The taps of some cells of a filtered axis.
class QuantisedAxis {
 public:
  static float pairs_for(const Axis<float>& axis) { return ceil(filter_reach(axis)); }

  // Further out, float32 has too few digits to place a pixel.
  static bool suits(const Axis<float>& axis) {
    constexpr float kFar = 1 << 20;
    return axis.filter.interpolation != Interpolation::Nearest && pairs_for(axis) <= kMostPairs &&
           fabs(axis.start) < kFar && fabs(axis.limit) < kFar;
  }

  const PairedTaps& make(const ByteKernels& kernels, const Axis<float>& axis, int first_cell,
                         int count) {
    // A wide filter has small weights, which leaves room in 16 bits for more digits.
    const float width = filter_width(axis.filter, axis.step);
    taps_.bits = width >= 4 ? 16 : width >= 2 ? 15 : 14;
    taps_.pairs = static_cast<int>(pairs_for(axis));
    taps_.pitch = pitch_for(count);
    taps_.first = first_.get(count);
    taps_.weights = weights_.get(taps_.pairs * taps_.pitch);
    kernels.quantise(axis, first_cell, count, taps_,
                     scratch_.get((2 * taps_.pairs + 3) * taps_.pitch));
    return taps_;
  }

 private:
  PairedTaps taps_{};
  Scratch<int32_t> first_, weights_;
  Scratch<float> scratch_;
};

class ByteResize {
 public:
  ByteResize(const Problem& problem, const ByteKernels& kernels, ByteWriter& writer)
      : problem_(problem), kernels_(kernels), writer_(writer) {}

  // `cells` lie within those that the axes use.
  void write(int64_t box, const BytePlanes& planes, const Axis<float>& down,
             const Axis<float>& across, const Rect& cells) {
    const Span rows = rows_of(cells), columns = columns_of(cells);
    const PairedTaps& row_taps = down_.make(kernels_, down, rows.begin, rows.end - rows.begin);
    const int most_cells = cells_at_once(across, columns);
    for (int left = columns.begin; left < columns.end; left += most_cells) {
      const int count = std::min(most_cells, columns.end - left);
      const PairedTaps& column_taps = across_.make(kernels_, across, left, count);
      for (int top = rows.begin; top < rows.end; top += kBand) {
        Band band{};
        band.box = box;
        band.top = top;
        band.left = left;
        band.first_row = top - rows.begin;
        band.rows = std::min(kBand, rows.end - top);
        band.cells = count;
        band.rows_ahead = static_cast<int64_t>(kCellsAhead * down.step) + 1;
        band.tile = tile_.get(problem_.crops.channels * pitch_for(count) * kBand);
        for (int plane = 0; plane < planes.count(); ++plane)
          sum_band(planes, plane, row_taps, column_taps, band);
        store_band(band);
      }
    }
  }

 private:
  static constexpr float kCellsAhead = 4;  // whose rows are fetched while one is blended

  struct Band {
    int64_t box;
    int top, left;        // in the crop
    int first_row, rows;  // among the cells that have row taps
    int cells;            // in a row
    int64_t rows_ahead;   // of the image
    int16_t* tile;        // a vector for each element of each of the writer's lines
  };

  // The columns of the image that some cells weigh, and those of them that exist.
  struct Reach {
    Span wanted, read;
  };

  // In even parts, each of which reads few enough pixels for its band to stay in the cache.
  static int cells_at_once(const Axis<float>& across, Span columns) {
    constexpr float kMostPixels = 1024;
    const float most = clamped<float>(kMostPixels / across.step, kBand, kMostPoints);
    const int count = columns.end - columns.begin;
    return static_cast<int>(divide_up(count, divide_up(count, static_cast<int>(most))));
  }

  static Reach reach_of(const PairedTaps& taps, int cells, int width) {
    const Span wanted{taps.first[0], taps.first[cells - 1] + 2 * taps.pairs};
    const int begin = std::clamp(wanted.begin, 0, width - kBand);  // at least a vector
    return {wanted, {begin, std::clamp(wanted.end, begin + kBand, width)}};
  }

  void sum_band(const BytePlanes& planes, int number, const PairedTaps& row_taps,
                const PairedTaps& column_taps, const Band& band) {
    const BytePlane plane = planes.at(number);
    int32_t fill[kMostPhotoChannels] = {};
    for (int channel = 0; channel < plane.channels; ++channel)
      fill[channel] = writer_.fill_of(planes.destination_of(number, channel));
    const Reach reach = reach_of(column_taps, band.cells, plane.width);
    const int length =
        (reach.read.end - reach.read.begin - 1) * plane.pixel_stride + plane.channels;
    const int pitch = line_pitch(length);
    int16_t* const lines = lines_.get(kBand * pitch);
    blend_rows(plane, reach.read.begin, length, row_taps, band, fill, lines, pitch);

    Columns columns{};
    columns.channels = plane.channels;
    columns.origin = std::min(reach.wanted.begin, reach.read.begin);
    columns.from_step = plane.pixel_stride * kBand;
    const int pixels = std::max(reach.wanted.end, reach.read.end) - columns.origin;
    int16_t* const vectors = vectors_.get(pixels * columns.from_step + 8 * kBand);
    kernels_.to_vectors(lines, pitch, length,
                        vectors + (reach.read.begin - columns.origin) * columns.from_step);
    pad_columns(plane, reach, fill, vectors, columns);

    const int together = writer_.channels_in_a_line();
    columns.to_step = together * kBand;
    for (int channel = 0; channel < plane.channels; ++channel) {
      const int destination = planes.destination_of(number, channel);
      columns.from[channel] = vectors + channel * kBand;
      columns.to[channel] =
          band.tile + destination * (together > 1 ? 1 : pitch_for(band.cells)) * kBand;
    }
    kernels_.blend_columns(columns, column_taps, band.cells);
  }

  // An odd number of cache lines, so that a band's lines do not compete for a few sets.
  static int line_pitch(int length) { return (static_cast<int>(divide_up(length, 32)) | 1) * 32; }

  void blend_rows(const BytePlane& plane, int first_column, int length, const PairedTaps& taps,
                  const Band& band, const int32_t* fill, int16_t* lines, int pitch) {
    const uint8_t* const top_row = plane.data + int64_t{first_column} * plane.pixel_stride;
    const uint8_t* beyond = nullptr;  // a row of the fill, once it is needed
    for (int i = 0; i < band.rows; ++i) {
      const uint8_t* rows[2 * kMostPairs];
      for (int tap = 0; tap < 2 * taps.pairs; ++tap) {
        const int row = taps.first[band.first_row + i] + tap;
        const int nearest = std::clamp(row, 0, plane.height - 1);
        rows[tap] = top_row + nearest * plane.row_stride;
        if (row == nearest || problem_.filter.border) continue;
        if (!beyond) beyond = row_of_fill(plane, fill, length);
        rows[tap] = beyond;
      }
      kernels_.blend_rows(rows, taps, band.first_row + i, length, lines + i * pitch,
                          band.rows_ahead * plane.row_stride);
      writer_.prefetch_row(band.box, band.top + i, band.left, band.cells);
    }
  }

  const uint8_t* row_of_fill(const BytePlane& plane, const int32_t* fill, int length) {
    uint8_t* const row = fill_row_.get(length + kMostPhotoChannels);
    for (int at = 0; at < length; at += plane.pixel_stride) {
      for (int i = 0; i < kMostPhotoChannels; ++i) row[at + i] = static_cast<uint8_t>(fill[i]);
    }
    return row;
  }

  // Gives the wanted pixels beyond the image their vectors.
  void pad_columns(const BytePlane& plane, const Reach& reach, const int32_t* fill,
                   int16_t* vectors, const Columns& columns) const {
    const auto vector_of = [&](int x, int channel) {
      return vectors + (x - columns.origin) * columns.from_step + channel * kBand;
    };
    const auto pad = [&](Span pixels, int edge) {
      for (int x = pixels.begin; x < pixels.end; ++x) {
        for (int channel = 0; channel < plane.channels; ++channel) {
          if (problem_.filter.border) {
            std::copy_n(vector_of(edge, channel), kBand, vector_of(x, channel));
          } else {
            const int16_t value = static_cast<int16_t>(fill[channel] << kLevelBits);
            std::fill_n(vector_of(x, channel), kBand, value);
          }
        }
      }
    };
    pad({reach.wanted.begin, 0}, /*edge=*/0);
    pad({plane.width, reach.wanted.end}, /*edge=*/plane.width - 1);
  }

  void store_band(const Band& band) {
    const int length = band.cells * writer_.channels_in_a_line(), pitch = line_pitch(length);
    int16_t* const lines = lines_.get(kBand * pitch);
    for (int line = 0; line < writer_.lines_of_a_row(); ++line) {
      const int16_t* const vectors = band.tile + line * pitch_for(band.cells) * kBand;
      if (problem_.crops.dtype == Dtype::UInt8 && band.rows == kBand && length >= kBand) {
        auto* const bytes =
            static_cast<uint8_t*>(writer_.place_of(band.box, band.top, band.left, line));
        kernels_.to_byte_lines(vectors, length, bytes, problem_.crops.stride[kHeight]);
        continue;
      }
      kernels_.to_lines(vectors, length, lines, pitch);
      for (int i = 0; i < band.rows; ++i)
        writer_.write(band.box, band.top + i, band.left, band.cells, line, lines + i * pitch);
    }
  }

  const Problem& problem_;
  const ByteKernels& kernels_;
  ByteWriter& writer_;
  QuantisedAxis down_, across_;
  Scratch<int16_t> lines_, vectors_, tile_;
  Scratch<uint8_t> fill_row_;
};

}  // namespace roi_ops::cpu
