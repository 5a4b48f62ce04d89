// The deterministic backward pass of boxes that separate by axis. A thread owns a pixel of a
// window, looks up the cells that weigh it, and sums their gradient in registers.
#include "cuda/windows.h"

namespace roi_ops::cuda {
namespace {

constexpr int kSide = 16;

// For each pixel along one axis of a window, the cells of a box that weigh it.
template <class P>
struct CellsByPixel {
  // One thread makes the taps of all the cells that share a slot.
  static constexpr int kSlots = 8;

  Axis<P> axis;
  Span cells[kSide];
  P weights[kSide][kSlots + 1];  // an odd pitch, against bank conflicts

  ROI_DEVICE void clear(int slot) {
    ROI_UNROLL
    for (int pixel = 0; pixel < kSide; ++pixel) weights[pixel][slot] = 0;
    for (int pixel = slot; pixel < kSide; pixel += kSlots) cells[pixel] = {kMaxOutputSide, 0};
  }

  ROI_DEVICE void add(int cell, int origin) {
    for_each_tap(afresh(axis), cell, cell_run(axis, cell, {origin, origin + kSide}),
                 [&](int pixel, P weight) {
                   if (pixel < origin || pixel >= origin + kSide) return;
                   weights[pixel - origin][cell % kSlots] = weight;
                   atomicMin(&cells[pixel - origin].begin, cell);
                   atomicMax(&cells[pixel - origin].end, cell + 1);
                 });
  }

  ROI_DEVICE P weight_in(int cell, int pixel) const {
    P weight = 0;
    walk_taps(afresh(axis), cell, [&](int own, P share) { weight += own == pixel ? share : 0; });
    return weight;
  }

  // Calls visit(cell, weight), in rising order.
  template <class Visit>
  ROI_DEVICE void for_each_cell(int origin, int pixel, Visit visit) const {
    const Span& span = cells[pixel];
    ROI_KEEP_ROLLED
    for (int cell = span.begin; cell < afresh(span).end; ++cell) {
      P weight = weights[pixel][cell % kSlots];
      if (span.end - span.begin > kSlots) weight = weight_in(cell, origin + pixel);
      if (weight != 0) visit(cell, weight);
    }
  }
};

template <class P, Kind kind>
struct PixelOwnerKernel {
  static constexpr int kChannels = (kind == Kind::Winners ? 32 : 64) / sizeof(P);
  static constexpr int kThreads = kSide * kSide, kResident = sizeof(P) == 8 ? 1 : 3;
  static constexpr int kBoxes = 32 / sizeof(P);  // whose taps are made at once, by a warp each
  using OwnWindow = Window<kSide, kSide, kChannels>;
  using Table = CellsByPixel<P>;

  struct Shared {
    OwnWindow window;
    Hits<kThreads> hits;
    Table tables[kBoxes][3];
  };

  const Span* footprints;
  int level;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const OwnWindow& window = shared.window;
    if (thread_index() == 0) shared.window = OwnWindow::at(problem, level, job);
    __syncthreads();
    P sums[kChannels] = {};
    const auto touches = [&](int64_t box) {
      return window.template meets_box<P>(problem, footprints, box) &&
             (problem.mode != Mode::PositionSensitive || own_cell_touches(problem, window, box));
    };
    shared.hits.for_each_batch(problem.crops.count, touches, [&](int64_t first, int count) {
      ROI_KEEP_ROLLED
      for (int done = 0; done < count; done += kBoxes) {
        const uint8_t* boxes = shared.hits.list + done;
        const int at_once = min(count - done, kBoxes), warp = thread_index() / 32;
        make_tables(problem, shared, warp < at_once ? first + boxes[warp] : -1);
        ROI_KEEP_ROLLED
        for (int i = 0; i < at_once; ++i)
          add_box(problem, window, shared.tables[i], first + boxes[i], sums);
        __syncthreads();
      }
    });
    ROI_UNROLL
    for (int nth = 0; nth < kChannels; ++nth)
      window.store(problem, thread_index() / kSide, thread_index() % kSide, nth, sums[nth]);
  }

  static ROI_DEVICE int own_cell(const Problem& problem, const OwnWindow& window, int axis) {
    const int width = problem.crops.side[kWidth];
    return axis == kWidth ? window.own_cell % width : axis == kHeight ? window.own_cell / width : 0;
  }

  ROI_DEVICE bool own_cell_touches(const Problem& problem, const OwnWindow& window,
                                   int64_t box) const {
    bool touches = true;
    ROI_KEEP_ROLLED
    for (int axis = kHeight; axis <= kWidth && touches; ++axis) {
      const Axis<P> geometry = box_axis<P>(problem, box, level, axis);
      touches = window.meets(axis, span_around_bin(geometry, own_cell(problem, window, axis)));
    }
    return touches;
  }

  // For this warp's box, if any. Has two barriers, the second at its end.
  ROI_DEVICE void make_tables(const Problem& problem, Shared& shared, int64_t box) const {
    const int axis = thread_index() % 32 / Table::kSlots, slot = thread_index() % Table::kSlots;
    Table* const table = box >= 0 && axis < 3 ? &shared.tables[thread_index() / 32][axis] : nullptr;
    if (table) table->clear(slot);
    if (table && slot == 0) table->axis = box_axis<P>(problem, box, level, axis);
    __syncthreads();
    if (table) {
      const bool by_cell = problem.mode == Mode::PositionSensitive;
      const int begin = by_cell ? own_cell(problem, shared.window, axis) : 0;
      const int end = by_cell ? begin + 1 : problem.crops.side[axis];
      ROI_KEEP_ROLLED
      for (int cell = begin + slot; cell < end; cell += Table::kSlots)
        table->add(cell, shared.window.origin[axis]);
    }
    __syncthreads();
  }

  static ROI_DEVICE void add_box(const Problem& problem, const OwnWindow& window,
                                 const Table* tables, int64_t box, P* sums) {
    const int row = thread_index() / kSide, column = thread_index() % kSide;
    if (tables[kHeight].cells[row].end == 0 || tables[kWidth].cells[column].end == 0) return;
    const Array& crops = problem.crops;
    const int* origin = window.origin;
    const int64_t rest = crops.channels - window.channel;
    const int lanes = rest < kChannels ? static_cast<int>(rest) : kChannels;
    tables[kDepth].for_each_cell(origin[kDepth], 0, [&](int z, P weight_z) {
      tables[kHeight].for_each_cell(origin[kHeight], row, [&](int y, P weight_y) {
        tables[kWidth].for_each_cell(origin[kWidth], column, [&](int x, P weight_x) {
          P gradient[kChannels];
          load_lanes(crops,
                     channel_offset(crops, box, window.channel) + pixel_offset(crops, z, y, x),
                     lanes, gradient);
          if constexpr (kind == Kind::Winners) {
            const Array& like = problem.winners[kWidth];
            const int64_t at =
                channel_offset(like, box, window.channel) + pixel_offset(like, z, y, x);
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
void spread_as(const Problem& problem, const Span* footprints, Stream stream) {
  if (problem.mode == Mode::Max)
    return launch_on_windows<PixelOwnerKernel<P, Kind::Winners>>(problem, footprints, stream);
  launch_on_windows<PixelOwnerKernel<P, Kind::Separable>>(problem, footprints, stream);
}

}  // namespace

void spread_to_owned_pixels(const Problem& problem, const Span* footprints, Stream stream) {
  (sums_in_double(problem) ? spread_as<double> : spread_as<float>)(problem, footprints, stream);
}

}  // namespace roi_ops::cuda
