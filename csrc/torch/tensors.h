// Reads torch's tensors as plain arrays, refusing any that would lead outside their memory.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <stdexcept>
#include <string>

#include "problem.h"

namespace roi_ops {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

inline void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(std::string("roi_ops: expected ") + what);
}

inline Dtype dtype_of(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case ScalarType::Float: return Dtype::Float32;
    case ScalarType::Double: return Dtype::Float64;
    case ScalarType::Half: return Dtype::Float16;
    case ScalarType::BFloat16: return Dtype::BFloat16;
    case ScalarType::Byte: return Dtype::UInt8;
    case ScalarType::Bool: return Dtype::Bool;
    case ScalarType::Short: return Dtype::Int16;
    case ScalarType::UInt16: return Dtype::UInt16;
    case ScalarType::Int: return Dtype::Int32;
    case ScalarType::Long: return Dtype::Int64;
    case ScalarType::Char: return Dtype::Int8;
    case ScalarType::UInt32: return Dtype::UInt32;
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
    Array array{};
    array.data = address;
    array.dtype = dtype_of(tensor);
    array.count = sizes[0];
    array.channels = sizes[1];
    array.count_stride = strides[0];
    array.channel_stride = strides[1];
    array.side[kDepth] = 1;  // unless it has one
    for (int axis = 3 - dims; axis < 3; ++axis) {
      require(sizes[rank - 3 + axis] <= max_side, "sides within their limit");
      array.side[axis] = static_cast<int>(sizes[rank - 3 + axis]);
      array.stride[axis] = strides[rank - 3 + axis];
    }
    return array;
  }

  PerBox per_box(const Tensor& tensor, int64_t boxes) const {
    const void* const address = data(tensor);
    require(tensor.dim() == 1 && tensor.size(0) == boxes, "one index and level for each box");
    const Dtype dtype = dtype_of(tensor);
    require(dtype <= Dtype::Float64 || dtype == Dtype::Int32 || dtype == Dtype::Int64,
            "32- or 64-bit indices and levels");
    return {address, dtype, tensor.stride(0)};
  }

  // Contiguous rows to write, one for each box.
  void* rows(const Tensor& tensor, int64_t boxes, int64_t width, Dtype dtype) const {
    void* const address = data(tensor, /*written=*/true);
    require(tensor.is_contiguous() && tensor.dim() == 2 && tensor.size(0) == boxes &&
                tensor.size(1) == width && dtype_of(tensor) == dtype,
            "a contiguous row for each box");
    return address;
  }

 private:
  bool on_cpu_;
  int32_t device_index_;
};

}  // namespace roi_ops
