// The forward pass of photos whose cells are each one pixel: "nearest", and boxes and warps that
// take whole pixels to whole pixels.
//
// It moves a row of one channel at a time. Where the crops have the map's dtype, it moves the bits.
#pragma once

#include "cpu/paths/lines.h"
#include "cpu/paths/warps.h"
#include "cpu/plan/photo_shape.h"

namespace roi_ops::cpu {

// Calls visit(word), with an unsigned integer of `size` bytes.
template <class Visit>
void with_word_of(int64_t size, Visit visit) {
  if (size == 1) return visit(uint8_t{});
  if (size == 2) return visit(uint16_t{});
  if (size == 4) return visit(uint32_t{});
  visit(uint64_t{});
}

template <class P>
class Copies {
 public:
  Copies(const Problem& problem, const Toolkit<P>& toolkit, const Finisher<P>& finisher)
      : problem_(problem),
        toolkit_(toolkit),
        finisher_(finisher),
        moves_bits_(finisher.keeps_sums() && problem.crops.dtype == problem.levels[0].map.dtype) {}

  static bool suit(const Problem& problem, const PlacedBox& box, const PhotoShape<P>& shape) {
    const Array& map = problem.levels[box.place.level].map;
    // Many adjacent channels are quicker in the lanes of a vector.
    const bool are_adjacent = map.channel_stride == 1 || problem.crops.channel_stride == 1;
    if ((map.channels >= kLanes && are_adjacent) || !has_short_offsets(map)) return false;
    if (has_quads(problem))
      return shape.quad.filter.interpolation == Interpolation::Nearest && shape.quad.samples == 1;
    return std::all_of(shape.axes + 3 - problem.dims, shape.axes + 3, copies_pixels);
  }

  // `cells` lie within those that the shape uses.
  void write(const PlacedBox& box, const PhotoShape<P>& shape, const Rect& cells) {
    with_word_of(element_size(problem_.levels[0].map.dtype), [&](auto word) {
      using Word = decltype(word);
      if (has_quads(problem_)) return write_quad<Word>(box, shape.quad, cells);
      write_upright<Word>(box, shape.axes, cells);
    });
  }

 private:
  static constexpr int kRowsAtOnce = 4;  // which share the loads of the columns' offsets

  static bool copies_pixels(const Axis<P>& axis) {
    // Further out, float32 has too few digits for a pixel's centre.
    const bool is_whole =
        axis.step == 1 && axis.start == floor(axis.start) && fabs(axis.start) < P(1 << 22);
    return is_whole || axis.filter.interpolation == Interpolation::Nearest;
  }

  // -1 for none.
  static int pixel_of(const Axis<P>& axis, int cell) {
    const bool is_nearest = axis.filter.interpolation == Interpolation::Nearest;
    const P pixel = is_nearest ? pixel_at_centre(axis, cell) : floor(filter_centre(axis, cell));
    const P on_map = clamped<P>(pixel, 0, static_cast<P>(axis.length - 1));
    return on_map == pixel || axis.filter.border ? static_cast<int>(on_map) : -1;
  }

  template <class Word>
  void write_upright(const PlacedBox& box, const Axis<P>* axes, const Rect& cells) {
    const Array& map = problem_.levels[box.place.level].map;
    int32_t* const offsets = offsets_.get(cells.right);
    Span columns{kMaxOutputSide, 0};  // those that have a pixel, which are consecutive
    for (int column = columns_of(cells).begin; column < cells.right; ++column) {
      const int pixel = pixel_of(axes[kWidth], column);
      offsets[column] = pixel * static_cast<int32_t>(map.stride[kWidth]);
      if (pixel >= 0) columns.include(column);
    }
    if (columns.empty()) return finisher_.write_empty(box, cells, 0, map.channels);
    const int height = problem_.crops.side[kHeight];
    int64_t* const rows = rows_.get(height_of(cells));  // of the map
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      const int z = problem_.dims == 3 ? pixel_of(axes[kDepth], static_cast<int>(row / height)) : 0;
      const int y = pixel_of(axes[kHeight], static_cast<int>(row % height));
      rows[row - cells.top] =
          z < 0 || y < 0 ? -1 : z * map.stride[kDepth] + y * map.stride[kHeight];
    }
    const auto has_pixels = [&](int64_t row) { return rows[row - cells.top] >= 0; };
    for_each_stretch(
        cells.top, cells.bottom, /*limit=*/16, has_pixels,
        [&](int64_t top, int64_t bottom, bool copies) {
          const Rect inner{top, copies ? bottom : top, columns.begin, columns.end};
          finisher_.write_empty_around(box, {top, bottom, cells.left, cells.right}, inner);
          for (int64_t channel = 0; copies && channel < map.channels; ++channel)
            copy_rows<Word>(box, channel, rows + (top - cells.top), offsets + columns.begin, inner);
        });
  }

