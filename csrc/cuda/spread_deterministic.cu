// The deterministic backward pass. A block owns a window of the gradient, visits the boxes that
// touch it in order, and writes the window once, in the gradient's own dtype. Beyond the gradient
// it needs six integers for each box.
#include "cuda/inverse_taps.h"

namespace roi_ops::cuda {
namespace {

struct Nothing {};

// Finds the pixels that each box weighs along each axis.
template <class P>
struct FootprintKernel {
  using Shared = Nothing;
  static constexpr int kThreads = 96, kResident = 2;

  Span* footprints;

  ROI_DEVICE void run(const Problem& problem, Shared&, int64_t job) const {
    const int64_t box = job * (kThreads / 3) + thread_index() % (kThreads / 3);
    const int axis = thread_index() / (kThreads / 3);
    if (box >= problem.crops.count) return;
    const Placement place = checked_place<P>(problem, box);
    Span span{kMaxMapSide, 0};
    if (place.state == BoxState::Live && !has(problem, kSeparable)) {
      span = axis == kDepth ? Span{0, 1}
                            : span_of(point_box<P>(problem, box, place.level), axis == kHeight);
    } else if (place.state == BoxState::Live) {
      const Axis<P> geometry = box_axis<P>(problem, box, place.level, axis);
      for (int cell = 0; cell < problem.crops.side[axis]; ++cell) {
        walk_taps(geometry, cell, [&](int pixel, P) { span.include(pixel); });
      }
    }
    footprints[3 * box + axis] = span;
  }
};

// Some channels of a rectangle in one slice of one image.
struct Window {
  int64_t image, channel;
  int origin[3];
};

template <int kRows, int kColumns, int kChannels, int kBlockThreads>
struct WindowKernel {
  static constexpr int kThreads = kBlockThreads;
  using Hits = uint32_t[kThreads / 32];

  const Span* footprints;
  int level;

  static int64_t job_count(const Array& map) {
    return map.count * divide_up(map.channels, kChannels) * map.side[kDepth] *
           divide_up(map.side[kHeight], kRows) * divide_up(map.side[kWidth], kColumns);
  }

  static ROI_DEVICE Window window_of(const Array& map, int64_t job) {
    Window window;
    window.origin[kWidth] =
        static_cast<int>(take(job, divide_up(map.side[kWidth], kColumns))) * kColumns;
    window.origin[kHeight] =
        static_cast<int>(take(job, divide_up(map.side[kHeight], kRows))) * kRows;
    window.origin[kDepth] = static_cast<int>(take(job, map.side[kDepth]));
    window.channel = take(job, divide_up(map.channels, kChannels)) * kChannels;
    window.image = job;
    return window;
  }

  // All threads call visit(box) for each box that touches the window, in rising order.
  template <class P, class Visit>
  ROI_DEVICE void for_each_box(const Problem& problem, const Window& window, Hits& hits,
                               Visit visit) const {
    const int thread = thread_index();
    for (int64_t first = 0; first < problem.crops.count; first += kThreads) {
      if (thread < kThreads / 32) hits[thread] = 0;
      __syncthreads();
      const int64_t box = first + thread;
      if (box < problem.crops.count && touches<P>(problem, window, box)) {
        atomicOr(&hits[thread / 32], 1u << thread % 32);
      }
      __syncthreads();
      ROI_KEEP_ROLLED
      for (int word = 0; word < kThreads / 32; ++word) {
        for (uint32_t rest = hits[word]; rest; rest &= rest - 1)
          visit(first + word * 32 + __ffs(rest) - 1);
      }
      __syncthreads();
    }
  }

