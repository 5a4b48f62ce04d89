// The first launch of every pass: a block places a box, and writes its record and its taps.
#include "cuda/table.h"

namespace roi_ops::cuda {
namespace {

// Brings a part of a long list of images to the device. A copy from the host would wait for the
// stream, and a graph would not keep its source.
struct ImageListKernel {
  using P = float;
  static constexpr Block kBlock{kWarp, 64};
  struct Shared {};

  Level* to;

  ROI_DEVICE void run(const Problem& part, Shared&, int64_t image) const {
    copy_by_warp(part.levels.first[image], to[image]);
  }
};

template <class N>
struct TableKernel {
  using P = Real<N>;
  static constexpr Block kBlock = kTableBlock;
  static constexpr bool kHasSlopes = !std::is_same_v<N, P>;

  // The user's box is read into these once, since it may change meanwhile.
  struct Shared {
    Placement place;
    Level level;
    Axis<N> axes[3];
    BoxRecord<P> record;
    int claimed_taps;
  };

  Table<N> table;
  int threads;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const int box = static_cast<int>(job), thread = thread_index();
    if (thread < kWarp) find_map(problem, shared, table.first_box + box);
    __syncthreads();
    const bool is_live = shared.place.state == BoxState::Live;
    if (thread == threads - 1) start_record(problem, shared);
    if (is_live && thread < 3) place_axis(problem, shared, table.first_box + box, thread);
    __syncthreads();
    ROI_KEEP_ROLLED
    for (int cell = thread; is_live && cell < table.first_cell[3]; cell += threads) {
      const int axis = (cell >= table.first_cell[kHeight]) + (cell >= table.first_cell[kWidth]);
      write_cell(problem, shared, box, axis, cell - table.first_cell[axis]);
    }
    __syncthreads();
    if (thread < kWarp) copy_by_warp(shared.record, table.records[box]);
  }

  // On the first warp.
  ROI_DEVICE void find_map(const Problem& problem, Shared& shared, int64_t box) const {
    if (thread_index() == 0) shared.place = place_box<P>(problem, box);
    __syncwarp();
    const bool box_index_and_level_are_whole_and_in_range = shared.place.state != BoxState::Faulty;
    if (thread_index() == 0) ROI_DEVICE_ASSERT(box_index_and_level_are_whole_and_in_range);
    const int level = shared.place.level;
    copy_by_warp(problem.levels.first[min(level, kLevelsAtOnce - 1)], shared.level);
    if (level >= kLevelsAtOnce)
      copy_by_warp(table.later_images[level - kLevelsAtOnce], shared.level);
    if (thread_index() < 3) {
      shared.record.footprint[thread_index()] = no_pixels();
      shared.record.most_taps[thread_index()] = 0;
    }
  }

  static ROI_DEVICE void start_record(const Problem& problem, Shared& shared) {
    const Placement& place = shared.place;
    const Array& map = shared.level.map;
    BoxRecord<P>& record = shared.record;
    record.map_number = number_of_map(problem, place.image, place.level);
    record.state = place.state;
    record.empty_sum = empty_sum(problem, place.state);
    record.map = map;
    record.map.data =
        static_cast<char*>(map.data) + place.image * map.count_stride * element_size(map.dtype);
    shared.claimed_taps = 0;
  }

  static ROI_DEVICE P empty_sum(const Problem& problem, BoxState state) {
    if (state == BoxState::Live) return static_cast<P>(problem.fill);
    if (problem.conversion == Conversion::Threshold) return kNan;  // which reaches none
    return state == BoxState::NonFinite ? static_cast<P>(problem.invalid) : 0;
  }

  static ROI_DEVICE void place_axis(const Problem& problem, Shared& shared, int64_t box, int axis) {
    BoxRecord<P>& record = shared.record;
    if (has(problem, kSeparable)) {
      shared.axes[axis] = box_axis<N>(problem, box, shared.level, axis);
      if constexpr (!kHasSlopes) record.axes[axis] = shared.axes[axis];
    } else if constexpr (!kHasSlopes) {
      if (axis != kDepth) return;
      record.points = point_box<P>(problem, box, shared.level);
      record.footprint[kDepth] = {0, 1};
      record.footprint[kHeight] = span_of(record.points, Along::Height);
      record.footprint[kWidth] = span_of(record.points, Along::Width);
    }
  }

