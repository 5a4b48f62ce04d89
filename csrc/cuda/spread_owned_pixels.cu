// The deterministic backward pass of boxes that separate by axis. A thread owns a pixel of a
// window, looks up the cells that weigh it, and sums their gradient in registers.
#include "cuda/windows.h"

namespace roi_ops::cuda {
namespace {

constexpr int kSide = kWindowSide;

// For each pixel along one axis of a window, the cells of a box that weigh it.
template <class P>
struct CellsByPixel {
  // One thread fetches the taps of all the cells that share a slot.
  static constexpr int kSlots = 8;

  const CellEntry<P>* entries;  // of the axis, in the table
  const Tap<P>* taps;           // of the box
  Span cells[kSide];
  P weights[kSide][kSlots + 1];  // an odd pitch, against bank conflicts

  ROI_DEVICE void clear(int slot) {
    ROI_UNROLL
    for (int pixel = 0; pixel < kSide; ++pixel) weights[pixel][slot] = 0;
    for (int pixel = slot; pixel < kSide; pixel += kSlots) cells[pixel] = {kMaxOutputSide, 0};
  }

  ROI_DEVICE TapRun<P> taps_from(int cell, int pixel) const {
    const TapRun<P> run{taps + entries[cell].first_tap, entries[cell].count};
    return run.from(run.before(pixel));
  }

  ROI_DEVICE void add(int cell, Span window) {
    if (entries[cell].pixels.within(window).empty()) return;
    const TapRun<P> run = taps_from(cell, window.begin);
    ROI_KEEP_ROLLED
    for (int i = 0; i < run.count && run.taps[i].pixel < window.end; ++i) {
      const int pixel = run.taps[i].pixel - window.begin;
      weights[pixel][cell % kSlots] = run.taps[i].weight;
      include_atomically(cells[pixel], {cell, cell + 1});
    }
  }

  ROI_DEVICE P weight_in(int cell, int pixel) const {
    const TapRun<P> run = taps_from(cell, pixel);
    return run.count > 0 && run.taps->pixel == pixel ? run.taps->weight : 0;
  }

  // Calls visit(cell, weight), in rising order.
  template <class Visit>
  ROI_DEVICE void for_each_cell(int origin, int pixel, Visit visit) const {
    const Span& span = cells[pixel];
    ROI_KEEP_ROLLED
    for (int cell = span.begin; cell < span.end; ++cell) {
      P weight = weights[pixel][cell % kSlots];
      if (span.end - span.begin > kSlots) weight = weight_in(cell, origin + pixel);
      if (weight != 0) visit(cell, weight);
    }
  }
};

template <class Real, bool kOfMaxima>
struct PixelOwnerKernel {
  using P = Real;
  static constexpr Block kBlock = kPixelOwnerBlock;
  static constexpr int kThreads = kBlock.threads, kChannels = (kOfMaxima ? 32 : 64) / sizeof(P);
  static constexpr int kBoxes =
      kThreads / kWarp * 4 / sizeof(P);  // fetched at once, by a warp each
  using OwnWindow = Window<kSide, kSide, kChannels>;
  using Lookup = CellsByPixel<P>;

  struct Shared {
    OwnWindow window;
    Hits<kThreads> hits;
    Lookup lookups[kBoxes][3];
  };

  WindowJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const OwnWindow& window = shared.window;
    if (thread_index() == 0) shared.window = OwnWindow::at(problem, jobs.map, job);
    __syncthreads();
    P sums[kChannels] = {};
    const auto touches = [&](int box) {
      return window.meets_box(problem, jobs, box) &&
             (problem.mode != Mode::PositionSensitive || own_cell_touches(problem, window, box));
    };
    shared.hits.for_each_round(jobs.table.boxes, touches, [&](int first, int count) {
      ROI_KEEP_ROLLED
      for (int done = 0; done < count; done += kBoxes) {
        const uint8_t* boxes = shared.hits.list + done;
        const int at_once = min(count - done, kBoxes), warp = thread_index() / 32;
        make_lookups(problem, shared, warp < at_once ? first + boxes[warp] : -1);
        ROI_KEEP_ROLLED
        for (int i = 0; i < at_once; ++i)
          add_box(problem, window, shared.lookups[i], first + boxes[i], sums);
        __syncthreads();
      }
    });
    ROI_UNROLL
    for (int nth = 0; nth < kChannels; ++nth)
      window.store(problem, jobs, thread_index() / kSide, thread_index() % kSide, nth, sums[nth]);
  }

  static ROI_DEVICE int own_cell(const Problem& problem, const OwnWindow& window, int axis) {
    const int width = problem.crops.side[kWidth];
    return axis == kWidth ? window.own_cell % width : axis == kHeight ? window.own_cell / width : 0;
  }

  ROI_DEVICE bool own_cell_touches(const Problem& problem, const OwnWindow& window, int box) const {
    const auto meets = [&](int axis) {
      return window.meets(axis,
                          jobs.table.entry(box, axis, own_cell(problem, window, axis)).pixels);
    };
    return meets(kHeight) && meets(kWidth);
  }

