// The forward pass of quads and matrices, on up to four channels at a time.
//
// A job works out each row's line and each column's share of it once. So with one sample in a cell,
// an affine warp divides for no pixel. Each filter has its own code for a sample, without loops.
#include "cuda/forward.h"
#include "cuda/photo_column.h"

namespace roi_ops::cuda {
namespace {

// Interpolates a map at the points of a quad.
template <class Read>
struct Sampler {
  using P = typename Read::P;
  using Sums = typename Read::Sums;

  Read read;
  Filter filter;
  bool fills;
  int height, width;
  int64_t down, across;

  ROI_DEVICE Sampler(const Tile<P>& tile, const Item& item)
      : read(tile, item),
        filter(tile.record().points.quad.filter),
        fills(tile.problem.finish.fills),
        height(tile.map().side[kHeight]),
        width(tile.map().side[kWidth]),
        down(tile.map().stride[kHeight]),
        across(tile.map().stride[kWidth]) {}

  // Whether the four pixels around a position all lie on the map.
  ROI_DEVICE bool surrounds(P y, P x) const {
    return y >= 0 && y < static_cast<P>(height - 1) && x >= 0 && x < static_cast<P>(width - 1);
  }

  // For such a position, which needs none of the border's rules.
  ROI_DEVICE Sums bilinear(P y, P x) const {
    const int top = static_cast<int>(y), left = static_cast<int>(x);
    const P lower = y - static_cast<P>(top), right = x - static_cast<P>(left);
    const int64_t first = top * down + left * across;
    const typename Read::Values values[4] = {read(first), read(first + across), read(first + down),
                                             read(first + down + across)};
    Sums sums{};
    ROI_UNROLL
    for (int n = 0; n < 4; ++n)
      add_if_weighed<Read>(sums, values[n],
                           (n / 2 ? lower : 1 - lower) * (n % 2 ? right : 1 - right));
    return sums;
  }

  // Returns the share of the sample's weight that falls on no pixel, if there is a fill.
  ROI_DEVICE P add(P y, P x, Sums& sums) const {
    const Interpolation kind = filter.interpolation;
    if (kind == Interpolation::Linear) return add_at<Interpolation::Linear>(y, x, sums);
    if (kind == Interpolation::Cubic) return add_at<Interpolation::Cubic>(y, x, sums);
    return add_at<Interpolation::Nearest>(y, x, sums);
  }

 private:
  // A tap off the map has no weight, and reads the edge, so that no load needs a test.
  struct AxisTap {
    int64_t offset;
    P weight;

    static ROI_DEVICE AxisTap of(const PointTaps<P>& taps, int nth, int64_t stride) {
      const P weight = taps.weight(nth);
      return {taps.nearest_on_map(nth) * stride, taps.is_on_map(nth) ? weight : 0};
    }
  };

  template <Interpolation kind>
  ROI_DEVICE P add_at(P y, P x, Sums& sums) const {
    constexpr int kTaps = taps_per_sample(kind);
    Filter known = filter;
    known.interpolation = kind;
    const PointTaps<P> rows(known, y, height), columns(known, x, width);
    AxisTap in_a_row[kTaps];
    ROI_UNROLL
    for (int j = 0; j < kTaps; ++j) in_a_row[j] = AxisTap::of(columns, j, across);

    // A row's loads are all in flight at once, and so are both rows' of a bilinear sample.
    constexpr int kRows = kTaps == 2 && Read::kMostInFlight > 1 ? 2 : 1;
    ROI_KEEP_ROLLED
    for (int first = 0; first < kTaps; first += kRows) {
      typename Read::Values values[kRows][kTaps];
      P weights[kRows];
      ROI_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const AxisTap row = AxisTap::of(rows, first + i, down);
        weights[i] = row.weight;
        ROI_UNROLL
        for (int j = 0; j < kTaps; ++j) values[i][j] = read(row.offset + in_a_row[j].offset);
      }
      ROI_UNROLL
      for (int n = 0; n < kRows * kTaps; ++n) {
        const P weight = weights[n / kTaps] * in_a_row[n % kTaps].weight;
        add_if_weighed<Read>(sums, values[n / kTaps][n % kTaps], weight);
      }
    }
    return fills ? missing_on_either(rows.missing_share(), columns.missing_share()) : 0;
  }
};

template <class Read>
struct WarpKernel {
  using P = typename Read::P;
  using Sums = typename Read::Sums;
  static constexpr int kLanes = Read::kLanes;
  static constexpr Block kBlock = kLanes < 4 ? kWarpBlock : kAnyWarpBlock;

