// A tile of an upright box, with the taps of its cells.
#pragma once

#include "cuda/tile.h"

namespace roi_ops::cuda {

// The sum of a tile's sides, whose product is at most a square's.
constexpr int kMostSides = 2 * kTileSide + 1;
static_assert(kMostSides <= kTileThreads && kTileSide <= kWarp);

template <class P>
struct TapMemory : TileMemory<P> {
  TapRun<P> runs[kMostSides];  // the cells of each axis in turn
  P missing[kMostSides];       // likewise
  Tap<P> kept[kKeptTaps];
};

// An axis' taps are copied to shared memory if they fit there. If not, its runs point into the
// table, so a cell may have any number of them. A box that is not live has none.
template <class P>
struct TapTile : Tile<P> {
  const TapMemory<P>& fetched;

  ROI_DEVICE TapTile(const Problem& problem_, const TileJobs<P>& jobs, TapMemory<P>& own,
                     int64_t job, int lanes)
      : TapTile(Tile<P>(problem_, jobs, own, job, lanes), own) {}

  // Ends with a barrier.
  ROI_DEVICE TapTile(const Tile<P>& tile, TapMemory<P>& own) : Tile<P>(tile), fetched(own) {
    const int number = thread_index(), rows = this->side(kDepth),
              columns = rows + this->side(kHeight);
    const int axis = (number >= rows) + (number >= columns);
    if (number < columns + this->side(kWidth)) fetch_cell(own, axis, number - number_of(axis, 0));
    __syncthreads();
  }

  ROI_DEVICE TapRun<P> taps(int axis, int local) const {
    return fetched.runs[number_of(axis, local)];
  }
  ROI_DEVICE P missing(int axis, int local) const {
    return fetched.missing[number_of(axis, local)];
  }
  ROI_DEVICE Span footprint(int axis) const { return fetched.footprint[axis]; }

  // Calls visit(offset, weight) for the map rows of a row of cells.
  template <class Visit>
  ROI_DEVICE void for_each_row(int slice, int row, Visit visit) const {
    const TapRun<P> slices = taps(kDepth, slice), rows = taps(kHeight, row);
    const int64_t down = this->map().stride[kHeight];
    ROI_KEEP_ROLLED
    for (int i = 0; i < slices.count; ++i) {
      const Tap<P> z = slices.taps[i];
      const int64_t plane = z.pixel * this->map().stride[kDepth];
      ROI_KEEP_ROLLED
      for (int j = 0; j < rows.count; ++j) {
        const Tap<P> y = rows.taps[j];
        visit(plane + y.pixel * down, z.weight * y.weight);
      }
    }
  }

 private:
  // Among the cells of each axis in turn.
  ROI_DEVICE int number_of(int axis, int local) const {
    return local + (axis > kDepth ? this->side(kDepth) : 0) +
           (axis > kHeight ? this->side(kHeight) : 0);
  }

  // Where a cell's taps are kept, or -1. Columns come first, since their taps differ within a warp.
  ROI_DEVICE int place_among_kept(int own_axis, int local) const {
    int place = -1, used = 0;
    ROI_UNROLL
    for (int axis = kWidth; axis >= kDepth; --axis) {
      const int pitch = this->most_taps(axis) | 1;  // odd, against bank conflicts
      if (used + pitch * this->side(axis) > kKeptTaps) continue;
      if (axis == own_axis) place = used + pitch * local;
      used += pitch * this->side(axis);
    }
    return place;
  }

  ROI_DEVICE void fetch_cell(TapMemory<P>& own, int axis, int local) const {
    const CellEntry<P> entry = this->entry(axis, local);
    const int place = place_among_kept(axis, local);
    const Tap<P>* const taps = this->table.taps_of(own.box) + entry.first_tap;
    for (int i = 0; place >= 0 && i < entry.count; ++i)
      own.kept[place + i] = load_vector<Tap<P>>(taps + i);
    own.runs[thread_index()] = {place >= 0 ? own.kept + place : taps, entry.count};
    own.missing[thread_index()] = entry.missing;
    include_atomically(own.footprint[axis], entry.pixels);
  }
};

}  // namespace roi_ops::cuda
