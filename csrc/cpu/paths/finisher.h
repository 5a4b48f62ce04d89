// The last step of every forward path: from sums to what the crops hold.
//
// It fills, normalises and thresholds a tile while that is in the first-level cache, which spares a
// second pass over the crops. It also writes the cells that weigh no pixel.
#pragma once

#include "cpu/plan/boxes.h"
#include "cpu/plan/views.h"

namespace roi_ops::cpu {

template <class P>
class Finisher {
 public:
  Finisher(const Problem& problem, const Toolkit<P>& toolkit)
      : problem_(problem), finish_(problem.finish), toolkit_(toolkit) {}

  // Whether sums are stored as they are, if no weight is missing.
  bool keeps_sums() const { return !finish_.scales && problem_.conversion == Conversion::None; }

  // The lanes of the tile are some channels, from `first` on.
  void finish_tile(const PlacedBox& box, P* tile, const Rect& cells, int64_t first, int64_t count) {
    const int pitch = pitch_for(count);
    if (finish_.fills) {
      for_each_missing(box, cells, [&](int64_t row, int64_t column, P missing) {
        P* const cell = tile + (row * width_of(cells) + column) * pitch;
        for (int64_t c = 0; c < count; ++c)
          cell[c] = with_fill(cell[c], finish_.of<P>(first + c).fill, missing);
      });
    }
    convert(tile, area_of(cells) * pitch, pitch, first, /*channel_step=*/1);
  }

  // The lanes of the tile are the rows of some cells of one channel.
  void finish_rows(const PlacedBox& box, P* tile, const Rect& cells, int64_t channel) {
    const int pitch = pitch_for(height_of(cells));
    if (finish_.fills) {
      const P fill = finish_.of<P>(channel).fill;
      for_each_missing(box, cells, [=](int64_t row, int64_t column, P missing) {
        P& cell = tile[column * pitch + row];
        cell = with_fill(cell, fill, missing);
      });
    }
    convert(tile, width_of(cells) * pitch, kLanes, channel, /*channel_step=*/0);
  }

  // The line has room for whole vectors. `missing` may be null, if nothing is.
  void finish_line(P* line, int64_t count, int64_t channel, const P* missing) const {
    if (finish_.fills && missing) {
      const P fill = finish_.of<P>(channel).fill;
      for (int64_t i = 0; i < count; ++i) line[i] = with_fill(line[i], fill, missing[i]);
    }
    convert(line, count, kLanes, channel, /*channel_step=*/0);
  }

  // Of a cell that weighs no pixel.
  P empty_value(BoxState state, int64_t channel) const {
    if (state == BoxState::NonFinite) return static_cast<P>(problem_.invalid);
    if (state == BoxState::Unused && !has(problem_, kPhotos)) return 0;
    P line[kLanes] = {static_cast<P>(problem_.fill)};
    const P all = 1;
    finish_line(line, /*count=*/1, channel, /*missing=*/&all);
    return line[0];
  }

  void write_empty(const PlacedBox& box, const Rect& cells, int64_t first, int64_t count) const {
    if (height_of(cells) <= 0 || width_of(cells) <= 0) return;
    const View out(problem_.crops, box.number, first, count);
    if (finish_.count <= 1)
      return fill(toolkit_.crops, empty_value(box.place.state, first), out, cells);
    // Channels that alternate are slow to write apart, so then the other rows copy the first.
    const bool alternate = out.channel_stride == 1 && out.column_stride == count;
    const Rect written = alternate ? in_row(cells.top, cells.left, cells.right) : cells;
    for (int64_t channel = first; channel < first + count; ++channel) {
      fill(toolkit_.crops, empty_value(box.place.state, channel),
           View::of_channel(problem_.crops, box.number, channel), written);
    }
    for (int64_t row = written.bottom; row < cells.bottom; ++row) {
      memcpy(out.at(row, cells.left), out.at(cells.top, cells.left),
             static_cast<size_t>(width_of(cells) * count * out.element_size));
    }
  }

