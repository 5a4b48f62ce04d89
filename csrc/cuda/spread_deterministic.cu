// The backward pass that repeats its bits, which torch.use_deterministic_algorithms chooses.
//
// Boxes on points are summed here, and the others in spread_owned_pixels.cu.
#include "cuda/windows.h"

namespace roi_ops::cuda {
namespace {

// For boxes on points: a thread owns a channel of the window, and walks the cells that touch it.
template <class Real>
struct ChannelOwnerKernel {
  using P = Real;
  static constexpr Block kBlock = kChannelOwnerBlock;
  static constexpr int kSide = kPointWindowSide, kThreads = kBlock.threads;
  using OwnWindow = Window<kSide, kSide, kThreads>;

  struct Shared {
    Hits<kThreads> boxes, cells;
    P sums[kSide * kSide][kThreads];
  };

  WindowJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const OwnWindow window = OwnWindow::at(problem, jobs.map, job);
    for (auto& pixel : shared.sums) pixel[thread_index()] = 0;
    const auto touches = [&](int box) { return window.meets_box(problem, jobs, box); };
    shared.boxes.for_each_round(jobs.table.boxes, touches, [&](int first, int count) {
      for (int i = 0; i < count; ++i)
        add_box(problem, shared, window, first + shared.boxes.list[i]);
    });
    ROI_KEEP_ROLLED
    for (int pixel = 0; pixel < kSide * kSide; ++pixel)
      window.store(problem, jobs, pixel / kSide, pixel % kSide, thread_index(),
                   shared.sums[pixel][thread_index()]);
  }

  ROI_DEVICE void add_box(const Problem& problem, Shared& shared, const OwnWindow& window,
                          int box) const {
    const Array& crops = problem.crops;
    const PointBox<P>& points = jobs.table.records[box].points;
    const int width = crops.side[kWidth], thread = thread_index();
    const auto touches = [&](int cell) {
      const int row = cell / width, column = cell % width;
      const Span rows{row, row + 1}, columns{column, column + 1};
      return window.meets(kHeight, span_of(points, Along::Height, rows, columns)) &&
             window.meets(kWidth, span_of(points, Along::Width, rows, columns));
    };
    shared.cells.for_each_round(crops.side[kHeight] * width, touches, [&](int first, int count) {
      ROI_KEEP_ROLLED
      for (int i = 0; i < count && window.channel + thread < crops.channels; ++i) {
        const int cell = first + shared.cells.list[i];
        const int64_t at =
            channel_offset(crops, jobs.table.first_box + box, window.channel + thread);
        const P gradient =
            load_float<P>(crops, at + pixel_offset(crops, 0, cell / width, cell % width));
        for_each_tap(points, cell / width, cell % width, window.span(kHeight), window.span(kWidth),
                     [&](int y, int x, P weight) {
                       const unsigned row = y - window.origin[kHeight],
                                      column = x - window.origin[kWidth];
                       if (row < kSide && column < kSide)
                         shared.sums[row * kSide + column][thread] += weight * gradient;
                     });
      }
    });
  }
};

}  // namespace

void spread_in_order(const Problem& problem, Queue queue) {
  if (has(problem, kSeparable)) return spread_to_owned_pixels(problem, queue);
  if (sums_in_double(problem)) return launch_on_windows<ChannelOwnerKernel<double>>(problem, queue);
  launch_on_windows<ChannelOwnerKernel<float>>(problem, queue);
}

}  // namespace roi_ops::cuda
