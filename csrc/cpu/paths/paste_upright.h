// Pastes a crop into an upright box. One that only replaces what it covers is copied, or resized by
// the forward pass. The others are blended pixel by pixel.
#pragma once

#include <array>

#include "cpu/paths/copies.h"
#include "cpu/paths/pasted_box.h"

namespace roi_ops::cpu {

// The taps of each covered pixel along one axis.
template <class P>
class PastedTaps {
 public:
  PastedTaps(const PastedBox& box, int along, Filter filter) : starts_{0} {
    const Axis<P> axis = pasted_axis<P>(box, along, filter);
    for (int cell = 0; cell < length_of(box.covered[along]); ++cell) {
      const Span own = pasted_pixels(axis, cell);
      for (int pixel = own.begin; pixel < own.end; ++pixel) {
        const P weight = pasted_weight(axis, cell, own, pixel);
        if (weight == 0) continue;
        taps_.push_back({pixel, weight});
        pixels.include(pixel);
      }
      starts_.push_back(static_cast<int64_t>(taps_.size()));
    }
  }

  CellTaps<P> of(int cell) const { return Runs<P>{starts_.data(), taps_.data()}.of(cell); }

  Span pixels{kMaxMapSide, 0};  // of all cells

 private:
  std::vector<int64_t> starts_;
  std::vector<Tap<P>> taps_;
};

template <class P>
class UprightPaste : BoxToPaste {
 public:
  explicit UprightPaste(const BoxToPaste& given) : BoxToPaste(given) {}

  void run() const {
    const Dtype from = picture.dtype, to = window.dtype;
    if ((!alpha.data || alpha.dtype == Dtype::Bool) && from == to && copies_pixels())
      return with_word_of(element_size(to), [&](auto word) { copy<decltype(word)>(); });
    if (!alpha.data && suits_the_forward_pass()) return resize();
    if constexpr (std::is_same_v<P, float>) {
      constexpr Dtype kByte = Dtype::UInt8, kFloat = Dtype::Float32;
      if (alpha.data && alpha.dtype == kFloat) {
        if (from == kByte && to == kByte) return blend<Blend<P, uint8_t, float, uint8_t>>();
        if (from == kFloat && to == kByte) return blend<Blend<P, float, float, uint8_t>>();
        if (from == kFloat && to == kFloat) return blend<Blend<P, float, float, float>>();
      }
    }
    blend<Blend<P>>();
  }

 private:
  bool copies_pixels() const {
    for (int axis = 0; axis < 3; ++axis) {
      if (pasted_axis<P>(box, axis, problem.filter).filter.interpolation != Interpolation::Nearest)
        return false;
    }
    return true;
  }

  // For each axis, where the pixel that each cell copies lies in a part of the crops or of alpha.
  std::array<std::vector<int64_t>, 3> offsets_in(const Array& part) const {
    std::array<std::vector<int64_t>, 3> offsets;
    for (int along = 0; part.data && along < 3; ++along) {
      const Axis<P> axis = pasted_axis<P>(box, along, problem.filter);
      offsets[along].resize(window.side[along]);
      for (int cell = 0; cell < window.side[along]; ++cell)
        offsets[along][cell] = static_cast<int>(pixel_at_centre(axis, cell)) * part.stride[along];
    }
    return offsets;
  }

  // Where an alpha of bool is true, or everywhere.
  template <class Word>
  void copy() const {
    const Array mask = part_of(alpha, box.number, box.picture);
    const auto offsets = offsets_in(picture), in_mask = offsets_in(mask);
    const std::vector<int64_t>& columns = offsets[kWidth];
    const int64_t step = window.stride[kWidth], width = window.side[kWidth];
    const bool alternate =
        picture.channel_stride == 1 && window.channel_stride == 1 && step == window.channels;
    const auto is_gap = [=](int64_t one, int64_t next) { return next - one != step; };
    const bool is_dense =
        !mask.data && (alternate || step == 1) &&
        std::adjacent_find(columns.begin(), columns.end(), is_gap) == columns.end();
    const int64_t lines = is_dense && alternate ? 1 : window.channels;
    for_each_row(element_count(window) / 8, [&] {
      return [&](int z, int y) {
        const Word* from =
            static_cast<Word*>(picture.data) + offsets[kDepth][z] + offsets[kHeight][y];
        Word* to = static_cast<Word*>(window.data) + pixel_offset(window, z, y, 0);
        for (int64_t line = 0; line < lines; ++line) {
          const Word* const pixels = from + line * picture.channel_stride;
          Word* const cells = to + line * window.channel_stride;
          if (is_dense) {
            std::copy_n(pixels + columns[0], width * step, cells);
          } else if (!mask.data) {
            pick(pixels, columns.data(), width, cells, step, [](int64_t) { return true; });
          } else {
            const uint8_t* const shown =
                static_cast<uint8_t*>(mask.data) + in_mask[kDepth][z] + in_mask[kHeight][y];
            pick(pixels, columns.data(), width, cells, step,
                 [shown, at = in_mask[kWidth].data()](int64_t x) { return shown[at[x]] != 0; });
          }
        }
      };
    });
  }

