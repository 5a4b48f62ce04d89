// The CUDA engine as ops on CPU tensors.
#include "cuda/launch.h"
#include "torch/cuda_passes.h"

namespace roi_ops {
namespace {

struct Host {
  cuda::Stream stream = nullptr;

  explicit Host(const Tensor&) {}
};

}  // namespace

STABLE_TORCH_LIBRARY(_roi_ops_cuda_on_host, library) {
  define_passes(library);
  library.def("run_threads_in_reverse(bool reverse) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_cuda_on_host, CPU, library) {
  CudaPasses<Host>::register_in(library);
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_cuda_on_host, CompositeExplicitAutograd, library) {
  library.impl("run_threads_in_reverse", TORCH_BOX(cuda_on_host::run_threads_in_reverse));
}

}  // namespace roi_ops
