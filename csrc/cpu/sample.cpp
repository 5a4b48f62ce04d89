// The forward pass.
#include "cpu/lines.h"
#include "cpu/sweep.h"

namespace roi_ops::cpu {
namespace {

template <class P>
class Sampler {
 public:
  using Box = typename Plan<P>::Box;

  Sampler(const Problem& problem, const Plan<P>& plan, const Toolkit<P>& toolkit)
      : problem_(problem), toolkit_(toolkit), sweeper_(problem, plan, toolkit) {}

  void run(const Sweep<P>& sweep) {
    const auto visit = [this](const auto& step) { sample_tile(step); };
    if (sweep.shares_ring) return sweeper_.run_shared(sweep, visit);
    for (const Box* box : sweep.boxes) {
      const BoxTaps<P> taps = sweeper_.taps(*box);
      const Rect& footprint = box->footprint.rect;
      if (has_few_channels(problem_) && weighs_most_columns(problem_, taps, footprint) &&
          width_of(footprint) * problem_.crops.channels <= kMaxLineLength) {
        sample_by_lines(*box, taps, sweep.part, sweep.parts);
      } else {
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
  void sample_tile(const typename Sweeper<P>::Step& step) {
    const auto& [box, taps, slice, cells, source, kernels] = step;
    const int64_t size = area_of(cells) * pitch_for(slice.channels);
    const bool locates = problem_.winners[kWidth].data;
    P* tile = scratch_.tile.get(locates ? 4 * size : size);
    if (problem_.convention == Convention::Rotated) {
      std::fill_n(tile, size, P(0));
      for_each_batch_of_points(rotated_box<P>(problem_, box.number, box.place.level), cells,
                               box.footprint.rect, [&](const Point<P>* points, int count) {
                                 step.kernels.sum_points(step.source, points, count, tile);
                               });
    } else if (problem_.mode != Mode::Max) {
      kernels.sum(source, taps, cells, static_cast<P>(problem_.fill), tile);
    } else if (problem_.convention == Convention::Pool && !locates) {
      kernels.max_of_pixels(source, taps, cells, tile);
    } else {
      kernels.max_of_samples(source, taps, cells, problem_.crops.side[kHeight], tile,
                             locates ? tile + size : nullptr);
    }
    apply_threshold(tile, size);
    store_tile(toolkit_.crops, tile, slice.of_crops(problem_.crops, box.number), cells);
    for (int axis = 3 - problem_.dims; locates && axis < 3; ++axis) {
      store_tile(toolkit_.scratch, tile + (axis + 1) * size,
                 slice.of_crops(problem_.winners[axis], box.number), cells);
    }
  }

  void sample_by_lines(const Box& box, const BoxTaps<P>& taps, int64_t part, int64_t parts) {
    const Array &crops = problem_.crops, &map = problem_.levels[box.place.level].map;
    const int64_t together = channels_per_line(map), width = crops.side[kWidth];
    const P empty = empty_value<P>(problem_, BoxState::Live);
    // The columns of cells with taps: a pasted mask covers little of its image.
    const int64_t* starts = taps.columns.starts;
    const int64_t left = std::upper_bound(starts, starts + width, starts[0]) - starts - 1;
    const int64_t right = std::lower_bound(starts, starts + width, starts[width]) - starts;
    const auto has_taps = [&](int64_t row) {
      return taps.rows.starts[row] < taps.rows.starts[row + 1];
    };

    for_each_in_part(crops.channels / together, whole(crops).bottom, part, parts,
                     [&](int64_t group, int64_t first_row, int64_t last_row) {
                       const View out(crops, box.number, group * together, together);
                       for_each_stretch(first_row, last_row, line_batch(crops), has_taps,
                                        [&](int64_t top, int64_t bottom, bool weighs) {
                                          if (!weighs || right - left < width)
                                            fill(toolkit_.crops, empty, out,
                                                 {top, bottom, 0, width});
                                          if (weighs)
                                            sample_lines(box, taps, group * together, together,
                                                         {top, bottom, left, right});
                                        });
                     });
  }

  void sample_lines(const Box& box, const BoxTaps<P>& taps, int64_t first_channel, int64_t together,
                    const Rect& cells) {
    const Array& map = problem_.levels[box.place.level].map;
    const Rect span = at_least_a_vector(box.footprint.rect, map.side[kWidth]);
    const int64_t count = height_of(cells), length = width_of(span) * together;
    const int pitch = pitch_for(count), line_pitch = pitch_for(length);

    Source rows = View(map, box.place.image, first_channel, 1).source();
    rows.column_stride /= together;
    P* lines = scratch_.lines.get(count * line_pitch);
    toolkit_.map.blend_rows(rows, taps.rows,
                            {cells.top, cells.bottom, span.left * together, span.right * together},
                            lines, line_pitch);
    P* transposed = scratch_.transposed.get(length * pitch);
    toolkit_.scratch.load_tile({lines, line_pitch, 1, count, length}, transposed, pitch);

    P* tile = scratch_.tile.get(width_of(cells) * pitch);
    for (int64_t channel = 0; channel < together; ++channel) {
      const Source columns{transposed,
                           (channel - span.left * together) * pitch,
                           0,
                           0,
                           1,
                           0,
                           together * pitch,
                           1,
                           static_cast<int>(count),
                           true};
      toolkit_.scratch.sum(columns, columns_only(taps), {0, 1, cells.left, cells.right},
                           static_cast<P>(problem_.fill), tile);
      apply_threshold(tile, width_of(cells) * pitch);
      const View out(problem_.crops, box.number, first_channel + channel, 1);
      toolkit_.crops.store_tile(tile, pitch, rows_as_lanes(out, cells));
    }
  }

  void apply_threshold(P* tile, int64_t size) const {
    if (problem_.crops.dtype != Dtype::UInt8) return;
    const P threshold = static_cast<P>(problem_.threshold);
    for (int64_t i = 0; i < size; ++i) tile[i] = tile[i] >= threshold ? P(1) : P(0);
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  Sweeper<P> sweeper_;
  LineScratch<P> scratch_;
};

template <class P>
void sample_as(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  const Plan<P> plan(problem, threads);
  if (problem.crops.channels == 0) return;
  const Toolkit<P> toolkit(problem, kernels);
  threads = threads_for(threads, plan.work() + element_count(problem.crops));
  const auto sweeps = schedule(problem, plan, threads.count, {!has_few_channels(problem), true});
  const int64_t sweep_count = static_cast<int64_t>(sweeps.size());
  const int64_t idle_parts = std::min<int64_t>(plan.idle().size(), threads.count);
  run_jobs(threads, sweep_count + idle_parts, [&] {
    return [&, sampler = Sampler<P>(problem, plan, toolkit)](int64_t job) mutable {
      if (job < sweep_count) return sampler.run(sweeps[job]);
      for (const auto* box : plan.idle().part(job - sweep_count, idle_parts))
        sampler.fill_idle(*box);
    };
  });
}

}  // namespace

void sample(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  (sums_in_double(problem) ? sample_as<double> : sample_as<float>)(problem, kernels, threads);
}

}  // namespace roi_ops::cpu
