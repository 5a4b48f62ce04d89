// Moves data between tensors and tiles, converting dtype and layout on the way.
#pragma once

#include "cpu/simd/bundle.h"

namespace roi_ops::cpu::ROI_ISA {

// Covers [0, count), count >= kLanes, with whole vectors; the last may overlap the one before.
template <class Visit>
ROI_INLINE void for_each_vector(int64_t count, Visit visit) {
  for (int64_t i = 0; i < count; i += kLanes) visit(i + kLanes <= count ? i : count - kLanes);
}

template <class T, class P = Sum<T>>
void load_tile(const Strip& strip, P* tile, int pitch) {
  using V = Vec<P>;
  const int64_t channel_stride = strip.channel_stride, pixel_stride = strip.pixel_stride;
  const int64_t channels = strip.channels, pixels = strip.pixels;
  const T* from = static_cast<const T*>(strip.data);
  const int64_t ahead = strip.bytes_ahead;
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
      P square[kLanes * kLanes] = {};
      for_each_vector(pixels, [&](int64_t p) {
        for (int64_t c = 0; c < count; ++c)
          V::load(first + c * channel_stride + p).store(square + c * kLanes);
        V::transpose(square, kLanes, to + p * pitch, pitch);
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
void store_elements(const P* tile, int pitch, const Strip& to) {
  const Strip strip = to;  // a copy, which stores of bytes cannot alias
  for (int64_t c = 0; c < strip.channels; ++c) {
    T* channel = static_cast<T*>(strip.data) + c * strip.channel_stride;
    for (int64_t p = 0; p < strip.pixels; ++p)
      narrow(tile[p * pitch + c], channel[p * strip.pixel_stride]);
  }
}

template <class T, class P = Sum<T>>
void store_tile(const P* tile, int pitch, const Strip& strip) {
  using V = Vec<P>;
  const int64_t channel_stride = strip.channel_stride, pixel_stride = strip.pixel_stride;
  const int64_t channels = strip.channels, pixels = strip.pixels;
  T* to = static_cast<T*>(strip.data);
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
    P square[kLanes * kLanes];
    for_each_vector(pixels, [&](int64_t p) {
      V::transpose(tile + p * pitch, pitch, square, kLanes);
      for (int64_t c = 0; c < channels; ++c) {
        V::load(square + c * kLanes).store(to + c * channel_stride + p);
      }
    });
  } else {
    store_elements<T>(tile, pitch, strip);
  }
}

#if defined(ROI_ISA_AVX2)
inline void stream(const char* from, char* to, int64_t bytes) {
  int64_t done = static_cast<int64_t>((0 - reinterpret_cast<uintptr_t>(to)) % kCacheLine);
  if (done > bytes) done = bytes;
  if ((bytes - done) % kCacheLine) prefetch(to, bytes - 1);  // it is only partly written
  memcpy(to, from, static_cast<size_t>(done));
  for (; done + kCacheLine <= bytes; done += kCacheLine) {
    for (int64_t at = done; at < done + kCacheLine; at += sizeof(__m256i)) {
      _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at),
                          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at)));
    }
  }
  memcpy(to + done, from + done, static_cast<size_t>(bytes - done));
}
inline void end_streams() { _mm_sfence(); }
constexpr auto kStream = stream;
constexpr auto kEndStreams = end_streams;
#else
constexpr auto kStream = nullptr, kEndStreams = nullptr;
#endif

template <class T, class P = Sum<T>>
void load_line(const Strip& strip, P* line) {
  const T* from = static_cast<const T*>(strip.data);
  if (strip.pixel_stride == 1 && strip.pixels >= kLanes) {
    for_each_vector(strip.pixels, [&](int64_t p) { Vec<P>::load(from + p).store(line + p); });
  } else {
    for (int64_t p = 0; p < strip.pixels; ++p) line[p] = widen(from[p * strip.pixel_stride]);
  }
}

template <class P>
void scale(P* tile, int64_t size, int pitch, const P* factors, const P* offsets) {
  using V = Vec<P>;
  for (int lane = 0; lane < pitch; lane += kLanes) {
    const V factor = V::load(factors + lane), offset = V::load(offsets + lane);
    for (int64_t i = lane; i < size; i += pitch)
      V::fma(V::load(tile + i), factor, offset).store(tile + i);
  }
}

template <class T, class P = Sum<T>>
void store_line(const P* line, const Strip& strip) {
  T* to = static_cast<T*>(strip.data);
  if (strip.pixel_stride == 1 && strip.pixels >= kLanes) {
    for_each_vector(strip.pixels, [&](int64_t p) { Vec<P>::load(line + p).store(to + p); });
  } else if (sizeof(T) == 1 && strip.pixels >= kLanes) {  // which are slow to round one by one
    const int64_t stride = strip.pixel_stride;
    for_each_vector(strip.pixels, [&](int64_t p) {
      T rounded[kLanes];
      Vec<P>::load(line + p).store(rounded);
      for (int i = 0; i < kLanes; ++i) to[(p + i) * stride] = rounded[i];
    });
  } else {
    for (int64_t p = 0; p < strip.pixels; ++p) narrow(line[p], to[p * strip.pixel_stride]);
  }
}

template <class T, class P = Sum<T>>
void fill(P value, const Strip& strip) {
  T element;
  narrow(value, element);
  const bool by_pixel = strip.pixel_stride != 1;
  int64_t outer = by_pixel ? strip.pixels : strip.channels;
  int64_t inner = by_pixel ? strip.channels : strip.pixels;
  const int64_t outer_stride = by_pixel ? strip.pixel_stride : strip.channel_stride;
  const int64_t inner_stride = by_pixel ? strip.channel_stride : 1;
  if (outer_stride == inner * inner_stride) {
    inner *= outer;
    outer = 1;
  }
  for (int64_t i = 0; i < outer; ++i) {
    T* to = static_cast<T*>(strip.data) + i * outer_stride;
    if (inner_stride == 1) {
      for (int64_t j = 0; j < inner; ++j) to[j] = element;
    } else {
      for (int64_t j = 0; j < inner; ++j) to[j * inner_stride] = element;
    }
  }
}

}  // namespace roi_ops::cpu::ROI_ISA
