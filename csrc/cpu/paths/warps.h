// Both passes of quads, a row of cells at a time; the kernels are in simd/warp.h.
//
// They are chosen for up to 4 channels, as in a photo. There, working out a point costs more than
// reading its pixels, so the lanes of a vector hold eight points in place of eight channels.
#pragma once

#include "cpu/paths/finisher.h"
#include "cpu/paths/sweep.h"

namespace roi_ops::cpu {

// The kernels count a pixel's offset in 32 bits.
inline bool has_short_offsets(const Array& map) {
  return 1.0 * map.side[kHeight] * static_cast<double>(map.stride[kHeight]) +
             1.0 * map.side[kWidth] * static_cast<double>(map.stride[kWidth]) <
         INT32_MAX;
}

inline bool has_quads_of_few_channels(const Problem& problem) {
  return has_quads(problem) && problem.crops.channels <= kLanes / 2;
}

inline bool is_warp(const Problem& problem, const Array& map) {
  constexpr int kWidestStencil = 4;
  return has_quads_of_few_channels(problem) && has_short_offsets(map) &&
         std::min(map.side[kHeight], map.side[kWidth]) >= kWidestStencil;
}

// Of `count` samples along a line, at these shares of it.
template <class P>
Warp<P> warp_along(const Quad<P>& quad, const QuadLine<P>& line, const P* shares, int64_t count) {
  Warp<P> warp{};
  warp.line = &line;
  warp.shares = shares;
  warp.count = count;
  warp.filter = quad.filter;
  warp.map_height = quad.height;
  warp.map_width = quad.width;
  warp.weight = 1 / static_cast<P>(quad.samples * quad.samples);
  return warp;
}

// From the pixel under a point to that under the same point a few rows on. It is measured once, in
// the middle, though perspective changes it a little.
template <class P>
int64_t elements_ahead(const Quad<P>& quad, int64_t row_stride, int64_t column_stride) {
  constexpr int kRowsAhead = 5;
  constexpr P kFurthest = 1024;
  const int row = (quad.used.rows.begin + quad.used.rows.end) / 2;
  P y, x, later_y, later_x;
  QuadLine<P>(quad, share_down(quad, row, /*sample=*/0)).position(P(0.5), y, x);
  QuadLine<P>(quad, share_down(quad, row + kRowsAhead, /*sample=*/0))
      .position(P(0.5), later_y, later_x);
  const auto pixels = [=](P step) {
    return static_cast<int64_t>(rint(clamped(step, -kFurthest, kFurthest)));
  };
  return pixels(later_y - y) * row_stride + pixels(later_x - x) * column_stride;
}

template <class P>
int64_t bytes_ahead(const Quad<P>& quad, const Array& map) {
  return elements_ahead(quad, map.stride[kHeight], map.stride[kWidth]) * element_size(map.dtype);
}

// The lines through a row of a quad's cells, one for each sample of a cell.
template <class P>
class WarpLines {
 public:
  // Calls visit(warp), for the points in the columns that the quad uses.
  template <class Visit>
  void for_each(const Quad<P>& quad, int row, int64_t bytes_ahead, Visit visit) {
    const int cells = quad.used.columns.end - quad.used.columns.begin;
    const int count = quad.samples * quad.samples;
    for (int n = 0; n < count; ++n) {
      const QuadLine<P> line(quad, share_down(quad, row, n % quad.samples));
      Warp<P> warp = warp_along(quad, line, shares(quad, n / quad.samples), cells);
      warp.adds = n > 0;
      warp.bytes_ahead = bytes_ahead;
      visit(warp);
    }
  }

 private:
  // Those of one sample of each used cell. Unless they are fitted, all boxes have the same.
  const P* shares(const Quad<P>& quad, int sample) {
    const Span used = quad.used.columns;
    const int cells = used.end - used.begin;
    P* const shares = shares_.get(cells + kWarpBlock);
    if (sample == sample_ && cells == cells_) return shares;
    for (int i = 0; i < cells + kWarpBlock; ++i)  // the spare ones repeat the last
      shares[i] = share_across(quad, used.begin + std::min(i, cells - 1), sample);
    sample_ = sample;
    cells_ = cells;
    return shares;
  }

  Scratch<P> shares_;
  int sample_ = -1, cells_ = 0;
};

template <class P>
class WarpForward {
 public:
  WarpForward(const Problem& problem, const Toolkit<P>& toolkit, const Finisher<P>& finisher)
      : problem_(problem), toolkit_(toolkit), finisher_(finisher) {}

  void write(const Sweep<P>& sweep, const typename Plan<P>::Box& box) {
    const PointBox<P> points = point_box<P>(problem_, box.number, problem_.levels[box.place.level]);
    const Rect used = rect_of(points.quad.used.rows, points.quad.used.columns);
    const int64_t ahead = points.quad.samples > 0
                              ? bytes_ahead(points.quad, problem_.levels[box.place.level].map)
                              : 0;
    const auto write_rows = [&](int64_t, int64_t top, int64_t end) {
      const Rect all{top, end, 0, problem_.crops.side[kWidth]}, cells = intersection(all, used);
      finisher_.write_empty_around(box, all, cells);
      for (int64_t row = cells.top; row < cells.bottom; ++row)
        write_row(box, points, static_cast<int>(row), ahead);
    };
    for_each_in_part(/*items=*/1, problem_.crops.side[kHeight], sweep.part, sweep.parts,
                     write_rows);
  }

