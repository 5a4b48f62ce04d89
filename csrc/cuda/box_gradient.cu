// The gradient to the boxes: the crops' gradient times the map, weighed by the slopes of the taps.
//
// Every call with box gradients comes here. A block sums one box in a fixed order, so it needs no
// atomics and is always deterministic.
#include "cuda/table.h"

namespace roi_ops::cuda {
namespace {

template <class Real>
struct BoxGradientKernel {
  using P = Real;
  static constexpr Block kBlock = kBoxGradientBlock;
  static constexpr int kThreads = kBlock.threads;

  struct Shared {
    P slopes[kThreads][6];
  };

  Table<Dual<P>> table;
  P* result;
  int groups;  // threads that share a cell's channels

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const int thread = thread_index(), box = static_cast<int>(job);
    const BoxRecord<P>& record = table.records[box];
    P slopes[6] = {};
    const int* side = problem.crops.side;
    const int64_t cells = int64_t{side[0]} * side[1] * side[2];
    const bool channels_first = record.map.channel_stride == 1;
    for (int64_t n = thread; n < cells * groups && record.state == BoxState::Live; n += kThreads) {
      int64_t outer = n;
      const int64_t inner = take(outer, channels_first ? groups : cells);
      add_cell(problem, box, channels_first ? outer : inner, channels_first ? inner : outer,
               slopes);
    }

    ROI_UNROLL
    for (int i = 0; i < 6; ++i) shared.slopes[thread][i] = slopes[i];
    for (int half = kThreads / 2; half > 0; half /= 2) {
      __syncthreads();
      for (int i = 0; i < 6 && thread < half; ++i)
        shared.slopes[thread][i] += shared.slopes[thread + half][i];
    }
    if (thread == 0) store_box_gradient(problem, table.first_box + box, shared.slopes[0], result);
  }

  template <class Visit>
  ROI_DEVICE void for_each_tap(int box, int axis, int cell, Visit visit) const {
    const TapRun<Dual<P>> run = table.run(box, axis, cell);
    ROI_KEEP_ROLLED
    for (int i = 0; i < run.count; ++i) visit(run.taps[i].pixel, run.taps[i].weight);
  }

  ROI_DEVICE void add_cell(const Problem& problem, int box, int64_t cell, int64_t group,
                           P* slopes) const {
    const Array &crops = problem.crops, &map = table.records[box].map;
    const int column = static_cast<int>(take(cell, crops.side[kWidth]));
    const int row = static_cast<int>(take(cell, crops.side[kHeight]));
    const int slice = static_cast<int>(cell);
    const int64_t element =
        channel_offset(crops, table.first_box + box, 0) + pixel_offset(crops, slice, row, column);
    for_each_tap(box, kDepth, slice, [&](int z, Dual<P> depth) {
      for_each_tap(box, kHeight, row, [&](int y, Dual<P> height) {
        for_each_tap(box, kWidth, column, [&](int x, Dual<P> width) {
          const int64_t pixel = pixel_offset(map, z, y, x);
          P dot = 0;
          with_pixel<P>(map, pixel, [&](const auto* from) {
            ROI_KEEP_ROLLED
            for (int64_t c = group; c < crops.channels; c += groups) {
              const P gradient = load_float<P>(crops, element + c * crops.channel_stride);
              dot = fma(gradient, widen(from[c * map.channel_stride]), dot);
            }
          });
          add_ends(depth, dot * height.value * width.value, slopes + 2 * kDepth);
          add_ends(height, dot * depth.value * width.value, slopes + 2 * kHeight);
          add_ends(width, dot * depth.value * height.value, slopes + 2 * kWidth);
        });
      });
    });
  }

  static ROI_DEVICE void add_ends(Dual<P> weight, P factor, P* slopes) {
    slopes[0] = fma(weight.low, factor, slopes[0]);
    slopes[1] = fma(weight.high, factor, slopes[1]);
  }
};

template <class P>
void box_gradient_as(const Problem& problem, void* result, Queue queue) {
  // Each thread reads its own taps, so it should have several channels to spend them on.
  const int groups = static_cast<int>(std::clamp<int64_t>(problem.crops.channels / 16, 1, 16));
  for_each_batch<Dual<P>>(problem, queue, [&](const auto& table) {
    launch(problem, BoxGradientKernel<P>{table, static_cast<P*>(result), groups}, table.boxes,
           queue.stream);
  });
}

}  // namespace

void box_gradient(const Problem& problem, void* result, Queue queue) {
  (sums_in_double(problem) ? box_gradient_as<double> : box_gradient_as<float>)(problem, result,
                                                                               queue);
}

}  // namespace roi_ops::cuda
