// Turns an op's tensors into a Problem. Python has already given users readable errors; these
// checks keep a direct call to the op from touching memory outside its tensors.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "geometry/box.h"

namespace roi_ops {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

enum class Pass { Sample, Spread, BoxGradient };

struct Call {
  Problem problem;
  Pass pass;
  // Contiguous, one row a box. BoxGradient: the result. Spread on CUDA: int32 [boxes, 6] scratch,
  // whose presence selects the deterministic kernels.
  bool has_per_box;
  void* per_box;
  int instruction_set;
  int32_t device_index;
};

inline void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(std::string("roi_ops: expected ") + what);
}

inline Dtype dtype_of(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case ScalarType::Float: return Dtype::Float32;
    case ScalarType::Double: return Dtype::Float64;
    case ScalarType::Half: return Dtype::Float16;
    case ScalarType::BFloat16: return Dtype::BFloat16;
    case ScalarType::Byte:
    case ScalarType::Bool: return Dtype::UInt8;
    case ScalarType::Int: return Dtype::Int32;
    case ScalarType::Long: return Dtype::Int64;
    default: throw std::invalid_argument("roi_ops: expected a supported dtype");
  }
}

inline Dtype sum_dtype(Dtype dtype) { return dtype == Dtype::Float64 ? dtype : Dtype::Float32; }

class TensorReader {
 public:
  explicit TensorReader(const Tensor& first)
      : on_cpu_(first.is_cpu()), device_index_(first.get_device_index()) {}

  // Asking for a const pointer leaves copy-on-write inputs shared.
  void* data(const Tensor& tensor, bool written = false) const {
    require(tensor.defined() && tensor.is_cpu() == on_cpu_ &&
                (on_cpu_ || tensor.get_device_index() == device_index_),
            "all tensors on one device");
    void* data = written ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr());
    require(data || tensor.numel() == 0, "tensors with storage");
    return data;
  }

  // Dimensions between the channels and the spatial ones are left to the caller.
  Array array(const Tensor& tensor, int rank, int dims, int max_side, bool written) const {
    void* const address = data(tensor, written);
    require(tensor.dim() == rank, "tensors of matching rank");
    const auto sizes = tensor.sizes(), strides = tensor.strides();
    Array array{address, dtype_of(tensor), sizes[0], sizes[1], strides[0], strides[1], {1}, {0}};
    require(array.dtype <= Dtype::UInt8, "a floating-point, uint8 or bool tensor");
    for (int axis = 3 - dims; axis < 3; ++axis) {
      require(sizes[rank - 3 + axis] <= max_side, "sides within their limit");
      array.side[axis] = static_cast<int>(sizes[rank - 3 + axis]);
      array.stride[axis] = strides[rank - 3 + axis];
    }
    return array;
  }

  Column column(const Tensor& tensor, int64_t boxes) const {
    const void* const address = data(tensor);
    require(tensor.dim() == 1 && tensor.size(0) == boxes, "one index and level for each box");
    const Dtype dtype = dtype_of(tensor);
    require(dtype <= Dtype::Float64 || dtype >= Dtype::Int32, "32- or 64-bit indices and levels");
    return {address, dtype, tensor.stride(0)};
  }

 private:
  bool on_cpu_;
  int32_t device_index_;
};

inline void read_options(Problem& problem, Pass pass, int64_t convention, int64_t mode,
                         int64_t sampling_ratio) {
  require(convention >= 0 && convention < static_cast<int>(Convention::Count),
          "a known convention");
  require(mode >= 0 && mode < static_cast<int>(Mode::Count), "a known mode");
  require(sampling_ratio <= kMaxSamplingRatio, "a sampling ratio within its limit");
  problem.convention = static_cast<Convention>(convention);
  problem.mode = static_cast<Mode>(mode);
  problem.sampling_ratio = sampling_ratio > 0 ? static_cast<int>(sampling_ratio) : 0;
  const bool rotated = problem.convention == Convention::Rotated;
  const bool aligns =
      problem.convention == Convention::Aligned || problem.convention == Convention::Unaligned;
  const bool pools = problem.convention == Convention::Pool;
  require(problem.dims == 2 || !(rotated || pools || problem.mode == Mode::PositionSensitive),
          "a 2-D map");
  require(problem.mode == Mode::Max ? aligns || pools : problem.mode == Mode::Sum || !rotated,
          "a mode that the convention has");
  require(pass != Pass::BoxGradient || (problem.mode == Mode::Sum && !rotated),
          "a convention with box gradients");
}

