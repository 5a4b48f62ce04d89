// A block owns a window of an image, and blends the boxes that touch it into it, in order. Each
// thread keeps the same pixels throughout. One launch serves any number of boxes.
#include "cuda/windows.h"
#include "geometry/blend.h"

namespace roi_ops::cuda {
namespace {

template <class Sum>
struct PasteKernel {
  using P = Sum;
  static constexpr Block kBlock = kPasteBlock;
  static constexpr int kRows = kBlock.threads / kPasteColumns;

  struct Shared {
    Hits<kBlock.threads> hits;
    PastedBox boxes[kBlock.threads];  // of one round
    // Of the box in hand: its axes, and the pixels of the window's slice, rows and columns.
    Axis<P> axes[3];
    Span pixels[1 + kRows + kPasteColumns];
  };

  Array alpha;
  int first_level;  // of a list, whose images the Problem holds from this one on
  int windows[3];   // in its largest image

  ROI_DEVICE void run(const Problem& problem, Shared& shared, int64_t job) const {
    const int left = static_cast<int>(take(job, windows[kWidth])) * kPasteColumns;
    const int top = static_cast<int>(take(job, windows[kHeight])) * kRows;
    const int z = static_cast<int>(take(job, windows[kDepth]));
    const int level = problem.is_image_list ? static_cast<int>(job) : 0;
    const int64_t image = problem.is_image_list ? 0 : job;
    const Level& own = problem.levels.first[level];
    const int y = top + own_row(), x = left + own_column();

    const auto touches = [&](int number) {
      PastedBox& box = shared.boxes[thread_index()];
      return place(problem, number, level, image, box) && box.covered[kDepth].holds(z) &&
             !box.covered[kHeight].within({top, top + kRows}).empty() &&
             !box.covered[kWidth].within({left, left + kPasteColumns}).empty();
    };
    shared.hits.for_each_round(static_cast<int>(problem.crops.count), touches, [&](int, int hits) {
      ROI_KEEP_ROLLED
      for (int hit = 0; hit < hits; ++hit)
        blend(problem, shared, shared.boxes[shared.hits.list[hit]], own.map, z, y, x);
    });
  }

  // Only if the box is live, and on that image.
  ROI_DEVICE bool place(const Problem& problem, int number, int level, int64_t image,
                        PastedBox& box) const {
    const Level& own = problem.levels.first[level];
    const int64_t index = value_for(problem.indices, number);
    const bool box_index_is_whole_and_in_range = index >= -1 && index < problem.batch_size;
    ROI_DEVICE_ASSERT(box_index_is_whole_and_in_range);
    if (index != first_level + level + image) return false;
    const bool has_doubles = has_quads(problem) || own.map.dtype == Dtype::Float64;
    if (!(has_doubles ? has_finite_coordinates<double>(problem, number)
                      : has_finite_coordinates<float>(problem, number)))
      return false;
    place_paste<P>(problem, number, image, own, box);
    return true;
  }

  static ROI_DEVICE int own_row() { return thread_index() / kPasteColumns; }
  static ROI_DEVICE int own_column() { return thread_index() % kPasteColumns; }

  static ROI_DEVICE void place_cells(const Problem& problem, Shared& shared, const PastedBox& box,
                                     int z, int top, int left) {
    const int thread = thread_index();
    __syncthreads();
    if (thread < 1 + kRows + kPasteColumns) {
      const int along = thread == 0 ? kDepth : thread <= kRows ? kHeight : kWidth;
      const int nth = thread - (along == kDepth ? 0 : along == kHeight ? 1 : 1 + kRows);
      const int pixel = (along == kDepth ? z : along == kHeight ? top : left) + nth;
      const Axis<P> axis = pasted_axis<P>(box, along, problem.filter);
      shared.pixels[thread] = pasted_pixels(axis, pixel - box.covered[along].begin);
      if (nth == 0) shared.axes[along] = axis;
    }
    __syncthreads();
  }

  ROI_DEVICE void blend(const Problem& problem, Shared& shared, const PastedBox& box,
                        const Array& image, int z, int y, int x) const {
    if (!has_quads(problem)) place_cells(problem, shared, box, z, y - own_row(), x - own_column());
    if (!box.covered[kHeight].holds(y) || !box.covered[kWidth].holds(x)) return;
    ROI_KEEP_ROLLED
    for (int64_t channel = 0; channel < image.channels; channel += kLayerChannels) {
      const Blend<P> blend(problem.crops, alpha, image, box, channel);
      const Layer<P> sum =
          has_quads(problem)
              ? warped_layer<P>(problem, box, blend, y, x)
              : upright_layer(shared, blend, z - box.covered[kDepth].begin,
                              y - box.covered[kHeight].begin, x - box.covered[kWidth].begin);
      blend.write(sum, has_quads(problem) ? 1 : sum.total, z, y, x);
    }
  }

  // Each row is summed by itself, since a crop that shrinks much would lose digits in one sum.
  static ROI_DEVICE Layer<P> upright_layer(const Shared& shared, const Blend<P>& blend, int slice,
                                           int row, int column) {
    const Axis<P>* const axes = shared.axes;
    const Span zs = shared.pixels[0], ys = shared.pixels[1 + own_row()];
    const Span xs = shared.pixels[1 + kRows + own_column()];
    Layer<P> sum{};
    ROI_KEEP_ROLLED
    for (int z = zs.begin; z < zs.end; ++z) {
      const P weight_z = pasted_weight(axes[kDepth], slice, zs, z);
      ROI_KEEP_ROLLED
      for (int y = ys.begin; y < ys.end; ++y) {
        const P weight = weight_z * pasted_weight(axes[kHeight], row, ys, y);
        if (weight == 0) continue;
        Layer<P> line{};
        ROI_KEEP_ROLLED
        for (int x = xs.begin; x < xs.end; ++x) {
          const P weight_x = pasted_weight(axes[kWidth], column, xs, x);
          if (weight_x != 0) line.add(blend.read(z, y, x), weight_x);
        }
        sum.add(line, weight);
      }
    }
    return sum;
  }
};

// A launch's parameters hold only some images of a list.
template <class P>
void paste_as(const Problem& problem, const Array& alpha, Stream stream) {
  using Kernel = PasteKernel<P>;
  const int window[3] = {1, Kernel::kRows, kPasteColumns};
  for (int first = 0; first < problem.level_count; first += kLevelsAtOnce) {
    Problem part = problem;
    Kernel kernel{alpha, first, /*windows=*/{}};
    const int levels = std::min(problem.level_count - first, kLevelsAtOnce);
    for (int i = 0; i < levels; ++i) {
      const Array& map = (part.levels.first[i] = problem.levels[first + i]).map;
      for (int axis = 0; axis < 3; ++axis) {
        const int own = static_cast<int>(divide_up(map.side[axis], window[axis]));
        kernel.windows[axis] = std::max(kernel.windows[axis], own);
      }
    }
    int64_t jobs = problem.is_image_list ? levels : problem.batch_size;
    for (int count : kernel.windows) jobs *= count;
    launch(part, kernel, jobs, stream);
  }
}

}  // namespace

void paste(const Problem& problem, const Array& alpha, Stream stream) {
  if (problem.crops.count == 0) return;
  (pastes_in_double(problem) ? paste_as<double> : paste_as<float>)(problem, alpha, stream);
}

}  // namespace roi_ops::cuda
