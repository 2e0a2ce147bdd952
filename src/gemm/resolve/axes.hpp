// Axes are counted from the end here, as broadcasting aligns them: 0 is the last.
#pragma once

#include <array>
#include <optional>

#include "gemm/spec/bound_call.hpp"

namespace tilewright::detail {

[[nodiscard]] inline std::int64_t extent_from_end(const Dims& shape, int axis) {
  return axis < shape.size() ? shape[shape.size() - 1 - axis] : 1;
}

/// Zero where the array is broadcast.
[[nodiscard]] inline std::int64_t stride_from_end(const BoundArray& array, int axis) {
  return extent_from_end(*array.shape, axis) == 1 ? 0 : (*array.strides)[array.shape->size() - 1 - axis];
}

/// Which of an array's axes are the product's rows, columns and batch axes.
struct Axes {
  std::optional<int> row;
  std::optional<int> column;
  int batch_rank = 0;
  std::array<int, kernels::max_batch_axes> batch{};  ///< The fastest first.
};

/// An array as a batch of matrices, without its pointer. `stride` gives the stride of an axis.
template <class Stride>
[[nodiscard]] kernels::Array place(const Axes& axes, const Stride& stride) {
  kernels::Array placed{.data = nullptr,
                        .row_stride = axes.row ? stride(*axes.row) : 0,
                        .column_stride = axes.column ? stride(*axes.column) : 0,
                        .batch_strides = {}};
  for (int axis = 0; axis < axes.batch_rank; ++axis) placed.batch_strides[axis] = stride(axes.batch[axis]);
  return placed;
}

[[nodiscard]] inline kernels::Array place(const BoundArray& array, const Axes& axes) {
  return place(axes, [&](int axis) { return stride_from_end(array, axis); });
}

/// An operand is never broadcast within a matrix. Its strides are kept even where the extent is 1, so that
/// one row of a padded array has the alignment of several.
[[nodiscard]] inline kernels::Array place_operand(const BoundArray& operand, const Axes& axes) {
  kernels::Array placed = place(operand, axes);
  const Dims& strides = *operand.strides;
  if (strides.size() > 1) {
    placed.row_stride = strides[strides.size() - 2];
    placed.column_stride = strides[strides.size() - 1];
  }
  return placed;
}

}  // namespace tilewright::detail
