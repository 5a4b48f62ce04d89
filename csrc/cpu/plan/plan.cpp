// Every pass begins here. The taps of a box are made once, for all its channels, and the boxes are
// sorted by position, so that each finds its pixels in the cache where its neighbour left them.
#include "cpu/plan/plan.h"

#include <tuple>

namespace roi_ops::cpu {
namespace {

// Taps beyond this are worked out again for each use.
constexpr size_t kKeptTapBytes = size_t{16} << 20;

}  // namespace

template <class W>
Plan<W>::Plan(const Boxes& boxes, Threads threads, int64_t first, bool may_stop)
    : problem_(boxes.problem) {
  // No more boxes than this can have their taps kept.
  const int64_t most = kKeptTapBytes / 128;
  boxes_.resize(std::min(problem_.crops.count - first, may_stop ? most : INT64_MAX));
  for (int64_t i = 0; i < size(); ++i) {
    boxes_[i].number = first + i;
    boxes_[i].place = boxes.places[first + i];
  }
  measure_boxes(threads, may_stop);
  order_boxes();
}

template <class W>
void Plan<W>::measure_boxes(Threads threads, bool may_stop) {
  const int64_t count = size();
  constexpr int64_t kCostOfABox = 8;  // beside its cells, in cells
  const int64_t cells = whole(problem_.crops).bottom + whole(problem_.crops).right + kCostOfABox;
  const int64_t boxes_per_table = divide_up(512, cells);
  tables_.resize(divide_up(count, boxes_per_table));
  std::atomic<size_t> kept_bytes{0};
  std::vector<char> skipped(tables_.size());
  const double work = 64.0 * static_cast<double>(count) * static_cast<double>(cells);
  run_jobs(threads_for(threads, work), static_cast<int64_t>(tables_.size()), [&] {
    return [&, spare = TapTable<W>()](int64_t job) mutable {
      const int64_t first = job * boxes_per_table, last = std::min(first + boxes_per_table, count);
      const size_t others = kept_bytes.load(std::memory_order_relaxed);
      skipped[job] = may_stop && job > 0 && others >= kKeptTapBytes;
      if (skipped[job]) return;
      TapTable<W> table;  // in `tables_`, it would share a cache line with another thread's
      for (Box* box = &boxes_[first]; box != boxes_.data() + last; ++box) {
        if (box->place.state != BoxState::Live) continue;
        if (!has(problem_, kSeparable)) {
          const size_t used = std::min(others + table.bytes(), kKeptTapBytes);
          if (measure_points(*box, table, kKeptTapBytes - used)) box->table = &tables_[job];
        } else if (others + table.bytes() < kKeptTapBytes) {
          if (table.bytes() == 0) table.reserve(problem_, boxes_.data() + last - box);
          box->entry = table.add(problem_, box->number, box->place.level, box->footprint);
          box->table = &tables_[job];
        } else {
          spare.clear();
          spare.add(problem_, box->number, box->place.level, box->footprint);
        }
      }
      kept_bytes += table.reserved_bytes();
      tables_[job] = std::move(table);
    };
  });
  const int64_t done = std::find(skipped.begin(), skipped.end(), true) - skipped.begin();
  boxes_.resize(std::min(done * boxes_per_table, count));
}

template <class W>
bool Plan<W>::measure_points(Box& box, TapTable<W>& table, size_t free_bytes) const {
  if constexpr (std::is_same_v<W, P>) {  // such boxes have no gradient
    const PointBox<P> points = point_box<P>(problem_, box.number, problem_.levels[box.place.level]);
    box.footprint = point_footprint(problem_, points);
    const Rect cells = whole(problem_.crops);
    const double bytes = box.footprint.taps * sizeof(Tap<P>) + area_of(cells) * sizeof(int64_t);
    if (merges_taps(problem_, points) && bytes < static_cast<double>(free_bytes)) {
      box.entry =
          table.add_points(cells, kMostMergedTaps + 1, [&](int row, int column, auto* taps) {
            return write_merged_taps(points.rotated, row, column, box.footprint.rect, taps);
          });
      return true;
    }
  }
  return false;
}

template <class W>
void Plan<W>::order_boxes() {
  struct Key {
    int64_t map, band, left;
    const Box* box;
  };
  std::vector<Key> keys;
  keys.reserve(boxes_.size());
  const int64_t idle = problem_.level_count * problem_.levels[0].map.count;
  for (const Box& box : boxes_) {
    if (box.place.state == BoxState::Elsewhere) continue;
    const bool live = box.footprint.pixels > 0;
    const int64_t map = box.place.level * problem_.levels[0].map.count + box.place.image;
    keys.push_back(
        {live ? map : idle, box.footprint.rect.top / kBandRows, box.footprint.rect.left, &box});
    live_count_ += live;
    work_ +=
        std::min<double>(box.footprint.taps, 1e18) * static_cast<double>(problem_.crops.channels);
  }
  std::sort(keys.begin(), keys.end(), [](const Key& a, const Key& b) {
    return std::tie(a.map, a.band, a.left, a.box) < std::tie(b.map, b.band, b.left, b.box);
  });
  order_.reserve(keys.size());
  for (const Key& key : keys) order_.push_back(key.box);
}

template <class W>
BoxTaps<W> Plan<W>::taps(const Box& box, TapTable<W>& spare) const {
  if (box.table) return (*box.table)[box.entry];
  if (!has(problem_, kSeparable)) return {};
  Footprint footprint;
  spare.clear();
  const auto entry = spare.add(problem_, box.number, box.place.level, footprint);
  return spare[entry];
}

template <class W>
BoxTaps<W> Plan<W>::taps(const Box& box, const Rect& cells, const Rect& pixels,
                         TapTable<W>& spare) const {
  if (box.table && !box.footprint.is_long) return (*box.table)[box.entry];
  spare.clear();
  const auto entry = spare.add_part(problem_, box.number, box.place.level, cells, pixels);
  return spare[entry];
}

template <class W>
typename Plan<W>::Range Plan<W>::live_on(int level, int64_t image) const {
  const auto first_from = [&](int64_t from) {
    return std::partition_point(live().first, live().last, [&](const Box* box) {
      return std::tie(box->place.level, box->place.image) < std::tie(level, from);
    });
  };
  return {first_from(image), first_from(image + 1)};
}

template class Plan<float>;
template class Plan<double>;
template class Plan<Slopes<float>>;
template class Plan<Slopes<double>>;

}  // namespace roi_ops::cpu