  // For this warp's box, if any. Has two barriers, the second at its end.
  ROI_DEVICE void make_lookups(const Problem& problem, Shared& shared, int box) const {
    const int axis = thread_index() % 32 / Lookup::kSlots, slot = thread_index() % Lookup::kSlots;
    Lookup* const lookup =
        box >= 0 && axis < 3 ? &shared.lookups[thread_index() / 32][axis] : nullptr;
    if (lookup) lookup->clear(slot);
    if (lookup && slot == 0) {
      lookup->entries = &jobs.table.entry(box, axis, /*cell=*/0);
      lookup->taps = jobs.table.taps_of(box);
    }
    __syncthreads();
    if (lookup) {
      const bool by_cell = problem.mode == Mode::PositionSensitive;
      const int begin = by_cell ? own_cell(problem, shared.window, axis) : 0;
      const int end = by_cell ? begin + 1 : problem.crops.side[axis];
      ROI_KEEP_ROLLED
      for (int cell = begin + slot; cell < end; cell += Lookup::kSlots)
        lookup->add(cell, shared.window.span(axis));
    }
    __syncthreads();
  }

  ROI_DEVICE void add_box(const Problem& problem, const OwnWindow& window, const Lookup* lookups,
                          int box, P* sums) const {
    const int row = thread_index() / kSide, column = thread_index() % kSide;
    if (lookups[kHeight].cells[row].end == 0 || lookups[kWidth].cells[column].end == 0) return;
    const Array& crops = problem.crops;
    const int* origin = window.origin;
    const int64_t rest = crops.channels - window.channel;
    const int lanes = rest < kChannels ? static_cast<int>(rest) : kChannels;
    lookups[kDepth].for_each_cell(origin[kDepth], 0, [&](int z, P weight_z) {
      lookups[kHeight].for_each_cell(origin[kHeight], row, [&](int y, P weight_y) {
        lookups[kWidth].for_each_cell(origin[kWidth], column, [&](int x, P weight_x) {
          P gradient[kChannels];
          load_lanes(crops,
                     channel_offset(crops, jobs.table.first_box + box, window.channel) +
                         pixel_offset(crops, z, y, x),
                     lanes, gradient);
          if constexpr (kOfMaxima) {
            const Array& like = problem.winners[kWidth];
            const int64_t at = channel_offset(like, jobs.table.first_box + box, window.channel) +
                               pixel_offset(like, z, y, x);
            const int pixel[3] = {origin[kDepth], origin[kHeight] + row, origin[kWidth] + column};
            add_if_won(problem, at, lanes, pixel, gradient, sums);
          } else {
            ROI_UNROLL
            for (int nth = 0; nth < kChannels; ++nth)
              sums[nth] = fma(gradient[nth], weight_z * weight_y * weight_x, sums[nth]);
          }
        });
      });
    });
  }

  // A missing lane reads the last one again.
  static ROI_DEVICE void load_lanes(const Array& array, int64_t at, int lanes, P* values) {
    with_float<P>(array, at, [&](const auto* from) {
      ROI_UNROLL
      for (int nth = 0; nth < kChannels; ++nth) {
        values[nth] = widen(load_global(from));
        if (nth + 1 < lanes) from += array.channel_stride;
      }
    });
  }

  static ROI_DEVICE void add_if_won(const Problem& problem, int64_t at, int lanes, const int* pixel,
                                    const P* gradient, P* sums) {
    const int* side = problem.levels[0].map.side;
    const bool numbers = winners_are_numbers(problem);
    P weights[kChannels], winners[kChannels];
    ROI_UNROLL
    for (P& weight : weights) weight = 1;
    ROI_KEEP_ROLLED
    for (int axis = numbers ? kWidth : 3 - problem.dims; axis < 3; ++axis) {
      load_lanes(problem.winners[axis], at, lanes, winners);
      const int own = numbers           ? pixel[kHeight] * side[kWidth] + pixel[kWidth]
                      : axis == kWidth  ? pixel[kWidth]
                      : axis == kHeight ? pixel[kHeight]
                                        : pixel[kDepth];
      ROI_UNROLL
      for (int nth = 0; nth < kChannels; ++nth) weights[nth] *= weight_on(winners[nth], own);
    }
    ROI_UNROLL
    for (int nth = 0; nth < kChannels; ++nth)
      sums[nth] += weights[nth] != 0 ? weights[nth] * gradient[nth] : 0;
  }
};

template <class P>
void spread_as(const Problem& problem, Queue queue) {
  if (problem.mode == Mode::Max)
    return launch_on_windows<PixelOwnerKernel<P, /*kOfMaxima=*/true>>(problem, queue);
  launch_on_windows<PixelOwnerKernel<P, /*kOfMaxima=*/false>>(problem, queue);
}

}  // namespace

void spread_to_owned_pixels(const Problem& problem, Queue queue) {
  (sums_in_double(problem) ? spread_as<double> : spread_as<float>)(problem, queue);
}

}  // namespace roi_ops::cuda
