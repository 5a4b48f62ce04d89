#include "cpu/plan/plan.h"

#include <tuple>

namespace roi_ops::cpu {
namespace {

// Taps beyond this are worked out again for each use.
constexpr size_t kKeptTapBytes = size_t{16} << 20;

}  // namespace

template <class W>
Plan<W>::Plan(const Problem& problem, Threads threads) : problem_(problem) {
  place_boxes();
  measure_boxes(threads);
  order_boxes();
}

template <class W>
void Plan<W>::place_boxes() {
  boxes_.reserve(problem_.crops.count);
  for (int64_t number = 0; number < problem_.crops.count; ++number) {
    const Placement place = place_box<P>(problem_, number);
    if (place.state == BoxState::Faulty) throw FaultyBox{number};
    boxes_.push_back({number, place, {}, nullptr, {}});
  }
}

template <class W>
void Plan<W>::measure_boxes(Threads threads) {
  const int64_t count = problem_.crops.count;
  const int64_t cells = whole(problem_.crops).bottom + whole(problem_.crops).right;
  const int64_t boxes_per_table = divide_up(1024, cells);
  tables_.resize(divide_up(count, boxes_per_table));
  std::atomic<size_t> kept_bytes{0};
  const double work = 64.0 * static_cast<double>(count) * static_cast<double>(cells);
  run_jobs(threads_for(threads, work), static_cast<int64_t>(tables_.size()), [&] {
    return [&, spare = TapTable<W>()](int64_t job) mutable {
      const int64_t first = job * boxes_per_table, last = std::min(first + boxes_per_table, count);
      TapTable<W>& table = tables_[job];
      for (int64_t number = first; number < last; ++number) {
        Box& box = boxes_[number];
        if (box.place.state != BoxState::Live) continue;
        if (!has(problem_, kSeparable)) {
          box.footprint = point_footprint<P>(problem_, number, box.place.level);
        } else if (kept_bytes.load(std::memory_order_relaxed) < kKeptTapBytes) {
          const size_t before = table.bytes();
          if (before == 0) table.reserve(problem_, last - number);
          box.entry = table.add(problem_, number, box.place.level, box.footprint);
          box.table = &table;
          if (table.bytes() > before) kept_bytes += table.bytes() - before;
        } else {
          spare.clear();
          spare.add(problem_, number, box.place.level, box.footprint);
        }
      }
    };
  });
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
