// The forward pass of upright boxes on up to four channels at a time: photos, scans and masks.
//
// Where cells weigh many columns, a warp first blends the rows of a row of cells into a line in
// shared memory, and each thread then blends its own columns of that. So a pixel is read once for
// each row of cells that weighs it, and not once for each cell.
#include "cuda/corners.h"
#include "cuda/forward.h"

namespace roi_ops::cuda {
namespace {

template <class Read>
struct PhotoKernel {
  using P = typename Read::P;
  using T = typename Read::Element;
  using Sums = typename Read::Sums;
  using Word = Lanes<P, 4>;
  static constexpr int kLanes = Read::kLanes, kBatch = Read::kMostInFlight;
  static constexpr bool kMayReadWords = !std::is_same_v<T, AnyType> && sizeof(T) <= 4;
  static constexpr Block kBlock = kLanes == 1 ? kGrayPhotoBlock : kPhotoBlock;
  static_assert(kPhotoLinePixels % 4 == 0, "a line begins with a word");

  union Line {
    Sums pixels[kPhotoLinePixels];
    Word words[kPhotoLinePixels / 4 * kLanes];
  };

  struct Shared {
    TapMemory<P> tile;
    union {
      Line lines[kTileWarps];
      TapPairs<P> pairs;
    };
  };

  TileJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const Tile<P> tile(problem, jobs, shared.tile, job, kLanes);
    const PhotoColumn<P, kLanes> column(tile);
    const Read read(tile, column.top);
    if (problem.dims == 2 && tile.most_taps(kHeight) <= 2 && tile.most_taps(kWidth) <= 2)
      return write_from_corners(column, read, shared.pairs);
    write_from_runs(TapTile<P>(tile, shared.tile), column, read,
                    shared.lines[thread_index() / kWarp]);
  }

  static ROI_DEVICE void write_from_runs(const TapTile<P>& tile,
                                         const PhotoColumn<P, kLanes>& column, const Read& read,
                                         Line& line) {
    // A line would be wasted on taps that lie far apart.
    const Span pixels = tile.footprint(kWidth);
    const int most = tile.most_taps(kWidth);
    const bool by_lines = most > 2 && pixels.end - pixels.begin <= most * kWarp;
    ROI_KEEP_ROLLED
    for (int slice = 0; slice < column.cells_inside(kDepth); ++slice) {
      column.for_each_row([&](int row) {
        const int local[3] = {slice, row, column.is_inside ? column.local : 0};
        const Sums sums = by_lines ? sum_by_line(tile, local, read, line)
                                   : sum_of_cell<(kBatch > 2 ? 2 : kBatch)>(tile, local, read);
        if (column.is_inside) column.store(slice, row, sums, missing_share_of(tile, local));
      });
    }
  }

  static ROI_DEVICE P missing_share_of(const TapTile<P>& tile, const int* local) {
    if (!tile.problem.finish.fills) return 0;
    const auto on = [&](int axis) { return tile.missing(axis, local[axis]); };
    return missing_on_either(missing_on_either(on(kDepth), on(kHeight)), on(kWidth));
  }

  // On a whole warp. The tile's columns pass through the line, as many at a time as it holds.
  static ROI_DEVICE Sums sum_by_line(const TapTile<P>& tile, const int* local, const Read& read,
                                     Line& line) {
    const Span pixels = tile.footprint(kWidth);
    TapRun<P> columns = tile.taps(kWidth, local[kWidth]);
    const bool has_rows =
        tile.taps(kDepth, local[kDepth]).count > 0 && tile.taps(kHeight, local[kHeight]).count > 0;
    const bool weighs = has_rows && columns.count > 0;
    LongSum<Sums> sum;
    ROI_KEEP_ROLLED
    for (int first = pixels.begin / 4 * 4; has_rows && first < pixels.end;
         first += kPhotoLinePixels) {
      const int end = min(first + kPhotoLinePixels, pixels.end);
      blend_rows(tile, local, read, {first, end}, line);
      __syncwarp();
      const int count = end == pixels.end ? columns.count : columns.before(end);
      sum.template add_taps<2>(TapRun<P>{columns.taps, count}, P(1),
                               [&](int x) { return line.pixels[x - first]; });
      columns = columns.from(count);
      __syncwarp();
    }
    return weighs ? sum.total() : Sums::all(tile.empty_sum());
  }

