// The geometry of one box of a photo, for the paths that make their own taps.
#pragma once

#include "cpu/plan/boxes.h"
#include "cpu/plan/views.h"

namespace roi_ops::cpu {

template <class P>
struct PhotoShape {
  Rect used{};           // the cells that are not all fill; empty if the box has no area
  Axis<P> axes[3] = {};  // of an upright box
  Quad<P> quad{};

  PhotoShape(const Problem& problem, const PlacedBox& box) {
    if (has_quads(problem)) {
      quad = point_box<P>(problem, box.number, problem.levels[box.place.level]).quad;
      if (quad.samples > 0) used = rect_of(quad.used.rows, quad.used.columns);
      return;
    }
    for (int axis = 3 - problem.dims; axis < 3; ++axis) {
      axes[axis] = box_axis<P>(problem, box.number, problem.levels[box.place.level], axis);
      if (!has_extent(axes[axis])) return;
    }
    const bool is_fitted = problem.fit != Fit::Stretch;  // which no volume is
    used = is_fitted ? rect_of(used_cells(axes[kHeight]), used_cells(axes[kWidth]))
                     : whole(problem.crops);
  }
};

}  // namespace roi_ops::cpu
