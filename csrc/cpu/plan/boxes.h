// Reads a call's boxes from the user's memory, once.
//
// Another thread may change those tensors meanwhile. The paths size their buffers by what they
// first saw of a box, so they must see the same each time they look.
#pragma once

#include <vector>

#include "cpu/engine.h"
#include "geometry/box.h"

namespace roi_ops::cpu {

struct PlacedBox {
  int64_t number;
  Placement place;
};

class Boxes {
 public:
  Problem problem;  // the given one, with the copy in place of its coordinates
  std::vector<Placement> places;

  explicit Boxes(const Problem& given) : problem(given), places(given.crops.count) {
    const bool is_double = sums_in_double(given);
    if (is_double || given.traits.form == BoxForm::Matrix) {
      copy_coordinates(given, doubles_);
    } else {
      copy_coordinates(given, floats_);
    }
    for (int64_t box = 0; box < given.crops.count; ++box) {
      places[box] = is_double ? place_box<double>(problem, box) : place_box<float>(problem, box);
      if (places[box].state == BoxState::Faulty) throw FaultyBox{box};
    }
  }
  Boxes(const Boxes&) = delete;

 private:
  template <class T>
  void copy_coordinates(const Problem& given, std::vector<T>& copy) {
    const int count = coordinate_count(given);
    copy.resize(places.size() * count);
    for (int64_t box = 0; box < given.crops.count; ++box) {
      for (int which = 0; which < count; ++which)
        copy[box * count + which] = coordinate<T>(given, box, which);
    }
    problem.boxes = copy.data();
    problem.box_stride = count;
    problem.coordinate_stride = 1;
  }

  std::vector<float> floats_;
  std::vector<double> doubles_;
};

}  // namespace roi_ops::cpu
