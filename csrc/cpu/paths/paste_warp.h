// Pastes a crop through a matrix, a block of a row's pixels at a time.
#pragma once

#include <array>

#include "cpu/paths/pasted_box.h"
#include "cpu/paths/warps.h"

namespace roi_ops::cpu {

template <class P>
class WarpPaste : BoxToPaste {
 public:
  explicit WarpPaste(const BoxToPaste& given) : BoxToPaste(given) {}

  void run() const {
    const int samples = problem.sampling_ratio;
    const bool has_vectors = suits_the_kernels();
    for_each_row(element_count(window) * samples * samples, [&] {
      return [&](int, int nth) {
        const int y = box.covered[kHeight].begin + nth;
        const Span columns = columns_near_the_crop(y);
        for (int64_t channel = 0; channel < image.channels; channel += kLayerChannels) {
          for (int left = columns.begin; left < columns.end; left += kWarpBlock) {
            const Span block = columns.within({left, left + kWarpBlock});
            if (!has_vectors || !blend_in_vectors(channel, y, block)) blend_each(channel, y, block);
          }
        }
      };
    });
  }

 private:
  // Those that one row needs, so that a thin, slanted crop costs only its own area.
  Span columns_near_the_crop(int row) const {
    Span columns = box.covered[kWidth];
    for (int axis : {kWidth, kHeight}) {
      const double* const m = box.matrix + 3 * (kWidth - axis);
      if (m[0] == 0) continue;
      const auto [low, high] = within_reach(problem, axis);
      const double at_zero = m[1] * row + m[2], half_a_row = fabs(m[1]) / 2;
      const double one = (low - half_a_row - at_zero) / m[0],
                   other = (high + half_a_row - at_zero) / m[0];
      columns =
          columns.within(whole_numbers(fmin(one, other) - 1, fmax(one, other) + 1, kMaxMapSide));
    }
    return columns;
  }

  void blend_each(int64_t channel, int y, Span columns) const {
    const Blend<P> blend(problem.crops, alpha, image, box, channel);
    for (int x = columns.begin; x < columns.end; ++x)
      blend.write(warped_layer<P>(problem, box, blend, y, x), /*total=*/1, 0, y, x);
  }

  bool suits_the_kernels() const {
    const auto [least, most] = std::minmax(picture.side[kHeight], picture.side[kWidth]);
    const bool alpha_suits =
        !alpha.data || (alpha.dtype == Dtype::Float32 && has_short_offsets(alpha));
    return std::is_same_v<P, float> && image.dtype < Dtype::Bool && alpha_suits &&
           (picture.dtype == Dtype::UInt8 || picture.dtype == Dtype::Float32) &&
           has_short_offsets(picture) && least >= 4 && most < 1 << 15;
  }

  // The line of the alpha, and then one for each channel.
  using Lines = float[1 + kLayerChannels][kWarpBlock];

  void sample(const Source& colours, int row, Span columns, Lines& lines) const {
    static constexpr std::array<float, kWarpBlock> kShares = [] {
      std::array<float, kWarpBlock> shares{};
      for (int i = 0; i < kWarpBlock; ++i) shares[i] = static_cast<float>(i) / kWarpBlock;
      return shares;
    }();
    const Source of_alpha = alpha.data ? View::of_entry(alpha, box.number).source() : Source{};
    const int samples = problem.sampling_ratio;
    QuadLine<float> line;
    line.left = {0, 0, 1};
    line.right = {static_cast<float>(box.matrix[3] * kWarpBlock),
                  static_cast<float>(box.matrix[0] * kWarpBlock), 1};
    Warp<float> warp{};
    warp.line = &line;
    warp.shares = kShares.data();
    warp.count = length_of(columns);
    warp.filter = problem.filter;
    warp.map_height = picture.side[kHeight];
    warp.map_width = picture.side[kWidth];
    const auto two_rows_on = [&](int which) {
      return static_cast<int64_t>(clamped<double>(2 * box.matrix[which], -64, 64));
    };
    warp.bytes_ahead = element_size(picture.dtype) * (two_rows_on(4) * colours.row_stride +
                                                      two_rows_on(1) * colours.column_stride);
    warp.weight = 1 / static_cast<float>(samples * samples);
    const auto add = picture.dtype == Dtype::UInt8 ? kernels.add_byte_layers : kernels.add_layers;
    for_each_warped_sample<float>(problem, box, row, columns.begin, [&](float y, float x) {
      line.origin_y = y;
      line.origin_x = x;
      add(colours, of_alpha, warp, lines[0]);
    });
  }

  // It writes nothing if it meets a NaN, which may lie in a pixel that has no weight.
  bool blend_in_vectors(int64_t first, int y, Span columns) const {
    const int count = length_of(columns);
    const int channels =
        static_cast<int>(std::min<int64_t>(image.channels - first, kLayerChannels));
    Lines lines{};
    sample(View(picture, /*entry=*/0, first, channels).source(), y, columns, lines);
    int nans = 0;
    for (int c = 1; picture.dtype == Dtype::Float32 && c <= channels; ++c) {
      for (int i = 0; i < count; ++i) nans |= lines[c][i] != lines[c][i];
    }
    if (nans) return false;
    const TensorKernels<float>& of_image = kernels.single.of[static_cast<int>(image.dtype)];
    for (int c = 0; c < channels; ++c) {
      const Strip pixels =
          View::of_channel(image, box.image, first + c).strip(y, columns.begin, count);
      float values[kWarpBlock];
      of_image.load_line(pixels, values);
      for (int i = 0; i < count; ++i) {
        const float share = lines[0][i], mixed = blended(values[i], lines[1 + c][i], share);
        values[i] = share > 0 ? mixed : values[i];
      }
      of_image.store_line(values, pixels);
    }
    return true;
  }
};

}  // namespace roi_ops::cpu
