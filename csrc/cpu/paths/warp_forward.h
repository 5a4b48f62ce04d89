// The forward pass of quads on few channels, a row of cells at a time; see simd/warp.h.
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
    P *const lines = lines_.get(channels * pitch), *const shares = shares_.get(pitch);
    for_each_in_part(1, quad.rows, sweep.part, sweep.parts, [&](int64_t, int64_t top, int64_t end) {
      for (int row = static_cast<int>(top); row < end; ++row) {
        bool whole = true;
        for (int n = 0; n < quad.samples * quad.samples; ++n) {
          if (n / quad.samples != shares_of_) set_shares(quad, n / quad.samples, shares, pitch);
          const QuadLine<P> line(quad, share_of(quad, row, n % quad.samples, quad.rows));
          const P weight = 1 / static_cast<P>(quad.samples * quad.samples);
          whole = toolkit_.map.warp(
              source,
              {&line, shares, quad.columns, quad.filter.interpolation, quad.width, weight, n > 0},
              lines, pitch);
        }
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
  // They are the same for every box.
  void set_shares(const Quad<P>& quad, int sample, P* shares, int64_t count) {
    for (int i = 0; i < count; ++i) shares[i] = share_of(quad, i, sample, quad.columns);
    shares_of_ = sample;
  }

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
  Scratch<P> lines_, shares_;
  int shares_of_ = -1;  // which sample of each cell
};

}  // namespace roi_ops::cpu
