// Defines the native ops and gives them their CPU kernels.
#include "binding.h"
#include "cpu/engine.h"
#include "cpu/instruction_sets.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace roi_ops {
namespace {

// Page faults on a large fresh tensor cost more than computing it. Where transparent huge pages are
// granted on request, this takes 512 times fewer.
void ask_for_huge_pages([[maybe_unused]] const Array& array) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHugePage = 2 << 20, kPage = 4096;
  int64_t elements = array.count * array.channels;
  for (int side : array.side) elements *= side;
  const uintptr_t bytes = static_cast<uintptr_t>(elements * element_size(array.dtype));
  if (bytes < 2 * kHugePage) return;
  const uintptr_t address = reinterpret_cast<uintptr_t>(array.data),
                  skipped = (0 - address) % kPage;
  madvise(reinterpret_cast<void*>(address + skipped), bytes - skipped, MADV_HUGEPAGE);
#endif
}

void run_in_torch_pool(int count, void (*work)(void*), void* state) {
  torch::stable::parallel_for(0, count, 1, [=](int64_t, int64_t) { work(state); });
}

void run_on_cpu(const Call& call) {
  const Problem& problem = call.problem;
  const cpu::InstructionSet* kernels = cpu::find_instruction_set(call.instruction_set);
  require(kernels, "an instruction set that this processor runs");
  const cpu::Threads threads{static_cast<int>(torch::stable::get_num_threads()), run_in_torch_pool};
  switch (call.pass) {
    case Pass::Sample:
      ask_for_huge_pages(problem.crops);
      for (const Array& winners : problem.winners) ask_for_huge_pages(winners);
      return cpu::sample(problem, *kernels, threads);
    case Pass::Spread:
      require(!problem.winners[kWidth].data, "the map in place of the winners");
      for (int i = 0; i < problem.level_count; ++i) ask_for_huge_pages(problem.levels[i].map);
      return cpu::spread(problem, *kernels, threads);
    case Pass::BoxGradient: return cpu::box_gradient(problem, *kernels, threads, call.per_box);
  }
}

bool runs_instruction_set(int64_t which) {
  return cpu::find_instruction_set(static_cast<int>(which));
}

}  // namespace

STABLE_TORCH_LIBRARY(_roi_ops_native, library) {
  define_schemas(library);
  library.def("runs_instruction_set(int which) -> bool");
}

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CPU, library) { register_kernels<run_on_cpu>(library); }

STABLE_TORCH_LIBRARY_IMPL(_roi_ops_native, CompositeExplicitAutograd, library) {
  library.impl("runs_instruction_set", TORCH_BOX(runs_instruction_set));
}

}  // namespace roi_ops
