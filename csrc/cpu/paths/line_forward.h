// The forward pass of sums that blends whole rows of the map first; see lines.h.
//
// It is chosen for up to 4 channels, which would leave most lanes of a vector empty. It also serves
// planar boxes that shrink much, since there it transposes a few lines in place of many rows. In a
// volume whose cells weigh many slices and many rows, it blends the slices before the rows.
#pragma once

#include "cpu/paths/finisher.h"
#include "cpu/paths/lines.h"
#include "cpu/paths/sweep.h"

namespace roi_ops::cpu {

template <class P>
class LineForward {
 public:
  using Box = typename Plan<P>::Box;

  LineForward(const Problem& problem, const Toolkit<P>& toolkit, Finisher<P>& finisher)
      : problem_(problem), toolkit_(toolkit), finisher_(finisher) {}

  // Does the sweep's part of a box, unless another way suits the box better.
  bool try_write(const Sweep<P>& sweep, const Box& box, const BoxTaps<P>& taps) {
    const Rect& footprint = box.footprint.rect;
    if (!is_separable_sum(problem_) || !weighs_most_columns(problem_, taps, footprint))
      return false;
    const Array& map = problem_.levels[box.place.level].map;
    if (width_of(footprint) * channels_per_line(in_memory_order(map)) > kMaxLineLength)
      return false;
    if (has_few_channels(problem_)) {
      write_rows_in_lanes(sweep, box, taps);
      return true;
    }
    // Blending first pays where it leaves far fewer rows to transpose.
    const int64_t rows = whole(problem_.crops).bottom;
    const bool shrinks =
        box.footprint.pixels >= static_cast<float>(kShrink * rows * width_of(footprint));
    // Gathering single pixels costs less than blending many more columns than the cells weigh.
    const bool dense = 2 * width_of(footprint) <= 3 * column_taps(problem_, taps);
    const bool planar = map.stride[kWidth] == 1 && map.channel_stride != 1;
    if (!planar || !shrinks || !dense) return false;
    for_each_slice(problem_, sweep,
                   [&](const Slice& slice) { write_channels_in_lanes(box, taps, slice); });
    return true;
  }

  // The same for a long box, whose depth is not folded into its rows.
  bool try_write_long(const Sweep<P>& sweep, const Box& box, const BoxTaps<P>& taps) {
    constexpr int64_t kMostInASlab = 1 << 22;
    const Array& map = problem_.levels[box.place.level].map;
    const int64_t length = width_of(box.footprint.rect) * channels_per_line(in_memory_order(map));
    const int64_t slab_rows =
        std::min<int64_t>(map.side[kHeight], 2 * kLanes * box.footprint.longest_run);
    if (problem_.dims != 3 || box.footprint.longest_run > kLongestRun || length > kMaxLineLength ||
        slab_rows * length > kMostInASlab)
      return false;
    write_rows_in_lanes(sweep, box, taps);
    return true;
  }

 private:
  static constexpr int64_t kShrink = 6;

  // The horizontal step, over transposed lines.
  void sum_columns(const Source& lines, const BoxTaps<P>& taps, const Rect& cells, P* tile,
                   Destination destination) const {
    const Tap<P> only_row{/*index=*/0, /*weight=*/1};
    toolkit_.scratch.sum(lines, columns_only(taps, &only_row), in_row(0, cells.left, cells.right),
                         static_cast<P>(problem_.fill), tile, destination);
  }

  void write_channels_in_lanes(const Box& box, const BoxTaps<P>& taps, const Slice& slice) {
    const Array& map = problem_.levels[box.place.level].map;
    const View out = slice.of_crops(problem_.crops, box.number);
    const Rect span = at_least_a_vector(box.footprint.rect, map.side[kWidth]);
    const int64_t length = pitch_for(width_of(span)), width = width_of(slice.cells);
    const int pitch = pitch_for(slice.channels);
    const int64_t batch = std::max<int64_t>(1, kTileCells / std::max(length, width));
    for_each_stretch_of_cells(taps.rows, slice.cells, batch, [&](const Rect& cells, bool weighs) {
      if (!weighs) return finisher_.write_empty(box, cells, slice.first, slice.channels);
      const int64_t size = height_of(cells) * length;
      P* lines = scratch_.lines.get(slice.channels * size);
      std::fill_n(lines, slice.channels * size, P(0));  // the spare lanes are transposed too
      for (int64_t channel = 0; channel < slice.channels; ++channel) {
        const View plane = View::of_channel(map, box.place.image, slice.first + channel);
        toolkit_.map.blend_rows(
            plane.source(), taps.rows, {cells.top, cells.bottom, span.left, span.right},
            lines + channel * size, length, plane.channel_stride * plane.element_size);
      }
      P* transposed = scratch_.transposed.get(size * pitch);
      toolkit_.scratch.load_tile(strip_of_lines(lines, slice.channels, size, size), transposed,
                                 pitch);
      P* tile = scratch_.tile.get(area_of(cells) * pitch);
      for (int64_t row = 0; row < height_of(cells); ++row) {
        const int64_t origin = (row * length - span.left) * pitch;
        sum_columns(line_source(transposed, origin, pitch, slice.channels), taps, cells,
                    tile + row * width * pitch, out.no_destination());
      }
      finisher_.finish_tile(box, tile, cells, slice.first, slice.channels);
      store_tile(toolkit_.crops, tile, out, cells);
    });
  }

