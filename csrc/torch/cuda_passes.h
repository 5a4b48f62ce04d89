// Takes checked calls to the CUDA engine. Shared with the build that runs it on the host.
#pragma once

#include "cuda/engine.h"
#include "torch/schemas.h"

namespace roi_ops {

// Calls launch(problem) for each part of a list of images that one launch has room for.
template <class Launch>
void for_each_launch(const Problem& all, Launch launch) {
  if (all.level_count <= kLevelsAtOnce) return launch(all);
  for (Problem part = all; part.first_image < all.level_count; part.first_image += kLevelsAtOnce) {
    part.level_count = std::min(all.level_count - part.first_image, kLevelsAtOnce);
    for (int i = 0; i < part.level_count; ++i)
      part.levels.first[i] = all.levels[part.first_image + i];
    launch(part);
  }
}

// A Device, made from a tensor, selects that tensor's device while it lives, and has its `stream`.
template <class Device>
struct CudaPasses {
  const Device device;

  explicit CudaPasses(const Tensor& crops) : device(crops) {}

  int64_t forward(const Problem& problem) const {
    for_each_launch(problem, [&](const Problem& part) { cuda::forward(part, device.stream); });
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
    const Device device(given.crops);
    for_each_launch(call.problem,
                    [&](const Problem& part) { cuda::spread_atomically(part, device.stream); });
    return kDone;
  }

  static int64_t spread_in_order(const Arguments& given, std::optional<Tensor> winners,
                                 Tensor footprints) {
    ProblemReader call(given, Written::Maps);
    call.read_winners(winners);
    void* const rows = call.rows(footprints, call.problem.crops.count, 6, Dtype::Int32);
    const Device device(given.crops);
    for_each_launch(call.problem, [&](const Problem& part) {
      cuda::spread_in_order(part, static_cast<int32_t*>(rows), device.stream);
    });
    return kDone;
  }
};

}  // namespace roi_ops
