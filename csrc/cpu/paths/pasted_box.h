// What the paths of a paste share: one box's tensors, and the threads that take its rows.
#pragma once

#include "cpu/plan/views.h"
#include "geometry/blend.h"

namespace roi_ops::cpu {

inline int length_of(Span span) { return span.end - span.begin; }

// The part of one entry that some spans give.
inline Array part_of(Array array, int64_t entry, const Span* spans) {
  if (!array.data) return array;
  const int64_t start =
      entry * array.count_stride +
      pixel_offset(array, spans[kDepth].begin, spans[kHeight].begin, spans[kWidth].begin);
  array.data = static_cast<char*>(array.data) + start * element_size(array.dtype);
  array.count = 1;
  for (int axis = 0; axis < 3; ++axis) array.side[axis] = length_of(spans[axis]);
  return array;
}

struct BoxToPaste {
  const Problem& problem;
  const PastedBox& box;
  const Array &alpha, &image;
  const InstructionSet& kernels;
  const Threads threads;

  const Array picture = part_of(problem.crops, box.number, box.picture);
  const Array window = part_of(image, box.image, box.covered);

  // Each thread calls make_worker() once, and then worker(z, y) for some of the window's rows.
  template <class MakeWorker>
  void for_each_row(double work, MakeWorker make_worker) const {
    constexpr int64_t kRowsInAJob = 16;
    const int64_t rows = whole(window).bottom, height = window.side[kHeight];
    run_jobs(threads_for(threads, work), divide_up(rows, kRowsInAJob), [&] {
      return [&, worker = make_worker()](int64_t job) mutable {
        for (int64_t row = job * kRowsInAJob; row < std::min((job + 1) * kRowsInAJob, rows); ++row)
          worker(static_cast<int>(row / height), static_cast<int>(row % height));
      };
    });
  }
};

}  // namespace roi_ops::cpu
