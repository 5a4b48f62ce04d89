// Takes a checked call to the CUDA engine. Shared with the build that runs it on the host.
#pragma once

#include "binding.h"
#include "cuda/engine.h"

namespace roi_ops::cuda {

inline void dispatch(const Call& call, Stream stream) {
  const Problem& problem = call.problem;
  if (call.pass == Pass::Sample) return sample(problem, stream);
  if (call.pass == Pass::BoxGradient) return box_gradient(problem, call.per_box, stream);
  require(!problem.guide.data, "the winners in place of the map");
  if (call.has_per_box) {
    return spread_deterministically(problem, static_cast<int32_t*>(call.per_box), stream);
  }
  const Dtype dtype = problem.levels[0].map.dtype;
  require(dtype == sum_dtype(dtype), "a float32 or float64 gradient to add to");
  spread(problem, stream);
}

}  // namespace roi_ops::cuda
