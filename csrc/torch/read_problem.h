// Turns an op's arguments into a Problem. Python has already given users readable errors; these
// checks keep a direct call to the op from touching memory outside its tensors.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "geometry/paste.h"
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

// Which of those a pass writes. The maps are gradients then, or the images of a paste.
enum class Written { Neither, Maps, Crops, Images };

class ProblemReader : public TensorReader {
 public:
  Problem problem{};

  ProblemReader(const Arguments& given, Written written)
      : TensorReader(given.crops), is_forward_(written == Written::Crops) {
    const Tensor& crops = given.crops;
    require(crops.dim() == 4 || crops.dim() == 5, "2-D or 3-D crops");
    const int dims = problem.dims = static_cast<int>(crops.dim()) - 2;
    const bool pastes = written == Written::Images;
    problem.crops =
        array(crops, dims + 2, dims, pastes ? kMaxMapSide : kMaxOutputSide, is_forward_);
    for (int side : problem.crops.side) require(side > 0, "an output size of at least 1");
    read_options(given.options);
    read_levels(given.maps, given.options, pastes || written == Written::Maps);
    read_boxes(given);
    if (pastes) return;
    const Dtype of_maps = problem.levels[0].map.dtype;
    require(std::max(of_maps, problem.crops.dtype) <= Dtype::Bool,
            "a floating-point, bool, uint8 or 16-bit tensor");
    require(written != Written::Maps || is_floating(of_maps), "a floating-point gradient");
    if (is_forward_) read_conversion(given.options);
    if (problem.crops.dtype == Dtype::Bool) problem.crops.dtype = Dtype::UInt8;
    const Dtype dtype = problem.crops.dtype;
    require(problem.conversion == Conversion::Threshold
                ? dtype == Dtype::UInt8 && problem.mode == Mode::Sum
                : sum_dtype(dtype) == real(),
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

  // Of a paste: [boxes or 1, *sides].
  Array read_alpha(const std::optional<Tensor>& given) const {
    require(is_paste(problem), "the convention and the options of a paste");
    require(problem.crops.count <= INT32_MAX / 2, "at most 2^30 crops");
    if (!given) return {};
    Array alpha = array(*given, problem.dims + 1, problem.dims, kMaxMapSide, /*written=*/false);
    require(std::equal(alpha.side, alpha.side + 3, problem.crops.side) &&
                (alpha.count == 1 || alpha.count == problem.crops.count),
            "an alpha with the sides of the crops, for each or for all");
    alpha.channels = 1;
    if (alpha.count == 1) alpha.count_stride = 0;
    return alpha;
  }

  // Calls visit(problem) for each part of the channels whose finishes a Problem has room for.
  template <class Visit>
  void for_each_finished_part(const Options& given, Visit visit) {
    const int64_t channels = problem.crops.channels;
    const int count = std::max(given.fills.count, given.factors.count);
    for (const Option& each : {given.fills, given.factors})
      require(each.count == 0 || each.count == count, "as many fills as factors");
    require(given.offsets.count == given.factors.count, "as many offsets as factors");
    require(count == 0 || (has(problem, kPhotos) && (count == 1 || count == channels)),
            "a finish for a photo, with one entry or one for each channel");
    for (int first = 0;; first += kFinishesAtOnce) {
      read_finish(given, first, std::min(count - first, kFinishesAtOnce));
      if (count > kFinishesAtOnce)
        narrow_channels(first > 0 ? kFinishesAtOnce : 0, problem.finish.count);
      visit(problem);
      if (first + kFinishesAtOnce >= count) return;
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
    const char* const a_convention = "a known convention, and a mode that it has";
    problem.convention = static_cast<Convention>(given.convention.up_to(1 << 16, a_convention));
    problem.traits = traits_of(problem.convention);
    const int mode = given.mode.up_to(static_cast<int>(Mode::PositionSensitive), a_convention);
    problem.mode = static_cast<Mode>(mode);
    require(has(problem, static_cast<Trait>(1 << mode)), a_convention);
    require(
        problem.dims == 2 || (has(problem, kVolumes) && problem.mode != Mode::PositionSensitive),
        "a 2-D map");
    problem.sampling_ratio =
        given.sampling_ratio.up_to(kMaxSamplingRatio, "a sampling ratio within its limit");
    const int samples = problem.sampling_ratio;
    require(problem.mode != Mode::Max || problem.dims == 2 ||
                samples * samples * samples <= kMaxSamplesOfAMaximum,
            "a maximum of at most 2^20 samples");
    const Interpolation last = has_quads(problem) ? Interpolation::Nearest : Interpolation::Area;
    problem.filter.interpolation = static_cast<Interpolation>(
        given.interpolation.up_to(static_cast<int>(last), "a known interpolation"));
    problem.filter.antialias = given.antialias.flag();
    problem.filter.border = given.border.flag();
    const bool may_fit = has(problem, kPhotos) && problem.dims == 2;
    problem.fit = static_cast<Fit>(
        given.fit.up_to(may_fit ? static_cast<int>(Fit::Corner) : 0, "a known fit, for a photo"));
    problem.clip = given.clip.flag();
    problem.is_image_list = given.is_image_list.flag();
    require(has(problem, kPhotos) ||
                !(problem.clip || problem.is_image_list || given.reversed_images.count),
            "options of photos only for photos");
    problem.canonical_scale = given.canonical_scale.one();
    problem.canonical_octave = given.canonical_octave.one();
  }

  // The images of a list share one scale.
  void read_levels(const std::vector<Tensor>& maps, const Options& given, bool written) {
    const Array& crops = problem.crops;
    const int dims = problem.dims;
    const bool is_list = problem.is_image_list;
    require(!maps.empty() && maps.size() <= (is_list ? INT32_MAX : kLevelsAtOnce), "1 to 16 maps");
    problem.level_count = static_cast<int>(maps.size());
    require(given.scales.count == (is_list ? 1 : problem.level_count) * dims,
            "one scale for each level and axis");
    further_levels_.resize(std::max(problem.level_count - kLevelsAtOnce, 0));
    problem.levels.rest = further_levels_.data();
    const bool by_cell = problem.mode == Mode::PositionSensitive;
    const int64_t groups = by_cell ? int64_t{crops.side[kHeight]} * crops.side[kWidth] : 1;
    for (int i = 0; i < problem.level_count; ++i) {
      Level& level = level_at(i);
      const Array &map = level.map, &first = problem.levels[0].map;
      level.map = array(maps[i], dims + 2, dims, kMaxMapSide, written);
      require(map.dtype == first.dtype && map.count == (is_list ? 1 : first.count),
              "maps of one dtype and batch");
      require(map.channels % groups == 0 && map.channels / groups == crops.channels,
              "crops with the map's channels");
      const double* const scales = given.scales.values + (is_list ? 0 : i * dims);
      for (int axis = 0; axis < 3; ++axis) {
        require(map.side[axis] > 0 || crops.count == 0, "no boxes on an empty map");
        level.scale[axis] = axis < 3 - dims ? 1 : scales[axis - (3 - dims)];
      }
      level.octave = static_cast<int>(clamped(nearbyint(-log2(level.scale[kWidth])), -2e3, 2e3));
    }
    problem.batch_size = is_list ? problem.level_count : problem.levels[0].map.count;
    for (int i = 0; i < given.reversed_images.count; ++i) {
      const double number = given.reversed_images.values[i];
      Array& map =
          level_at(whole_within(number, 0, problem.level_count - 1, "an image to reverse")).map;
      skip_channels(map, map.channels - 1);
      map.channel_stride = -map.channel_stride;
    }
  }

  void read_boxes(const Arguments& given) {
    const Tensor& boxes = given.boxes;
    const int64_t count = problem.crops.count, leading = !given.indices;
    const Dtype dtype = problem.traits.form == BoxForm::Matrix ? Dtype::Float64 : real();
    const char* const rows = static_cast<const char*>(data(boxes));
    require(boxes.dim() == 2 && boxes.size(0) == count && dtype_of(boxes) == dtype &&
                boxes.size(1) == leading + coordinate_count(problem),
            "one row of coordinates for each crop, in the map's precision");
    problem.box_stride = boxes.stride(0);
    problem.coordinate_stride = boxes.stride(1);
    problem.boxes = count ? rows + leading * problem.coordinate_stride * element_size(dtype) : rows;
    problem.indices =
        leading ? PerBox{rows, dtype, problem.box_stride} : per_box(*given.indices, count);
    if (given.levels) problem.box_levels = per_box(*given.levels, count);
  }

  void read_conversion(const Options& given) {
    problem.fill = given.empty_cell.one();
    problem.invalid = given.non_finite_box.one();
    if (given.threshold.count == 0) return;
    problem.conversion = Conversion::Threshold;
    problem.threshold = given.threshold.one();
    problem.filter.ends_at_the_box = problem.threshold <= 0;
  }

  void read_finish(const Options& given, int first, int count) {
    Finish& finish = problem.finish;
    finish.fills = given.fills.count > 0;
    finish.scales = given.factors.count > 0;
    finish.count = count;
    for (int i = 0; i < count; ++i) {
      ChannelFinish<double>& each = finish.twice[i] = {/*fill=*/0, /*factor=*/1, /*offset=*/0};
      if (finish.fills) each.fill = given.fills.values[first + i];
      if (finish.scales) each.factor = given.factors.values[first + i];
      if (finish.scales) each.offset = given.offsets.values[first + i];
      finish.single[i] = {static_cast<float>(each.fill), static_cast<float>(each.factor),
                          static_cast<float>(each.offset)};
    }
  }

  static void skip_channels(Array& array, int64_t count) {
    if (!array.data) return;
    array.data =
        static_cast<char*>(array.data) + count * array.channel_stride * element_size(array.dtype);
  }

  void narrow_channels(int skipped, int kept) {
    for (int i = -1; i < problem.level_count; ++i) {
      Array& array = i < 0 ? problem.crops : level_at(i).map;
      skip_channels(array, skipped);
      array.channels = kept;
    }
  }

  Level& level_at(int number) { return const_cast<Level&>(problem.levels[number]); }

  const bool is_forward_;
  std::vector<Level> further_levels_;
};

}  // namespace roi_ops
