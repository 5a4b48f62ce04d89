// Gives the native ops their CUDA kernels.
#include "torch/cuda_passes.h"

namespace roi_ops {
namespace {

// Selects a GPU while it lives. torch's guard for any accelerator would select a device of another
// kind once a program has registered a back end of its own.
class DeviceGuard {
 public:
  explicit DeviceGuard(int32_t index) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_create_cuda_guard(index, &handle_));
  }
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard() { aoti_torch_delete_cuda_guard(handle_); }

 private:
  CUDAGuardHandle handle_ = nullptr;
};

struct Gpu {
  const DeviceGuard guard;
  cuda::Stream stream = nullptr;

  explicit Gpu(const Tensor& tensor) : guard(tensor.get_device_index()) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream));
  }
};

int64_t cuda_status(int64_t device_index) {
  const DeviceGuard guard(static_cast<int32_t>(device_index));
  return cuda::status();
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(_roi_ops_native, library) {
  define(library, "cuda_status(int device_index) -> int");
  define(library, "last_cuda_error(Tensor(a!) row) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CUDA, library) {
  CommonPasses<CudaPasses<Gpu>>::register_in(library);
  implement_pass<&CudaPasses<Gpu>::spread_atomically>(library, "spread_atomically");
  implement_pass<&CudaPasses<Gpu>::spread_in_order>(library, "spread_in_order");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CompositeExplicitAutograd, library) {
  implement<&cuda_status>(library, "cuda_status");
  implement<&last_error>(library, "last_cuda_error");
}

}  // namespace roi_ops
