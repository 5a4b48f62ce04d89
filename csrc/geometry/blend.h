// How a paste reads a crop with its alpha, and blends that into one pixel of an image.
#pragma once

#include <type_traits>

#include "geometry/paste.h"

namespace roi_ops {

constexpr int kLayerChannels = 4;

// Stands for an element whose dtype is looked up at each access.
struct AnyElement;

ROI_TAKES_CALLBACK
template <class T, class Visit>
ROI_SHARED void with_elements(const Array& array, Visit&& visit) {
  void* const data = array.data;
  if constexpr (!std::is_same_v<T, AnyElement>) {
    visit(static_cast<T*>(data));
  } else {
    switch (array.dtype) {
      case Dtype::Float32: return visit(static_cast<float*>(data));
      case Dtype::Float64: return visit(static_cast<double*>(data));
      case Dtype::Float16: return visit(static_cast<Half*>(data));
      case Dtype::BFloat16: return visit(static_cast<BFloat16*>(data));
      case Dtype::UInt8: return visit(static_cast<uint8_t*>(data));
      case Dtype::Int16: return visit(static_cast<int16_t*>(data));
      case Dtype::UInt16: return visit(static_cast<uint16_t*>(data));
      case Dtype::Bool: return visit(static_cast<Bool*>(data));
      case Dtype::Int32: return visit(static_cast<int32_t*>(data));
      case Dtype::Int64: return visit(static_cast<int64_t*>(data));
      case Dtype::Int8: return visit(static_cast<int8_t*>(data));
      case Dtype::UInt32: return visit(static_cast<uint32_t*>(data));
    }
  }
}

template <class P, class T>
ROI_SHARED P as_number(T element) {
  if constexpr (std::is_class_v<T>) {
    return widen(element);
  } else {
    return static_cast<P>(element);
  }
}

// Integers are rounded and saturated.
template <class P, class T>
ROI_SHARED void store_number(P value, T& to) {
  if constexpr (std::is_same_v<T, Bool>) {
    to.bits = value >= P(0.5);
  } else if constexpr (std::is_class_v<T>) {
    narrow(static_cast<float>(value), to);
  } else if constexpr (std::is_floating_point_v<T>) {
    to = static_cast<T>(value);
  } else {
    constexpr T kHigh = kLargest<T>,
                kLow = std::is_signed_v<T> ? -static_cast<int64_t>(kHigh) - 1 : 0;
    if constexpr (sizeof(P) == sizeof(float) && sizeof(T) <= 2) {
      to = static_cast<T>(saturated(value, kLow, kHigh));
    } else if constexpr (sizeof(P) == sizeof(double)) {
      const P whole = value == value ? rint(fmax(value, static_cast<P>(kLow))) : 0;
      to = whole >= static_cast<P>(kHigh) ? kHigh : static_cast<T>(whole);
    }
  }
}

// Whether a share is 1 but for rounding, or more.
template <class P>
ROI_SHARED bool replaces(P share) {
  return share > 1 - (sizeof(P) == sizeof(float) ? P(4e-6) : P(1e-13));
}

// For a share above 0. `over` is a colour times its alpha.
template <class P>
ROI_SHARED P blended(P under, P over, P share) {
  const P alone = over / share, mixed = under * (1 - share) + over;
  return replaces(share) ? alone : mixed;
}

// A weighted sum of some channels of a crop.
template <class P>
struct Layer {
  P colours[kLayerChannels];  // times alpha
  P share;                    // alpha
  P total;                    // of the weights
  int64_t last_pixel;         // where it lies in the crops

  ROI_SHARED void add(const Layer& other, P weight) {
    ROI_UNROLL
    for (int i = 0; i < kLayerChannels; ++i) colours[i] += weight * other.colours[i];
    share += weight * other.share;
    total += weight * other.total;
    last_pixel = other.last_pixel;
  }
};

// One box and one layer's channels. Without an alpha, its `data` is null.
template <class P, class Colour = AnyElement, class Alpha = AnyElement, class Pixel = AnyElement>
class Blend {
 public:
  ROI_SHARED Blend(const Array& crops, const Array& alpha, const Array& image, const PastedBox& box,
                   int64_t channel)
      : crops_(crops),
        alpha_(alpha),
        image_(image),
        crop_start_(start_of_picture(crops, box) + channel * crops.channel_stride),
        alpha_start_(start_of_picture(alpha, box)),
        image_start_(box.image * image.count_stride + channel * image.channel_stride),
        channels_(static_cast<int>(clamped<int64_t>(crops.channels - channel, 1, kLayerChannels))) {
  }