  template <class P>
  ROI_DEVICE bool touches(const Problem& problem, const Window& window, int64_t box) const {
    ROI_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Span span = footprints[3 * box + axis];
      const int side = axis == kDepth ? 1 : axis == kHeight ? kRows : kColumns;
      if (span.end <= window.origin[axis] || span.begin >= window.origin[axis] + side) return false;
    }
    const Placement place = place_box<P>(problem, box);
    return place.image == window.image && place.level == level;
  }
};

constexpr int kWindowSide = 16;

template <class P>
constexpr int kWindowChannels = 64 / sizeof(P);

// For sums that separate by axis: a thread owns a pixel, and looks up the cells that weigh it.
template <class P>
struct PixelOwnerKernel
    : WindowKernel<kWindowSide, kWindowSide, kWindowChannels<P>, kWindowSide * kWindowSide> {
  static constexpr int kResident = 2, kChannels = kWindowChannels<P>;

  struct Shared {
    typename PixelOwnerKernel::Hits hits;
    InverseTaps<P, kWindowSide> inverse[3];
  };

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const Array& map = problem.levels[this->level].map;
    const int* cells = problem.crops.side;
    const Window window = this->window_of(map, job);
    P sums[kChannels] = {};
    this->template for_each_box<P>(problem, window, shared.hits, [&](int64_t box) {
      int first[3];
      for (first[0] = 0; first[0] < cells[0]; first[0] += 32) {
        for (first[1] = 0; first[1] < cells[1]; first[1] += 32) {
          for (first[2] = 0; first[2] < cells[2]; first[2] += 32) {
            invert_taps(problem, shared, window, box, first);
            add_cells(problem.crops, shared, window, box, first, sums);
            __syncthreads();
          }
        }
      }
    });
    const int y = window.origin[kHeight] + thread_index() / kWindowSide;
    const int x = window.origin[kWidth] + thread_index() % kWindowSide;
    if (y >= map.side[kHeight] || x >= map.side[kWidth]) return;
    const int64_t pixel = pixel_offset(map, window.origin[kDepth], y, x);
    ROI_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      if (window.channel + c >= map.channels) continue;
      store_element(map, channel_offset(map, window.image, window.channel + c) + pixel, sums[c]);
    }
  }

  ROI_DEVICE void invert_taps(const Problem& problem, Shared& shared, const Window& window,
                              int64_t box, const int* first) const {
    const int axis = thread_index() / 32, local = thread_index() % 32;
    if (axis < 3) shared.inverse[axis].clear(local);
    __syncthreads();
    const int cell = local + (axis == 0 ? first[0] : axis == 1 ? first[1] : first[2]);
    const int origin = axis == 0   ? window.origin[0]
                       : axis == 1 ? window.origin[1]
                                   : window.origin[2];
    if (axis < 3 && cell < problem.crops.side[axis]) {
      for_each_tap(box_axis<P>(problem, box, this->level, axis), cell, [&](int pixel, P weight) {
        shared.inverse[axis].add(pixel - origin, local, weight);
      });
    }
    __syncthreads();
  }

  static ROI_DEVICE void add_cells(const Array& crops, const Shared& shared, const Window& window,
                                   int64_t box, const int* first, P* sums) {
    const int64_t corner = channel_offset(crops, box, window.channel) +
                           pixel_offset(crops, first[0], first[1], first[2]);
    const int64_t channels = crops.channels - window.channel;
    shared.inverse[kDepth].for_each_cell(0, [&](int z, P weight_z) {
      shared.inverse[kHeight].for_each_cell(thread_index() / kWindowSide, [&](int y, P weight_y) {
        shared.inverse[kWidth].for_each_cell(thread_index() % kWindowSide, [&](int x, P weight_x) {
          const P weight = weight_z * weight_y * weight_x;
          int64_t at = corner + pixel_offset(crops, z, y, x);
          ROI_UNROLL
          for (int c = 0; c < kChannels; ++c, at += crops.channel_stride) {
            if (c < channels) sums[c] = fma(load_element<P>(crops, at), weight, sums[c]);
          }
        });
      });
    });
  }
};

constexpr int kOwnedChannels = 64, kOwnedRows = 8;

template <class P>
constexpr int kOwnedColumns = 64 / sizeof(P);

