// Element types and their conversions to and from the type that sums are taken in.
#pragma once

#include <cstdint>
#include <cstring>

#include "numbers.h"
#include "portability.h"

namespace roi_ops {

// Bool tensors are written as UInt8. Those after Bool serve only indices and pastes.
enum class Dtype {
  Float32,
  Float64,
  Float16,
  BFloat16,
  UInt8,
  Int16,
  UInt16,
  Bool,
  Int32,
  Int64,
  Int8,
  UInt32
};

// True may be any byte but 0: Pillow stores 255.
struct Bool {
  uint8_t bits;
};

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// Everything below is static: sources built for a wider instruction set include this file, and the
// linker must not hand their copy to other callers.

static ROI_SHARED bool is_floating(Dtype dtype) { return dtype < Dtype::UInt8; }

static ROI_SHARED int64_t element_size(Dtype dtype) {
  if (dtype == Dtype::Float64 || dtype == Dtype::Int64) return 8;
  if (dtype == Dtype::Float32 || dtype == Dtype::Int32 || dtype == Dtype::UInt32) return 4;
  return dtype == Dtype::UInt8 || dtype == Dtype::Int8 || dtype == Dtype::Bool ? 1 : 2;
}

template <class To, class From>
static ROI_SHARED To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

static ROI_SHARED float widen(float x) { return x; }
static ROI_SHARED double widen(double x) { return x; }
static ROI_SHARED float widen(uint8_t x) { return x; }
static ROI_SHARED float widen(Bool x) { return x.bits != 0; }
static ROI_SHARED float widen(int16_t x) { return x; }
static ROI_SHARED float widen(uint16_t x) { return x; }
static ROI_SHARED float widen(BFloat16 x) { return same_bits<float>(uint32_t{x.bits} << 16); }

static ROI_SHARED float widen(Half x) {
#if defined(__CUDA_ARCH__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  const uint32_t magnitude = x.bits & 0x7fffu;
  uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00u ? 0x70000000u : 0x38000000u);
  if (magnitude < 0x400u) bits = same_bits<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  return same_bits<float>(bits | (x.bits & 0x8000u) << 16);
#endif
}

static ROI_SHARED void narrow(float x, float& to) { to = x; }
static ROI_SHARED void narrow(double x, double& to) { to = x; }

// To the nearest integer in [low, high], ties to even. NaN gives 0.
static ROI_SHARED int saturated(float x, float low, float high) {
  constexpr float kNoFraction = 0x1.8p23f;  // adding it rounds, with no call to the library
  const float within = x > low ? (x < high ? x : high) : x == x ? low : 0;
  return static_cast<int>(within + kNoFraction - kNoFraction);
}

static ROI_SHARED void narrow(float x, uint8_t& to) {
  to = static_cast<uint8_t>(saturated(x, 0, 255));
}
static ROI_SHARED void narrow(float x, int16_t& to) {
  to = static_cast<int16_t>(saturated(x, -32768, 32767));
}
static ROI_SHARED void narrow(float x, uint16_t& to) {
  to = static_cast<uint16_t>(saturated(x, 0, 65535));
}

// Float64 sums meet bytes only as the 0 and 1 of Conversion::Threshold.
static ROI_SHARED void narrow(double x, uint8_t& to) { to = x >= 1; }

static ROI_SHARED void narrow(float x, BFloat16& to) {
  const uint32_t bits = same_bits<uint32_t>(x);
  to.bits = static_cast<uint16_t>(x != x ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
}

static ROI_SHARED void narrow(float x, Half& to) {
#if defined(__CUDA_ARCH__)
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
#else
  const uint32_t bits = same_bits<uint32_t>(x), magnitude = bits & 0x7fffffffu;
  uint32_t half;
  if (magnitude >= 0x47800000u) {
    half = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
  } else if (magnitude < 0x38800000u) {
    // Floats in [0.5, 1) are spaced like subnormal halves, so this addition does the rounding.
    half = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5f) - 0x3f000000u;
  } else {
    half = (magnitude - 0x38000000u + 0xfffu + (magnitude >> 13 & 1)) >> 13;
  }
  to.bits = static_cast<uint16_t>(half | (bits >> 16 & 0x8000u));
#endif
}

}  // namespace roi_ops
