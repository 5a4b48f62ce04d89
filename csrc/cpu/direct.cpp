// Chooses, for each box of a photo, whether it is copied or resampled in fixed point. Those paths
// make their own taps, so they run before the plan, which would cost as much as they do.
//
// The choice depends on the box, its image and the options alone, and so do the box's bits.
#include "cpu/direct.h"

#include "cpu/paths/byte_resize.h"
#include "cpu/paths/byte_warp.h"
#include "cpu/paths/copies.h"

namespace roi_ops::cpu {
namespace {

enum class Path { Planned, Copy, FixedPoint };

struct DirectBox : PlacedBox {
  Path path;
};

// With a fill that is no byte, fixed point suits the boxes that lie within their image.
bool misses_weight(const Problem& problem, const PhotoShape<float>& shape) {
  const Span rows = rows_of(shape.used), columns = columns_of(shape.used);
  for (int row : {rows.begin, rows.end - 1}) {
    for (int column : {columns.begin, columns.end - 1}) {
      const float share = has_quads(problem)
                              ? missing_share(shape.quad, row, column)
                              : missing_on_either(missing_share(shape.axes[kHeight], row),
                                                  missing_share(shape.axes[kWidth], column));
      if (share != 0) return true;
    }
  }
  return false;
}

bool suits_fixed_point(const Problem& problem, const PlacedBox& box,
                       const PhotoShape<float>& shape) {
  if (!ByteWriter::suits(problem) || !BytePlanes(problem, box).suit_the_kernels()) return false;
  if (!ByteWriter::fills_are_bytes(problem) && misses_weight(problem, shape)) return false;
  if (has_quads(problem)) return ByteWarp::suits(shape.quad);
  return QuantisedAxis::suits(shape.axes[kHeight]) && QuantisedAxis::suits(shape.axes[kWidth]);
}

template <class P>
Path path_of(const Problem& problem, const PlacedBox& box) {
  if (box.place.state != BoxState::Live) return Path::Planned;
  const PhotoShape<P> shape(problem, box);
  if (area_of(shape.used) == 0) return Path::Planned;
  if (Copies<P>::suit(problem, box, shape)) return Path::Copy;
  if constexpr (std::is_same_v<P, float>) {
    if (suits_fixed_point(problem, box, shape)) return Path::FixedPoint;
  }
  return Path::Planned;
}

class FixedPoint {
 public:
  FixedPoint(const Problem& problem, const InstructionSet& kernels)
      : problem_(problem),
        writer_(problem, kernels),
        resize_(problem, kernels.bytes, writer_),
        warp_(kernels.bytes, writer_) {}
  FixedPoint(const FixedPoint&) = delete;  // its members refer to each other

  void write(const PlacedBox& box, const PhotoShape<float>& shape, const Rect& cells) {
    const BytePlanes planes(problem_, box);
    if (has_quads(problem_)) return warp_.write(box.number, planes, shape.quad, cells);
    resize_.write(box.number, planes, shape.axes[kHeight], shape.axes[kWidth], cells);
  }

 private:
  const Problem& problem_;
  ByteWriter writer_;
  ByteResize resize_;
  ByteWarp warp_;
};

template <class P>
class Worker {
 public:
  Worker(const Problem& problem, const Toolkit<P>& toolkit)
      : problem_(problem),
        toolkit_(toolkit),
        finisher_(problem, toolkit),
        copies_(problem, toolkit, finisher_) {}
  Worker(const Worker&) = delete;  // its members refer to each other

  // `all` are some whole rows of a box's cells.
  void write(const DirectBox& box, const Rect& all) {
    const PhotoShape<P> shape(problem_, box);
    const Rect used = intersection(shape.used, all);
    finisher_.write_empty_around(box, all, used);
    if (height_of(used) <= 0) return;
    if (box.path == Path::Copy) return copies_.write(box, shape, used);
    if constexpr (std::is_same_v<P, float>) {
      if (!fixed_point_) fixed_point_ = std::make_unique<FixedPoint>(problem_, toolkit_.set);
      fixed_point_->write(box, shape, used);
    }
  }

 private:
  const Problem& problem_;
  const Toolkit<P>& toolkit_;
  Finisher<P> finisher_;
  Copies<P> copies_;
  std::unique_ptr<FixedPoint> fixed_point_;
};

// A job is some bands of one box. Its taps are made again for each, so a job should be a whole box,
// unless that leaves threads idle, or the taps would grow large.
int64_t rows_in_a_job(const Array& crops, int64_t boxes, int threads) {
  constexpr int64_t kMostBands = 64;
  const int64_t bands = divide_up(whole(crops).bottom, kBand);
  const int64_t wanted_parts = threads == 1 ? 1 : divide_up(int64_t{threads} * 16, boxes);
  return std::min(divide_up(bands, wanted_parts), kMostBands) * kBand;
}

template <class P>
int64_t write_as(Boxes& boxes, const InstructionSet& kernels, Threads threads) {
  const Problem& problem = boxes.problem;
  const Array& crops = problem.crops;
  std::vector<DirectBox> chosen;
  for (int64_t number = 0; number < crops.count; ++number) {
    const PlacedBox box{number, boxes.places[number]};
    const Path path = path_of<P>(problem, box);
    if (path == Path::Planned) continue;
    chosen.push_back({box, path});
    boxes.places[number].state = BoxState::Elsewhere;
  }
  const int64_t count = static_cast<int64_t>(chosen.size());
  if (count == 0) return 0;
  const Toolkit<P> toolkit(problem, kernels);
  threads = threads_for(threads, element_count(crops) * count / crops.count);
  const int64_t rows = rows_in_a_job(crops, count, threads.count);
  const int64_t parts = divide_up(whole(crops).bottom, rows);
  run_jobs(threads, count * parts, [&] {
    return [&, worker = Worker<P>(problem, toolkit)](int64_t job) mutable {
      const int64_t top = job % parts * rows;
      worker.write(chosen[job / parts],
                   intersection({top, top + rows, 0, crops.side[kWidth]}, whole(crops)));
    };
  });
  return count;
}

}  // namespace

int64_t write_directly(Boxes& boxes, const InstructionSet& kernels, Threads threads) {
  return (sums_in_double(boxes.problem) ? write_as<double> : write_as<float>)(boxes, kernels,
                                                                              threads);
}

}  // namespace roi_ops::cpu
