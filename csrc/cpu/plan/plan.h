// Works out the taps of a call's boxes once, and orders them by map and row.
#pragma once

#include <vector>

#include "cpu/plan/boxes.h"
#include "cpu/plan/points.h"

namespace roi_ops::cpu {

template <class W>
class Plan {
 public:
  using P = typename Weight<W>::Real;

  struct Box : PlacedBox {
    Footprint footprint;
    const TapTable<W>* table;  // null if the taps were not kept
    typename TapTable<W>::Entry entry;
  };

  // Consecutive boxes of `live`.
  struct Range {
    const Box* const* first;
    const Box* const* last;
    const Box* const* begin() const { return first; }
    const Box* const* end() const { return last; }
    int64_t size() const { return last - first; }
    Range part(int64_t index, int64_t parts) const {
      return {first + split_point(size(), index, parts),
              first + split_point(size(), index + 1, parts)};
    }
  };

  // Of all boxes.
  Plan(const Boxes& boxes, Threads threads)
      : Plan(boxes, threads, /*first=*/0, /*may_stop=*/false) {}

  // Of the boxes from `first` on; if it `may_stop`, only of as many as it can keep the taps of.
  Plan(const Boxes& boxes, Threads threads, int64_t first, bool may_stop);
  int64_t size() const { return static_cast<int64_t>(boxes_.size()); }

  // A box's taps, worked out again in `spare` if they were not kept. A box on points then has none.
  BoxTaps<W> taps(const Box& box, TapTable<W>& spare) const;

  // The same for a caller that needs only some cells and pixels. A volume's depth is always folded.
  BoxTaps<W> taps(const Box& box, const Rect& cells, const Rect& pixels, TapTable<W>& spare) const;

  // The boxes that weigh a pixel, by level, image, band, left column and number.
  Range live() const { return {order_.data(), order_.data() + live_count_}; }
  Range live_on(int level, int64_t image) const;
  Range idle() const { return {order_.data() + live_count_, order_.data() + order_.size()}; }

  // The taps of all boxes and channels.
  double work() const { return work_; }

 private:
  void measure_boxes(Threads threads, bool may_stop);
  bool measure_points(Box& box, TapTable<W>& table,
                      size_t free_bytes) const;  // whether it kept taps
  void order_boxes();

  const Problem& problem_;
  std::vector<Box> boxes_;
  std::vector<TapTable<W>> tables_;
  std::vector<const Box*> order_;
  int64_t live_count_ = 0;
  double work_ = 0;
};

}  // namespace roi_ops::cpu
