// The geometry alone, bound for property tests.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "geometry/box.h"

using namespace roi_ops;

// Each ratio also stands for a filter.
static Axis<float> axis_of(int convention, float a, float b, int length, int cells, int ratio) {
  const Filter filter{static_cast<Interpolation>(ratio % 5), ratio != 1024 && ratio != 5,
                      ratio % 2 == 1, ratio == 9};
  return make_axis<float>(static_cast<Convention>(convention), a, b, length, {0, cells}, ratio,
                          filter);
}

// The room that CUDA's table gives each cell and the whole axis, and whether it counts on two taps.
static auto room_for_taps(int convention, float a, float b, int length, int cells, int ratio) {
  const auto axis = axis_of(convention, a, b, length, cells, ratio);
  const auto kind = axis_of(convention, 0, 1, length, cells, ratio);
  std::vector<int> of_cells;
  for (int cell = 0; cell < cells; ++cell)
    of_cells.push_back(most_taps_of_run(axis, cell_run(axis, cell)));
  return std::make_tuple(of_cells, most_taps_of_axis(kind, cells, ratio),
                         has_two_taps_at_most(kind, ratio));
}

// For each cell: its number of samples, and its (pixel, weight) taps.
static auto axis_taps(int convention, float a, float b, int length, int cells, int ratio) {
  const auto axis = axis_of(convention, a, b, length, cells, ratio);
  std::vector<std::pair<int, std::vector<std::pair<int, float>>>> result(cells);
  for (int cell = 0; cell < cells; ++cell) {
    result[cell].first = cell_run(axis, cell).count;
    for_each_tap(axis, cell, cell_run(axis, cell),
                 [&](int pixel, float weight) { result[cell].second.push_back({pixel, weight}); });
  }
  return result;
}

// The (y, x, weight) taps of a box with one cell, and the bounds that it declares for them.
static auto taps_and_bounds(const PointBox<float>& box, std::array<int, 2> lengths) {
  std::vector<std::tuple<int, int, float>> taps;
  for_each_tap(box, 0, 0, {0, lengths[0]}, {0, lengths[1]},
               [&](int y, int x, float weight) { taps.push_back({y, x, weight}); });
  const Span rows = span_of(box, Along::Height), columns = span_of(box, Along::Width);
  return std::make_tuple(taps, std::make_pair(rows.begin, rows.end),
                         std::make_pair(columns.begin, columns.end));
}

constexpr int kOneCell[2] = {1, 1};

static auto rotated_taps(std::array<float, 5> values, std::array<int, 2> lengths, int ratio) {
  PointBox<float> box{};
  box.rotated = make_rotated<float>(values.data(), 1, lengths.data(), kOneCell, ratio);
  return taps_and_bounds(box, lengths);
}

static auto quad_taps(std::array<float, 8> values, std::array<int, 2> lengths, int kind,
                      bool border) {
  const Filter filter{static_cast<Interpolation>(kind), false, border, false};
  PointBox<float> box{true, {}};
  box.quad = make_quad<float>(values.data(), lengths.data(), {{0, 1}, {0, 1}}, 5, filter);
  return taps_and_bounds(box, lengths);
}

// The form and flags of every convention.
static auto conventions() {
  std::map<int, std::pair<int, unsigned>> rows;
  for (int number = 0; number < 100; ++number) {
    const Traits row = traits_of(static_cast<Convention>(number));
    if (row.flags) rows[number] = {static_cast<int>(row.form), row.flags};
  }
  return rows;
}

PYBIND11_MODULE(geometry, module) {
  module.def("conventions", conventions);
  module.def("axis_taps", axis_taps);
  module.def("room_for_taps", room_for_taps);
  module.def("quad_taps", quad_taps);
  module.def("rotated_taps", rotated_taps);
}
