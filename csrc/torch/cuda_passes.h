// Takes checked calls to the CUDA engine. Shared with the build that runs it on the host.
#pragma once

#include "cuda/engine.h"
#include "torch/schemas.h"

namespace roi_ops {

// A Device, made from a tensor, selects that tensor's device while it lives, and has its `stream`.
template <class Device>
struct CudaPasses {
  const Device device;

  explicit CudaPasses(const Tensor& crops) : device(crops) {}

  int64_t forward(const Problem& problem) const {
    cuda::forward(problem, device.stream);
    return kDone;
  }

  int64_t box_gradient(const Problem& problem, void* result) const {
    cuda::box_gradient(problem, result, device.stream);
    return kDone;
  }

  static int64_t spread_atomically(const Arguments& given, std::optional<Tensor> winners) {
    ProblemReader call(given, Written::Maps);
    call.read_winners(winners);
    require(call.problem.levels[0].map.dtype == call.real(), "float32 or float64 sums to add to");
    cuda::spread_atomically(call.problem, Device(given.crops).stream);
    return kDone;
  }

  static int64_t spread_in_order(const Arguments& given, std::optional<Tensor> winners,
                                 Tensor footprints) {
    ProblemReader call(given, Written::Maps);
    call.read_winners(winners);
    void* const rows = call.rows(footprints, call.problem.crops.count, 6, Dtype::Int32);
    cuda::spread_in_order(call.problem, static_cast<int32_t*>(rows), Device(given.crops).stream);
    return kDone;
  }
};

}  // namespace roi_ops
