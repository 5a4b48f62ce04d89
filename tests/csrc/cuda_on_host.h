// Stands in for CUDA in csrc/cuda/launch.h, so that a host compiler builds the kernels unchanged.
//
// Blocks run one after another, and a block's threads as fibers that switch only at barriers. That
// checks indexing, barriers and arithmetic; it says nothing about speed or about real races.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>

#define ROI_DEVICE inline
#define ROI_UNROLL
#define ROI_DEVICE_ASSERT(condition) ((condition) ? void() : cuda_on_host::fail(#condition))
#define ROI_GLOBAL(Kernel)
#define ROI_PARAMETER const
#define ROI_SHARED_MEMORY(Type, name) \
  Type& name = *static_cast<Type*>(cuda_on_host::shared_memory(sizeof(Type)))

namespace cuda_on_host {

// Throws std::runtime_error after a failed assertion, or if only some threads reach a barrier.
void run_grid(int64_t blocks, int threads, const std::function<void()>& kernel);

// A missing barrier shows in at least one of the two orders.
void run_threads_in_reverse(bool reverse);

// The block's own heap allocation, filled with NaN bits, so that stale and stray reads show.
void* shared_memory(size_t bytes);

// `line` tells barriers apart.
bool barrier(bool vote, int line);

void fail(const char* what);

}  // namespace cuda_on_host

struct Dimension {
  unsigned x;
};
extern Dimension threadIdx, blockIdx, gridDim;

#define __syncthreads() cuda_on_host::barrier(false, __LINE__)
#define __syncthreads_or(vote) cuda_on_host::barrier(vote, __LINE__)

inline int __ffs(uint32_t bits) { return __builtin_ffs(static_cast<int>(bits)); }
inline void atomicOr(uint32_t* to, uint32_t bits) { *to |= bits; }

template <class P>
void atomicAdd(P* to, P amount) {
  *to += amount;
}

namespace roi_ops::cuda {

// Far below a GPU's, so that small tests take the path on which a block runs several jobs.
constexpr int64_t kMaxBlocks = 5;

struct Bytes16 {
  unsigned char bytes[16];
};

inline Bytes16 load_16_bytes(const void* from) {
  ROI_DEVICE_ASSERT(reinterpret_cast<uintptr_t>(from) % 16 == 0);
  Bytes16 result;
  memcpy(&result, from, sizeof result);
  return result;
}

template <class... Arguments>
void launch_grid(void (*function)(Arguments...), int64_t blocks, int threads, Stream,
                 const Arguments&... arguments) {
  cuda_on_host::run_grid(blocks, threads, [&] { function(arguments...); });
}

}  // namespace roi_ops::cuda