 private:
  // Its used columns.
  void write_row(const typename Plan<P>::Box& box, const PointBox<P>& points, int row,
                 int64_t ahead) {
    const Span columns = points.quad.used.columns;
    const int64_t count = columns.end - columns.begin, pitch = count + kWarpBlock;
    P* const lines = lines_.get(problem_.crops.channels * pitch);
    P* const missing = problem_.finish.fills ? missing_.get(pitch) : nullptr;
    if (missing) std::fill_n(missing, pitch, P(0));
    const Array& map = problem_.levels[box.place.level].map;
    const Source source = View::of_entry(map, box.place.image).source();
    bool has_no_nan = true;
    warps_.for_each(points.quad, row, ahead, [&](Warp<P> warp) {
      warp.missing = missing;
      has_no_nan = toolkit_.map.warp(source, warp, lines, pitch);
    });
    if (!has_no_nan) redo_nans(points, box.footprint.rect, source, row, lines, pitch);
    const P samples = static_cast<P>(points.quad.samples * points.quad.samples);
    for (int64_t i = 0; missing && samples > 1 && i < count; ++i) missing[i] /= samples;
    for (int channel = 0; channel < source.channels; ++channel) {
      P* const line = lines + channel * pitch;
      finisher_.finish_line(line, count, channel, missing);
      const View out = View::of_channel(problem_.crops, box.number, channel);
      toolkit_.crops.store_line(line, out.strip(row, columns.begin, count));
    }
  }

  // The kernel lets a NaN through that has no weight, so such cells take the general way.
  void redo_nans(const PointBox<P>& box, const Rect& footprint, const Source& source, int row,
                 P* lines, int64_t pitch) const {
    for (int column = box.quad.used.columns.begin; column < box.quad.used.columns.end; ++column) {
      P* const cell = lines + column - box.quad.used.columns.begin;
      bool has_nan = false;
      for (int channel = 0; channel < source.channels; ++channel)
        has_nan |= cell[channel * pitch] != cell[channel * pitch];
      if (!has_nan) continue;
      P sums[kLanes] = {};
      const auto add = [&](Runs<P> points, int64_t /*first*/, int64_t count) {
        toolkit_.map.sum_points(source, points, count, sums);
      };
      const Rect only_cell = in_row(row, column, column + 1);
      for_each_batch_of_points(problem_, box, /*kept=*/{}, only_cell, footprint, add);
      for (int channel = 0; channel < source.channels; ++channel)
        cell[channel * pitch] = sums[channel];
    }
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  const Finisher<P>& finisher_;
  WarpLines<P> warps_;
  Scratch<P> lines_, missing_;
};

// Adds the gradient of a few rows of up to kWarpBlock samples.
template <class P>
void spread_samples(const QuadSamples<P>& samples, const Rect& some, const View& gradient,
                    const Toolkit<P>& toolkit, const Sink<P>& sink) {
  const int count = static_cast<int>(width_of(some)), channels = sink.pitch;
  const int first_cell = samples.cell_of(some.left), end_cell = samples.cell_of(some.right - 1) + 1;
  P shares[kWarpBlock];
  int cell_in_tile[kWarpBlock];
  for (int i = 0, cell = first_cell, nth = samples.within_cell(some.left); i < count; ++i) {
    shares[i] = share_across(samples.quad, cell, nth);
    cell_in_tile[i] = cell - first_cell;
    if (++nth == samples.quad.samples) ++cell, nth = 0;
  }
  std::fill(shares + count, shares + kWarpBlock, shares[count - 1]);

  P tile[kWarpBlock * kLanes], values[kLanes / 2 * kWarpBlock];
  for (int64_t row = some.top; row < some.bottom; ++row) {
    if (row == some.top || samples.within_cell(row) == 0) {
      load_tile(toolkit.crops, gradient, in_row(samples.cell_of(row), first_cell, end_cell), tile);
      for (int channel = 0; channel < channels; ++channel) {
        for (int i = 0; i < count; ++i)
          values[channel * kWarpBlock + i] = tile[cell_in_tile[i] * kLanes + channel];
      }
    }
    const QuadLine<P> line(samples.quad, samples.down(row));
    toolkit.on_tiles.spread_warp(values, warp_along(samples.quad, line, shares, count), sink);
  }
}

// The sink's pitch is the slice's channels, and its window is as wide as the map.
template <class P>
void spread_quad(const Problem& problem, const Toolkit<P>& toolkit, const PlacedBox& box,
                 const Slice& slice, const Sink<P>& sink) {
  const PointBox<P> points = point_box<P>(problem, box.number, problem.levels[box.place.level]);
  const QuadSamples<P> samples{points.quad};
  const View gradient = slice.of_crops(problem.crops, box.number);
  const auto visit = [&](const Rect& some) {
    spread_samples(samples, some, gradient, toolkit, sink);
  };
  for_cells_that_reach(samples, samples.of_cells(whole(problem.crops)), sink.window,
                       /*most_rows=*/8, /*most_columns=*/kWarpBlock, visit);
}

}  // namespace roi_ops::cpu
