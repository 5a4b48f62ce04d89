// All that the kernels need of CUDA. tests/csrc/cuda_on_host.h provides the same on the host.
//
// A kernel is a struct with the type of its sums (P), its row of tuning.h (kBlock), its shared
// memory (Shared), and run(problem, shared, job).
#pragma once

#include "cuda/engine.h"
#include "cuda/tuning.h"

#if !defined(__CUDACC__)
#include "cuda_on_host.h"
#else
#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <type_traits>

// Bad indices must stop the kernel in release builds too.
#undef NDEBUG
#include <assert.h>

#define ROI_DEVICE __device__ __forceinline__
#define ROI_DEVICE_ASSERT(condition) assert(condition)
#define ROI_GLOBAL(Kernel) \
  __global__ __launch_bounds__(Kernel::kBlock.threads, kResidentBlocks<Kernel>)
#define ROI_SHARED_MEMORY(Type, name) __shared__ Type name

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define ROI_PARAMETER const
#else
#define ROI_PARAMETER const __grid_constant__
#endif

namespace roi_ops::cuda {

constexpr int64_t kMaxBlocks = 0x7fffffff;

// One load of 4, 8 or 16 aligned bytes.
template <class Vector>
ROI_DEVICE Vector load_vector(const void* from) {
  using Bits = std::conditional_t<sizeof(Vector) == 16, uint4,
                                  std::conditional_t<sizeof(Vector) == 8, uint2, uint32_t>>;
  static_assert(sizeof(Bits) == sizeof(Vector));
  return same_bits<Vector>(__ldg(static_cast<const Bits*>(from)));
}

// Tells the compiler that no store of the kernel changes it, so that loads may pass stores.
template <class T>
ROI_DEVICE T load_global(const T* from) {
  if constexpr (std::is_class_v<T>) {
    return {__ldg(&from->bits)};
  } else {
    return __ldg(from);
  }
}

// A byte that was loaded into a whole register, from which a card converts it faster.
struct LoadedByte {
  uint32_t value;
  friend ROI_DEVICE float widen(LoadedByte byte) { return static_cast<float>(byte.value); }
};

ROI_DEVICE LoadedByte load_global(const uint8_t* from) {
  LoadedByte byte;
  asm volatile("ld.global.nc.u8 %0, [%1];" : "=r"(byte.value) : "l"(from));
  return byte;
}

// Of any types, and aligned. memcpy would not know that, and would copy single bytes.
ROI_DEVICE void copy_8_bytes(const void* from, void* to) {
  *static_cast<uint64_t*>(to) = *static_cast<const uint64_t*>(from);
}

// In 16-byte stores, or one smaller.
template <class T, class Vector>
ROI_DEVICE void store_vector(T* to, const Vector& values) {
  if constexpr (sizeof values % 16 == 0) {
    uint4 parts[sizeof values / 16];
    memcpy(parts, &values, sizeof values);
    ROI_UNROLL
    for (size_t i = 0; i < sizeof values / 16; ++i) reinterpret_cast<uint4*>(to)[i] = parts[i];
  } else {
    *reinterpret_cast<Vector*>(to) = values;
  }
}

template <class P>
ROI_DEVICE void atomic_add(P* to, P amount) {
  __builtin_assume(__isGlobal(to));
  atomicAdd(to, amount);
}

// To 16 aligned bytes.
ROI_DEVICE void atomic_add_4(float* to, float a, float b, float c, float d) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
  __builtin_assume(__isGlobal(to));
  atomicAdd(reinterpret_cast<float4*>(to), make_float4(a, b, c, d));
#else
  atomic_add(to, a), atomic_add(to + 1, b), atomic_add(to + 2, c), atomic_add(to + 3, d);
#endif
}

// If a query fails, so does the launch that follows.
inline Card current_card() {
  int device = 0, multiprocessors = 1, l2_bytes = 0, major = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, device);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  return {multiprocessors, l2_bytes, major >= 9};
}

template <class... Arguments>
void launch_grid(void (*function)(Arguments...), int64_t blocks, int threads, Stream stream,
                 const Arguments&... arguments) {
  function<<<static_cast<unsigned>(blocks), threads, 0, static_cast<cudaStream_t>(stream)>>>(
      arguments...);
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string("roi_ops: CUDA launch failed: ") +
                           cudaGetErrorString(error));
}

}  // namespace roi_ops::cuda
#endif

namespace roi_ops::cuda {

template <class Kernel>
constexpr int kResidentBlocks = resident_blocks<typename Kernel::P>(Kernel::kBlock);

template <class Kernel>
ROI_GLOBAL(Kernel)
void run_jobs(ROI_PARAMETER Problem problem, ROI_PARAMETER Kernel kernel, int64_t jobs) {
  ROI_SHARED_MEMORY(typename Kernel::Shared, shared);
  for (int64_t job = blockIdx.x; job < jobs; job += gridDim.x) {
    if (job != blockIdx.x) __syncthreads();
    kernel.run(problem, shared, job);
  }
}

template <class Kernel>
void launch(const Problem& problem, const Kernel& kernel, int64_t jobs, Stream stream,
            int threads = Kernel::kBlock.threads) {
  static_assert(sizeof(typename Kernel::Shared) <= 48 << 10,
                "more shared memory than every card has");
  static_assert(sizeof problem + sizeof kernel + sizeof jobs <= 4096, "too many parameters");
  if (jobs == 0) return;
  launch_grid(run_jobs<Kernel>, std::min(jobs, kMaxBlocks), threads, stream, problem, kernel, jobs);
}

}  // namespace roi_ops::cuda
