// The gradient to the boxes, for calls with `box_grad`.
//
// It is a forward sweep with the slopes of the taps in place of their weights, so it reads the map
// in the same quick ways. One thread sums all of a box, so the thread count does not change a bit.
#include "cpu/paths/line_slopes.h"
#include "cpu/paths/sweep.h"

namespace roi_ops::cpu {
namespace {

// Covers a box in a volume with a few whole slices at a time.
template <class Box, class Visit>
void for_each_layer(const Problem& problem, const Box& box, Visit visit) {
  constexpr int64_t kLayerRows = 1 << 16;
  const int64_t height = problem.levels[box.place.level].map.side[kHeight];
  const int64_t step = divide_up(kLayerRows, height) * height;
  const Rect& all = box.footprint.rect;
  for (int64_t top = all.top / height * height; top < all.bottom; top += step)
    visit(Rect{top, top + step, all.left, all.right});
}

template <class P>
void box_gradient_as(const Boxes& boxes, const InstructionSet& kernels, Threads threads,
                     void* result) {
  using W = Slopes<P>;
  const Problem& problem = boxes.problem;
  const Plan<W> plan(boxes, threads);
  const Toolkit<P> toolkit(problem, kernels);
  std::vector<double> sums(6 * problem.crops.count);
  threads = threads_for(threads, plan.work());
  SweepRules rules{};
  rules.may_share_ring = !has_few_channels(problem);
  rules.may_split_a_box = false;
  const auto sweeps = schedule(problem, plan, threads.count, rules);
  const int64_t sweep_count = problem.crops.channels > 0 ? static_cast<int64_t>(sweeps.size()) : 0;
  run_jobs(threads, sweep_count, [&] {
    return [&, sweeper = Sweeper<W>(problem, plan, toolkit),
            lines = LineSlopes<P>(problem, toolkit), scratch = Scratch<P>()](int64_t job) mutable {
      const auto visit = [&](const typename Sweeper<W>::Step& step) {
        P* tile = scratch.get(area_of(step.cells) * pitch_for(step.slice.channels));
        load_tile(toolkit.crops, step.slice.of_crops(problem.crops, step.box.number), step.cells,
                  tile, bytes_between(problem.crops, step.box.number, step.next.number));
        step.kernels.sum_slopes(step.source, step.taps, step.cells, tile,
                                &sums[6 * step.box.number]);
      };
      const Sweep<W>& sweep = sweeps[job];
      if (sweep.shares_ring) sweeper.run_shared(sweep, visit);
      for (const auto* box : sweep.boxes) {
        const auto add = [&](const BoxTaps<W>& taps) {
          if (!lines.try_sum(*box, taps, &sums[6 * box->number]))
            sweeper.run_alone(sweep, *box, taps, visit);
        };
        if (box->footprint.is_long && problem.dims == 3) {
          for_each_layer(problem, *box, [&](const Rect& layer) { add(sweeper.taps(*box, layer)); });
        } else if (box->footprint.is_long || !sweep.shares_ring) {
          add(sweeper.taps(*box));
        }
      }
    };
  });
  for (int64_t box = 0; box < problem.crops.count; ++box) {
    store_box_gradient(problem, box, &sums[6 * box], static_cast<P*>(result));
  }
}

}  // namespace

void box_gradient(const Problem& problem, const InstructionSet& kernels, Threads threads,
                  void* result) {
  const auto run = sums_in_double(problem) ? box_gradient_as<double> : box_gradient_as<float>;
  run(Boxes(problem), kernels, threads, result);
}

}  // namespace roi_ops::cpu
