// The forward pass of sums on a map whose channels are planes, in two steps.
//
// With a cell to a thread, every load of a warp would touch several rows of the map. Here threads
// lie along the rows, and blend those of a row of cells into a line in shared memory. Then each
// takes a cell, and blends the columns of its line. In both steps a thread finds its taps and
// addresses once, and runs through several groups of channels with them.
#include "cuda/forward.h"
#include "cuda/lanes.h"

namespace roi_ops::cuda {
namespace {

template <class T>
struct LineKernel {
  using Read = Reader<T, 4>;
  using P = typename Read::P;
  using Sums = typename Read::Sums;
  using OwnTile = TapTile<P>;
  static constexpr int kLanes = Read::kLanes, kBatch = 4;
  static constexpr int kMostTerms = 128;  // of a plain sum, which would lose digits with more
  static constexpr Block kBlock = kLineBlock;

  struct Shared {
    TapMemory<P> tile;
    Sums slots[kLineSlots];  // [group][row of cells][column]
  };

  // What is in the slots at once. A line holds every column of the tile's span or, if that is
  // shorter, one for each tap.
  struct Round {
    bool dense;
    Divisor width;
    int first_row, rows, first_channel, channels;
  };

  TileJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const OwnTile tile(problem, jobs, shared.tile, job, kLanes);
    const int span = tile.footprint(kWidth).end - tile.footprint(kWidth).begin;
    const int taps_in_a_line = tile.most_taps(kWidth) * tile.side(kWidth);
    const int width = min(span, taps_in_a_line);
    const bool has_long_sums =
        int64_t{tile.most_taps(kDepth)} * tile.most_taps(kHeight) > kMostTerms ||
        tile.most_taps(kWidth) > kMostTerms;
    if (width <= 0 || width > kLineSlots || has_long_sums) return write_cell_by_cell(tile);
    Round round{};
    round.dense = width == span;
    round.width = Divisor::of(width);
    const int rows = tile.tiling.lines, lines = kLineSlots / width, most_rows = min(lines, rows);
    const int most_channels = lines / most_rows * kLanes;
    for (; round.first_channel < tile.memory.channels; round.first_channel += most_channels) {
      round.channels = min(most_channels, tile.memory.channels - round.first_channel);
      for (round.first_row = 0; round.first_row < rows; round.first_row += most_rows) {
        round.rows = min(most_rows, rows - round.first_row);
        if (round.first_channel + round.first_row > 0) __syncthreads();
        ROI_KEEP_ROLLED
        for (int slot = thread_index(); slot < round.rows * width; slot += kTileThreads)
          blend_rows(tile, round, slot, shared.slots + slot);
        __syncthreads();
        ROI_KEEP_ROLLED
        for (int n = thread_index(); n < teams(tile) * tile.tiling.cells.divisor;
             n += kTileThreads) {
          const auto [team, cell] = tile.tiling.cells.split(n);
          if (cell < round.rows * tile.side(kWidth))
            blend_columns(tile, round, cell, team, shared.slots);
        }
      }
    }
  }

  // Each has a thread for every cell, and they take the groups in turn.
  static ROI_DEVICE int teams(const OwnTile& tile) {
    const int whole = tile.tiling.cells.split(kTileThreads).quotient;
    return whole > 1 ? whole : 1;
  }

  // For a tile whose lines do not fit the slots, or that has no taps.
  static ROI_DEVICE void write_cell_by_cell(const OwnTile& tile) {
    tile.template for_each_item<kLanes>(/*dealt=*/false, [&](const Item& item) {
      store_item(tile, item, sum_of_cell<2>(tile, item.local, Read(tile, item)));
    });
  }

  // The column of the map that a place in a line holds, or -1 for none.
  static ROI_DEVICE int column_at(const OwnTile& tile, const Round& round, int place) {
    if (round.dense) return tile.footprint(kWidth).begin + place;
    const int most = tile.most_taps(kWidth), nth = place % most;
    const TapRun<P> of_cell = tile.taps(kWidth, place / most);
    return nth < of_cell.count ? of_cell.taps[nth].pixel : -1;
  }

