// The gradient to the boxes that blends whole rows of the map first; see lines.h.
//
// It is chosen for up to 4 channels, which would leave most lanes of a vector empty. The rows'
// weights, and each of their slopes, take one vertical step.
#pragma once

#include "cpu/paths/lines.h"
#include "cpu/plan/plan.h"

namespace roi_ops::cpu {

template <class P>
class LineSlopes {
 public:
  using W = Slopes<P>;
  using Box = typename Plan<W>::Box;

  LineSlopes(const Problem& problem, const Toolkit<P>& toolkit)
      : problem_(problem), toolkit_(toolkit) {}

  // Adds a box's slopes to `sums`, unless another way suits the box better.
  bool try_sum(const Box& box, const BoxTaps<W>& taps, double* sums) {
    const Array& crops = problem_.crops;
    const Rect& footprint = box.footprint.rect;
    if (!has_few_channels(problem_) || !weighs_most_columns(problem_, taps, footprint) ||
        width_of(footprint) > kMaxLineLength) {
      return false;
    }
    for (int64_t channel = 0; channel < crops.channels; ++channel) {
      for_each_stretch_of_cells(taps.rows, whole(crops), line_batch(crops, /*channels_per_line=*/1),
                                [&](const Rect& cells, bool weighs) {
                                  if (weighs) sum_rows(box, taps, channel, cells, sums);
                                });
    }
    return true;
  }

 private:
  void sum_rows(const Box& box, const BoxTaps<W>& taps, int64_t channel, const Rect& cells,
                double* sums) {
    const Array& map = problem_.levels[box.place.level].map;
    const Source plane = View::of_channel(map, box.place.image, channel).source();
    const Rect span = at_least_a_vector(box.footprint.rect, map.side[kWidth]);
    const int64_t count = height_of(cells), length = width_of(span);
    const int pitch = pitch_for(count), line_pitch = pitch_for(length);

    P* tile = scratch_.tile.get(width_of(cells) * pitch);
    const View gradient = View::of_channel(problem_.crops, box.number, channel);
    toolkit_.crops.load_tile(rows_as_lanes(gradient, cells), tile, pitch);
    P* lines = scratch_.lines.get(count * line_pitch);
    P* transposed = scratch_.transposed.get(length * pitch);
    const Source line = line_source(transposed, -span.left * pitch, pitch, count);
    constexpr P W::* kParts[] = {&W::value, &W::low, &W::high, &W::depth_low, &W::depth_high};
    const int part_count = problem_.dims == 3 ? 5 : 3;
    for (int i = 0; i < part_count; ++i) {
      toolkit_.map.blend_rows(plane, part_of(taps.rows, cells, kParts[i]),
                              {0, count, span.left, span.right}, lines, line_pitch,
                              /*bytes_ahead=*/0);
      toolkit_.scratch.load_tile(strip_of_lines(lines, count, length, line_pitch), transposed,
                                 pitch);
      Tap<W> row{};
      row.weight.*kParts[i] = 1;
      for_each_tile(in_row(0, cells.left, cells.right), [&](const Rect& piece) {
        toolkit_.scratch.sum_slopes(line, columns_only(taps, &row), piece,
                                    tile + piece.left * pitch, sums);
      });
    }
  }

  // The rows of `cells`, counted from 0, with one part of their weights.
  Runs<P> part_of(const Runs<W>& rows, const Rect& cells, P W::* part) {
    const int64_t first = rows.starts[cells.top], count = rows.starts[cells.bottom] - first;
    int64_t* starts = starts_.get(height_of(cells) + 1);
    for (int64_t i = 0; i <= height_of(cells); ++i) starts[i] = rows.starts[cells.top + i] - first;
    taps_.resize(count);
    for (int64_t i = 0; i < count; ++i) {
      taps_[i] = {rows.taps[first + i].index, rows.taps[first + i].weight.*part};
    }
    return {starts, taps_.data()};
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  LineScratch<P> scratch_;
  Scratch<int64_t> starts_;
  std::vector<Tap<P>> taps_;
};

}  // namespace roi_ops::cpu
