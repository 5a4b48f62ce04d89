// Compiled once for each instruction set, with ROI_ISA set to its name.
#include "cpu/simd/maximum.h"
#include "cpu/simd/paste.h"
#include "cpu/simd/spread.h"
#include "cpu/simd/sum.h"
#include "cpu/simd/transfer.h"
#include "cpu/simd/warp.h"

namespace roi_ops::cpu::ROI_ISA {

template <class T, class Written = T>
constexpr TensorKernels<Sum<T>> tensor_kernels() {
  return {load_tile<T>, store_tile<Written>, load_line<T>, store_line<Written>, fill<Written>,
          sum<T>,       sum_points<T>,       maximum<T>,   sum_slopes<T>,       blend_rows<T>,
          warp<T>};
}

// Bytes meet float64 sums only after a threshold.
constexpr TensorKernels<double> bytes_from_double() {
  TensorKernels<double> kernels{};
  kernels.store_tile = store_elements<uint8_t, double>;
  kernels.store_line = [](const double* line, const Strip& to) {
    store_elements<uint8_t>(line, 1, to);
  };
  kernels.fill = fill<uint8_t, double>;
  return kernels;
}

// Constant-initialised, so that loading the library runs no instruction of this set.
constexpr InstructionSet kKernels = {
    kStream,
    kEndStreams,
    {{tensor_kernels<float>(),  // in the order of Dtype
      {},
      tensor_kernels<Half>(),
      tensor_kernels<BFloat16>(),
      tensor_kernels<uint8_t>(),
      tensor_kernels<int16_t>(),
      tensor_kernels<uint16_t>(),
      tensor_kernels<Bool, uint8_t>()},
     spread<float>,
     spread_points<float>,
     spread_to_numbers<float>,
     spread_columns<float>,
     spread_warp<float>,
     add_line<float>,
     scale<float>,
     locate<float>},
    {{{}, tensor_kernels<double>(), {}, {}, bytes_from_double(), {}, {}, {}},
     spread<double>,
     spread_points<double>,
     spread_to_numbers<double>,
     spread_columns<double>,
     spread_warp<double>,
     add_line<double>,
     scale<double>,
     locate<double>},
    kByteKernels,
    add_layers<float>,
    add_layers<uint8_t>};

}  // namespace roi_ops::cpu::ROI_ISA