// For maxima, points and position-sensitive cells: a thread owns a channel of the window, and walks
// the cells that read that channel.
template <class P>
struct ChannelOwnerKernel
    : WindowKernel<kOwnedRows, kOwnedColumns<P>, kOwnedChannels, kOwnedChannels> {
  static constexpr int kResident = 1, kColumns = kOwnedColumns<P>;

  struct Shared {
    typename ChannelOwnerKernel::Hits hits;
    P sums[kOwnedRows * kColumns][kOwnedChannels];
  };

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const Array& map = problem.levels[this->level].map;
    const Window window = this->window_of(map, job);
    const int thread = thread_index();
    const int64_t channel = window.channel + thread;
    for (auto& pixel : shared.sums) pixel[thread] = 0;
    const auto add = [&](int z, int y, int x, P amount) {
      const unsigned row = y - window.origin[kHeight], column = x - window.origin[kWidth];
      if (z != window.origin[kDepth] || row >= kOwnedRows || column >= kColumns) return;
      shared.sums[row * kColumns + column][thread] += amount;
    };
    this->template for_each_box<P>(problem, window, shared.hits, [&](int64_t box) {
      if (channel >= map.channels) return;
      if (problem.mode == Mode::PositionSensitive) return add_own_cell(problem, box, channel, add);
      add_every_cell(problem, box, channel, add);
    });
    for (int pixel = 0; pixel < kOwnedRows * kColumns && channel < map.channels; ++pixel) {
      const int y = window.origin[kHeight] + pixel / kColumns,
                x = window.origin[kWidth] + pixel % kColumns;
      if (y >= map.side[kHeight] || x >= map.side[kWidth]) continue;
      const int64_t at = channel_offset(map, window.image, channel) +
                         pixel_offset(map, window.origin[kDepth], y, x);
      store_element(map, at, shared.sums[pixel][thread]);
    }
  }

  template <class Add>
  ROI_DEVICE void add_own_cell(const Problem& problem, int64_t box, int64_t channel,
                               Add add) const {
    const Array& crops = problem.crops;
    const int column = static_cast<int>(take(channel, crops.side[kWidth]));
    const int row = static_cast<int>(take(channel, crops.side[kHeight]));
    const P gradient = load_element<P>(
        crops, channel_offset(crops, box, channel) + pixel_offset(crops, 0, row, column));
    const Axis<P> across = box_axis<P>(problem, box, this->level, kWidth);
    walk_taps(box_axis<P>(problem, box, this->level, kHeight), row, [&](int y, P weight_y) {
      walk_taps(across, column,
                [&](int x, P weight_x) { add(0, y, x, weight_y * weight_x * gradient); });
    });
  }

  template <class Add>
  ROI_DEVICE void add_every_cell(const Problem& problem, int64_t box, int64_t channel,
                                 Add add) const {
    const Array& crops = problem.crops;
    const bool takes_max = problem.mode == Mode::Max;
    const PointBox<P> points = takes_max ? PointBox<P>{} : point_box<P>(problem, box, this->level);
    int cell[3];
    for (cell[0] = 0; cell[0] < crops.side[0]; ++cell[0]) {
      for (cell[1] = 0; cell[1] < crops.side[1]; ++cell[1]) {
        for (cell[2] = 0; cell[2] < crops.side[2]; ++cell[2]) {
          const int64_t at =
              channel_offset(crops, box, channel) + pixel_offset(crops, cell[0], cell[1], cell[2]);
          const P gradient = load_element<P>(crops, at);
          if (takes_max) {
            walk_winner<P>(problem, problem.levels[this->level].map, box, channel, cell,
                           [&](int z, int y, int x, P weight) { add(z, y, x, weight * gradient); });
          } else {
            for_each_tap(points, cell[1], cell[2],
                         [&](int y, int x, P weight) { add(0, y, x, weight * gradient); });
          }
        }
      }
    }
  }
};

template <class Kernel>
void launch_on_levels(const Problem& problem, const Span* footprints, Stream stream) {
  for (int level = 0; level < problem.level_count; ++level) {
    launch(problem, Kernel{{footprints, level}}, Kernel::job_count(problem.levels[level].map),
           stream);
  }
}

template <class P>
void spread_as(const Problem& problem, Span* footprints, Stream stream) {
  const int64_t jobs = divide_up(3 * problem.crops.count, FootprintKernel<P>::kThreads);
  launch(problem, FootprintKernel<P>{footprints}, jobs, stream);
  if (kind_of(problem) == Kind::Separable && problem.mode == Mode::Sum) {
    return launch_on_levels<PixelOwnerKernel<P>>(problem, footprints, stream);
  }
  launch_on_levels<ChannelOwnerKernel<P>>(problem, footprints, stream);
}

}  // namespace

void spread_in_order(const Problem& problem, int32_t* footprints, Stream stream) {
  const auto run = sums_in_double(problem) ? spread_as<double> : spread_as<float>;
  run(problem, reinterpret_cast<Span*>(footprints), stream);
}

}  // namespace roi_ops::cuda
