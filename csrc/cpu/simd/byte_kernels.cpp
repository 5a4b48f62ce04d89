// Compiled once for each instruction set, as kernels.cpp is.
#include "cpu/simd/byte_picks.h"
#include "cpu/simd/byte_resize.h"
#include "cpu/simd/byte_store.h"
#include "cpu/simd/byte_warp.h"

namespace roi_ops::cpu::ROI_ISA {

constexpr ByteKernels kByteKernels = {quantise,      blend_byte_rows, to_vectors,  to_lines,
                                      to_byte_lines, blend_columns,   pick,        warp_bytes,
                                      interleave,    prefetch_bytes,  store_bytes, store_scaled};

}  // namespace roi_ops::cpu::ROI_ISA
