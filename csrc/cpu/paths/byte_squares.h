// Resizes an upright box of a photo whose cells each blend two by two pixels that lie close
// together.
//
// It gives the bits of byte_resize.h. With so few taps, transposing would be most of that path's
// work, so this one shuffles each tap's bytes straight out of the image's rows.
#pragma once

#include "cpu/paths/byte_planes.h"
#include "cpu/paths/byte_writer.h"
#include "cpu/plan/picks.h"

namespace roi_ops::cpu {

class ByteSquares {
 public:
  ByteSquares(const ByteKernels& kernels, ByteWriter& writer)
      : kernels_(kernels), writer_(writer) {}

  // Writes `cells`, whose taps these are, unless they need the fill or lie too far apart.
  bool try_write(int64_t box, const BytePlanes& planes, bool border, const PairedTaps& down,
                 const PairedTaps& across, const Rect& cells) {
    const BytePlane plane = planes.at(0);
    const int together = writer_.channels_in_a_line();
    const int rows = static_cast<int>(height_of(cells)), count = static_cast<int>(width_of(cells));
    if (down.pairs > 1 || across.pairs > 1 || (together > 1 && planes.count() > 1)) return false;
    if (!border && (leaves(down, rows, plane.height) || leaves(across, count, plane.width)))
      return false;

    int32_t* const offsets = plan_.offsets(count * together);
    for (int cell = 0; cell < count; ++cell) {
      const Pair pair = pair_at(across, cell, plane.width);
      for (int channel = 0; channel < together; ++channel) {
        // Reversing is its own inverse.
        const int in_memory = together > 1 ? planes.destination_of(0, channel) : 0;
        offsets[cell * together + channel] = pair.first * plane.pixel_stride + in_memory;
        shares_[cell * together + channel] = pair.share;
      }
    }
    const Picks* const picks = plan_.make(kMostVectorsOfSquares);
    if (!picks) return false;

    PickedSquares squares{};
    squares.pixel_stride = plane.pixel_stride;
    squares.across = shares_;
    for (int i = 0; i < rows; ++i) {
      const Pair pair = pair_at(down, i, plane.height);
      const int soon = pair_at(down, std::min(i + kCellsAhead, rows - 1), plane.height).first;
      squares.down = pair.share;
      squares.bytes_ahead = (soon - pair.first) * plane.row_stride;
      for (int line = 0; line < writer_.lines_of_a_row(); ++line) {
        const uint8_t* const data = together > 1 ? plane.data : planes.channel_for(line);
        squares.upper = data + pair.first * plane.row_stride;
        squares.lower = squares.upper + plane.row_stride;
        kernels_.blend_picked(squares, *picks, values_);
        writer_.write(box, cells.top + i, cells.left, count, line, values_);
      }
    }
    return true;
  }

 private:
  static constexpr int kCellsAhead = 2;
  static constexpr int16_t kWholeShare = INT16_MIN;

  struct Pair {
    int first;
    int16_t share;  // of the second, as for Shorts::between
  };

  // The two weights have 14 bits.
  static int16_t share_at(const PairedTaps& taps, int cell) {
    return static_cast<int16_t>(-2 * (taps.weights[cell] >> 16));
  }

  // Beyond the image lie copies of its edge.
  static Pair pair_at(const PairedTaps& taps, int cell, int length) {
    const int first = taps.first[cell];
    if (first < 0) return {0, 0};
    return first > length - 2 ? Pair{length - 2, kWholeShare} : Pair{first, share_at(taps, cell)};
  }

  // Whether a pixel beyond the image may have some weight.
  static bool leaves(const PairedTaps& taps, int cells, int length) {
    return taps.first[0] < 0 || taps.first[cells - 1] + (share_at(taps, cells - 1) != 0) >= length;
  }

  const ByteKernels& kernels_;
  ByteWriter& writer_;
  PickPlan plan_;
  int16_t shares_[ByteWriter::kLongestLine], values_[ByteWriter::kLongestLine];
};

}  // namespace roi_ops::cpu