inline void read_levels(Problem& problem, Pass pass, const TensorReader& reader,
                        const std::vector<Tensor>& maps, const std::vector<double>& scales) {
  const Array& crops = problem.crops;
  const int dims = problem.dims;
  require(scales.size() == maps.size() * dims, "one scale for each level and axis");
  const int64_t channels_per_output = problem.mode == Mode::PositionSensitive
                                          ? int64_t{crops.side[kHeight]} * crops.side[kWidth]
                                          : 1;
  problem.level_count = static_cast<int>(maps.size());
  for (int i = 0; i < problem.level_count; ++i) {
    Level& level = problem.levels[i];
    const Array &map = level.map, &first = problem.levels[0].map;
    level.map = reader.array(maps[i], dims + 2, dims, kMaxMapSide, pass == Pass::Spread);
    require(map.dtype == first.dtype && map.count == first.count, "maps of one dtype and batch");
    require(map.channels % channels_per_output == 0 &&
                map.channels / channels_per_output == crops.channels,
            "crops with the map's channels");
    for (int axis = 0; axis < 3; ++axis) {
      require(map.side[axis] > 0 || crops.count == 0, "no boxes on an empty map");
      level.scale[axis] = axis < 3 - dims ? 1 : scales[i * dims + axis - (3 - dims)];
    }
  }
  const Dtype map_dtype = problem.levels[0].map.dtype;
  const bool thresholded = crops.dtype == Dtype::UInt8;
  require(thresholded ? pass == Pass::Sample && problem.convention == Convention::Paste &&
                            problem.mode == Mode::Sum
                      : sum_dtype(crops.dtype) == sum_dtype(map_dtype),
          "crops of the map's precision");
  require(pass != Pass::Spread || map_dtype != Dtype::UInt8, "a floating-point gradient");
}

inline bool same_shape(const Array& a, const Array& b) {
  return a.count == b.count && a.channels == b.channels && std::equal(a.side, a.side + 3, b.side);
}

// The backward pass of a maximum takes the winners on CUDA, and the map itself on the CPU.
inline void read_winners(Problem& problem, Pass pass, const TensorReader& reader,
                         const std::optional<Tensor>& winners) {
  const bool takes_max = problem.mode == Mode::Max;
  require(winners ? takes_max : !takes_max || pass == Pass::Sample, "winners with the max mode");
  if (!winners) return;
  const int dims = problem.dims;
  if (pass == Pass::Spread && winners->defined() && winners->dim() == dims + 2) {
    const Array& map = problem.levels[0].map;
    problem.guide = reader.array(*winners, dims + 2, dims, kMaxMapSide, false);
    require(problem.level_count == 1 && problem.guide.dtype == map.dtype &&
                same_shape(problem.guide, map),
            "a guide like the one map");
    return;
  }
  Array array = reader.array(*winners, dims + 3, dims, kMaxOutputSide, pass == Pass::Sample);
  const Array& crops = problem.crops;
  require(
      array.dtype == sum_dtype(crops.dtype) && winners->size(2) == dims && same_shape(array, crops),
      "winners of shape [boxes, channels, axes, *size]");
  for (int axis = 3 - dims; axis < 3 && array.data; ++axis) {
    problem.winners[axis] = array;
    array.data = static_cast<char*>(array.data) + winners->stride(2) * element_size(array.dtype);
  }
}

