// The CUDA engine as ops on CPU tensors. An instruction set of 1 runs the threads in reverse.
#include "cuda/dispatch.h"
#include "cuda/launch.h"

namespace roi_ops {
namespace {

void run_on_host(const Call& call) {
  cuda_on_host::run_threads_in_reverse(call.instruction_set == 1);
  cuda::dispatch(call, nullptr);
}

}  // namespace

STABLE_TORCH_LIBRARY(_roi_ops_cuda_on_host, library) { define_schemas(library); }

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_cuda_on_host, CPU, library) {
  register_kernels<run_on_host>(library);
}

}  // namespace roi_ops
