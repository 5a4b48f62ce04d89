// The forward pass.
#include "cpu/paths/line_forward.h"
#include "cpu/paths/sweep.h"
#include "cpu/paths/warp_forward.h"

namespace roi_ops::cpu {
namespace {

template <class P>
class Forward {
 public:
  using Box = typename Plan<P>::Box;

  Forward(const Problem& problem, const Plan<P>& plan, const Toolkit<P>& toolkit)
      : problem_(problem),
        toolkit_(toolkit),
        sweeper_(problem, plan, toolkit),
        lines_(problem, toolkit),
        warps_(problem, toolkit) {}

  void run(const Sweep<P>& sweep) {
    const auto visit = [this](const auto& step) { write_tile(step); };
    if (sweep.shares_ring) return sweeper_.run_shared(sweep, visit);
    for (const Box* box : sweep.boxes) {
      if (is_warp(problem_)) {
        warps_.write(sweep, *box);
        continue;
      }
      const BoxTaps<P> taps = sweeper_.taps(*box);
      if (!lines_.try_write(sweep, *box, taps)) {
        sweeper_.run_alone(sweep, *box, taps, visit);
      }
    }
  }

  void fill_idle(const Box& box) const {
    const Array& crops = problem_.crops;
    fill(toolkit_.crops, empty_value<P>(problem_, box.place.state),
         View(crops, box.number, 0, crops.channels), whole(crops));
    for (const Array& winners : problem_.winners) {
      if (!winners.data) continue;
      fill(toolkit_.scratch, P(-1), View(winners, box.number, 0, crops.channels), whole(crops));
    }
  }

 private:
  void write_tile(const typename Sweeper<P>::Step& step) {
    const auto& [box, next, taps, slice, cells, source, kernels] = step;
    const View out = slice.of_crops(problem_.crops, box.number);
    const int64_t size = area_of(cells) * pitch_for(slice.channels);
    const bool locates = problem_.winners[kWidth].data;
    P* tile = tile_.get(locates ? 4 * size : size);
    if (!has(problem_, kSeparable)) {
      std::fill_n(tile, size, P(0));
      for_each_batch_of_points(point_box<P>(problem_, box.number, box.place.level), cells,
                               box.footprint.rect, [&](const Point<P>* points, int count) {
                                 step.kernels.sum_points(step.source, points, count, tile);
                               });
    } else if (problem_.mode != Mode::Max) {
      kernels.sum(source, taps, cells, static_cast<P>(problem_.fill), tile, out.destination(cells));
    } else {
      kernels.maximum(source, taps, cells, candidates_of(problem_), tile,
                      locates ? tile + size : nullptr);
    }
    convert_tile(problem_, tile, size);
    store_tile(toolkit_.crops, tile, out, cells);
    for (int axis = 0; axis < 3; ++axis) {
      if (!problem_.winners[axis].data) continue;
      store_tile(toolkit_.scratch, tile + (axis + 1) * size,
                 slice.of_crops(problem_.winners[axis], box.number), cells);
    }
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  Sweeper<P> sweeper_;
  LineForward<P> lines_;
  WarpForward<P> warps_;
  Scratch<P> tile_;
};

template <class P>
void forward_as(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  const Plan<P> plan(problem, threads);
  if (problem.crops.channels == 0) return;
  const Toolkit<P> toolkit(problem, kernels);
  threads = threads_for(threads, plan.work() + element_count(problem.crops));
  const bool by_rows = has_few_channels(problem) || is_warp(problem);
  const auto sweeps = schedule(problem, plan, threads.count, {!by_rows, true});
  const int64_t sweep_count = static_cast<int64_t>(sweeps.size());
  const int64_t idle_parts = std::min<int64_t>(plan.idle().size(), threads.count);
  run_jobs(threads, sweep_count + idle_parts, [&] {
    return [&, worker = Forward<P>(problem, plan, toolkit)](int64_t job) mutable {
      if (job < sweep_count) return worker.run(sweeps[job]);
      for (const auto* box : plan.idle().part(job - sweep_count, idle_parts))
        worker.fill_idle(*box);
    };
  });
}

}  // namespace

void forward(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  (sums_in_double(problem) ? forward_as<double> : forward_as<float>)(problem, kernels, threads);
}

}  // namespace roi_ops::cpu
