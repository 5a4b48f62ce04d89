// The CUDA engine as ops on CPU tensors.
#include <utility>

#include "cuda/launch.h"
#include "torch/cuda_passes.h"

namespace roi_ops {
namespace {

struct Host {
  cuda::Stream stream = nullptr;

  explicit Host(const Tensor&) {}
};

// The bytes from a gradient's first element to its last, and their copy.
struct Twin {
  char* sums;
  std::vector<char> bytes;
};

thread_local std::vector<Twin> twins;

int64_t jobs_launched() { return cuda_on_host::jobs_launched; }

int64_t spread_with_twins(const Arguments& given, std::optional<Tensor> winners,
                          std::optional<Tensor> workspace) {
  const ProblemReader call(given, Written::Maps);
  const Problem& problem = call.problem;
  twins.clear();
  for (int level = 0; level < problem.level_count; ++level) {
    if (given.maps[level].numel() == 0) continue;
    const Array& map = problem.levels[level].map;
    const int64_t channels = (map.channels - 1) * map.channel_stride;  // they may run backwards
    int64_t last = (map.count - 1) * map.count_stride + std::abs(channels);
    for (int axis = 0; axis < 3; ++axis) last += (map.side[axis] - 1) * map.stride[axis];
    char* const sums =
        static_cast<char*>(map.data) + std::min<int64_t>(channels, 0) * element_size(map.dtype);
    twins.push_back({sums, {sums, sums + (last + 1) * element_size(map.dtype)}});
  }
  const int64_t result = CudaPasses<Host>::spread_atomically(given, winners, workspace);
  for (const Twin& twin : std::exchange(twins, {})) {
    if (memcmp(twin.sums, twin.bytes.data(), twin.bytes.size()) != 0)
      throw std::runtime_error("a kernel added to the gradient without an atomic");
  }
  return result;
}

}  // namespace

STABLE_TORCH_LIBRARY(_roi_ops_cuda_on_host, library) {
  define_passes(library);
  library.def("run_threads_in_reverse(bool reverse) -> ()");
  library.def("jobs_launched() -> int");
  define(library, "last_cuda_error(Tensor(a!) row) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_cuda_on_host, CPU, library) {
  CommonPasses<CudaPasses<Host>>::register_in(library);
  implement_pass<&spread_with_twins>(library, "spread_atomically");
  implement_pass<&CudaPasses<Host>::spread_in_order>(library, "spread_in_order");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_cuda_on_host, CompositeExplicitAutograd, library) {
  library.impl("run_threads_in_reverse", TORCH_BOX(cuda_on_host::run_threads_in_reverse));
  library.impl("jobs_launched", TORCH_BOX(jobs_launched));
  implement<&last_error>(library, "last_cuda_error");
}

}  // namespace roi_ops

void* cuda_on_host::twin_of(void* sum) {
  for (auto& twin : roi_ops::twins) {
    const size_t at = reinterpret_cast<uintptr_t>(sum) - reinterpret_cast<uintptr_t>(twin.sums);
    if (at < twin.bytes.size()) return twin.bytes.data() + at;
  }
  fail("an atomic adds to the gradient");
  return sum;
}
