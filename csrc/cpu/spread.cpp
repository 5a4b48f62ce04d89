// The backward pass. Each job owns a window of some channels of one image: it sums that window in
// scratch, visiting the boxes in the plan's order, and writes it once. So there are no atomics,
// half types are summed in float32, and the bits do not depend on the windows or the thread count.
#include "cpu/paths/lines.h"
#include "cpu/paths/warps.h"
#include "cpu/paths/winners.h"
#include "cpu/plan/plan.h"

namespace roi_ops::cpu {
namespace {

// How one level's gradient is cut into jobs.
struct Windows {
  bool by_lines;
  int64_t slices;
  int64_t rows, columns;  // of one window
  int64_t down, across;   // windows in an image
  int64_t jobs;
};

template <class P>
Windows cut_into_windows(const Problem& problem, const Array& map, int threads) {
  if (element_count(map) == 0) return {};
  // Windows that stay in the cache, but not so flat that most cells straddle two.
  constexpr int64_t kWindowBytes = 1 << 20, kMaxWindowBytes = 16 << 20, kMaxColumns = 4096;
  constexpr int64_t kFewestRows = 16;
  const Rect all = whole(map);
  Windows cut{};
  cut.by_lines =
      (has_few_channels(problem) || is_warp(problem)) && all.right * map.channels <= kMaxLineLength;
  cut.slices = cut.by_lines ? map.channels / channels_per_line(map) : slice_count(problem);
  cut.columns = cut.by_lines ? all.right : std::min(all.right, kMaxColumns);
  cut.across = divide_up(all.right, cut.columns);
  const int64_t pitch =
      cut.by_lines ? channels_per_line(map) : pitch_for(slice_at(problem, 0).channels);
  const int64_t row_bytes =
      plane_count(problem, slice_at(problem, 0)) * cut.columns * pitch * int64_t{sizeof(P)};
  const int64_t rows =
      std::clamp(kFewestRows, kWindowBytes / row_bytes, kMaxWindowBytes / row_bytes);
  const int64_t jobs_per_band = map.count * cut.slices * cut.across;
  const int64_t bands_for_threads =
      threads == 1 ? 1 : divide_up(int64_t{threads} * 4, jobs_per_band);
  const int64_t bands = std::max(divide_up(all.bottom, rows), bands_for_threads);
  cut.rows = divide_up(all.bottom, bands);
  cut.down = divide_up(all.bottom, cut.rows);
  cut.jobs = jobs_per_band * cut.down;
  return cut;
}

// The pixels [begin, end) that a cell weighs along one axis.
template <class P>
std::pair<int64_t, int64_t> reach_of(const Runs<P>& runs, int64_t cell, bool of_maximum) {
  const Tap<P>*first = runs.taps + runs.starts[cell], *end = runs.taps + runs.starts[cell + 1];
  if (!of_maximum)
    return first == end ? std::pair<int64_t, int64_t>{}
                        : std::pair{first->index, end[-1].index + 1};
  // Its samples rise or fall, with those outside the map at either end.
  while (first != end && first->index < 0) ++first;
  while (first != end && end[-1].index < 0) --end;
  if (first == end) return {};
  return {std::min(first->index, end[-1].index), std::max(first->index, end[-1].index) + 2};
}

template <class P>
class Spreader {
 public:
  using Box = typename Plan<P>::Box;

  Spreader(const Problem& problem, const Plan<P>& plan, const Toolkit<P>& toolkit)
      : problem_(problem), plan_(plan), toolkit_(toolkit) {}

  void run(int level, const Windows& cut, int64_t job) {
    const Array& map = problem_.levels[level].map;
    // Consecutive jobs write neighbouring memory.
    const int64_t windows = cut.down * cut.across, image = job / (windows * cut.slices);
    const bool slices_inner = map.channel_stride == 1;
    const int64_t index = slices_inner ? job % cut.slices : job / windows % cut.slices;
    const int64_t window = slices_inner ? job / cut.slices % windows : job % windows;
    const int64_t top = window / cut.across * cut.rows, left = window % cut.across * cut.columns;
    const Rect rect{top, std::min(top + cut.rows, whole(map).bottom), left,
                    std::min(left + cut.columns, whole(map).right)};
    const int64_t together = channels_per_line(map);
    const Slice slice =
        cut.by_lines ? Slice{index * together, together, whole(problem_.crops), index * together, 1}
                     : slice_at(problem_, index);
    write_window(plan_.live_on(level, image), slice, map, image, rect, cut.by_lines);
  }

