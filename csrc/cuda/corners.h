// Cells that weigh at most two rows and two columns, as in a bilinear resize that does not
// antialias. All their loads are in flight at once, and no loop runs over their taps.
#pragma once

#include "cuda/photo_column.h"

namespace roi_ops::cuda {

// A cell's taps along one axis, if they are at most two.
template <class P>
struct alignas(16) TapPair {
  int64_t offsets[2];
  P weights[2];  // 0 for a tap that it lacks, which has the offset of the other
  P missing;
  int count;

  static ROI_DEVICE TapPair of(const CellEntry<P>& entry, int64_t stride) {
    const Span pixels = entry.pixels;
    return {{pixels.begin * stride, (pixels.end - 1) * stride},
            {entry.weights[0], entry.weights[1]},
            entry.missing,
            entry.count};
  }
};

template <class P>
struct TapPairs {
  TapPair<P> rows[kTileSide], columns[kTileSide];
};

// Has a barrier.
template <class Read, class P>
ROI_DEVICE void write_from_corners(const PhotoColumn<P, Read::kLanes>& column, const Read& read,
                                   TapPairs<P>& shared) {
  using Sums = typename Read::Sums;
  const Tile<P>& tile = column.tile;
  const int warp = thread_index() / kWarp, axis = warp == 0 ? kHeight : kWidth;
  if (warp < 2 && column.local < tile.side(axis)) {
    (warp == 0 ? shared.rows : shared.columns)[column.local] =
        TapPair<P>::of(tile.entry(axis, column.local), tile.map().stride[axis]);
  }
  __syncthreads();
  if (!column.is_inside) return;
  const TapPair<P> columns = shared.columns[column.local];
  const auto blend = [&](const typename Read::Values* pair) {
    Sums sums{};
    sums.add(pair[0], columns.weights[0]);
    add_if_weighed<Read>(sums, pair[1], columns.weights[1]);
    return sums;
  };
  const P empty = tile.empty_sum();
  column.for_each_row([&](int row) {
    const TapPair<P> rows = shared.rows[row];
    Sums sums = Sums::all(empty);
    if (rows.count > 0 && columns.count > 0) {
      typename Read::Values values[4];
      ROI_UNROLL
      for (int n = 0; n < 4; ++n) values[n] = read(rows.offsets[n / 2] + columns.offsets[n % 2]);
      sums = {};
      sums.add(blend(values), rows.weights[0]);
      if (rows.count > 1) sums.add(blend(values + 2), rows.weights[1]);
    }
    column.store(/*slice=*/0, row, sums, missing_on_either(rows.missing, columns.missing));
  });
}

}  // namespace roi_ops::cuda