// The kernel of every op; `run` is the device's engine.
template <void (*run)(const Call&), Pass pass>
void kernel(std::vector<Tensor> maps, Tensor crops, std::optional<Tensor> winners,
            std::optional<Tensor> per_box, Tensor boxes, Tensor indices,
            std::optional<Tensor> levels, int64_t convention, int64_t mode,
            std::vector<double> scales, int64_t sampling_ratio, double fill, double invalid,
            double threshold, int64_t instruction_set) {
  require(!maps.empty() && maps.size() <= kMaxLevels && crops.defined(), "1 to 16 maps");
  require(crops.dim() == 4 || crops.dim() == 5, "2-D or 3-D crops");
  const TensorReader reader(crops);
  Call call{};
  call.pass = pass;
  call.instruction_set = static_cast<int>(instruction_set);
  call.device_index = crops.get_device_index();

  Problem& problem = call.problem;
  const int dims = problem.dims = static_cast<int>(crops.dim()) - 2;
  problem.fill = fill;
  problem.invalid = invalid;
  problem.threshold = threshold;
  problem.crops = reader.array(crops, dims + 2, dims, kMaxOutputSide, pass == Pass::Sample);
  for (int side : problem.crops.side) require(side > 0, "an output size of at least 1");
  read_options(problem, pass, convention, mode, sampling_ratio);
  read_levels(problem, pass, reader, maps, scales);
  read_winners(problem, pass, reader, winners);

  const int64_t count = problem.crops.count;
  const Dtype real = sum_dtype(problem.levels[0].map.dtype);
  problem.boxes = reader.data(boxes);
  require(boxes.dim() == 2 && boxes.size(0) == count &&
              boxes.size(1) == coordinate_count(problem) && dtype_of(boxes) == real,
          "one row of coordinates for each crop, in the map's precision");
  problem.box_stride = boxes.stride(0);
  problem.coordinate_stride = boxes.stride(1);
  problem.indices = reader.column(indices, count);
  if (levels) problem.box_levels = reader.column(*levels, count);

  const bool is_result = pass == Pass::BoxGradient;
  require(per_box ? pass != Pass::Sample : !is_result, "per_box with the passes that use it");
  call.has_per_box = per_box.has_value();
  if (per_box) {
    call.per_box = reader.data(*per_box, true);
    require(per_box->is_contiguous() && per_box->dim() == 2 && per_box->size(0) == count &&
                per_box->size(1) == (is_result ? 2 * dims : 6) &&
                dtype_of(*per_box) == (is_result ? real : Dtype::Int32),
            "a contiguous row of per_box for each box");
  }
  run(call);
}

template <void (*run)(const Call&), class Library>
void register_kernels(Library& library) {
  constexpr auto sample = &kernel<run, Pass::Sample>;
  constexpr auto spread = &kernel<run, Pass::Spread>;
  constexpr auto box_gradient = &kernel<run, Pass::BoxGradient>;
  library.impl("sample", TORCH_BOX(sample));
  library.impl("spread", TORCH_BOX(spread));
  library.impl("box_gradient", TORCH_BOX(box_gradient));
}

// Each op takes the same arguments, and writes to different ones.
template <class Library>
void define_schemas(Library& library) {
  const std::string rest =
      "Tensor boxes, Tensor indices, Tensor? levels, int convention, int mode, float[] scales, "
      "int sampling_ratio, float fill, float invalid, float threshold, int instruction_set) -> ()";
  for (const char* head :
       {"sample(Tensor[] maps, Tensor(a!) crops, Tensor(b!)? winners, Tensor? per_box, ",
        "spread(Tensor(a!)[] maps, Tensor crops, Tensor? winners, Tensor(b!)? per_box, ",
        "box_gradient(Tensor[] maps, Tensor crops, Tensor? winners, Tensor(a!)? per_box, "}) {
    library.def((head + rest).c_str());
  }
}

}  // namespace roi_ops