 private:
  void write_window(const typename Plan<P>::Range& boxes, const Slice& slice, const Array& map,
                    int64_t image, const Rect& window, bool by_lines) {
    Rect touched{window.bottom, window.top, window.left, window.right};
    visitors_.clear();
    for (const Box* box : boxes) {
      const Rect& rect = box->footprint.rect;
      if (rect.top >= window.bottom + kBandRows) break;
      if (!overlap(rect, window)) continue;
      touched.top = std::min(touched.top, std::max(rect.top, window.top));
      touched.bottom = std::max(touched.bottom, std::min(rect.bottom, window.bottom));
      visitors_.push_back(box);
    }
    if (visitors_.empty()) touched.bottom = touched.top;
    const int64_t planes = plane_count(problem_, slice);
    for (int64_t plane = 0; plane < planes; ++plane) {
      const View out = slice.of_map(map, image, plane);
      fill(toolkit_.map, P(0), out, {window.top, touched.top, window.left, window.right});
      fill(toolkit_.map, P(0), out, {touched.bottom, window.bottom, window.left, window.right});
    }
    if (visitors_.empty()) return;

    const int pitch = by_lines ? static_cast<int>(slice.channels) : pitch_for(slice.channels);
    const int64_t size = (area_of(touched) + 1) * pitch;  // with the spare pixel
    const Sink<P> sink{sums_.get(planes * size), touched, pitch, planes > 1 ? size : 0};
    std::fill_n(sink.data, planes * size, P(0));
    if (by_lines && !has(problem_, kSeparable)) {
      for_each_visitor([&](const Box& box) {
        spread_quad(problem_, toolkit_, box.number, slice, sink, warps_);
      });
    } else if (by_lines) {
      for_each_visitor([&](const Box& box) { spread_by_lines(box, slice, sink); });
    } else if (problem_.mode == Mode::Max) {
      for_each_visitor([&](const Box& box) { spread_to_winners(box, slice, sink); });
    } else if (!has(problem_, kSeparable)) {
      for_each_visitor([&](const Box& box) { spread_by_points(box, slice, sink); });
    } else {
      for_each_visitor([&](const Box& box) { spread_by_channels(box, slice, sink); });
    }
    for (int64_t plane = 0; plane < planes && !by_lines; ++plane)
      store_tile(toolkit_.map, sink.data + plane * size, slice.of_map(map, image, plane), touched);
    if (!by_lines) return;
    slice.of_map(map, image).for_each_strip(touched, [&](const Strip& strip, int64_t before) {
      toolkit_.map.store_line(
          sink.data + before * pitch,
          {strip.data, 0, strip.pixel_stride / pitch, 1, strip.pixels * pitch, 0});
    });
  }

  template <class Visit>
  void for_each_visitor(Visit visit) {
    for (size_t i = 0; i < visitors_.size(); ++i) {
      next_box_ = visitors_[std::min(i + 1, visitors_.size() - 1)]->number;
      visit(*visitors_[i]);
    }
  }

  P* load_gradient(const Box& box, const Slice& slice, const Rect& cells) {
    P* tile = scratch_.tile.get(area_of(cells) * pitch_for(slice.channels));
    load_tile(toolkit_.crops, slice.of_crops(problem_.crops, box.number), cells, tile,
              bytes_between(problem_.crops, box.number, next_box_));
    return tile;
  }

  // Calls visit(rect) for the cells that reach a window, in at most `limit` rows at a time.
  template <class Visit>
  void for_rows_that_reach(const Box& box, const BoxTaps<P>& taps, Rect cells, const Rect& window,
                           int64_t limit, Visit visit) const {
    const bool of_maximum = problem_.mode == Mode::Max;
    const Rect& all = box.footprint.rect;
    if ((all.left < window.left || all.right > window.right) &&
        problem_.mode != Mode::PositionSensitive) {
      const auto misses = [&](int64_t column) {
        const auto [begin, end] = reach_of(taps.columns, column, of_maximum);
        return end <= window.left || begin >= window.right;
      };
      while (cells.left < cells.right && misses(cells.left)) ++cells.left;
      while (cells.left < cells.right && misses(cells.right - 1)) --cells.right;
      if (cells.left == cells.right) return;
    }
    const int height = problem_.levels[0].map.side[kHeight], rows = problem_.crops.side[kHeight];
    const auto row_reaches = [&](int64_t row) {
      auto [begin, end] = reach_of(taps.rows, of_maximum ? row % rows : row, of_maximum);
      if (of_maximum && problem_.dims == 3) {
        const auto [front, back] = reach_of(taps.depth, row / rows, true);
        begin += front * height;
        end += (back - 1) * height;
      }
      return begin < window.bottom && end > window.top;
    };
    for_each_stretch(cells.top, cells.bottom, limit, row_reaches,
                     [&](int64_t top, int64_t bottom, bool reach) {
                       if (reach) visit(Rect{top, bottom, cells.left, cells.right});
                     });
  }