  ROI_DEVICE void blend_rows(const OwnTile& tile, const Round& round, int slot, Sums* slots) const {
    const auto [line, place] = round.width.split(slot);
    const int x = column_at(tile, round, place);
    if (x < 0) return;
    const auto [slice, row] = tile.tiling.side[kHeight].split(round.first_row + line);
    const TapRun<P> run = tile.taps(kHeight, row), slices = tile.taps(kDepth, slice);
    const Array& map = tile.map();
    const T* const column = static_cast<const T*>(map.data) + x * map.stride[kWidth] +
                            (tile.memory.first_channel + round.first_channel) * map.channel_stride;
    ROI_KEEP_ROLLED
    for (int i = 0; i < slices.count; ++i) {
      ROI_KEEP_ROLLED
      for (int first = 0; first < run.count; first += kBatch) {
        const TapRun<P> batch = run.from(first);
        const T* const plane = column + slices.taps[i].pixel * map.stride[kDepth];
        if (tile.most_taps(kHeight) <= 2)
          add_rows<2>(map, round, plane, batch, slices.taps[i].weight, i + first > 0, slots);
        else
          add_rows<kBatch>(map, round, plane, batch, slices.taps[i].weight, i + first > 0, slots);
      }
    }
  }

  // The loads of a group are all in flight before the first is needed.
  template <int kCount>
  static ROI_DEVICE void add_rows(const Array& map, const Round& round, const T* plane,
                                  TapRun<P> run, P factor, bool adds, Sums* slot) {
    const T* from[kCount];
    P weights[kCount];
    ROI_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Tap<P> tap = run.at(i);
      from[i] = plane + tap.pixel * map.stride[kHeight];
      weights[i] = factor * tap.weight;
    }
    const int64_t stride = map.channel_stride;
    ROI_KEEP_ROLLED
    for (int rest = round.channels; rest > 0; rest -= kLanes) {
      typename Read::Values values[kCount];
      ROI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        const int64_t step = lane + 1 < rest ? stride : 0;  // a missing lane reads the last again
        ROI_UNROLL
        for (int i = 0; i < kCount; ++i) {
          values[i].of[lane] = load_global(from[i]);
          from[i] += step;
        }
      }
      Sums sums = adds ? *slot : Sums{};
      ROI_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (i == 0 || i < run.count) sums.add(values[i], weights[i]);
      }
      *slot = sums;
      slot += round.rows * round.width.divisor;
    }
  }

  ROI_DEVICE void blend_columns(const OwnTile& tile, const Round& round, int cell, int team,
                                const Sums* slots) const {
    Item item =
        tile.template item_at<kLanes>(round.first_row * tile.side(kWidth) + cell, /*group=*/0);
    if (item.lanes <= 0) return;
    const auto [row, column] = tile.tiling.side[kWidth].split(cell);
    TapRun<P> run = tile.taps(kWidth, column);
    if (tile.taps(kHeight, item.local[kHeight]).count == 0 ||
        tile.taps(kDepth, item.local[kDepth]).count == 0)
      run.count = 0;
    // A dense line is indexed by the taps' pixels, and another by their order in the cell.
    const int within_line =
        round.dense ? -tile.footprint(kWidth).begin : column * tile.most_taps(kWidth);
    int line = (team * round.rows + row) * round.width.divisor + within_line;
    item.first = round.first_channel + team * kLanes;
    const Array& crops = tile.problem.crops;
    const int teams = LineKernel::teams(tile);
    const P start = run.count > 0 ? 0 : tile.empty_sum();
    with_element<P>(crops, tile.offset_in(crops, item), [&](auto* to) {
      ROI_KEEP_ROLLED
      for (int rest = round.channels - team * kLanes; rest > 0; rest -= teams * kLanes) {
        Sums sums = Sums::all(start);
        ROI_KEEP_ROLLED
        for (int i = 0; i < run.count; ++i) {
          const Tap<P> tap = run.taps[i];
          sums.add(slots[line + (round.dense ? tap.pixel : i)], tap.weight);
        }
        store_lanes(to, crops.channel_stride, rest, sums);
        to += teams * kLanes * crops.channel_stride;
        line += teams * round.rows * round.width.divisor;
      }
    });
  }
};

}  // namespace

void forward_by_lines(const Problem& problem, Queue queue) {
  if_map_type<float, double, Half, BFloat16>(problem, [&](auto element) {
    using Kernel = LineKernel<decltype(element)>;
    launch_tiles<Kernel>(problem, queue, {Kernel::kLanes});
  });
}

}  // namespace roi_ops::cuda
