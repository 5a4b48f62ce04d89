// The backward pass of a maximum: each element of a tile of the gradient goes to its own winner.
//
// Every channel has another winner, so the additions are scalar. They are short ones: the forward
// pass kept the winners, and no sample is compared again.
#pragma once

#include "cpu/paths/visits.h"

namespace roi_ops::cpu {

// `winners` is a tile for each axis, `size` apart; those of absent axes are not read.
template <class P>
void spread_to_positions(const Problem& problem, const P* gradient, const P* winners, int64_t size,
                         int64_t channels, const Sink<P> sink) {
  const Rect window = sink.window;
  const int* side = problem.levels[0].map.side;
  const bool planar = problem.dims == 2 && !winners_are_numbers(problem);
  const P top = static_cast<P>(window.top), last_row = static_cast<P>(window.bottom - 1);
  const P left = static_cast<P>(window.left), last_column = static_cast<P>(window.right - 1);
  const int64_t pitch = sink.pitch, row_pitch = width_of(window) * pitch;
  // Most winners have four taps, all in the window.
  const auto add_to_four = [=](int64_t at, P* sums) {
    const P y = winners[kHeight * size + at], x = winners[kWidth * size + at];
    if (!(y > top && y < last_row && x > left && x < last_column)) return false;
    const int64_t row = static_cast<int64_t>(y), column = static_cast<int64_t>(x);
    const P down = y - static_cast<P>(row), across = x - static_cast<P>(column);
    if (down == 0 || across == 0) return false;
    const P amount = gradient[at];
    P* const to = sums + (row - window.top) * row_pitch + (column - window.left) * pitch;
    to[0] += (1 - down) * (1 - across) * amount;
    to[pitch] += (1 - down) * across * amount;
    to[row_pitch] += down * (1 - across) * amount;
    to[row_pitch + pitch] += down * across * amount;
    return true;
  };
  const auto add = [&](int64_t at, P* sums) {
    if (planar && add_to_four(at, sums)) return;
    Winner<P> winner;
    for (int axis = 0; axis < 3; ++axis)
      winner.position[axis] = problem.winners[axis].data ? winners[axis * size + at] : 0;
    for_each_tap(problem, winner, [&](int z, int y, int x, P weight) {
      const int64_t row = int64_t{z} * side[kHeight] + y;
      if (!overlap(in_row(row, x, x + 1), window)) return;
      sums[((row - window.top) * width_of(window) + x - window.left) * sink.pitch] +=
          weight * gradient[at];
    });
  };
  for (int64_t cell = 0; cell < size; cell += sink.pitch) {
    for (int64_t lane = 0; lane < channels; ++lane) add(cell + lane, sink.data + lane);
  }
}

template <class P>
class WinnerSpread {
 public:
  WinnerSpread(const Problem& problem, const Toolkit<P>& toolkit)
      : problem_(problem), toolkit_(toolkit), gradient_(problem, toolkit) {}

  void add(const WindowVisit<P>& visit, const BoxTaps<P>& taps) {
    for_tiles_that_reach(problem_, visit, taps, [&](const Rect& cells) { add_tile(visit, cells); });
  }

 private:
  void add_tile(const WindowVisit<P>& visit, const Rect& cells) {
    const Sink<P>& sink = visit.sink;
    const int64_t size = area_of(cells) * sink.pitch;
    const P* const gradient = gradient_.load(visit, cells);
    P* const winners = winners_.get(3 * size);
    for (int axis = 0; axis < 3; ++axis) {
      if (!problem_.winners[axis].data) continue;
      load_for_visit(toolkit_.scratch, problem_.winners[axis], visit, cells, winners + axis * size);
    }
    const bool whole_rows = width_of(sink.window) == problem_.levels[0].map.side[kWidth];
    if (winners_are_numbers(problem_) && whole_rows) {
      toolkit_.on_tiles.spread_to_numbers(gradient, winners + kWidth * size, size, sink);
    } else {
      spread_to_positions(problem_, gradient, winners, size, visit.slice.channels, sink);
    }
  }

  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  GradientTile<P> gradient_;
  Scratch<P> winners_;
};

}  // namespace roi_ops::cpu
