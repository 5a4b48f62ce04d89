// The forward pass of sums whose cells have very many taps (see Footprint::is_long).
//
// In float32, a mean over millions of pixels would lose digits. So only short batches of rows are
// blended by the vector kernel, which is most of the work, and the rest is summed in float64.
#pragma once

#include "cpu/paths/finisher.h"
#include "cpu/paths/sweep.h"

namespace roi_ops::cpu {

template <class P>
class LongSums {
 public:
  using Box = typename Plan<P>::Box;

  LongSums(const Problem& problem, const Toolkit<P>& toolkit, Finisher<P>& finisher)
      : problem_(problem), toolkit_(toolkit), finisher_(finisher) {}

  // The depth of `taps` is not folded into their rows.
  void write(const Sweep<P>& sweep, const Box& box, const BoxTaps<P>& taps) {
    for_each_slice(problem_, sweep, [&](const Slice& slice) {
      const int pitch = pitch_for(slice.channels);
      for_each_tile(slice.cells, [&](const Rect& cells) {
        P* const tile = tile_.get(area_of(cells) * pitch);
        std::fill_n(tile, area_of(cells) * pitch, P(0));
        P* cell = tile;
        for (int64_t row = cells.top; row < cells.bottom; ++row) {
          for (int64_t column = cells.left; column < cells.right; ++column, cell += pitch)
            sum_cell(box, taps, slice, row, column, cell);
        }
        finisher_.finish_tile(box, tile, cells, slice.first, slice.channels);
        store_tile(toolkit_.crops, tile, slice.of_crops(problem_.crops, box.number), cells);
      });
    });
  }

 private:
  static constexpr int kBatch = 32;         // rows
  static constexpr int64_t kLength = 2048;  // elements in a line

  void sum_cell(const Box& box, const BoxTaps<P>& taps, const Slice& slice, int64_t row,
                int64_t column, P* result) {
    const Array& map = problem_.levels[box.place.level].map;
    const int height = problem_.crops.side[kHeight];
    const CellTaps<P> slices = taps.depth.of(row / height), rows = taps.rows.of(row % height);
    const CellTaps<P> columns = taps.columns.of(column);
    const bool by_cell = problem_.mode == Mode::PositionSensitive;
    // Adjacent channels share a line. It has one pixel, unless nothing else lies between them.
    const bool shares = !by_cell && map.channel_stride == 1;
    const int64_t together = shares ? slice.channels : 1;
    const int64_t reach = shares && map.stride[kWidth] != together ? 1 : kLength / together;
    for (int64_t channel = 0; channel < slice.channels; channel += together) {
      const int64_t own =
          slice.map_first + channel * slice.map_step + (by_cell ? column - slice.cells.left : 0);
      Source source = View::of_channel(map, box.place.image, own).source();
      const int64_t scale = shares ? source.column_stride : 1;  // a pixel's elements in a line
      if (shares) source.column_stride = 1;
      double sums[kTileChannels] = {};
      for (const Tap<P>* tap = columns.first; tap != columns.last;) {
        const int64_t left = tap->index;
        const Tap<P>* end = tap;
        while (end != columns.last && end->index < left + reach) ++end;
        const int64_t length = (end[-1].index - left) * scale + together;
        const double* const line = blend(source, slices, rows, left * scale, length);
        for (; tap != end; ++tap) {
          for (int64_t c = 0; c < together; ++c)
            sums[c] += tap->weight * line[(tap->index - left) * scale + c];
        }
      }
      for (int64_t c = 0; c < together; ++c) result[channel + c] = static_cast<P>(sums[c]);
    }
  }

  // The vertical half of a cell's sum, for `count` elements of a line.
  const double* blend(const Source& source, CellTaps<P> slices, CellTaps<P> rows, int64_t left,
                      int64_t count) {
    double* const sums = sums_.get(count);
    P* const line = line_.get(pitch_for(count));
    std::fill_n(sums, count, 0.0);
    Tap<P> batch[kBatch];
    int64_t batched = 0;
    const auto add_batch = [&] {
      const int64_t starts[2] = {0, batched};  // as the taps of one row of cells
      toolkit_.map.blend_rows(source, {starts, batch}, in_row(0, left, left + count), line,
                              /*line_pitch=*/0, /*bytes_ahead=*/0);
      for (int64_t i = 0; i < count; ++i) sums[i] += line[i];
      batched = 0;
    };
    for (const Tap<P>& z : slices) {
      for (const Tap<P>& y : rows) {
        batch[batched++] = {z.index * source.height + y.index, z.weight * y.weight};
        if (batched == kBatch) add_batch();
      }
    }
    if (batched) add_batch();
    return sums;
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  Finisher<P>& finisher_;
  Scratch<P> tile_, line_;
  Scratch<double> sums_;
};

}  // namespace roi_ops::cpu
