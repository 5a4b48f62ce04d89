// The forward pass: it shares the boxes among threads, and chooses a path for each.
//
// The usual path is here. It sums a tile of cells and channels that fits the first-level cache,
// with the channels in the lanes of a vector, and finishes the tile as it stores it.
#include "cpu/direct.h"
#include "cpu/paths/line_forward.h"
#include "cpu/paths/long_sums.h"
#include "cpu/paths/streamer.h"
#include "cpu/paths/sweep.h"
#include "cpu/paths/warps.h"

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
        finisher_(problem, toolkit),
        lines_(problem, toolkit, finisher_),
        long_sums_(problem, toolkit, finisher_),
        warps_(problem, toolkit, finisher_),
        streamer_(problem, toolkit) {}
  Forward(const Forward&) = delete;  // its members refer to each other

  void run(const Sweep<P>& sweep) {
    const auto visit = [this](const auto& step) { write_tile(step); };
    if (sweep.shares_ring) sweeper_.run_shared(sweep, visit);
    for (const Box* box : sweep.boxes) {
      if (is_long_sum(problem_, box->footprint)) {
        const BoxTaps<P> taps = sweeper_.taps(*box);
        if (!lines_.try_write_long(sweep, *box, taps)) long_sums_.write(sweep, *box, taps);
      } else if (is_warp(problem_, problem_.levels[box->place.level].map) &&
                 !box->footprint.is_long) {
        warps_.write(sweep, *box);
      } else if (!sweep.shares_ring) {
        const BoxTaps<P> taps = sweeper_.taps(*box);
        if (!lines_.try_write(sweep, *box, taps)) sweeper_.run_alone(sweep, *box, taps, visit);
      }
    }
    streamer_.finish();
  }

  void fill_idle(const Box& box) const {
    const Array& crops = problem_.crops;
    finisher_.write_empty(box, whole(crops), /*first=*/0, crops.channels);
    for (const Array& winners : problem_.winners) {
      if (!winners.data) continue;
      fill(toolkit_.scratch, P(-1), View::of_entry(winners, box.number), whole(crops));
    }
  }

 private:
  void write_tile(const typename Sweeper<P>::Step& step) {
    const auto& [box, next, taps, slice, cells, source, kernels] = step;
    const View out = slice.of_crops(problem_.crops, box.number);
    const int64_t size = area_of(cells) * pitch_for(slice.channels);
    const bool streams = streamer_.suits(out, cells);
    const bool locates = problem_.winners[kWidth].data;
    P* tile = tile_.get(locates ? 4 * size : size);
    if (!has(problem_, kSeparable)) {
      sum_points(step, tile, size);
    } else if (problem_.mode != Mode::Max) {
      kernels.sum(source, taps, cells, static_cast<P>(problem_.fill), tile,
                  streams ? out.no_destination() : out.destination(cells));
    } else {
      kernels.maximum(source, taps, cells, candidates_of(problem_), tile,
                      locates ? tile + size : nullptr);
    }
    finisher_.finish_tile(box, tile, cells, slice.first, slice.channels);
    if (streams) {
      streamer_.store(tile, out);
    } else {
      store_tile(toolkit_.crops, tile, out, cells);
    }
    for (int axis = 0; axis < 3; ++axis) {
      if (!problem_.winners[axis].data) continue;
      store_tile(toolkit_.scratch, tile + (axis + 1) * size,
                 slice.of_crops(problem_.winners[axis], box.number), cells);
    }
  }

  void sum_points(const typename Sweeper<P>::Step& step, P* tile, int64_t size) {
    const PointBox<P> box =
        point_box<P>(problem_, step.box.number, problem_.levels[step.box.place.level]);
    const Footprint& footprint = step.box.footprint;
    std::fill_n(tile, size, P(0));
    // Thousands of batches in one cell would lose digits in float32.
    std::vector<double> totals(footprint.is_long ? size : 0);
    const int pitch = pitch_for(step.slice.channels);
    const auto add = [&](Runs<P> points, int64_t first, int64_t count) {
      step.kernels.sum_points(step.source, points, count, tile + first * pitch);
      if (totals.empty()) return;
      for (int64_t i = first * pitch; i < (first + count) * pitch; ++i)
        totals[i] += std::exchange(tile[i], P(0));
    };
    for_each_batch_of_points(problem_, box, step.taps.rows, step.cells, footprint.rect, add);
    for (size_t i = 0; i < totals.size(); ++i) tile[i] = static_cast<P>(totals[i]);
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  Sweeper<P> sweeper_;
  Finisher<P> finisher_;
  LineForward<P> lines_;
  LongSums<P> long_sums_;
  WarpForward<P> warps_;
  Streamer<P> streamer_;
  Scratch<P> tile_;
};

template <class P>
void run_plan(const Problem& problem, const Plan<P>& plan, const InstructionSet& kernels,
              Threads threads) {
  const Toolkit<P> toolkit(problem, kernels);
  threads = threads_for(threads, plan.work() + element_count(problem.crops));
  const bool by_rows = has_few_channels(problem) || has_quads_of_few_channels(problem);
  SweepRules rules{};
  rules.may_share_ring = !by_rows;
  rules.may_split_a_box = true;
  const auto sweeps = schedule(problem, plan, threads.count, rules);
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

// In as many rounds as it takes to keep every box's taps.
template <class P>
void forward_as(const Boxes& boxes, const InstructionSet& kernels, Threads threads) {
  const Problem& problem = boxes.problem;
  for (int64_t done = 0; done < problem.crops.count;) {
    const Plan<P> plan(boxes, threads, done, /*may_stop=*/true);
    run_plan(problem, plan, kernels, threads);
    done += plan.size();
  }
}

}  // namespace

void forward(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  Boxes boxes(problem);
  if (problem.crops.channels == 0) return;
  if (has(problem, kPhotos) && write_directly(boxes, kernels, threads) == problem.crops.count)
    return;
  (sums_in_double(problem) ? forward_as<double> : forward_as<float>)(boxes, kernels, threads);
}

}  // namespace roi_ops::cpu
