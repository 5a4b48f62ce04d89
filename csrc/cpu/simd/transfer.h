// Moves data between tensors and tiles, converting dtype and layout on the way.
#pragma once

#include "cpu/simd/block.h"

namespace roi_ops::cpu::ROI_ISA {

// Covers [0, count), count >= kLanes, with whole vectors; the last may overlap the one before.
template <class Visit>
ROI_INLINE void for_each_vector(int64_t count, Visit visit) {
  for (int64_t i = 0; i < count; i += kLanes) visit(i + kLanes <= count ? i : count - kLanes);
}

template <class T, class P = Sum<T>>
void load_tile(const Patch& patch, P* tile, int pitch) {
  using V = Vec<P>;
  const int64_t channel_stride = patch.channel_stride, pixel_stride = patch.pixel_stride;
  const int64_t channels = patch.channels, pixels = patch.pixels;
  const T* from = static_cast<const T*>(patch.data);
  const int64_t ahead = patch.bytes_ahead;
  int64_t done = 0;
  if (channel_stride == 1) {
    done = channels / kLanes * kLanes;
    for (int64_t p = 0; p < pixels; ++p) {
      for (int64_t c = 0; c < done; c += kLanes) {
        if (ahead) prefetch(from + p * pixel_stride + c, ahead);
        V::load(from + p * pixel_stride + c).store(tile + p * pitch + c);
      }
    }
  }
  for (; done < channels; done += kLanes) {
    const int64_t count = channels - done < kLanes ? channels - done : kLanes;
    const T* first = from + done * channel_stride;
    P* to = tile + done;
    if (pixel_stride == 1 && pixels >= kLanes) {
      if (count == kLanes) {
        for_each_vector(pixels, [&](int64_t p) {
          const bool new_line = (p * sizeof(T)) % kCacheLine == 0 || p + kLanes == pixels;
          for (int c = 0; ahead && new_line && c < kLanes; ++c)
            prefetch(first + c * channel_stride + p + (p ? kLanes - 1 : 0), ahead);
          V::transpose(first + p, channel_stride, to + p * pitch, pitch);
        });
        continue;
      }
      P block[kLanes * kLanes] = {};
      for_each_vector(pixels, [&](int64_t p) {
        for (int64_t c = 0; c < count; ++c)
          V::load(first + c * channel_stride + p).store(block + c * kLanes);
        V::transpose(block, kLanes, to + p * pitch, pitch);
      });
      continue;
    }
    for (int64_t p = 0; p < pixels; ++p, to += pitch) {
      if (pixel_stride == 0 && p > 0) {  // the gradient of a sum
        V::load(tile + done).store(to);
        continue;
      }
      V::all(0).store(to);
      for (int64_t c = 0; c < count; ++c)
        to[c] = widen(first[c * channel_stride + p * pixel_stride]);
    }
  }
}

template <class T, class P>
void store_elements(const P* tile, int pitch, const Patch& to) {
  const Patch patch = to;  // a copy, which stores of bytes cannot alias
  for (int64_t c = 0; c < patch.channels; ++c) {
    T* channel = static_cast<T*>(patch.data) + c * patch.channel_stride;
    for (int64_t p = 0; p < patch.pixels; ++p)
      narrow(tile[p * pitch + c], channel[p * patch.pixel_stride]);
  }
}

template <class T, class P = Sum<T>>
void store_tile(const P* tile, int pitch, const Patch& patch) {
  using V = Vec<P>;
  const int64_t channel_stride = patch.channel_stride, pixel_stride = patch.pixel_stride;
  const int64_t channels = patch.channels, pixels = patch.pixels;
  T* to = static_cast<T*>(patch.data);
  if (channel_stride == 1 && channels >= kLanes) {
    for (int64_t p = 0; p < pixels; ++p) {
      for_each_vector(channels, [&](int64_t c) {
        V::load(tile + p * pitch + c).store(to + p * pixel_stride + c);
      });
    }
  } else if (pixel_stride == 1 && pixels >= kLanes && channels >= kLanes) {
    for_each_vector(channels, [&](int64_t c) {
      for_each_vector(pixels, [&](int64_t p) {
        V::transpose(tile + p * pitch + c, pitch, to + c * channel_stride + p, channel_stride);
      });
    });
  } else if (pixel_stride == 1 && pixels >= kLanes) {
    P block[kLanes * kLanes];
    for_each_vector(pixels, [&](int64_t p) {
      V::transpose(tile + p * pitch, pitch, block, kLanes);
      for (int64_t c = 0; c < channels; ++c) {
        V::load(block + c * kLanes).store(to + c * channel_stride + p);
      }
    });
  } else {
    store_elements<T>(tile, pitch, patch);
  }
}

template <class T, class P = Sum<T>>
void store_line(const P* line, const Patch& patch) {
  T* to = static_cast<T*>(patch.data);
  if (patch.pixel_stride == 1 && patch.pixels >= kLanes) {
    for_each_vector(patch.pixels, [&](int64_t p) { Vec<P>::load(line + p).store(to + p); });
  } else {
    for (int64_t p = 0; p < patch.pixels; ++p) narrow(line[p], to[p * patch.pixel_stride]);
  }
}

template <class T, class P = Sum<T>>
void fill(P value, const Patch& patch) {
  T element;
  narrow(value, element);
  const bool by_pixel = patch.pixel_stride != 1;
  int64_t outer = by_pixel ? patch.pixels : patch.channels;
  int64_t inner = by_pixel ? patch.channels : patch.pixels;
  const int64_t outer_stride = by_pixel ? patch.pixel_stride : patch.channel_stride;
  const int64_t inner_stride = by_pixel ? patch.channel_stride : 1;
  if (outer_stride == inner * inner_stride) {
    inner *= outer;
    outer = 1;
  }
  for (int64_t i = 0; i < outer; ++i) {
    T* to = static_cast<T*>(patch.data) + i * outer_stride;
    if (inner_stride == 1) {
      for (int64_t j = 0; j < inner; ++j) to[j] = element;
    } else {
      for (int64_t j = 0; j < inner; ++j) to[j * inner_stride] = element;
    }
  }
}

}  // namespace roi_ops::cpu::ROI_ISA