  // Whether a row of the map is a row of aligned words, each of four of its numbers.
  static ROI_DEVICE bool has_words(const Array& map) {
    const int64_t lengths = map.stride[kDepth] | map.stride[kHeight] | map.side[kWidth] * kLanes;
    return map.channels == kLanes && (kLanes == 1 || map.channel_stride == 1) &&
           map.stride[kWidth] == kLanes && lengths % 4 == 0 &&
           reinterpret_cast<uintptr_t>(map.data) % (4 * sizeof(T)) == 0;
  }

  static ROI_DEVICE void blend_rows(const TapTile<P>& tile, const int* local, const Read& read,
                                    Span pixels, Line& line) {
    const int count = pixels.end - pixels.begin, lane = thread_index() % kWarp;
    if constexpr (kMayReadWords) {
      if (has_words(tile.map())) {
        const T* const first = read.data[0] + pixels.begin * kLanes;
        ROI_KEEP_ROLLED
        for (int word = lane; 4 * word < count * kLanes; word += kWarp) {
          line.words[word] = blend_column<Word>(tile, local, [&](int64_t row) {
            return load_vector<Lanes<T, 4>>(first + 4 * word + row);
          });
        }
        return;
      }
    }
    ROI_KEEP_ROLLED
    for (int pixel = lane; pixel < count; pixel += kWarp) {
      const int64_t column = (pixels.begin + pixel) * tile.map().stride[kWidth];
      line.pixels[pixel] =
          blend_column<Sums>(tile, local, [&](int64_t row) { return read(column + row); });
    }
  }

  // `read` takes the offset of a row.
  template <class Result, class ReadRow>
  static ROI_DEVICE Result blend_column(const TapTile<P>& tile, const int* local, ReadRow read) {
    const TapRun<P> slices = tile.taps(kDepth, local[kDepth]),
                    rows = tile.taps(kHeight, local[kHeight]);
    const int64_t down = tile.map().stride[kHeight];
    LongSum<Result> sum;
    ROI_KEEP_ROLLED
    for (int i = 0; i < slices.count; ++i) {
      const Tap<P> z = slices.taps[i];
      const int64_t plane = z.pixel * tile.map().stride[kDepth];
      sum.template add_taps<kBatch>(rows, z.weight, [&](int y) { return read(plane + y * down); });
    }
    return sum.total();
  }
};

// For calls whose cells all have only corners. Without the lines, twice as many blocks run at once.
template <class Read>
struct CornerKernel {
  using P = typename Read::P;
  static constexpr Block kBlock = Read::kLanes == 1 ? kGrayCornerBlock : kCornerBlock;

  struct Shared {
    TileMemory<P> tile;
    TapPairs<P> pairs;
  };

  TileJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const Tile<P> tile(problem, jobs, shared.tile, job, Read::kLanes);
    const PhotoColumn<P, Read::kLanes> column(tile);
    write_from_corners(column, Read(tile, column.top), shared.pairs);
  }
};

}  // namespace

void forward_photos(const Problem& problem, Queue queue) {
  const bool has_corners =
      problem.dims == 2 &&
      has_two_taps_at_most(axis_of_any_box(problem, kWidth), problem.sampling_ratio);
  if (has_corners && (try_launch<CornerKernel, 1, float, uint8_t>(problem, queue) ||
                      try_launch<CornerKernel, 3, float, uint8_t>(problem, queue)))
    return;
  if (try_launch<PhotoKernel, 1, float, uint8_t, Bool, int16_t, uint16_t>(problem, queue) ||
      try_launch<PhotoKernel, 3, float, uint8_t>(problem, queue))
    return;
  launch_for_any_channels<PhotoKernel, float, Half, uint8_t>(problem, queue);
}

}  // namespace roi_ops::cuda
