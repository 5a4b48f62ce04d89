// Function qualifiers that let one source serve host compilers and nvcc.
#pragma once

#if defined(_MSC_VER)
#define ROI_INLINE __forceinline
#define ROI_INLINE_LAMBDA
#else
#define ROI_INLINE inline __attribute__((always_inline))
#define ROI_INLINE_LAMBDA __attribute__((always_inline))
#endif

#if defined(__CUDACC__)
#define ROI_SHARED __host__ __device__ __forceinline__
#else
#define ROI_SHARED ROI_INLINE
#endif

// Stands before a template that device code instantiates with a device-only lambda, or host code
// with a host-only one.
#if defined(__CUDACC__)
#define ROI_TAKES_CALLBACK _Pragma("nv_exec_check_disable")
#else
#define ROI_TAKES_CALLBACK
#endif

#if defined(__CUDA_ARCH__)
#define ROI_UNROLL _Pragma("unroll")
#define ROI_KEEP_ROLLED _Pragma("unroll 1")
#else
#define ROI_UNROLL
#define ROI_KEEP_ROLLED
#endif