  struct Shared {
    TileMemory<P> tile;
    QuadLine<P> lines[kTileSide];  // of each row's first sample
  };

  TileJobs<P> jobs;

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const Tile<P> tile(problem, jobs, shared.tile, job, kLanes);
    const Quad<P>& quad = tile.record().points.quad;
    if (tile.is_live() && thread_index() < tile.side(kHeight)) {
      const int row = tile.memory.origin[kHeight] + thread_index();
      shared.lines[thread_index()] = QuadLine<P>(quad, share_down(quad, row, /*sample=*/0));
    }
    __syncthreads();
    const PhotoColumn<P, kLanes> column(tile);
    if (column.is_inside) write_column(shared, column);
  }

  static ROI_DEVICE void write_column(const Shared& shared, const PhotoColumn<P, kLanes>& column) {
    const Tile<P>& tile = column.tile;
    const Quad<P>& quad = tile.record().points.quad;
    const int top = tile.memory.origin[kHeight], own = tile.memory.origin[kWidth] + column.local;
    const bool is_used = tile.is_live() && quad.samples > 0 && quad.used.columns.holds(own);
    const Span rows = is_used ? Span{quad.used.rows.begin - top, quad.used.rows.end - top} : Span{};
    const bool is_bilinear =
        is_used && quad.samples == 1 && quad.filter.interpolation == Interpolation::Linear;
    const P share = is_used ? share_across(quad, own, /*sample=*/0) : 0;
    const Sampler<Read> sampler(tile, column.top);
    column.for_each_row([&](int row) {
      Sums sums;
      P missing = 0;
      if (!rows.holds(row)) {
        sums = Sums::all(tile.empty_sum());
        missing = 1;
      } else if (const Position first = position_on(shared.lines[row], share);
                 is_bilinear && sampler.surrounds(first.y, first.x)) {
        sums = sampler.bilinear(first.y, first.x);
      } else {
        sums = mean_of_samples(quad, sampler, top + row, own, first, missing);
      }
      column.store(/*slice=*/0, row, sums, missing);
    });
  }

  struct Position {
    P y, x;
  };

  static ROI_DEVICE Position position_on(const QuadLine<P> line, P share) {
    Position at;
    if (line.is_affine())
      line.template position</*kIsAffine=*/true>(share, at.y, at.x);
    else
      line.position(share, at.y, at.x);
    return at;
  }

  // `at` is the cell's first sample.
  static ROI_DEVICE Sums mean_of_samples(const Quad<P>& quad, const Sampler<Read>& sampler, int row,
                                         int column, Position at, P& missing) {
    const int samples = quad.samples;
    LongSum<Sums> sum;
    ROI_KEEP_ROLLED
    for (int down = 0, across = 0;;) {
      missing += sampler.add(at.y, at.x, sum.recent);
      if (samples == 1) return sum.recent;
      sum.step();
      if (++across == samples) across = 0, ++down;
      if (down == samples) break;
      at = position_on(QuadLine<P>(quad, share_down(quad, row, down)),
                       share_across(quad, column, across));
    }
    const P count = static_cast<P>(samples * samples);
    missing /= count;  // which keeps an exact 1
    Sums mean{};
    mean.add(sum.total(), 1 / count);
    return mean;
  }
};

}  // namespace

void forward_warps(const Problem& problem, Queue queue) {
  if (try_launch<WarpKernel, 1, uint8_t>(problem, queue) ||
      try_launch<WarpKernel, 3, uint8_t>(problem, queue))
    return;
  launch_for_any_channels<WarpKernel, float, uint8_t>(problem, queue);
}

}  // namespace roi_ops::cuda
