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
// granted on request, this takes 512 times fewer. `map_now` has the threads take them at once, each
// in its own part: threads that meet on a fresh huge page all spend the time to clear one.
void prepare_pages([[maybe_unused]] const Array& array, [[maybe_unused]] bool map_now) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHugePage = 2 << 20, kPage = 4096;
  int64_t elements = array.count * array.channels;
  int64_t extent =
      1 + (array.count - 1) * array.count_stride + (array.channels - 1) * array.channel_stride;
  for (int axis = 0; axis < 3; ++axis) {
    elements *= array.side[axis];
    extent += (array.side[axis] - 1) * array.stride[axis];
  }
  const uintptr_t bytes = static_cast<uintptr_t>(elements * element_size(array.dtype));
  if (bytes < 2 * kHugePage || extent != elements) return;  // only a dense tensor owns the range
  const uintptr_t address = reinterpret_cast<uintptr_t>(array.data);
  const uintptr_t first = address + (0 - address) % kPage, last = address + bytes;
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
  if (!map_now) return;
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE; kernels before 5.14 refuse it
  const auto populate = [=](int64_t begin, int64_t end) {
    const uintptr_t from = std::max<uintptr_t>(begin * kHugePage, first);
    madvise(reinterpret_cast<void*>(from), std::min<uintptr_t>(end * kHugePage, last) - from,
            kPopulateWrite);
  };
  torch::stable::parallel_for(first / kHugePage, divide_up(last, kHugePage), 1, populate);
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
      // With several tiles of channels, every thread writes to every box.
      prepare_pages(problem.crops, problem.crops.channels > cpu::kTileChannels);
      for (const Array& winners : problem.winners) prepare_pages(winners, false);
      return cpu::sample(problem, *kernels, threads);
    case Pass::Spread:
      require(!problem.winners[kWidth].data, "the map in place of the winners");
      for (int i = 0; i < problem.level_count; ++i) prepare_pages(problem.levels[i].map, true);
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