  // Calls visit(taps, tile of cells).
  template <class Visit>
  void for_tiles_that_reach(const Box& box, const Slice& slice, const Rect& window, Visit visit) {
    const BoxTaps<P> taps = plan_.taps(box, slice.cells, window, spare_);
    for_rows_that_reach(box, taps, slice.cells, window, kTileCells, [&](const Rect& rows) {
      for_each_tile(rows, [&](const Rect& cells) { visit(taps, cells); });
    });
  }

  void spread_by_channels(const Box& box, const Slice& slice, const Sink<P>& sink) {
    for_tiles_that_reach(box, slice, sink.window, [&](const BoxTaps<P>& taps, const Rect& cells) {
      toolkit_.on_tiles.spread(load_gradient(box, slice, cells), taps, cells, sink);
    });
  }

  void spread_by_points(const Box& box, const Slice& slice, const Sink<P>& sink) {
    const PointBox<P> geometry = point_box<P>(problem_, box.number, box.place.level);
    const Rect &a = box.footprint.rect, &b = sink.window;
    const Rect pixels{std::max(a.top, b.top), std::min(a.bottom, b.bottom),
                      std::max(a.left, b.left), std::min(a.right, b.right)};
    const auto visit = [&](const Rect& cells) {
      const P* tile = load_gradient(box, slice, cells);
      for_each_batch_of_points(geometry, cells, pixels, [&](const Point<P>* points, int count) {
        toolkit_.on_tiles.spread_points(tile, points, count, sink);
      });
    };
    for_cells_that_reach(geometry, slice.cells, pixels, 8, 8, visit);
  }

  void spread_to_winners(const Box& box, const Slice& slice, const Sink<P>& sink) {
    for_tiles_that_reach(box, slice, sink.window, [&](const BoxTaps<P>&, const Rect& cells) {
      award(box, slice, cells, sink);
    });
  }

  void award(const Box& box, const Slice& slice, const Rect& cells, const Sink<P> sink) {
    const int64_t size = area_of(cells) * sink.pitch;
    const P* const gradient = load_gradient(box, slice, cells);
    P* const winners = scratch_.transposed.get(3 * size);
    for (int axis = 0; axis < 3; ++axis) {
      const Array& kept = problem_.winners[axis];
      if (!kept.data) continue;
      load_tile(toolkit_.scratch, slice.of_crops(kept, box.number), cells, winners + axis * size,
                bytes_between(kept, box.number, next_box_));
    }
    if (winners_are_numbers(problem_) &&
        width_of(sink.window) == problem_.levels[0].map.side[kWidth]) {
      return toolkit_.on_tiles.spread_to_numbers(gradient, winners + kWidth * size, size, sink);
    }
    spread_to_positions(problem_, gradient, winners, size, slice.channels, sink);
  }

  // Here the sink's pitch is the number of channels that share a line.
  void spread_by_lines(const Box& box, const Slice& slice, const Sink<P>& sink) {
    const BoxTaps<P> taps = plan_.taps(box, slice.cells, sink.window, spare_);
    const bool dense = weighs_most_columns(problem_, taps, box.footprint.rect);
    for_rows_that_reach(
        box, taps, slice.cells, sink.window, line_batch(problem_.crops, sink.pitch),
        [&](const Rect& cells) {
          const int pitch = pitch_for(height_of(cells));
          const int64_t size = width_of(cells) * pitch;
          P* tiles = scratch_.tile.get(size * slice.channels);
          for (int64_t channel = 0; channel < slice.channels; ++channel) {
            const View gradient(problem_.crops, box.number, slice.first + channel, 1);
            toolkit_.crops.load_tile(rows_as_lanes(gradient, cells), tiles + channel * size, pitch);
          }
          if (dense) return spread_lines(tiles, taps, cells, box.footprint.rect, sink);
          spread_single_taps(tiles, taps, cells, sink);
        });
  }

