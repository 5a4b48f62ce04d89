// From the bytes of photos to a model's input: it shares rows of crops among threads, and sends
// each to the fixed-point path for upright boxes or for quads.
//
// Each box has its own image, so a list of images of any sizes is one call. Clipping, fitting,
// filling and normalising all happen on the way, with no pass of their own.
#include "cpu/photos.h"

#include "cpu/paths/byte_resize.h"
#include "cpu/paths/byte_warp.h"

namespace roi_ops::cpu {
namespace {

struct PhotoBox {
  BoxState state;
  const Photo* photo;
  Rect used;                 // the cells that are not all fill; empty if it has no area
  Axis<float> down, across;  // of an upright box
  Quad<float> quad;
};

bool has_quads(const Problem& problem) { return !has(problem, kSeparable); }

// The geometry reads its boxes from a Problem, so this is one with a single box on its own image.
class BoxReader {
 public:
  BoxReader(const Problem& problem, const Photos& photos)
      : all_(problem), photos_(photos), one_(problem) {
    all_.levels[0].map.count = static_cast<int64_t>(photos.images.size());
    one_.boxes = coordinates_;
    one_.coordinate_stride = 1;
  }

  PhotoBox read(int64_t number) {
    const Placement place = place_box<float>(all_, number);
    if (place.state == BoxState::Faulty) throw FaultyBox{number};
    PhotoBox box{};
    box.state = place.state;
    if (place.state != BoxState::Live) return box;
    box.photo = &photos_.images[place.image];
    one_.levels[0].map = box.photo->bytes;
    for (int which = 0; which < coordinate_count(all_); ++which) {
      const float value = coordinate<float>(all_, number, which);
      const float side = static_cast<float>(box.photo->bytes.side[which % 2 ? kHeight : kWidth]);
      coordinates_[which] = photos_.clip ? clamped(value, 0.f, side) : value;
    }
    if (has_quads(all_)) {
      box.quad = point_box<float>(one_, /*box=*/0, /*level=*/0).quad;
      if (box.quad.samples > 0) box.used = rect_of(box.quad.used.rows, box.quad.used.columns);
    } else {
      box.down = box_axis<float>(one_, /*box=*/0, /*level=*/0, kHeight);
      box.across = box_axis<float>(one_, /*box=*/0, /*level=*/0, kWidth);
      if (has_extent(box.down) && has_extent(box.across))
        box.used = rect_of(used_cells(box.down), used_cells(box.across));
    }
    return box;
  }

 private:
  Problem all_;
  const Photos& photos_;
  Problem one_;
  float coordinates_[8];
};

class PhotoWorker {
 public:
  PhotoWorker(const Problem& problem, const Photos& photos, const InstructionSet& kernels)
      : problem_(problem),
        reader_(problem, photos),
        writer_(problem, photos, kernels),
        resize_(problem, photos, kernels.bytes, writer_),
        warp_(photos, kernels.bytes, writer_) {}

  // `all` are some whole rows of a box's cells.
  void write(int64_t number, const Rect& all) {
    const PhotoBox box = reader_.read(number);
    if (box.state == BoxState::NonFinite) return writer_.write_nan(number, all);
    if (!overlap(box.used, all)) return writer_.write_fill(number, all);
    const Rect used = intersection(box.used, all);
    writer_.write_fill(number, {all.top, used.top, all.left, all.right});
    writer_.write_fill(number, {used.top, used.bottom, all.left, used.left});
    if (has_quads(problem_)) {
      warp_.write(number, BytePlanes(*box.photo), box.quad, used);
    } else {
      resize_.write(number, BytePlanes(*box.photo), box.down, box.across, used);
    }
    writer_.write_fill(number, {used.top, used.bottom, used.right, all.right});
    writer_.write_fill(number, {used.bottom, all.bottom, all.left, all.right});
  }

 private:
  const Problem& problem_;
  BoxReader reader_;
  ByteWriter writer_;
  ByteResize resize_;
  ByteWarp warp_;
};

bool suits_fixed_point(const Problem& problem, const Photos& photos) {
  const Interpolation kind = problem.filter.interpolation;
  const bool has_kernel = has_quads(problem)
                              ? kind == Interpolation::Linear && problem.sampling_ratio == 1
                              : kind != Interpolation::Nearest;
  if (!has_kernel || !ByteWriter::suits(problem.crops)) return false;
  BoxReader reader(problem, photos);
  for (int64_t number = 0; number < problem.crops.count; ++number) {
    const PhotoBox box = reader.read(number);
    if (area_of(box.used) == 0) continue;
    if (!BytePlanes(*box.photo).suit_the_kernels()) return false;
    if (has_quads(problem)) continue;
    if (!QuantisedAxis::suits(box.down) || !QuantisedAxis::suits(box.across)) return false;
  }
  return true;
}

// A job is some bands of one box. Its taps are made again for each, so a job should be a whole box,
// unless that leaves threads idle, or the taps would grow large.
int64_t rows_in_a_job(const Array& crops, int threads) {
  constexpr int64_t kMostBands = 32;
  const int64_t bands = divide_up(crops.side[kHeight], kBand);
  const int64_t wanted_parts = threads == 1 ? 1 : divide_up(int64_t{threads} * 16, crops.count);
  return std::min(divide_up(bands, wanted_parts), kMostBands) * kBand;
}

}  // namespace

bool crop_photos(const Problem& problem, const Photos& photos, const InstructionSet& kernels,
                 Threads threads) {
  const Array& crops = problem.crops;
  if (crops.count == 0) return true;
  if (!suits_fixed_point(problem, photos)) return false;
  threads = threads_for(threads, element_count(crops));
  const int64_t rows = rows_in_a_job(crops, threads.count);
  const int64_t parts = divide_up(crops.side[kHeight], rows);
  run_jobs(threads, crops.count * parts, [&] {
    // On the heap, since its members refer to each other.
    return [&, worker = std::make_unique<PhotoWorker>(problem, photos, kernels)](int64_t job) {
      const int64_t top = job % parts * rows;
      const Rect cells = intersection({top, top + rows, 0, crops.side[kWidth]}, whole(crops));
      worker->write(job / parts, cells);
    };
  });
  return true;
}

}  // namespace roi_ops::cpu