  ROI_DEVICE void write_cell(const Problem& problem, Shared& shared, int box, int axis,
                             int cell) const {
    const Axis<N> geometry = shared.axes[axis];
    const Run<P> samples = cell_run(geometry, cell);
    const int room = most_taps_of_run(geometry, samples);
    CellEntry<P> entry{atomicAdd(&shared.claimed_taps, room), /*count=*/0, no_pixels(),
                       /*weights=*/{}, /*missing=*/0};
    const bool taps_fit_the_table =
        entry.first_tap >= 0 && entry.first_tap <= table.taps_in_a_box - room;
    ROI_DEVICE_ASSERT(taps_fit_the_table);
    if (taps_fit_the_table) {
      Tap<N>* const taps = table.taps_of(box) + entry.first_tap;
      for_each_tap(geometry, cell, samples, [&](int pixel, N weight) {
        if (entry.count == 0) entry.weights[0] = value_of(weight);
        if (entry.count == 1) entry.weights[1] = value_of(weight);
        taps[entry.count++] = {pixel, weight};
        entry.pixels.include(pixel);
      });
    }
    if constexpr (!kHasSlopes) {
      if (problem.finish.fills) entry.missing = missing_share(geometry, cell);
    }
    table.entry(box, axis, cell) = entry;
    atomicMax(&shared.record.most_taps[axis], entry.count);
    include_atomically(shared.record.footprint[axis], entry.pixels);
  }
};

int most_taps_of_a_box(const Problem& problem) {
  int64_t taps = 0;
  for (int axis = 0; axis < 3; ++axis) {
    taps += most_taps_of_axis(axis_of_any_box(problem, axis), problem.crops.side[axis],
                              problem.sampling_ratio);
  }
  return static_cast<int>(taps);
}

// Of a table whose parts lie one after the other from `start`. Returns how many bytes they take.
template <class N>
int64_t lay_out(const Problem& problem, uintptr_t start, Table<N>& table) {
  if (has(problem, kSeparable)) {
    for (int axis = 0; axis < 3; ++axis)
      table.first_cell[axis + 1] = table.first_cell[axis] + problem.crops.side[axis];
    table.taps_in_a_box = most_taps_of_a_box(problem);
  }
  const int64_t bytes_of_a_box = sizeof *table.records + sizeof *table.taps * table.taps_in_a_box +
                                 sizeof *table.cells * table.first_cell[3];
  const int64_t batches =
      divide_up(problem.crops.count, std::max<int64_t>(kTableBytes / bytes_of_a_box, 1));
  const int64_t room = batches > 0 ? divide_up(problem.crops.count, batches) : 0;
  table.room = static_cast<int>(room);

  uintptr_t end = start;
  const auto take_next = [&](auto*& part, int64_t count) {
    part = reinterpret_cast<std::remove_reference_t<decltype(part)>>(end);
    end += divide_up(count * sizeof *part, kWorkspaceAlignment) * kWorkspaceAlignment;
  };
  take_next(table.later_images, std::max(problem.level_count - kLevelsAtOnce, 0));
  take_next(table.records, room);
  take_next(table.taps, room * table.taps_in_a_box);
  take_next(table.cells, room * table.first_cell[3]);
  return static_cast<int64_t>(end - start);
}

template <class N>
int64_t bytes_of_table(const Problem& problem) {
  Table<N> table{};
  return lay_out(problem, /*start=*/0, table);
}

}  // namespace

int64_t workspace_bytes(const Problem& problem) {
  return (sums_in_double(problem) ? bytes_of_table<double> : bytes_of_table<float>)(problem);
}

int64_t workspace_bytes_for_slopes(const Problem& problem) {
  return sums_in_double(problem) ? bytes_of_table<Dual<double>>(problem)
                                 : bytes_of_table<Dual<float>>(problem);
}

template <class N>
Table<N> start_table(const Problem& problem, Queue queue) {
  Table<N> table{};
  lay_out(problem, reinterpret_cast<uintptr_t>(queue.workspace), table);
  for (int first = kLevelsAtOnce; first < problem.level_count; first += kLevelsAtOnce) {
    Problem part{};
    const int images = std::min(problem.level_count - first, kLevelsAtOnce);
    for (int i = 0; i < images; ++i) part.levels.first[i] = problem.levels[first + i];
    launch(part, ImageListKernel{table.later_images + first - kLevelsAtOnce}, images, queue.stream);
  }
  return table;
}

template <class N>
void fill_with_next_batch(const Problem& problem, Table<N>& table, Stream stream) {
  table.first_box += table.boxes;
  table.boxes =
      static_cast<int>(std::min<int64_t>(problem.crops.count - table.first_box, table.room));
  const int warps = static_cast<int>(divide_up(table.first_cell[3], kWarp));
  const int threads = std::clamp(warps * kWarp, kWarp, kTableBlock.threads);
  launch(problem, TableKernel<N>{table, threads}, table.boxes, stream, threads);
}

#define ROI_TABLE_OF(N)                                    \
  template Table<N> start_table<N>(const Problem&, Queue); \
  template void fill_with_next_batch(const Problem&, Table<N>&, Stream);

ROI_TABLE_OF(float)
ROI_TABLE_OF(double)
ROI_TABLE_OF(Dual<float>)
ROI_TABLE_OF(Dual<double>)

}  // namespace roi_ops::cuda