  // Calls visit(lane, weight, row of the sink) for the taps of some rows of cells.
  template <class Visit>
  static void for_each_row_tap(const Runs<P>& rows, const Rect& cells, const Sink<P>& sink,
                               Visit visit) {
    const Rect& window = sink.window;
    for (int64_t row = cells.top; row < cells.bottom; ++row) {
      for (int64_t i = rows.starts[row]; i < rows.starts[row + 1]; ++i) {
        const Tap<P>& tap = rows.taps[i];
        if (tap.index < window.top || tap.index >= window.bottom) continue;
        visit(row - cells.top, tap.weight,
              sink.data + (tap.index - window.top) * width_of(window) * sink.pitch);
      }
    }
  }

  void spread_lines(const P* tiles, const BoxTaps<P>& taps, const Rect& cells,
                    const Rect& footprint, const Sink<P>& sink) {
    const Rect span = at_least_a_vector(footprint, sink.window.right);
    const int64_t together = sink.pitch, length = width_of(span) * together;
    const int pitch = pitch_for(height_of(cells)), line_pitch = pitch_for(length);
    P* transposed = scratch_.transposed.get(length * pitch);
    std::fill_n(transposed, length * pitch, P(0));
    for (int64_t channel = 0; channel < together; ++channel) {
      toolkit_.on_tiles.spread_columns(tiles + channel * width_of(cells) * pitch, pitch,
                                       taps.columns, cells.right, transposed + channel * pitch,
                                       span.left, together * pitch);
    }
    P* lines = scratch_.lines.get(height_of(cells) * line_pitch);
    toolkit_.scratch.store_tile(transposed, pitch,
                                {lines, line_pitch, 1, height_of(cells), length, 0});
    for_each_row_tap(taps.rows, cells, sink, [&](int64_t lane, P weight, P* row) {
      toolkit_.on_tiles.add_line(lines + lane * line_pitch, weight, length,
                                 row + span.left * together);
    });
  }

  void spread_single_taps(const P* tiles, const BoxTaps<P>& taps, const Rect& cells,
                          const Sink<P>& sink) {
    const int pitch = pitch_for(height_of(cells));
    const Runs<P>& columns = taps.columns;
    for_each_row_tap(taps.rows, cells, sink, [&](int64_t lane, P weight, P* row) {
      for (int64_t channel = 0; channel < sink.pitch; ++channel) {
        for (int64_t cell = 0; cell < cells.right; ++cell) {
          const P share = weight * tiles[(channel * cells.right + cell) * pitch + lane];
          for (int64_t i = columns.starts[cell]; i < columns.starts[cell + 1]; ++i) {
            row[columns.taps[i].index * sink.pitch + channel] += share * columns.taps[i].weight;
          }
        }
      }
    });
  }

  const Problem& problem_;
  const Plan<P>& plan_;
  const Toolkit<P>& toolkit_;
  std::vector<const Box*> visitors_;
  int64_t next_box_ = 0;
  TapTable<P> spare_;
  Scratch<P> sums_;
  WarpLines<P> warps_;
  LineScratch<P> scratch_;
};

template <class P>
void spread_as(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  const Plan<P> plan(problem, threads);
  const Toolkit<P> toolkit(problem, kernels);
  double work = plan.work();
  for (int level = 0; level < problem.level_count; ++level)
    work += element_count(problem.levels[level].map);
  threads = threads_for(threads, work);
  Windows cuts[kMaxLevels];
  int64_t jobs = 0;
  for (int level = 0; level < problem.level_count; ++level) {
    cuts[level] = cut_into_windows<P>(problem, problem.levels[level].map, threads.count);
    jobs += cuts[level].jobs;
  }
  // Threads claim neighbouring jobs together, or they would queue on the same fresh pages.
  const int64_t claims = std::min<int64_t>(jobs, int64_t{threads.count} * 16);
  run_jobs(threads, claims, [&] {
    return [&, spreader = Spreader<P>(problem, plan, toolkit)](int64_t claim) mutable {
      for (int64_t job = split_point(jobs, claim, claims);
           job < split_point(jobs, claim + 1, claims); ++job) {
        int level = 0;
        int64_t rest = job;
        for (; rest >= cuts[level].jobs; ++level) rest -= cuts[level].jobs;
        spreader.run(level, cuts[level], rest);
      }
    };
  });
}

}  // namespace

void spread(const Problem& problem, const InstructionSet& kernels, Threads threads) {
  (sums_in_double(problem) ? spread_as<double> : spread_as<float>)(problem, kernels, threads);
}

}  // namespace roi_ops::cpu