  // A pixel of the picture. What lies under an alpha of 0 stays out, even NaN.
  ROI_SHARED Layer<P> read(int z, int y, int x) const {
    Layer<P> layer{{}, /*share=*/1, /*total=*/1, crop_start_ + pixel_offset(crops_, z, y, x)};
    if (alpha_.data) {
      with_elements<Alpha>(alpha_, [&](const auto* data) ROI_INLINE_LAMBDA {
        layer.share = as_number<P>(data[alpha_start_ + pixel_offset(alpha_, z, y, x)]);
      });
    }
    if (layer.share == 0) return layer;
    with_elements<Colour>(crops_, [&](const auto* data) ROI_INLINE_LAMBDA {
      ROI_UNROLL
      for (int i = 0; i < kLayerChannels; ++i) {
        const int channel = i < channels_ ? i : 0;
        layer.colours[i] = as_number<P>(data[layer.last_pixel + channel * crops_.channel_stride]);
      }
    });
    ROI_UNROLL
    for (int i = 0; i < kLayerChannels; ++i) layer.colours[i] *= layer.share;
    return layer;
  }

  // Into a pixel of the image. `total` is the weight that a whole share has.
  ROI_SHARED void write(const Layer<P>& layer, P total, int z, int y, int x) const {
    const P scale = 1 / total, share = layer.share * scale;
    if (!(share > 0)) return;
    const int64_t at = image_start_ + pixel_offset(image_, z, y, x);
    if constexpr (sizeof(P) == sizeof(double)) {
      const bool are_labels = crops_.dtype == Dtype::Int64 && image_.dtype == Dtype::Int64;
      if (are_labels && replaces(share)) return copy_labels(layer.last_pixel, at);
    }
    P values[kLayerChannels] = {};
    with_elements<Pixel>(image_, [&](const auto* data) ROI_INLINE_LAMBDA {
      ROI_UNROLL
      for (int i = 0; i < kLayerChannels; ++i)
        values[i] = as_number<P>(data[at + (i < channels_ ? i : 0) * image_.channel_stride]);
    });
    ROI_UNROLL
    for (int i = 0; i < kLayerChannels; ++i)
      values[i] = blended(values[i], layer.colours[i] * scale, share);
    with_elements<Pixel>(image_, [&](auto* data) ROI_INLINE_LAMBDA {
      ROI_UNROLL
      for (int i = 0; i < kLayerChannels; ++i) {
        if (i < channels_) store_number(values[i], data[at + i * image_.channel_stride]);
      }
    });
  }

 private:
  static ROI_SHARED int64_t start_of_picture(const Array& array, const PastedBox& box) {
    return box.number * array.count_stride +
           pixel_offset(array, 0, box.picture[kHeight].begin, box.picture[kWidth].begin);
  }

  // They have more digits than a double. Each pixel of the image weighs one of them.
  ROI_SHARED void copy_labels(int64_t from, int64_t to) const {
    ROI_KEEP_ROLLED
    for (int i = 0; i < channels_; ++i) {
      static_cast<int64_t*>(image_.data)[to + i * image_.channel_stride] =
          static_cast<const int64_t*>(crops_.data)[from + i * crops_.channel_stride];
    }
  }

  const Array &crops_, &alpha_, &image_;
  const int64_t crop_start_, alpha_start_, image_start_;
  const int channels_;
};

// For one pixel under a warp. Beyond the crop lie zeros, so a whole share has a weight of 1.
template <class P, class AnyBlend>
ROI_SHARED Layer<P> warped_layer(const Problem& problem, const PastedBox& box,
                                 const AnyBlend& blend, int row, int column) {
  Layer<P> sum{};
  const P share = 1 / static_cast<P>(problem.sampling_ratio * problem.sampling_ratio);
  for_each_warped_sample<P>(problem, box, row, column, [&](P v, P u) {
    for_each_tap(problem.filter, v, problem.crops.side[kHeight], [&](int y, P down) {
      for_each_tap(problem.filter, u, problem.crops.side[kWidth],
                   [&](int x, P across) { sum.add(blend.read(0, y, x), share * down * across); });
    });
  });
  return sum;
}

}  // namespace roi_ops
