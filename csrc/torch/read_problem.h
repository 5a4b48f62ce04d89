// Turns an op's arguments into a Problem. Python has already given users readable errors; these
// checks keep a direct call to the op from touching memory outside its tensors.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "geometry/box.h"
#include "torch/options.h"
#include "torch/tensors.h"

namespace roi_ops {

// What every pass takes. Without `indices`, they lead each row of `boxes`.
struct Arguments {
  const std::vector<Tensor>& maps;  // or their gradients
  const Tensor& crops;
  const Tensor& boxes;
  const std::optional<Tensor>& indices;
  const std::optional<Tensor>& levels;
  const Options& options;
};

// Which of those a pass writes.
enum class Written { Neither, Maps, Crops };

class ProblemReader : public TensorReader {
 public:
  Problem problem{};

  ProblemReader(const Arguments& given, Written written)
      : TensorReader(given.crops), is_forward_(written == Written::Crops) {
    const Tensor& crops = given.crops;
    require(crops.dim() == 4 || crops.dim() == 5, "2-D or 3-D crops");
    const int dims = problem.dims = static_cast<int>(crops.dim()) - 2;
    problem.crops = array(crops, dims + 2, dims, kMaxOutputSide, is_forward_);
    for (int side : problem.crops.side) require(side > 0, "an output size of at least 1");
    read_options(given.options);
    read_levels(given.maps, given.options.scales, written == Written::Maps);
    read_boxes(given);
    const std::optional<double> threshold = is_forward_ ? given.options.threshold : std::nullopt;
    problem.conversion = threshold ? Conversion::Threshold : Conversion::None;
    problem.threshold = threshold.value_or(0);
    const Dtype dtype = problem.crops.dtype;
    require(
        threshold ? dtype == Dtype::UInt8 && problem.mode == Mode::Sum : sum_dtype(dtype) == real(),
        "crops of the map's precision, or bytes for a thresholded sum");
    require(is_forward_ || is_floating(dtype), "a floating-point gradient");
  }

  Dtype real() const { return sum_dtype(problem.levels[0].map.dtype); }

  // A maximum's forward pass may write them, and its backward pass must read them.
  void read_winners(const std::optional<Tensor>& winners) {
    require(winners ? problem.mode == Mode::Max : is_forward_ || problem.mode != Mode::Max,
            "winners with the max mode");
    if (!winners) return;
    const int dims = problem.dims, *side = problem.levels[0].map.side;
    Array each = array(*winners, dims + 3, dims, kMaxOutputSide, is_forward_);
    const bool numbers = winners->size(2) == 1 && dims == 2 && has(problem, kWholePixels) &&
                         int64_t{side[kHeight]} * side[kWidth] <= kMaxMapSide;
    require(each.dtype == real() && (numbers || winners->size(2) == dims) &&
                same_shape(each, problem.crops) && problem.level_count == 1,
            "winners of shape [boxes, channels, axes, *size], on one map");
    for (int axis = numbers ? kWidth : 3 - dims; axis < 3 && each.data; ++axis) {
      problem.winners[axis] = each;
      each.data = static_cast<char*>(each.data) + winners->stride(2) * element_size(each.dtype);
    }
  }

  void* box_gradient_rows(const Tensor& result) const {
    require(has(problem, kBoxGradient) && problem.mode == Mode::Sum, "an op with box gradients");
    return rows(result, problem.crops.count, 2 * problem.dims, real());
  }

 private:
  static bool same_shape(const Array& a, const Array& b) {
    return a.count == b.count && a.channels == b.channels && std::equal(a.side, a.side + 3, b.side);
  }

  void read_options(const Options& given) {
    problem.convention =
        static_cast<Convention>(std::clamp<int64_t>(given.convention, -1, 1 << 16));
    problem.traits = traits_of(problem.convention);
    problem.mode = static_cast<Mode>(given.mode);
    require(given.mode >= 0 && given.mode <= static_cast<int>(Mode::PositionSensitive) &&
                has(problem, static_cast<Trait>(1 << given.mode)),
            "a known convention, and a mode that it has");
    require(
        problem.dims == 2 || (has(problem, kVolumes) && problem.mode != Mode::PositionSensitive),
        "a 2-D map");
    require(given.sampling_ratio <= kMaxSamplingRatio, "a sampling ratio within its limit");
    problem.sampling_ratio = static_cast<int>(std::max<int64_t>(given.sampling_ratio, 0));
    require(
        given.interpolation >= 0 && given.interpolation <= static_cast<int>(Interpolation::Nearest),
        "a known interpolation");
    problem.filter = {static_cast<Interpolation>(given.interpolation), given.antialias,
                      given.border};
    problem.fit = static_cast<Fit>(given.fit);
    const bool may_fit = has(problem, kPhotos) && problem.dims == 2;
    require(
        given.fit == 0 || (may_fit && given.fit > 0 && given.fit <= static_cast<int>(Fit::Corner)),
        "a known fit, for a photo");
    problem.canonical_scale = given.canonical_scale;
    problem.canonical_octave = given.canonical_octave;
  }

  void read_levels(const std::vector<Tensor>& maps, const std::vector<double>& scales,
                   bool written) {
    const Array& crops = problem.crops;
    const int dims = problem.dims;
    require(!maps.empty() && maps.size() <= kMaxLevels, "1 to 16 maps");
    require(scales.size() == maps.size() * dims, "one scale for each level and axis");
    const bool by_cell = problem.mode == Mode::PositionSensitive;
    const int64_t groups = by_cell ? int64_t{crops.side[kHeight]} * crops.side[kWidth] : 1;
    problem.level_count = static_cast<int>(maps.size());
    for (int i = 0; i < problem.level_count; ++i) {
      Level& level = problem.levels[i];
      const Array &map = level.map, &first = problem.levels[0].map;
      level.map = array(maps[i], dims + 2, dims, kMaxMapSide, written);
      require(map.dtype == first.dtype && map.count == first.count, "maps of one dtype and batch");
      require(!written || is_floating(map.dtype), "a floating-point gradient");
      require(map.channels % groups == 0 && map.channels / groups == crops.channels,
              "crops with the map's channels");
      for (int axis = 0; axis < 3; ++axis) {
        require(map.side[axis] > 0 || crops.count == 0, "no boxes on an empty map");
        level.scale[axis] = axis < 3 - dims ? 1 : scales[i * dims + axis - (3 - dims)];
      }
      level.octave = static_cast<int>(clamped(nearbyint(-log2(level.scale[kWidth])), -2e3, 2e3));
    }
  }

  void read_boxes(const Arguments& given) {
    const Tensor& boxes = given.boxes;
    const int64_t count = problem.crops.count, leading = !given.indices;
    const char* const rows = static_cast<const char*>(data(boxes));
    require(boxes.dim() == 2 && boxes.size(0) == count && dtype_of(boxes) == real() &&
                boxes.size(1) == leading + coordinate_count(problem),
            "one row of coordinates for each crop, in the map's precision");
    problem.box_stride = boxes.stride(0);
    problem.coordinate_stride = boxes.stride(1);
    problem.boxes =
        count ? rows + leading * problem.coordinate_stride * element_size(real()) : rows;
    problem.indices =
        leading ? PerBox{rows, real(), problem.box_stride} : per_box(*given.indices, count);
    if (given.levels) problem.box_levels = per_box(*given.levels, count);
  }

  const bool is_forward_;
};

}  // namespace roi_ops
