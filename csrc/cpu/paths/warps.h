// Both passes of quads, a row of cells at a time; the kernels are in simd/warp.h.
//
// They are chosen for up to 4 channels, as in a photo. There, working out a point costs more than
// reading its pixels, so the lanes of a vector hold eight points in place of eight channels.
#pragma once

#include "cpu/paths/sweep.h"

namespace roi_ops::cpu {

inline bool is_warp(const Problem& problem) {
  const Array& map = problem.levels[0].map;
  const double extent = 1.0 * map.side[kHeight] * static_cast<double>(map.stride[kHeight]) +
                        1.0 * map.side[kWidth] * static_cast<double>(map.stride[kWidth]);
  constexpr int kWidestRead = 8;  // a stencil and its spare pixels
  return problem.traits.form == BoxForm::Corners && map.channels <= kLanes / 2 &&
         problem.level_count == 1 && extent < INT32_MAX &&
         std::min(map.side[kHeight], map.side[kWidth]) >= kWidestRead;
}

// The lines through a row of a quad's cells, one for each sample of a cell.
template <class P>
class WarpLines {
 public:
  // Calls visit(warp), for the points in some columns.
  template <class Visit>
  void for_each(const Quad<P>& quad, int row, Span columns, Visit visit) {
    const int count = quad.samples * quad.samples;
    for (int n = 0; n < count; ++n) {
      const QuadLine<P> line(quad, share_of(quad, row, n % quad.samples, quad.rows));
      Warp<P> warp{};
      warp.line = &line;
      warp.shares = shares(quad, n / quad.samples) + columns.begin;
      warp.count = columns.end - columns.begin;
      warp.filter = quad.filter;
      warp.map_height = quad.height;
      warp.map_width = quad.width;
      warp.weight = 1 / static_cast<P>(count);
      warp.adds = n > 0;
      visit(warp);
    }
  }

 private:
  // Those of one sample of each cell. They are the same for every box.
  const P* shares(const Quad<P>& quad, int sample) {
    const int count = quad.columns + kWarpBlock;
    P* const shares = shares_.get(count);
    if (sample == sample_) return shares;
    for (int i = 0; i < count; ++i) shares[i] = share_of(quad, i, sample, quad.columns);
    sample_ = sample;
    return shares;
  }

  Scratch<P> shares_;
  int sample_ = -1;
};

template <class P>
class WarpForward {
 public:
  WarpForward(const Problem& problem, const Toolkit<P>& toolkit)
      : problem_(problem), toolkit_(toolkit) {}

  void write(const Sweep<P>& sweep, const typename Plan<P>::Box& box) {
    const PointBox<P> points = point_box<P>(problem_, box.number, box.place.level);
    const Quad<P>& quad = points.quad;
    const int64_t pitch = divide_up(quad.columns, kWarpBlock) * kWarpBlock;
    const int64_t channels = problem_.crops.channels;
    const Source source = View::of_entry(problem_.levels[0].map, box.place.image).source();
    const View out = View::of_entry(problem_.crops, box.number);
    P* const lines = lines_.get(channels * pitch);
    for_each_in_part(
        /*items=*/1, quad.rows, sweep.part, sweep.parts, [&](int64_t, int64_t top, int64_t end) {
          for (int row = static_cast<int>(top); row < end; ++row) {
            bool has_no_nan = true;
            warps_.for_each(quad, row, {0, quad.columns}, [&](const Warp<P>& warp) {
              has_no_nan = toolkit_.map.warp(source, warp, lines, pitch);
            });
            if (!has_no_nan) redo_nans(points, box.footprint.rect, source, row, lines, pitch);
            convert_tile(problem_, lines, channels * pitch);
            for (int64_t channel = 0; channel < channels; ++channel) {
              void* const to = View::of_channel(problem_.crops, box.number, channel).at(row, 0);
              toolkit_.crops.store_line(lines + channel * pitch,
                                        strip_of_elements(to, quad.columns, out.column_stride));
            }
          }
        });
  }

 private:
  // The kernel gives up on points near the border, which then take the general way.
  void redo_nans(const PointBox<P>& box, const Rect& footprint, const Source& source, int row,
                 P* lines, int64_t pitch) const {
    for (int column = 0; column < box.quad.columns; ++column) {
      P* const cell = lines + column;
      bool has_nan = false;
      for (int channel = 0; channel < source.channels; ++channel)
        has_nan |= cell[channel * pitch] != cell[channel * pitch];
      if (!has_nan) continue;
      P sums[kLanes] = {};
      for_each_batch_of_points(box, in_row(row, column, column + 1), footprint,
                               [&](const Point<P>* points, int count) {
                                 toolkit_.map.sum_points(source, points, count, sums);
                               });
      for (int channel = 0; channel < source.channels; ++channel)
        cell[channel * pitch] = sums[channel];
    }
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  WarpLines<P> warps_;
  Scratch<P> lines_;
};

// The sink's pitch is the slice's channels, and its window is as wide as the map.
template <class P>
void spread_quad(const Problem& problem, const Toolkit<P>& toolkit, int64_t box, const Slice& slice,
                 const Sink<P>& sink, WarpLines<P>& warps) {
  const PointBox<P> points = point_box<P>(problem, box, /*level=*/0);
  const auto visit = [&](const Rect& cells) {
    P tile[kWarpBlock * kLanes], values[kLanes / 2 * kWarpBlock];
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      load_tile(toolkit.crops, slice.of_crops(problem.crops, box),
                in_row(row, cells.left, cells.right), tile);
      toolkit.scratch.store_tile(
          tile, kLanes, strip_of_lines(values, slice.channels, width_of(cells), kWarpBlock));
      warps.for_each(
          points.quad, static_cast<int>(row), columns_of(cells),
          [&](const Warp<P>& warp) { toolkit.on_tiles.spread_warp(values, warp, sink); });
    }
  };
  for_cells_that_reach(points, slice.cells, sink.window, /*most_rows=*/4,
                       /*most_columns=*/kWarpBlock, visit);
}

}  // namespace roi_ops::cpu
