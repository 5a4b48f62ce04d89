// Defines the native ops and gives them their CPU kernels.
#include <atomic>

#include "cpu/engine.h"
#include "cpu/instruction_sets.h"
#include "torch/box_ops.h"
#include "torch/pages.h"
#include "torch/schemas.h"

namespace roi_ops {
namespace {

std::atomic<int> set_in_use{cpu::best_instruction_set()};

void run_in_torch_pool(int count, void (*work)(void*), void* state) {
  torch::stable::parallel_for(0, count, 1, [=](int64_t, int64_t) noexcept { work(state); });
}

template <class Pass, class... Rest>
int64_t run(Pass pass, const Problem& problem, Rest... rest) {
  const cpu::Threads threads{static_cast<int>(torch::stable::get_num_threads()), run_in_torch_pool};
  try {
    pass(problem, *cpu::find_instruction_set(set_in_use), threads, rest...);
  } catch (const cpu::FaultyBox& box) {
    return box.number;
  }
  return kDone;
}

struct Cpu {
  Cpu(const Tensor& /*crops*/, const std::optional<Tensor>& /*workspace*/) {}

  int64_t forward(const Problem& problem) const {
    // With several tiles of channels, every thread writes to every box.
    prepare_pages(problem.crops, /*map_now=*/problem.crops.channels > cpu::kTileChannels);
    for (const Array& winners : problem.winners) prepare_pages(winners, /*map_now=*/false);
    return run(cpu::forward, problem);
  }

  int64_t box_gradient(const Problem& problem, void* result) const {
    return run(cpu::box_gradient, problem, result);
  }

  int64_t paste(const Problem& problem, const Array& alpha) const {
    return run(cpu::paste, problem, alpha);
  }
};

int64_t spread(const Arguments& given, std::optional<Tensor> winners) {
  ProblemReader call(given, Written::Maps);
  call.read_winners(winners);
  for (int i = 0; i < call.problem.level_count; ++i)
    prepare_pages(call.problem.levels[i].map, /*map_now=*/true);
  return run(cpu::spread, call.problem);
}

// Changes to `wanted` if this processor runs it, and returns the set in use.
int64_t use_instruction_set(int64_t wanted) {
  if (cpu::find_instruction_set(static_cast<int>(wanted))) set_in_use = static_cast<int>(wanted);
  return set_in_use;
}

int64_t option_names(Tensor row) { return write_text(kOptionNames, row); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(_roi_ops_native, library) {
  define_passes(library);
  define(library,
         "fitted_boxes(Tensor boxes, Tensor(a!) result, int height, int width, int fit) -> int");
  define(library,
         "affine_from_boxes(Tensor boxes, Tensor(a!) result, int height, int width, float margin) "
         "-> int");
  define(library, "use_instruction_set(int wanted) -> int");
  define(library, "option_names(Tensor(a!) row) -> int");
  define(library, "last_error(Tensor(a!) row) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CPU, library) {
  CommonPasses<Cpu>::register_in(library);
  implement_pass<&spread>(library, "spread");
  implement<&fitted_boxes>(library, "fitted_boxes");
  implement<&affine_from_boxes>(library, "affine_from_boxes");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CompositeExplicitAutograd, library) {
  implement<&use_instruction_set>(library, "use_instruction_set");
  implement<&option_names>(library, "option_names");
  implement<&last_error>(library, "last_error");
}

}  // namespace roi_ops
