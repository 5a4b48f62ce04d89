// Pastes the boxes in turn, and shares the rows of each among threads.
#include "cpu/paths/paste_upright.h"
#include "cpu/paths/paste_warp.h"

namespace roi_ops::cpu {
namespace {

template <class P>
void paste_one(const BoxToPaste& given) {
  has_quads(given.problem) ? WarpPaste<P>(given).run() : UprightPaste<P>(given).run();
}

}  // namespace

void paste(const Problem& given, const InstructionSet& kernels, Threads threads,
           const Array& alpha) {
  const Boxes boxes(given);
  const Problem& problem = boxes.problem;
  for (int64_t number = 0; number < problem.crops.count && problem.crops.channels; ++number) {
    const auto [state, level, image] = boxes.places[number];
    if (state != BoxState::Live) continue;
    PastedBox box;
    place_paste<double>(problem, number, image, problem.levels[level], box);
    if (std::any_of(box.covered, box.covered + 3, [](Span each) { return each.empty(); })) continue;
    (pastes_in_double(problem)
         ? paste_one<double>
         : paste_one<float>)({problem, box, alpha, problem.levels[level].map, kernels, threads});
  }
}

}  // namespace roi_ops::cpu
