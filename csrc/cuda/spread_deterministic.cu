// The backward pass that repeats its bits, which torch.use_deterministic_algorithms chooses.
//
// It first finds each box's footprint, so that a block visits only the boxes that touch its window.
// That takes six integers for each box, and no other memory. Boxes on points are summed here, and
// the others in spread_owned_pixels.cu.
#include "cuda/windows.h"

namespace roi_ops::cuda {
namespace {

struct Nothing {};

// Finds the pixels that each box weighs along each axis.
template <class P>
struct FootprintKernel {
  using Shared = Nothing;
  static constexpr int kThreads = 96, kResident = 2;

  Span* footprints;

  ROI_DEVICE void run(const Problem& problem, Shared&, int64_t job) const {
    const int64_t box = job * (kThreads / 3) + thread_index() % (kThreads / 3);
    const int axis = thread_index() / (kThreads / 3);
    if (box >= problem.crops.count) return;
    const Placement place = checked_place<P>(problem, box);
    Span span{kMaxMapSide, 0};
    if (place.state == BoxState::Live && !has(problem, kSeparable)) {
      span = axis == kDepth ? Span{0, 1}
                            : span_of(point_box<P>(problem, box, place.level),
                                      axis == kHeight ? Along::Height : Along::Width);
    } else if (place.state == BoxState::Live) {
      const Axis<P> geometry = box_axis<P>(problem, box, place.level, axis);
      for (int cell = 0; cell < problem.crops.side[axis]; ++cell) {
        walk_taps(geometry, cell, [&](int pixel, P) { span.include(pixel); });
      }
    }
    footprints[3 * box + axis] = span;
  }
};

// For boxes on points: a thread owns a channel of the window, and walks the cells that touch it.
template <class P>
struct ChannelOwnerKernel {
  static constexpr int kSide = 8, kThreads = 32, kResident = 8;
  using OwnWindow = Window<kSide, kSide, kThreads>;

  struct Shared {
    Hits<kThreads> boxes, cells;
    P sums[kSide * kSide][kThreads];
  };

  const Span* footprints;
  int level;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const OwnWindow window = OwnWindow::at(problem, level, job);
    for (auto& pixel : shared.sums) pixel[thread_index()] = 0;
    const auto touches = [&](int64_t box) {
      return window.template meets_box<P>(problem, footprints, box);
    };
    shared.boxes.for_each_batch(problem.crops.count, touches, [&](int64_t first, int count) {
      for (int i = 0; i < count; ++i)
        add_box(problem, shared, window, first + shared.boxes.list[i]);
    });
    ROI_KEEP_ROLLED
    for (int pixel = 0; pixel < kSide * kSide; ++pixel)
      window.store(problem, pixel / kSide, pixel % kSide, thread_index(),
                   shared.sums[pixel][thread_index()]);
  }

  ROI_DEVICE void add_box(const Problem& problem, Shared& shared, const OwnWindow& window,
                          int64_t box) const {
    const Array& crops = problem.crops;
    const PointBox<P> points = point_box<P>(problem, box, level);
    const int width = crops.side[kWidth], thread = thread_index();
    const auto touches = [&](int64_t number) {
      const int cell = static_cast<int>(number), row = cell / width, column = cell % width;
      const Span rows{row, row + 1}, columns{column, column + 1};
      return window.meets(kHeight, span_of(points, Along::Height, rows, columns)) &&
             window.meets(kWidth, span_of(points, Along::Width, rows, columns));
    };
    shared.cells.for_each_batch(
        crops.side[kHeight] * width, touches, [&](int64_t first, int count) {
          ROI_KEEP_ROLLED
          for (int i = 0; i < count && window.channel + thread < crops.channels; ++i) {
            const int cell = static_cast<int>(first) + shared.cells.list[i];
            const int64_t at = channel_offset(crops, box, window.channel + thread);
            const P gradient =
                load_float<P>(crops, at + pixel_offset(crops, 0, cell / width, cell % width));
            for_each_tap(points, cell / width, cell % width, window.span(kHeight),
                         window.span(kWidth), [&](int y, int x, P weight) {
                           const unsigned row = y - window.origin[kHeight],
                                          column = x - window.origin[kWidth];
                           if (row < kSide && column < kSide)
                             shared.sums[row * kSide + column][thread] += weight * gradient;
                         });
          }
        });
  }
};

template <class P>
void spread_as(const Problem& problem, Span* footprints, Stream stream) {
  const int64_t jobs = divide_up(3 * problem.crops.count, FootprintKernel<P>::kThreads);
  launch(problem, FootprintKernel<P>{footprints}, jobs, stream);
  if (has(problem, kSeparable)) return spread_to_owned_pixels(problem, footprints, stream);
  launch_on_windows<ChannelOwnerKernel<P>>(problem, footprints, stream);
}

}  // namespace

void spread_in_order(const Problem& problem, int32_t* footprints, Stream stream) {
  const auto run = sums_in_double(problem) ? spread_as<double> : spread_as<float>;
  run(problem, reinterpret_cast<Span*>(footprints), stream);
}

}  // namespace roi_ops::cuda