  void write_rows_in_lanes(const Sweep<P>& sweep, const Box& box, const BoxTaps<P>& taps) {
    const Array& crops = problem_.crops;
    const int64_t together =
        channels_per_line(in_memory_order(problem_.levels[box.place.level].map));
    const int64_t width = crops.side[kWidth];
    // The columns of cells with taps: a pasted mask covers little of its image.
    const int64_t* starts = taps.columns.starts;
    const int64_t left = std::upper_bound(starts, starts + width, starts[0]) - starts - 1;
    const int64_t right = std::lower_bound(starts, starts + width, starts[width]) - starts;
    const auto write_group = [&](int64_t group, int64_t top, int64_t bottom) {
      const int64_t first = group * together;
      const auto write_batch = [&](const Rect& cells, bool weighs) {
        if (!weighs || right - left < width) finisher_.write_empty(box, cells, first, together);
        if (weighs) write_rows(box, taps, first, together, {cells.top, cells.bottom, left, right});
      };
      const int64_t batch = line_batch(crops, together), height = crops.side[kHeight];
      if (!box.footprint.is_long)
        return for_each_stretch_of_cells(taps.rows, {top, bottom, 0, width}, batch, write_batch);
      for (int64_t above = top / height * height; above < bottom; above += height) {
        const auto has_taps = [&](int64_t row) {
          return !taps.depth.of(above / height).empty() && !taps.rows.of(row - above).empty();
        };
        for_each_stretch(std::max(top, above), std::min(bottom, above + height), batch, has_taps,
                         [&](int64_t from, int64_t to, bool weighs) {
                           write_batch({from, to, 0, width}, weighs);
                         });
      }
    };
    for_each_in_part(crops.channels / together, whole(crops).bottom, sweep.part, sweep.parts,
                     write_group);
  }

  // `area` has some rows of one slice of cells. Each row of pixels that those weigh is blended
  // once.
  void blend_slices_then_rows(const Array& map, const Source& volume, const BoxTaps<P>& taps,
                              const Rect& area, P* lines, int pitch) {
    const int64_t slice = area.top / problem_.crops.side[kHeight];
    const int64_t top = area.top % problem_.crops.side[kHeight], bottom = top + height_of(area);
    Span rows{map.side[kHeight], 0};
    for (int64_t i = taps.rows.starts[top]; i < taps.rows.starts[bottom]; ++i)
      rows.include(static_cast<int>(taps.rows.taps[i].index));
    P* const slab = slab_.get(int64_t{rows.end - rows.begin} * pitch);
    Source slices = volume;  // whose rows are one row of each slice
    slices.row_stride = map.stride[kDepth];
    slices.slice_gap = 0;
    for (int row = rows.begin; row < rows.end; ++row) {
      slices.origin = row * map.stride[kHeight];
      toolkit_.map.blend_rows(slices, taps.depth, in_row(slice, area.left, area.right),
                              slab + (row - rows.begin) * pitch, pitch,
                              /*bytes_ahead=*/2 * map.stride[kHeight] * element_size(map.dtype));
    }
    Source blended =
        line_source(slab, /*origin=*/-int64_t{rows.begin} * pitch, /*stride=*/1, /*lines=*/1);
    blended.row_mask = -1;
    blended.row_stride = pitch;
    toolkit_.scratch.blend_rows(blended, taps.rows, {top, bottom, 0, width_of(area)}, lines, pitch,
                                /*bytes_ahead=*/0);
  }

  void write_rows(const Box& box, const BoxTaps<P>& taps, int64_t first_channel, int64_t together,
                  const Rect& cells) {
    const Array& map = problem_.levels[box.place.level].map;
    const Rect span = at_least_a_vector(box.footprint.rect, map.side[kWidth]);
    const int64_t count = height_of(cells), length = width_of(span) * together;
    const int pitch = pitch_for(count), line_pitch = pitch_for(length);

    const int64_t lowest = map.channel_stride < 0 ? together - 1 : 0;  // in memory
    const View plane = View::of_channel(map, box.place.image, first_channel + lowest);
    Source rows = plane.source();
    rows.column_stride /= together;  // so the channels that share a line count as its columns
    // Fetch what the row of cells a few further down will read.
    const int64_t rows_ahead = divide_up(4 * height_of(span), whole(problem_.crops).bottom);
    P* lines = scratch_.lines.get(count * line_pitch);
    const Rect area{cells.top, cells.bottom, span.left * together, span.right * together};
    if (box.footprint.is_long) {
      blend_slices_then_rows(map, rows, taps, area, lines, line_pitch);
    } else {
      toolkit_.map.blend_rows(rows, taps.rows, area, lines, line_pitch,
                              rows_ahead * plane.row_stride * plane.element_size);
    }
    P* transposed = scratch_.transposed.get(length * pitch);
    toolkit_.scratch.load_tile(strip_of_lines(lines, count, length, line_pitch), transposed, pitch);

    P* tile = scratch_.tile.get(width_of(cells) * pitch);
    for (int64_t channel = 0; channel < together; ++channel) {
      const View out = View::of_channel(problem_.crops, box.number, first_channel + channel);
      const Strip strip = rows_as_lanes(out, cells);
      const int64_t bytes_per_cell =
          strip.channel_stride == strip.pixels ? count * out.element_size : 0;
      const Destination destination{static_cast<const char*>(strip.data), bytes_per_cell};
      const int64_t origin = (std::abs(channel - lowest) - span.left * together) * pitch;
      sum_columns(line_source(transposed, origin, together * pitch, count), taps, cells, tile,
                  destination);
      finisher_.finish_rows(box, tile, cells, first_channel + channel);
      toolkit_.crops.store_tile(tile, pitch, strip);
    }
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  Finisher<P>& finisher_;
  LineScratch<P> scratch_;
  Scratch<P> slab_;
};

}  // namespace roi_ops::cpu
