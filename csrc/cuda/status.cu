#include <cuda_runtime.h>

#include "cuda/engine.h"

namespace roi_ops::cuda {

static __global__ void probe() {}

int status() {
  cudaFuncAttributes attributes;
  const cudaError_t error = cudaFuncGetAttributes(&attributes, probe);
  cudaGetLastError();  // clears it, so that no later launch is blamed
  return static_cast<int>(error);
}

}  // namespace roi_ops::cuda
