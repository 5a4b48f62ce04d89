// The usual backward pass of sums, with the channels in the lanes of a vector.
//
// It is chosen wherever no other path applies. A tile of the crops' gradient is transposed once,
// and each tap then adds whole vectors of channels to its pixel in the window.
#pragma once

#include "cpu/paths/visits.h"

namespace roi_ops::cpu {

template <class P>
class TileSpread {
 public:
  TileSpread(const Problem& problem, const Toolkit<P>& toolkit)
      : problem_(problem), toolkit_(toolkit), gradient_(problem, toolkit) {}

  void add_separable(const WindowVisit<P>& visit, const BoxTaps<P>& taps) {
    for_tiles_that_reach(problem_, visit, taps, [&](const Rect& cells) {
      toolkit_.on_tiles.spread(gradient_.load(visit, cells), taps, cells, visit.sink);
    });
  }

  // A small square of cells at a time, since only some of a large box's cells reach the window.
  void add_points(const WindowVisit<P>& visit, Runs<P> kept) {
    constexpr int kSide = 8;
    const PointBox<P> box =
        point_box<P>(problem_, visit.box.number, problem_.levels[visit.box.place.level]);
    const Rect pixels = intersection(visit.box.footprint.rect, visit.sink.window);
    const auto add = [&](const Rect& cells) {
      const P* const tile = gradient_.load(visit, cells);
      const auto spread = [&](Runs<P> points, int64_t first, int64_t count) {
        toolkit_.on_tiles.spread_points(tile + first * visit.sink.pitch, points, count, visit.sink);
      };
      for_each_batch_of_points(problem_, box, kept, cells, pixels, spread);
    };
    for_cells_that_reach(box, visit.slice.cells, pixels, kSide, kSide, add);
  }

 private:
  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  GradientTile<P> gradient_;
};

}  // namespace roi_ops::cpu
