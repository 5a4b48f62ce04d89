#include "cpu/instruction_sets.h"

#if defined(ROI_HAS_AVX2) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(ROI_HAS_AVX2)
#include <cpuid.h>
#endif

namespace roi_ops::cpu {

#if defined(ROI_HAS_AVX2)
namespace {

struct Cpuid {
  unsigned a, b, c, d;
};

Cpuid cpuid(unsigned leaf) {
  Cpuid result{};
#if defined(_MSC_VER)
  __cpuidex(reinterpret_cast<int*>(&result), static_cast<int>(leaf), 0);
#else
  __cpuid_count(leaf, 0, result.a, result.b, result.c, result.d);
#endif
  return result;
}

bool system_saves_avx_registers() {
#if defined(_MSC_VER)
  return (_xgetbv(0) & 6) == 6;
#else
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return (low & 6) == 6;
#endif
}

bool runs_avx2() {
  constexpr unsigned kFma = 1u << 12, kXsave = 1u << 27, kAvx = 1u << 28, kF16c = 1u << 29;
  constexpr unsigned kNeeded = kFma | kXsave | kAvx | kF16c, kAvx2Bit = 1u << 5;
  return cpuid(0).a >= 7 && (cpuid(1).c & kNeeded) == kNeeded && (cpuid(7).b & kAvx2Bit) &&
         system_saves_avx_registers();
}

}  // namespace
#endif

const InstructionSet* find_instruction_set(int which) {
#if defined(ROI_HAS_AVX2)
  static const bool has_avx2 = runs_avx2();
  if (which == kAvx2 && has_avx2) return &avx2::kKernels;
#endif
#if defined(ROI_HAS_NEON)
  if (which == kNeon) return &neon::kKernels;  // every 64-bit Arm processor has it
#endif
  return which == kGeneric ? &generic::kKernels : nullptr;
}

int best_instruction_set() {
  return find_instruction_set(kAvx2) ? kAvx2 : find_instruction_set(kNeon) ? kNeon : kGeneric;
}

}  // namespace roi_ops::cpu