  // Its arguments are copies, which no store of bytes can change. It has no branch to mispredict.
  template <class Word, class Shows>
  static void pick(const Word* from, const int64_t* columns, int64_t width, Word* to, int64_t step,
                   Shows shows) {
    for (int64_t x = 0; x < width; ++x) {
      const Word* const chosen = shows(x) ? from + columns[x] : to + x * step;
      to[x * step] = *chosen;
    }
  }

  bool suits_the_forward_pass() const {
    const Dtype from = picture.dtype, to = window.dtype;
    const bool share_their_sums = (from == Dtype::Float64) == (to == Dtype::Float64);
    return from <= Dtype::Bool && to <= Dtype::Bool && share_their_sums &&
           *std::max_element(window.side, window.side + 3) <= kMaxOutputSide;
  }

  // The picture is then the map, and the window is the crop of one box.
  void resize() const {
    Problem resizing = problem;
    P ends[6];
    for (int axis = 3 - problem.dims; axis < 3; ++axis) {
      ends[first_end(problem, axis)] = static_cast<P>(box.ends[axis].low);
      ends[first_end(problem, axis) + problem.dims] = static_cast<P>(box.ends[axis].high);
    }
    resizing.boxes = ends;
    resizing.indices = {};
    resizing.crops = window;
    resizing.levels.first[0].map = picture;
    resizing.batch_size = resizing.level_count = 1;
    resizing.fit = Fit::Stretch;
    resizing.clip = resizing.is_image_list = false;
    if (window.dtype == Dtype::Bool) {
      resizing.conversion = Conversion::Threshold;
      resizing.threshold = 0.5;
      resizing.crops.dtype = Dtype::UInt8;
    }
    forward(resizing, kernels, threads);
  }

  // The picture's rows are blended into a line, and then that line's columns.
  template <class AnyBlend>
  void blend() const {
    const PastedTaps<P> slices(box, kDepth, problem.filter), rows(box, kHeight, problem.filter),
        columns(box, kWidth, problem.filter);
    const int first = columns.pixels.begin, count = std::max(length_of(columns.pixels), 0);
    for_each_row(4 * (element_count(window) + element_count(picture)), [&] {
      return [&, line = std::vector<Layer<P>>(count)](int z, int y) mutable {
        const Array crops = problem.crops, of_alpha = alpha,
                    canvas = image;  // no store changes these
        for (int64_t channel = 0; channel < crops.channels; channel += kLayerChannels) {
          const AnyBlend blend(crops, of_alpha, canvas, box, channel);
          std::fill(line.begin(), line.end(), Layer<P>{});
          for (const Tap<P>& slice : slices.of(z)) {
            for (const Tap<P>& row : rows.of(y)) {
              const int from_z = static_cast<int>(slice.index),
                        from_y = static_cast<int>(row.index);
              const P weight = slice.weight * row.weight;
              for (int x = 0; x < count; ++x)
                line[x].add(blend.read(from_z, from_y, first + x), weight);
            }
          }
          for (int x = 0; x < window.side[kWidth]; ++x) {
            Layer<P> sum{};
            for (const Tap<P>& tap : columns.of(x)) sum.add(line[tap.index - first], tap.weight);
            blend.write(sum, sum.total, box.covered[kDepth].begin + z,
                        box.covered[kHeight].begin + y, box.covered[kWidth].begin + x);
          }
        }
      };
    });
  }
};

}  // namespace roi_ops::cpu
