// The backward pass: it shares the gradient's windows among threads, and chooses a path for each.
//
// A job sums its window in scratch, visiting the boxes in the plan's order, and writes it once. So
// there are no atomics, half types are summed in float32, and the bits do not depend on the windows
// or the thread count.
#include "cpu/paths/line_spread.h"
#include "cpu/paths/tile_spread.h"
#include "cpu/paths/warps.h"
#include "cpu/paths/windows.h"
#include "cpu/paths/winners.h"

namespace roi_ops::cpu {
namespace {

template <class P>
class Spreader {
 public:
  using Box = typename Plan<P>::Box;

  Spreader(const Problem& problem, const Plan<P>& plan, const Toolkit<P>& toolkit)
      : problem_(problem),
        plan_(plan),
        toolkit_(toolkit),
        tiles_(problem, toolkit),
        lines_(problem, toolkit),
        winners_(problem, toolkit) {}

  void write(int level, const Windows<P>& windows, int64_t number) {
    const Array& map = problem_.levels[level].map;
    const Window window = windows.at(number);
    const Rect touched = find_visitors(level, window);
    clear_around(touched, map, window);
    if (visitors_.empty()) return;

    const int64_t planes = plane_count(problem_, window.slice);
    const int pitch = windows.pitch_of(window.slice);
    const int64_t size = (area_of(touched) + 1) * pitch;  // with the spare pixel
    const Sink<P> sink{sums_.get(planes * size), touched, pitch, planes > 1 ? size : 0};
    std::fill_n(sink.data, planes * size, P(0));
    for (size_t i = 0; i < visitors_.size(); ++i) {
      const Box* const next = visitors_[std::min(i + 1, visitors_.size() - 1)];
      add({*visitors_[i], next->number, window.slice, sink}, windows.by_lines());
    }

    if (windows.by_lines()) return store_lines(sink, window.slice.of_map(map, window.image));
    for (int64_t plane = 0; plane < planes; ++plane) {
      const View out = window.slice.of_map(map, window.image, plane);
      store_tile(toolkit_.map, sink.data + plane * size, out, touched);
    }
  }

 private:
  // Lists the boxes that touch the window, and returns the rows of it that they touch.
  Rect find_visitors(int level, const Window& window) {
    const Rect& all = window.pixels;
    Rect touched{all.bottom, all.top, all.left, all.right};  // upside down, for any box to widen
    visitors_.clear();
    for (const Box* box : plan_.live_on(level, window.image)) {
      const Rect& footprint = box->footprint.rect;
      if (footprint.top >= all.bottom + kBandRows) break;
      if (!overlap(footprint, all)) continue;
      touched = hull(touched, intersection(footprint, all));
      visitors_.push_back(box);
    }
    if (visitors_.empty()) touched.bottom = touched.top;
    return touched;
  }

  void clear_around(const Rect& touched, const Array& map, const Window& window) const {
    const Rect& all = window.pixels;
    for (int64_t plane = 0; plane < plane_count(problem_, window.slice); ++plane) {
      const View out = window.slice.of_map(map, window.image, plane);
      fill(toolkit_.map, P(0), out, {all.top, touched.top, all.left, all.right});
      fill(toolkit_.map, P(0), out, {touched.bottom, all.bottom, all.left, all.right});
    }
  }

  void add(const WindowVisit<P>& visit, bool by_lines) {
    if (!has(problem_, kSeparable)) {
      if (!by_lines) return tiles_.add_points(visit, plan_.taps(visit.box, spare_).rows);
      return spread_quad(problem_, toolkit_, visit.box, visit.slice, visit.sink);
    }
    const BoxTaps<P> taps = plan_.taps(visit.box, visit.slice.cells, visit.sink.window, spare_);
    if (by_lines) return lines_.add(visit, taps);
    if (problem_.mode == Mode::Max) return winners_.add(visit, taps);
    tiles_.add_separable(visit, taps);
  }

  // The channels of a line alternate in the sums as they do in the map.
  void store_lines(const Sink<P>& sink, const View& out) const {
    const int together = sink.pitch;
    out.for_each_strip(sink.window, [&](const Strip& pixels, int64_t before) {
      const Strip elements =
          strip_of_elements(pixels.data, pixels.pixels * together, pixels.pixel_stride / together);
      toolkit_.map.store_line(sink.data + before * together, elements);
    });
  }

  const Problem& problem_;
  const Plan<P>& plan_;
  const Toolkit<P>& toolkit_;
  TileSpread<P> tiles_;
  LineSpread<P> lines_;
  WinnerSpread<P> winners_;
  std::vector<const Box*> visitors_;
  TapTable<P> spare_;
  Scratch<P> sums_;
};

template <class P>
void spread_as(const Boxes& boxes, const InstructionSet& kernels, Threads threads) {
  const Problem& problem = boxes.problem;
  const Plan<P> plan(boxes, threads);
  const Toolkit<P> toolkit(problem, kernels);
  double work = plan.work();
  for (int level = 0; level < problem.level_count; ++level)
    work += element_count(problem.levels[level].map);
  threads = threads_for(threads, work);

  std::vector<Windows<P>> windows;  // of each level
  std::vector<int64_t> firsts;      // the number of its first one, among all
  int64_t total = 0;
  for (int level = 0; level < problem.level_count; ++level) {
    firsts.push_back(total);
    total += windows.emplace_back(problem, problem.levels[level].map, threads.count).count();
  }
  const auto write = [&](Spreader<P>& spreader, int64_t number) {
    const auto level = std::upper_bound(firsts.begin(), firsts.end(), number) - firsts.begin() - 1;
    spreader.write(static_cast<int>(level), windows[level], number - firsts[level]);
  };

  // Threads claim neighbouring windows together, or they would queue on the same fresh pages.
  const int64_t claims = std::min<int64_t>(total, int64_t{threads.count} * 16);
  run_jobs(threads, claims, [&] {
    return [&, spreader = Spreader<P>(problem, plan, toolkit)](int64_t claim) mutable {
      const int64_t end = split_point(total, claim + 1, claims);
      for (int64_t number = split_point(total, claim, claims); number < end; ++number)
        write(spreader, number);
    };
  });
}

}  // namespace

void spread(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  (sums_in_double(problem) ? spread_as<double> : spread_as<float>)(Boxes(problem), kernels,
                                                                   threads);
}

}  // namespace roi_ops::cpu
