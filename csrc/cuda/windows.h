// What the deterministic kernels share. A block owns a window of the gradient, visits the boxes
// that touch it in order, and writes the window in the gradient's own dtype. Each further batch of
// boxes adds to that.
#pragma once

#include "cuda/table.h"

namespace roi_ops::cuda {

// Which of a block's candidates passed a test.
template <int kThreads>
struct Hits {
  uint32_t bits[kThreads / 32];
  uint8_t list[kThreads];
  static_assert(kThreads <= 256, "a byte names a thread");

  // Tests the numbers below `count`, a thread each. In each round, all threads then call
  // visit(first, how many passed), and first + list[i] are those, in rising order.
  template <class Test, class Visit>
  ROI_DEVICE void for_each_round(int count, Test passes, Visit visit) {
    const int thread = thread_index(), word = thread / 32;
    const uint32_t bit = 1u << thread % 32;
    ROI_KEEP_ROLLED
    for (int first = 0; first < count; first += kThreads) {
      if (thread < kThreads / 32) bits[thread] = 0;
      __syncthreads();
      const bool passed = first + thread < count && passes(first + thread);
      if (passed) atomicOr(&bits[word], bit);
      __syncthreads();
      int before = __popc(bits[word] & (bit - 1)), total = 0;
      ROI_UNROLL
      for (int each = 0; each < kThreads / 32; ++each) {
        before += each < word ? __popc(bits[each]) : 0;
        total += __popc(bits[each]);
      }
      if (passed) list[before] = static_cast<uint8_t>(thread);
      __syncthreads();
      visit(first, total);
    }
  }
};

// The first member of each kernel that takes windows. A launch serves one level.
template <class P>
struct WindowJobs {
  Table<P> table;
  Array map;
  int level;
};

// A rectangle in one slice of one image, and the channels of the map that feed some of the crops'.
template <int kRows, int kColumns, int kChannels>
struct Window {
  int64_t image, channel;  // the crops' first
  int origin[3];
  int own_cell;  // the one that reads these channels, if the map is position-sensitive

  static ROI_SHARED int64_t channel_step(const Problem& problem) {
    const int* cells = problem.crops.side;
    return problem.mode == Mode::PositionSensitive ? int64_t{cells[kHeight]} * cells[kWidth] : 1;
  }

  static int64_t count(const Problem& problem, const Array& map) {
    return map.count * divide_up(problem.crops.channels, kChannels) * channel_step(problem) *
           map.side[kDepth] * divide_up(map.side[kHeight], kRows) *
           divide_up(map.side[kWidth], kColumns);
  }

  static ROI_DEVICE Window at(const Problem& problem, const Array& map, int64_t job) {
    const int* side = map.side;
    const auto next = [&](int64_t count) { return static_cast<int>(take(job, count)); };
    Window window;
    window.origin[kWidth] = next(divide_up(side[kWidth], kColumns)) * kColumns;
    window.origin[kHeight] = next(divide_up(side[kHeight], kRows)) * kRows;
    window.origin[kDepth] = next(side[kDepth]);
    window.own_cell = next(channel_step(problem));
    window.channel = take(job, divide_up(problem.crops.channels, kChannels)) * kChannels;
    window.image = job;
    return window;
  }

  ROI_DEVICE Span span(int axis) const {
    return {origin[axis], origin[axis] + (axis == kDepth ? 1 : axis == kHeight ? kRows : kColumns)};
  }

  ROI_DEVICE bool meets(int axis, Span other) const {
    return other.end > span(axis).begin && other.begin < span(axis).end;
  }

  template <class P>
  ROI_DEVICE bool meets_box(const Problem& problem, const WindowJobs<P>& jobs, int box) const {
    const BoxRecord<P>& record = jobs.table.records[box];
    const Span z = record.footprint[kDepth], y = record.footprint[kHeight],
               x = record.footprint[kWidth];
    return record.map_number == number_of_map(problem, image, jobs.level) && meets(kDepth, z) &&
           meets(kHeight, y) && meets(kWidth, x);
  }

  // Takes a row, a column and a channel within the window, and skips what lies beyond the map.
  template <class P>
  ROI_DEVICE void store(const Problem& problem, const WindowJobs<P>& jobs, int row, int column,
                        int nth, P sum) const {
    const Array& map = jobs.map;
    const int y = origin[kHeight] + row, x = origin[kWidth] + column;
    if (y >= map.side[kHeight] || x >= map.side[kWidth] || channel + nth >= problem.crops.channels)
      return;
    const int64_t at =
        channel_offset(map, image, (channel + nth) * channel_step(problem) + own_cell);
    with_float<P>(map, at + pixel_offset(map, origin[kDepth], y, x), [&](auto* to) {
      narrow(jobs.table.first_box > 0 ? widen(*to) + sum : sum, *to);
    });
  }
};

template <class Kernel>
void launch_on_windows(const Problem& problem, Queue queue) {
  for_each_batch<typename Kernel::P>(problem, queue, [&](const auto& table) {
    for (int level = 0; level < problem.level_count; ++level) {
      const Array& map = problem.levels[level].map;
      launch(problem, Kernel{{table, map, level}}, Kernel::OwnWindow::count(problem, map),
             queue.stream);
    }
  });
}

void spread_to_owned_pixels(const Problem& problem, Queue queue);

}  // namespace roi_ops::cuda
