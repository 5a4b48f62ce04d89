// From a maximum's kept winner to the pixels that its gradient goes to.
#pragma once

#include "geometry/taps.h"
#include "problem.h"

namespace roi_ops {

template <class P>
struct Winner {
  P position[3];
};

ROI_SHARED bool winners_are_numbers(const Problem& problem) {
  return !problem.winners[kHeight].data;
}

// `at` is an offset in each array of problem.winners.
template <class P>
ROI_SHARED Winner<P> winner_at(const Problem& problem, int64_t at) {
  const auto on = [&](int axis) {
    const P* winners = static_cast<const P*>(problem.winners[axis].data);
    return winners ? winners[at] : P(0);
  };
  return {{on(kDepth), on(kHeight), on(kWidth)}};
}

// What a winner's position on one axis, or its number, gives to a pixel's.
template <class P>
ROI_SHARED P weight_on(P winner, int pixel) {
  const P distance = fabs(winner - static_cast<P>(pixel));
  return distance < 1 ? 1 - distance : 0;
}

// Calls emit(z, y, x, weight). No value of a winner leads outside the map.
ROI_TAKES_CALLBACK
template <class P, class Emit>
ROI_SHARED void for_each_tap(const Problem& problem, const Winner<P>& winner, Emit&& emit) {
  const int* side = problem.levels[0].map.side;
  if (!winners_are_numbers(problem)) return for_each_tap(winner.position, side, emit);
  const P number = winner.position[kWidth];
  if (!(number >= 0 && number < static_cast<P>(side[kHeight] * side[kWidth]))) return;
  const unsigned pixel = static_cast<unsigned>(number), y = pixel / side[kWidth];
  emit(0, static_cast<int>(y), static_cast<int>(pixel - y * side[kWidth]), P(1));
}

}  // namespace roi_ops
