// The gradient to the boxes: the crops' gradient times the map, weighed by the slopes of the taps.
//
// Every call with box gradients comes here. A block sums one box in a fixed order, so it needs no
// atomics and is always deterministic.
#include "cuda/access.h"

namespace roi_ops::cuda {
namespace {

template <class P>
struct BoxGradientKernel {
  static constexpr int kThreads = 256, kResident = 1;

  struct Shared {
    Placement place;  // read once, since the boxes may change meanwhile
    Axis<Dual<P>> axes[3];
    P slopes[kThreads][6];
  };

  P* result;
  int groups;  // threads that share a cell's channels

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t box) const {
    const int thread = thread_index();
    if (thread == 0) shared.place = checked_place<P>(problem, box);
    __syncthreads();
    const Placement place = shared.place;
    if (thread < 3) shared.axes[thread] = box_axis<Dual<P>>(problem, box, place.level, thread);
    __syncthreads();

    P slopes[6] = {};
    const int* side = problem.crops.side;
    const int64_t cells = int64_t{side[0]} * side[1] * side[2];
    const bool channels_first = problem.levels[place.level].map.channel_stride == 1;
    for (int64_t n = thread; n < cells * groups && place.state == BoxState::Live; n += kThreads) {
      int64_t outer = n;
      const int64_t inner = take(outer, channels_first ? groups : cells);
      add_cell(problem, shared, box, place, channels_first ? outer : inner,
               channels_first ? inner : outer, slopes);
    }

    ROI_UNROLL
    for (int i = 0; i < 6; ++i) shared.slopes[thread][i] = slopes[i];
    for (int half = kThreads / 2; half > 0; half /= 2) {
      __syncthreads();
      for (int i = 0; i < 6 && thread < half; ++i)
        shared.slopes[thread][i] += shared.slopes[thread + half][i];
    }
    if (thread == 0) store_box_gradient(problem, box, shared.slopes[0], result);
  }

  ROI_DEVICE void add_cell(const Problem& problem, const Shared& shared, int64_t box,
                           const Placement& place, int64_t cell, int64_t group, P* slopes) const {
    const Array &crops = problem.crops, &map = problem.levels[place.level].map;
    const int column = static_cast<int>(take(cell, crops.side[kWidth]));
    const int row = static_cast<int>(take(cell, crops.side[kHeight]));
    const int slice = static_cast<int>(cell);
    const int64_t element = pixel_offset(crops, slice, row, column);
    walk_taps(shared.axes[kDepth], slice, [&](int z, Dual<P> depth) {
      walk_taps(shared.axes[kHeight], row, [&](int y, Dual<P> height) {
        walk_taps(shared.axes[kWidth], column, [&](int x, Dual<P> width) {
          const int64_t pixel = pixel_offset(map, z, y, x);
          P dot = 0;
          for (int64_t c = group; c < crops.channels; c += groups) {
            const P gradient = load_float<P>(crops, channel_offset(crops, box, c) + element);
            P value;
            with_element<P>(map, channel_offset(map, place.image, c) + pixel,
                            [&](const auto* from) { value = widen(*from); });
            dot = fma(gradient, map.dtype == Dtype::Bool ? P(value != 0) : value, dot);
          }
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
void box_gradient_as(const Problem& problem, void* result, Stream stream) {
  // Each thread works out its own taps, so it should have several channels to spend them on.
  const int groups = static_cast<int>(std::clamp<int64_t>(problem.crops.channels / 16, 1, 16));
  launch(problem, BoxGradientKernel<P>{static_cast<P*>(result), groups}, problem.crops.count,
         stream);
}

}  // namespace

void box_gradient(const Problem& problem, void* result, Stream stream) {
  (sums_in_double(problem) ? box_gradient_as<double> : box_gradient_as<float>)(problem, result,
                                                                               stream);
}

}  // namespace roi_ops::cuda
