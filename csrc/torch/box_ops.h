// The CPU's ops on boxes alone. They are the twins of `fitted_boxes` and `affine_from_boxes`.
#pragma once

#include "geometry/quad.h"
#include "torch/options.h"
#include "torch/status.h"

namespace roi_ops {

// Calls write(coordinates, its `width` numbers of the result) for each box.
template <class P, class Result, class Write>
int64_t for_each_box(const Tensor& boxes, const Tensor& result, Dtype dtype, int width,
                     Write write) {
  const TensorReader reader(boxes);
  const P* const table = static_cast<const P*>(reader.data(boxes));
  Result* const rows = static_cast<Result*>(reader.data(result, /*written=*/true));
  const int64_t count = boxes.size(0), columns = boxes.size(1);
  require(result.is_contiguous() && result.numel() == count * width && dtype_of(result) == dtype,
          "a contiguous row for each box");
  const int64_t box_stride = boxes.stride(0), stride = boxes.stride(1);
  for (int64_t box = 0; box < count; ++box) {
    P values[8] = {};
    for (int which = 0; which < columns; ++which)
      values[which] = table[box * box_stride + which * stride];
    write(values, rows + box * width);
  }
  return kDone;
}

inline int output_side(int64_t cells) {
  return whole_within(static_cast<double>(cells), 1, kMaxOutputSide, "sides within their limit");
}

inline int64_t fitted_boxes(Tensor boxes, Tensor result, int64_t height, int64_t width,
                            int64_t kind) {
  require(boxes.dim() == 2 && dtype_of(boxes) == Dtype::Float32 &&
              (boxes.size(1) == 4 || boxes.size(1) == 8),
          "boxes or quads of float32");
  const bool are_quads = boxes.size(1) == 8;
  const int cells[2] = {output_side(height), output_side(width)};
  const Fit fit = static_cast<Fit>(
      whole_within(static_cast<double>(kind), 0, static_cast<int>(Fit::Corner), "a known fit"));
  return for_each_box<float, int64_t>(
      boxes, result, Dtype::Int64, 4, [&](const float* at, int64_t* place) {
        const float across = at[2] - at[0], down = at[3] - at[1];
        FittedCells used = are_quads ? fitted_cells_of_quad(fit, at, cells)
                                     : fitted_cells(fit, down, across, cells);
        const bool is_finite = 0 * at[0] + 0 * at[1] + 0 * at[2] + 0 * at[3] == 0;
        const bool has_area = are_quads
                                  ? make_quad(at, cells, used, /*samples=*/1, Filter{}).samples > 0
                                  : is_finite && across > 0 && down > 0;
        if (!has_area) used = {};
        place[0] = used.columns.begin, place[1] = used.rows.begin;
        place[2] = used.columns.end, place[3] = used.rows.end;
      });
}

template <class P>
int64_t write_matrices(const Tensor& boxes, const Tensor& result, P height, P width, P margin) {
  return for_each_box<P, P>(boxes, result, dtype_of(boxes), 6, [&](const P* at, P* matrix) {
    const P across = (at[2] - at[0]) / width, down = (at[3] - at[1]) / height;
    const P pixels_for_a_cell = (across > down || across != across ? across : down) * margin;
    const P scale = 1 / pixels_for_a_cell;
    const P rows[6] = {scale, 0,     width / 2 - scale * (at[0] + at[2]) / 2,
                       0,     scale, height / 2 - scale * (at[1] + at[3]) / 2};
    for (int i = 0; i < 6; ++i) matrix[i] = pixels_for_a_cell <= 0 ? 0 : rows[i];
  });
}

inline int64_t affine_from_boxes(Tensor boxes, Tensor result, int64_t height, int64_t width,
                                 double margin) {
  require(boxes.dim() == 2 && boxes.size(1) == 4 && dtype_of(boxes) <= Dtype::Float64,
          "boxes of float32 or float64");
  const float rows = static_cast<float>(output_side(height)),
              columns = static_cast<float>(output_side(width));
  if (dtype_of(boxes) == Dtype::Float64)
    return write_matrices<double>(boxes, result, rows, columns, margin);
  return write_matrices<float>(boxes, result, rows, columns, static_cast<float>(margin));
}

}  // namespace roi_ops
