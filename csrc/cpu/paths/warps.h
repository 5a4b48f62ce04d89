// Both passes of quads on few channels, a row of cells at a time; see simd/warp.h.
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
      visit(Warp<P>{&line, shares(quad, n / quad.samples) + columns.begin,
                    columns.end - columns.begin, quad.filter, quad.height, quad.width,
                    1 / static_cast<P>(count), n > 0});
    }
  }

 private:
  // Those of one sample of each cell. They are the same for every box.
  const P* shares(const Quad<P>& quad, int sample) {
    const int count = quad.columns + kWarpBlock;
    P* const shares = shares_.get(count);
    for (int i = 0; i < count && sample != sample_; ++i)
      shares[i] = share_of(quad, i, sample, quad.columns);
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
    const PointBox<P> points = point_box<P>(problem_, box.number, 0);
    const Quad<P>& quad = points.quad;
    const int64_t pitch = divide_up(quad.columns, kWarpBlock) * kWarpBlock;
    const int64_t channels = problem_.crops.channels;
    const Source source = View(problem_.levels[0].map, box.place.image, 0, channels).source();
    const View out(problem_.crops, box.number, 0, channels);
    P* const lines = lines_.get(channels * pitch);
    for_each_in_part(1, quad.rows, sweep.part, sweep.parts, [&](int64_t, int64_t top, int64_t end) {
      for (int row = static_cast<int>(top); row < end; ++row) {
        bool whole = true;
        warps_.for_each(quad, row, {0, quad.columns}, [&](const Warp<P>& warp) {
          whole = toolkit_.map.warp(source, warp, lines, pitch);
        });
        if (!whole) redo_nans(points, box.footprint.rect, source, row, lines, pitch);
        convert_tile(problem_, lines, channels * pitch);
        for (int64_t channel = 0; channel < channels; ++channel) {
          void* const to = View(problem_.crops, box.number, channel, 1).at(row, 0);
          toolkit_.crops.store_line(lines + channel * pitch,
                                    {to, 0, out.column_stride, 1, quad.columns, 0});
        }
      }
    });
  }

 private:
  void redo_nans(const PointBox<P>& box, const Rect& footprint, const Source& source, int row,
                 P* lines, int64_t pitch) const {
    for (int column = 0; column < box.quad.columns; ++column) {
      P* const cell = lines + column;
      bool has_nan = false;
      for (int channel = 0; channel < source.channels; ++channel)
        has_nan |= cell[channel * pitch] != cell[channel * pitch];
      if (!has_nan) continue;
      P sums[kLanes] = {};
      for_each_batch_of_points(box, {row, row + 1, column, column + 1}, footprint,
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
  const PointBox<P> points = point_box<P>(problem, box, 0);
  const auto visit = [&](const Rect& cells) {
    P tile[kWarpBlock * kLanes], values[kLanes / 2 * kWarpBlock];
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      load_tile(toolkit.crops, slice.of_crops(problem.crops, box),
                {row, row + 1, cells.left, cells.right}, tile, 0);
      toolkit.scratch.store_tile(tile, kLanes,
                                 {values, kWarpBlock, 1, slice.channels, width_of(cells), 0});
      warps.for_each(
          points.quad, static_cast<int>(row), columns_of(cells),
          [&](const Warp<P>& warp) { toolkit.on_tiles.spread_warp(values, warp, sink); });
    }
  };
  for_cells_that_reach(points, slice.cells, sink.window, 4, kWarpBlock, visit);
}

}  // namespace roi_ops::cpu
