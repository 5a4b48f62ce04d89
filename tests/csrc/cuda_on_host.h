// Stands in for CUDA in csrc/cuda/launch.h, so that a host compiler builds the kernels unchanged.
//
// Blocks run one after another, and a block's threads as fibers that switch only at barriers. That
// checks indexing, barriers and arithmetic; it says nothing about speed or about real races.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

#define ROI_DEVICE inline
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
bool runs_in_reverse();

// Of all launches so far. A GPU would start a block for each.
inline int64_t jobs_launched = 0;

// The block's own heap allocation, filled with NaN bits, so that stale and stray reads show.
void* shared_memory(size_t bytes);

// `line` tells barriers apart. It is negative for those of a warp.
void barrier(int line);

void fail(const char* what);

// Fibers never race, so a plain += would add as well as an atomic. Hence, while a pass that adds
// runs, its sums have a twin that only atomics reach, and the two must end equal.
void* twin_of(void* sum);

}  // namespace cuda_on_host

struct Dimension {
  unsigned x;
};
extern Dimension threadIdx, blockIdx, gridDim;

#define __syncthreads() cuda_on_host::barrier(__LINE__)
#define __syncwarp() cuda_on_host::barrier(-__LINE__)

inline int __ffs(uint32_t bits) { return __builtin_ffs(static_cast<int>(bits)); }
inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int min(int a, int b) { return std::min(a, b); }
inline int atomicAdd(int* to, int value) { return std::exchange(*to, *to + value); }
inline void atomicOr(uint32_t* to, uint32_t bits) { *to |= bits; }
inline void atomicMin(int* to, int value) { *to = std::min(*to, value); }
inline void atomicMax(int* to, int value) { *to = std::max(*to, value); }

namespace roi_ops::cuda {

// Far below a GPU's, so that small tests take the path on which a block runs several jobs.
constexpr int64_t kMaxBlocks = 5;

template <class Vector>
Vector load_vector(const void* from) {
  ROI_DEVICE_ASSERT(reinterpret_cast<uintptr_t>(from) % sizeof(Vector) == 0);
  Vector result;
  memcpy(&result, from, sizeof result);
  return result;
}

template <class T>
T load_global(const T* from) {
  return *from;
}

inline void copy_8_bytes(const void* from, void* to) { memcpy(to, from, 8); }

template <class T, class Vector>
void store_vector(T* to, const Vector& values) {
  ROI_DEVICE_ASSERT(reinterpret_cast<uintptr_t>(to) % alignof(Vector) == 0);
  memcpy(to, &values, sizeof values);
}

template <class P>
void atomic_add(P* to, P amount) {
  *to += amount;
  *static_cast<P*>(cuda_on_host::twin_of(to)) += amount;
}

inline void atomic_add_4(float* to, float a, float b, float c, float d) {
  ROI_DEVICE_ASSERT(reinterpret_cast<uintptr_t>(to) % 16 == 0);
  for (float amount : {a, b, c, d}) atomic_add(to++, amount);
}

// Two cards, so that the two orders of threads also get different launch sizes.
inline Card current_card() {
  return cuda_on_host::runs_in_reverse() ? Card{1, 1 << 24, true} : Card{80, 1 << 12, false};
}

template <class... Arguments>
void launch_grid(void (*function)(Arguments...), int64_t blocks, int threads, Stream,
                 const Arguments&... arguments) {
  cuda_on_host::jobs_launched += std::get<int64_t>(std::make_tuple(arguments...));
  cuda_on_host::run_grid(blocks, threads, [&] { function(arguments...); });
}

}  // namespace roi_ops::cuda
