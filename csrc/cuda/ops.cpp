// Gives the native ops their CUDA kernels.
#include <torch/csrc/stable/accelerator.h>

#include "cuda/dispatch.h"

namespace roi_ops {
namespace {

using torch::stable::accelerator::DeviceGuard;

void run_on_gpu(const Call& call) {
  const DeviceGuard guard(call.device_index);
  cuda::Stream stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(call.device_index, &stream));
  cuda::dispatch(call, stream);
}

int64_t cuda_status(int64_t device_index) {
  const DeviceGuard guard(static_cast<int32_t>(device_index));
  return cuda::status();
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(_roi_ops_native, library) {
  library.def("cuda_status(int device_index) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CUDA, library) { register_kernels<run_on_gpu>(library); }

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CompositeExplicitAutograd, library) {
  library.impl("cuda_status", TORCH_BOX(cuda_status));
}

}  // namespace roi_ops
