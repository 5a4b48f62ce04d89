// The table that table.cu makes of a batch of boxes. It is all that the other kernels know of them,
// so the geometry of the conventions is compiled only there.
#pragma once

#include "cuda/access.h"

namespace roi_ops::cuda {

// N is the type of the sums, or its Dual.
template <class N>
struct alignas(sizeof(N) == 4 ? 8 : 16) Tap {
  int pixel;
  N weight;
};

// The taps of one cell along one axis, in rising order of pixel.
template <class N>
struct alignas(16) TapRun {
  const Tap<N>* taps;
  int count;

  // Beyond the last, that one again, so that a load needs no test. There must be one.
  ROI_DEVICE Tap<N> at(int nth) const { return taps[min(nth, count - 1)]; }

  // How many lie before a pixel.
  ROI_DEVICE int before(int pixel) const {
    int low = 0;
    ROI_KEEP_ROLLED
    for (int high = count; low < high;) {
      const int middle = (low + high) / 2;
      if (taps[middle].pixel < pixel)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  ROI_DEVICE TapRun from(int nth) const { return {taps + nth, count - nth}; }
};

// One cell along one axis.
template <class P>
struct alignas(16) CellEntry {
  int first_tap, count;
  Span pixels;
  P weights[2];  // of its first taps again, or 0, which spares most cells a second wait for memory
  P missing;     // the share of its weight that falls on no pixel, if a photo has a fill
};

template <class P>
struct alignas(kWorkspaceAlignment) BoxRecord {
  // These two lie first, since the deterministic kernels search all boxes by them.
  Span footprint[3];   // empty unless it is live
  int64_t map_number;  // see number_of_map

  BoxState state;
  int most_taps[3];  // in a cell
  P empty_sum;       // of a cell that weighs no pixel
  Array map;         // whose data begins at the box's image
  union {
    Axis<P> axes[3];
    PointBox<P> points;
  };
};

ROI_SHARED int64_t number_of_map(const Problem& problem, int64_t image, int level) {
  return image * problem.level_count + level;
}

// Boxes are counted from the batch's first here. Only a live box has cells.
template <class N>
struct Table {
  using P = Real<N>;

  int64_t first_box;
  int boxes, room;                   // in this batch, and in any
  int first_cell[4], taps_in_a_box;  // each axis' cells among a box's, and then their end
  Level* later_images;               // of a list, which a Problem has no room for
  BoxRecord<P>* records;
  Tap<N>* taps;
  CellEntry<P>* cells;

  ROI_DEVICE CellEntry<P>& entry(int box, int axis, int cell) const {
    return cells[int64_t{box} * first_cell[3] + first_cell[axis] + cell];
  }

  ROI_DEVICE Tap<N>* taps_of(int box) const { return taps + int64_t{box} * taps_in_a_box; }

  ROI_DEVICE TapRun<N> run(int box, int axis, int cell) const {
    const CellEntry<P>& own = entry(box, axis, cell);
    return {taps_of(box) + own.first_tap, own.count};
  }
};

// Tells the host what kind of axis the boxes have, which it cannot read, on the largest map.
inline Axis<float> axis_of_any_box(const Problem& problem, int axis) {
  int length = 1;
  for (int level = 0; level < problem.level_count; ++level)
    length = std::max(length, problem.levels[level].map.side[axis]);
  return make_axis(problem.convention, 0.f, 1.f, length, {0, problem.crops.side[axis]},
                   problem.sampling_ratio, problem.filter);
}

// Lays a table out in the workspace. It has no boxes yet.
template <class N>
Table<N> start_table(const Problem& problem, Queue queue);

template <class N>
void fill_with_next_batch(const Problem& problem, Table<N>& table, Stream stream);

// Calls launch(table) for each batch. A call without boxes has one empty batch.
template <class N, class Launch>
void for_each_batch(const Problem& problem, Queue queue, Launch launch) {
  Table<N> table = start_table<N>(problem, queue);
  do {
    fill_with_next_batch(problem, table, queue.stream);
    launch(table);
  } while (table.first_box + table.boxes < problem.crops.count);
}

}  // namespace roi_ops::cuda
