// The forward pass of photos whose cells are each one pixel: "nearest", and boxes and warps that
// take whole pixels to whole pixels.
//
// It moves a line at a time: a row of one channel, or of all if they alternate in the map and in
// the crops. Where the crops have the map's dtype, it moves the bits.
#pragma once

#include "cpu/paths/lines.h"
#include "cpu/paths/warps.h"
#include "cpu/plan/photo_shape.h"
#include "cpu/plan/picks.h"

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
  static bool copies_pixels(const Axis<P>& axis) {
    if (axis.filter.interpolation == Interpolation::Nearest) return true;
    // Further out, float32 has too few digits for a pixel's centre.
    constexpr P kFar = 1 << 22;
    if (!(fabs(axis.start) < kFar && fabs(axis.limit) < kFar)) return false;
    // A filter that is not stretched weighs one pixel if its centre is that pixel's.
    const P first = axis.start + (axis.step - 1) * P(0.5);
    return filter_width(axis.filter, axis.step) == 1 && axis.step == floor(axis.step) &&
           first == floor(first);
  }

  // -1 for none.
  static int pixel_of(const Axis<P>& axis, int cell) {
    const bool is_nearest = axis.filter.interpolation == Interpolation::Nearest;
    const P pixel = is_nearest ? pixel_at_centre(axis, cell) : floor(filter_centre(axis, cell));
    const P on_map = clamped<P>(pixel, 0, static_cast<P>(axis.length - 1));
    return on_map == pixel || axis.filter.border ? static_cast<int>(on_map) : -1;
  }

  // For each of some cells: the offset of its pixel, or -1.
  static void offsets_along(const Axis<P>& axis, Span cells, int64_t stride,
                            std::vector<int64_t>& offsets) {
    offsets.resize(cells.end);
    for (int cell = cells.begin; cell < cells.end; ++cell) {
      const int pixel = pixel_of(axis, cell);
      offsets[cell] = pixel < 0 ? -1 : pixel * stride;
    }
  }

  // Where the elements of a line lie in a row of the map.
  struct Line {
    int64_t together;  // channels
    int64_t count;
    const int32_t* offsets;
    int64_t stride;      // between all those, or 0 if they are not evenly spaced
    const Picks* picks;  // null if they lie too far apart
  };

  template <class Word>
  Line line_of(const Array& map, Span columns) {
    const Array& crops = problem_.crops;
    const bool alternate = std::abs(map.channel_stride) == 1 && channels_per_line(crops) > 1;
    Line line{};
    line.together = moves_bits_ && alternate ? map.channels : 1;
    line.count = (columns.end - columns.begin) * line.together;
    int32_t* offset = offsets_.get(line.count);
    line.offsets = offset;
    for (int column = columns.begin; column < columns.end; ++column) {
      for (int64_t channel = 0; channel < line.together; ++channel)
        *offset++ = static_cast<int32_t>(along_[kWidth][column] + channel * map.channel_stride);
    }
    const int64_t stride = line.together > 1 ? 1 : map.stride[kWidth];
    const auto is_gap = [=](int32_t one, int32_t next) { return next - one != stride; };
    line.stride =
        std::adjacent_find<const int32_t*>(line.offsets, offset, is_gap) == offset ? stride : 0;
    constexpr int kSize = sizeof(Word);
    if (line.stride == 1 || offset[-1] > INT32_MAX / 16) return line;
    int32_t* const bytes = picks_.offsets(static_cast<int>(line.count) * kSize);
    for (int64_t i = 0; i < line.count * kSize; ++i)
      bytes[i] = line.offsets[i / kSize] * kSize + static_cast<int32_t>(i % kSize);
    line.picks = picks_.make(/*most_vectors=*/std::min(8, kBand / kSize));
    return line;
  }

  template <class Word>
  void write_upright(const PlacedBox& box, const Axis<P>* axes, const Rect& cells) {
    const Array& map = problem_.levels[box.place.level].map;
    offsets_along(axes[kWidth], columns_of(cells), map.stride[kWidth], along_[kWidth]);
    Span columns{kMaxOutputSide, 0};  // those that have a pixel, which are consecutive
    for (int column = columns_of(cells).begin; column < cells.right; ++column) {
      if (along_[kWidth][column] >= 0) columns.include(column);
    }
    if (columns.empty()) return finisher_.write_empty(box, cells, 0, map.channels);
    const Line line = line_of<Word>(map, columns);
    const bool is_volume = problem_.dims == 3;
    const int height = problem_.crops.side[kHeight];
    offsets_along(axes[kHeight], is_volume ? Span{0, height} : rows_of(cells), map.stride[kHeight],
                  along_[kHeight]);
    for (int64_t first = cells.top / height * height; first < cells.bottom; first += height) {
      const int z = is_volume ? pixel_of(axes[kDepth], static_cast<int>(first / height)) : 0;
      const Rect slice = intersection(cells, {first, first + height, cells.left, cells.right});
      const auto has_pixels = [&](int64_t row) {
        return z >= 0 && along_[kHeight][row - first] >= 0;
      };
      const auto write_rows = [&](int64_t top, int64_t bottom, bool copies) {
        const Rect inner{top, bottom, columns.begin, columns.end};
        // Whole rows are quicker to fill than their ends.
        if (!copies || width_of(inner) < width_of(cells))
          finisher_.write_empty(box, {top, bottom, cells.left, cells.right}, 0, map.channels);
        for (int64_t channel = 0; copies && channel < map.channels; channel += line.together) {
          Word* const plane = plane_of<Word>(box, channel) + z * map.stride[kDepth];
          copy_rows(box, channel, plane, &along_[kHeight][top - first], line, inner);
        }
      };
      for_each_stretch(slice.top, slice.bottom, /*limit=*/16, has_pixels, write_rows);
    }
  }

  template <class Word>
  Word* plane_of(const PlacedBox& box, int64_t channel) const {
    const Array& map = problem_.levels[box.place.level].map;
    return reinterpret_cast<Word*>(View::of_channel(map, box.place.image, channel).data);
  }

  // `cells` lie in one slice, and `rows` has the offset of each of their rows in the plane.
  template <class Word>
  void copy_rows(const PlacedBox& box, int64_t channel, Word* plane, const int64_t* rows,
                 const Line& line, const Rect& cells) {
    const View out = View::of_channel(problem_.crops, box.number, channel);
    Strip to = out.strip(cells.top, cells.left, line.count);
    to.pixel_stride /= line.together;
    for (int64_t i = 0; i < height_of(cells); ++i) {
      Word* const row = plane + rows[i];
      Strip pixels = strip_of_elements(row + line.offsets[0], line.count, line.stride);
      if (line.picks || line.stride == 0) {
        Word* const gathered = room_for<Word>(to);
        pixels = strip_of_elements(gathered, line.count, 1);
        if (line.picks) {
          toolkit_.set.bytes.pick(reinterpret_cast<uint8_t*>(row), *line.picks,
                                  reinterpret_cast<uint8_t*>(gathered));
        } else {
          gather(row, line.offsets, line.count, gathered);
        }
      }
      store<Word>(pixels, channel, /*missing=*/nullptr, to);
      to.data = static_cast<char*>(to.data) + out.row_stride * out.element_size;
    }
  }

  // For the pixels of some cells: in the crops themselves, if they need nothing more.
  template <class Word>
  Word* room_for(const Strip& cells) {
    const bool is_final = moves_bits_ && cells.pixel_stride == 1;
    return static_cast<Word*>(is_final ? cells.data : static_cast<void*>(words_.get(cells.pixels)));
  }

  template <class Word>
  static void gather(const Word* from, const int32_t* offsets, int64_t count, Word* to) {
    constexpr int kAtOnce = 8;
    int64_t i = 0;
    for (; i + kAtOnce <= count; i += kAtOnce) {
      for (int lane = 0; lane < kAtOnce; ++lane) to[i + lane] = from[offsets[i + lane]];
    }
    for (; i < count; ++i) to[i] = from[offsets[i]];
  }

  template <class Word>
  void write_quad(const PlacedBox& box, const Quad<P>& quad, const Rect& cells) {
    const Array& map = problem_.levels[box.place.level].map;
    const Source source = View::of_entry(map, box.place.image).source();
    const int64_t count = width_of(cells), ahead = bytes_ahead(quad, map);
    int32_t* const offsets = offsets_.get(count + kWarpBlock);
    P* const missing = problem_.finish.fills && !moves_bits_ ? missing_.get(count) : nullptr;
    for (int row = rows_of(cells).begin; row < cells.bottom; ++row) {
      bool has_all = false;
      warps_.for_each(quad, row, ahead, [&](const Warp<P>& warp) {
        has_all = toolkit_.on_tiles.locate(source, sizeof(Word), warp, offsets);
      });
      for (int64_t i = 0; missing && i < count; ++i) missing[i] = offsets[i] < 0 ? 1 : 0;
      // Those between these have a pixel, unless rounding takes one off an edge that they follow.
      int64_t first = 0, end = count;
      while (first < end && offsets[first] < 0) ++first;
      while (first < end && offsets[end - 1] < 0) --end;
      int32_t any = 0;
      for (int64_t i = first; !has_all && i < end; ++i) any |= offsets[i];
      for (int64_t channel = 0; channel < map.channels; ++channel) {
        const Word* const plane = plane_of<Word>(box, channel);
        const Strip to =
            View::of_channel(problem_.crops, box.number, channel).strip(row, cells.left, count);
        Word* const gathered = room_for<Word>(to);
        if (any < 0 || end - first < count)
          std::fill_n(gathered, count, absent_word<Word>(channel));
        if (any >= 0) gather(plane, offsets + first, end - first, gathered + first);
        for (int64_t i = first; any < 0 && i < end; ++i) {
          if (offsets[i] >= 0) gathered[i] = plane[offsets[i]];
        }
        store<Word>(strip_of_elements(gathered, count, 1), channel, missing, to);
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
    if (pixels.data == cells.data) return;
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
  std::vector<int64_t> along_[3];
  PickPlan picks_;
  Scratch<uint64_t> words_;
  Scratch<P> line_, missing_;
};

}  // namespace roi_ops::cpu
