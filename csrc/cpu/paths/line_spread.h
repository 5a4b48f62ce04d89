// The backward pass of sums by lines: line_forward.h in reverse; see lines.h.
//
// It is chosen for up to 4 channels, which would leave most lanes of a vector empty. Rows of cells
// are first spread along x into lines, and each line is then added to the rows that it weighs.
#pragma once

#include "cpu/paths/visits.h"

namespace roi_ops::cpu {

// Here the sink's pitch is the number of channels that share a line.
template <class P>
class LineSpread {
 public:
  LineSpread(const Problem& problem, const Toolkit<P>& toolkit)
      : problem_(problem), toolkit_(toolkit) {}

  void add(const WindowVisit<P>& visit, const BoxTaps<P>& taps) {
    const Rect& footprint = visit.box.footprint.rect;
    const bool dense = weighs_most_columns(problem_, taps, footprint);
    const int64_t most_rows = line_batch(problem_.crops, visit.sink.pitch);
    for_rows_that_reach(problem_, visit, taps, most_rows, [&](const Rect& cells) {
      const P* const tiles = load_gradient(visit, cells);
      if (dense) return add_lines(tiles, taps, cells, footprint, visit.sink);
      add_single_taps(tiles, taps, cells, visit.sink);
    });
  }

 private:
  // A tile for each channel, whose lanes are the rows of cells.
  const P* load_gradient(const WindowVisit<P>& visit, const Rect& cells) {
    const int pitch = pitch_for(height_of(cells));
    const int64_t size = width_of(cells) * pitch;
    P* const tiles = scratch_.tile.get(size * visit.slice.channels);
    for (int64_t channel = 0; channel < visit.slice.channels; ++channel) {
      const View gradient =
          View::of_channel(problem_.crops, visit.box.number, visit.slice.first + channel);
      toolkit_.crops.load_tile(rows_as_lanes(gradient, cells), tiles + channel * size, pitch);
    }
    return tiles;
  }

  // Calls add(lane, weight, row of the sink) for the taps of some rows of cells.
  template <class Add>
  static void for_each_row_tap(const Runs<P>& rows, const Rect& cells, const Sink<P>& sink,
                               Add add) {
    const Rect& window = sink.window;
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      for (const Tap<P>& tap : rows.of(row)) {
        if (tap.index < window.top || tap.index >= window.bottom) continue;
        P* const sums = sink.data + (tap.index - window.top) * width_of(window) * sink.pitch;
        add(row - cells.top, tap.weight, sums);
      }
    }
  }

  void add_lines(const P* tiles, const BoxTaps<P>& taps, const Rect& cells, const Rect& footprint,
                 const Sink<P>& sink) {
    const Rect span = at_least_a_vector(footprint, sink.window.right);
    const int64_t together = sink.pitch, length = width_of(span) * together;
    const int pitch = pitch_for(height_of(cells)), line_pitch = pitch_for(length);

    P* const transposed = scratch_.transposed.get(length * pitch);
    std::fill_n(transposed, length * pitch, P(0));
    for (int64_t channel = 0; channel < together; ++channel) {
      toolkit_.on_tiles.spread_columns(tiles + channel * width_of(cells) * pitch, pitch,
                                       taps.columns, cells.right, transposed + channel * pitch,
                                       span.left, together * pitch);
    }

    P* const lines = scratch_.lines.get(height_of(cells) * line_pitch);
    toolkit_.scratch.store_tile(transposed, pitch,
                                strip_of_lines(lines, height_of(cells), length, line_pitch));
    for_each_row_tap(taps.rows, cells, sink, [&](int64_t lane, P weight, P* row) {
      toolkit_.on_tiles.add_line(lines + lane * line_pitch, weight, length,
                                 row + span.left * together);
    });
  }

  // For a box that weighs few of the columns in its footprint.
  void add_single_taps(const P* tiles, const BoxTaps<P>& taps, const Rect& cells,
                       const Sink<P>& sink) {
    const int pitch = pitch_for(height_of(cells));
    for_each_row_tap(taps.rows, cells, sink, [&](int64_t lane, P weight, P* row) {
      for (int64_t channel = 0; channel < sink.pitch; ++channel) {
        for (int64_t cell = 0; cell < cells.right; ++cell) {
          const P share = weight * tiles[(channel * cells.right + cell) * pitch + lane];
          for (const Tap<P>& tap : taps.columns.of(cell))
            row[tap.index * sink.pitch + channel] += share * tap.weight;
        }
      }
    });
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  LineScratch<P> scratch_;
};

}  // namespace roi_ops::cpu
