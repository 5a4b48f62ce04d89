// Takes checked calls to the CUDA engine. Shared with the build that runs it on the host.
#pragma once

#include "cuda/engine.h"
#include "torch/schemas.h"

namespace roi_ops {

// A Device, made from a tensor, selects that tensor's device while it lives, and has its `stream`.
template <class Device>
class CudaPasses {
 public:
  CudaPasses(const Tensor& crops, const std::optional<Tensor>& workspace) : device_(crops) {
    if (!workspace) return;
    workspace_ = TensorReader(crops).data(*workspace, /*written=*/true);
    bytes_ = workspace->numel();
    require(workspace->is_contiguous() && dtype_of(*workspace) == Dtype::UInt8 &&
                reinterpret_cast<uintptr_t>(workspace_) % cuda::kWorkspaceAlignment == 0,
            "a workspace of aligned bytes");
  }

  int64_t forward(const Problem& problem) const { return run(cuda::forward, problem); }

  int64_t box_gradient(const Problem& problem, void* result) const {
    const int64_t wanted = cuda::workspace_bytes_for_slopes(problem);
    if (wanted > bytes_) return wanted;
    cuda::box_gradient(problem, result, {device_.stream, workspace_});
    return kDone;
  }

  int64_t paste(const Problem& problem, const Array& alpha) const {
    cuda::paste(problem, alpha, device_.stream);
    return kDone;
  }

  static int64_t spread_atomically(const Arguments& given, std::optional<Tensor> winners,
                                   std::optional<Tensor> workspace) {
    ProblemReader call(given, Written::Maps);
    call.read_winners(winners);
    require(call.problem.levels[0].map.dtype == call.real(), "float32 or float64 sums to add to");
    return CudaPasses(given.crops, workspace).run(cuda::spread_atomically, call.problem);
  }

  static int64_t spread_in_order(const Arguments& given, std::optional<Tensor> winners,
                                 std::optional<Tensor> workspace) {
    ProblemReader call(given, Written::Maps);
    call.read_winners(winners);
    return CudaPasses(given.crops, workspace).run(cuda::spread_in_order, call.problem);
  }

 private:
  int64_t run(void (*pass)(const Problem&, cuda::Queue), const Problem& problem) const {
    const int64_t wanted = cuda::workspace_bytes(problem);
    if (wanted > bytes_) return wanted;
    pass(problem, {device_.stream, workspace_});
    return kDone;
  }

  const Device device_;
  void* workspace_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace roi_ops