  // From the offsets of each row and each column of `cells` in the map.
  template <class Word>
  void copy_rows(const PlacedBox& box, int64_t channel, const int64_t* rows, const int32_t* columns,
                 const Rect& cells) {
    const Array& map = problem_.levels[box.place.level].map;
    Word* const plane =
        reinterpret_cast<Word*>(View::of_channel(map, box.place.image, channel).data);
    const View out = View::of_channel(problem_.crops, box.number, channel);
    const int64_t count = width_of(cells), height = height_of(cells), stride = map.stride[kWidth];
    const auto is_gap = [=](int32_t one, int32_t next) { return next - one != stride; };
    if (std::adjacent_find(columns, columns + count, is_gap) == columns + count) {
      for (int64_t i = 0; i < height; ++i)
        store<Word>(strip_of_elements(plane + rows[i] + columns[0], count, stride), channel,
                    /*missing=*/nullptr, out.strip(cells.top + i, cells.left, count));
      return;
    }
    Word* const gathered = reinterpret_cast<Word*>(words_.get(kRowsAtOnce * count));
    for (int64_t first = 0; first < height; first += kRowsAtOnce) {
      const Word* from[kRowsAtOnce];
      for (int i = 0; i < kRowsAtOnce; ++i) from[i] = plane + rows[std::min(first + i, height - 1)];
      for (int64_t x = 0; x < count; ++x) {
        const int32_t offset = columns[x];
        for (int i = 0; i < kRowsAtOnce; ++i) gathered[i * count + x] = from[i][offset];
      }
      for (int64_t i = 0; i < kRowsAtOnce && first + i < height; ++i)
        store<Word>(strip_of_elements(gathered + i * count, count, 1), channel, /*missing=*/nullptr,
                    out.strip(cells.top + first + i, cells.left, count));
    }
  }

  template <class Word>
  void write_quad(const PlacedBox& box, const Quad<P>& quad, const Rect& cells) {
    const Array& map = problem_.levels[box.place.level].map;
    const int64_t count = width_of(cells);
    int32_t* const offsets = offsets_.get(count + kWarpBlock);
    Word* const gathered = reinterpret_cast<Word*>(words_.get(count));
    P* const missing = problem_.finish.fills && !moves_bits_ ? missing_.get(count) : nullptr;
    for (int row = rows_of(cells).begin; row < cells.bottom; ++row) {
      warps_.for_each(quad, row, [&](const Warp<P>& warp) {
        toolkit_.on_tiles.locate(View::of_entry(map, box.place.image).source(), warp, offsets);
      });
      for (int64_t i = 0; missing && i < count; ++i) missing[i] = offsets[i] < 0 ? 1 : 0;
      // Those between these have a pixel, unless rounding takes one off an edge that they follow.
      int64_t first = 0, end = count;
      while (first < end && offsets[first] < 0) ++first;
      while (first < end && offsets[end - 1] < 0) --end;
      int32_t any = 0;
      for (int64_t i = first; i < end; ++i) any |= offsets[i];
      for (int64_t channel = 0; channel < map.channels; ++channel) {
        const Word* const plane =
            reinterpret_cast<Word*>(View::of_channel(map, box.place.image, channel).data);
        if (any < 0 || end - first < count)
          std::fill_n(gathered, count, absent_word<Word>(channel));
        if (any >= 0) {
          for (int64_t i = first; i < end; ++i) gathered[i] = plane[offsets[i]];
        } else {
          for (int64_t i = first; i < end; ++i)
            gathered[i] = offsets[i] < 0 ? gathered[i] : plane[offsets[i]];
        }
        const View out = View::of_channel(problem_.crops, box.number, channel);
        store<Word>(strip_of_elements(gathered, count, 1), channel, missing,
                    out.strip(row, cells.left, count));
      }
    }
  }

  // What stands for a pixel beyond the map. Where pixels are converted, the finisher adds the fill.
  template <class Word>
  Word absent_word(int64_t channel) const {
    Word word = 0;
    if (moves_bits_)
      toolkit_.crops.fill(finisher_.empty_value(BoxState::Live, channel),
                          strip_of_elements(&word, 1, 1));
    return word;
  }

  template <class Word>
  void store(const Strip& pixels, int64_t channel, const P* missing, const Strip& cells) {
    const int64_t count = cells.pixels;
    if (moves_bits_) {
      const Word* const from = static_cast<const Word*>(pixels.data);
      Word* const to = static_cast<Word*>(cells.data);
      const int64_t from_stride = pixels.pixel_stride, to_stride = cells.pixel_stride;
      if (from_stride == 1 && to_stride == 1) return void(std::copy_n(from, count, to));
      for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
      return;
    }
    const bool holds_sums = &toolkit_.crops == &toolkit_.scratch && finisher_.keeps_sums();
    if (holds_sums && !missing && cells.pixel_stride == 1)
      return toolkit_.map.load_line(pixels, static_cast<P*>(cells.data));
    P* const line = line_.get(pitch_for(count));
    toolkit_.map.load_line(pixels, line);
    finisher_.finish_line(line, count, channel, missing);
    toolkit_.crops.store_line(line, cells);
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  const Finisher<P>& finisher_;
  const bool moves_bits_;
  WarpLines<P> warps_;
  Scratch<int32_t> offsets_;
  Scratch<int64_t> rows_;
  Scratch<uint64_t> words_;
  Scratch<P> line_, missing_;
};

}  // namespace roi_ops::cpu