  // Every channel of the cells in `all` that are not in `inner`.
  void write_empty_around(const PlacedBox& box, const Rect& all, const Rect& inner) const {
    const auto write = [&](const Rect& cells) {
      write_empty(box, cells, 0, problem_.crops.channels);
    };
    if (height_of(inner) <= 0 || width_of(inner) <= 0) return write(all);
    write({all.top, inner.top, all.left, all.right});
    write({inner.top, inner.bottom, all.left, inner.left});
    write({inner.top, inner.bottom, inner.right, all.right});
    write({inner.bottom, all.bottom, all.left, all.right});
  }

 private:
  void convert(P* tile, int64_t size, int pitch, int64_t channel, int channel_step) const {
    if (finish_.scales) {
      P factors[kTileChannels], offsets[kTileChannels];
      for (int lane = 0; lane < pitch; ++lane) {
        const ChannelFinish<P>& own = finish_.of<P>(channel + lane * channel_step);
        factors[lane] = own.factor;
        offsets[lane] = own.offset;
      }
      toolkit_.on_tiles.scale(tile, size, pitch, factors, offsets);
    }
    if (problem_.conversion == Conversion::None) return;
    const P threshold = static_cast<P>(problem_.threshold);
    for (int64_t i = 0; i < size; ++i) tile[i] = thresholded(tile[i], threshold);
  }

  // Calls visit(row, column, share) at least for the cells that miss some weight. Rows and columns
  // count from the first of `cells`.
  template <class Visit>
  void for_each_missing(const PlacedBox& box, const Rect& cells, Visit visit) {
    if (box.number != measured_box_) measure(box);
    const int height = problem_.crops.side[kHeight];
    const P* const of_columns = missing_[kWidth].data();
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      const auto visit_columns = [&](int64_t from, int64_t to, auto share) {
        for (int64_t column = std::max(from, cells.left); column < std::min(to, cells.right);
             ++column)
          visit(row - cells.top, column - cells.left, share(static_cast<int>(column)));
      };
      if (has_quads(problem_)) {
        visit_columns(cells.left, cells.right, [&](int column) {
          return missing_share(quad_, static_cast<int>(row), column);
        });
        continue;
      }
      const P of_row =
          missing_on_either(missing_[kDepth][row / height], missing_[kHeight][row % height]);
      const auto share = [=](int column) { return missing_on_either(of_row, of_columns[column]); };
      const Span skipped = of_row == 0 ? whole_columns_ : Span{};
      visit_columns(cells.left, skipped.begin, share);
      visit_columns(skipped.end, cells.right, share);
    }
  }

  void measure(const PlacedBox& box) {
    measured_box_ = box.number;
    if (has_quads(problem_)) {
      quad_ = point_box<P>(problem_, box.number, problem_.levels[box.place.level]).quad;
      return;
    }
    for (int which = 0; which < 3; ++which) {
      const Axis<P> axis =
          box_axis<P>(problem_, box.number, problem_.levels[box.place.level], which);
      missing_[which].resize(problem_.crops.side[which]);
      for (int cell = 0; cell < problem_.crops.side[which]; ++cell)
        missing_[which][cell] = missing_share(axis, cell);
    }
    const std::vector<P>& columns = missing_[kWidth];
    const auto first = std::find(columns.begin(), columns.end(), P(0));
    const auto end = std::find_if(first, columns.end(), [](P share) { return share != 0; });
    whole_columns_ = {static_cast<int>(first - columns.begin()),
                      static_cast<int>(end - columns.begin())};
  }

  const Problem& problem_;
  const Finish& finish_;
  const Toolkit<P>& toolkit_;
  int64_t measured_box_ = -1;
  Quad<P> quad_{};
  std::vector<P> missing_[3];  // of an upright box: for each cell along each axis
  Span whole_columns_{};       // some that miss nothing
};

}  // namespace roi_ops::cpu
