// Rows that lie in a matrix, under the rules of NumPy's `matmul`.
#include <algorithm>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/rows.hpp"

namespace tilewright::detail {
namespace {

int batch_rank_of(const BoundCall& call) {
  return std::max({call.a().shape->size(), weight_rank(call), 2}) - 2;
}

/// A vector operand leaves its axis out.
Axes axes_of(bool has_rows, bool has_columns, int batch_rank) {
  Axes axes{.row = {}, .column = {}, .batch_rank = batch_rank};
  int next = 0;
  if (has_columns) axes.column = next++;
  if (has_rows) axes.row = next++;
  for (int axis = 0; axis < batch_rank; ++axis) axes.batch[axis] = next++;
  return axes;
}

}  // namespace

Dims dense_shape(const BoundCall& call) {
  const Dims& a = *call.a().shape;
  const Dims& b = *call.b().shape;
  const char* b_name = call.b().name;
  if (a.empty() || b.empty()) {
    throw ShapeError(fmt::format("{} has shape (); expected at least one axis", a.empty() ? "a" : b_name));
  }
  const std::int64_t k = extent_from_end(a, 0);
  if (extent_from_end(b, b.size() == 1 ? 0 : 1) != k) {
    throw ShapeError(fmt::format("{} has shape {}; expected {} rows, as a has shape {}", b_name, to_string(b),
                                 k, to_string(a)));
  }

  Dims shape;
  for (int axis = batch_rank_of(call) + 1; axis >= 2; --axis) {
    const std::int64_t of_a = extent_from_end(a, axis);
    const std::int64_t of_b = extent_from_end(b, axis);
    if (of_a != of_b && of_a != 1 && of_b != 1) {
      throw ShapeError(
          fmt::format("{} has shape {}; expected batch axes that broadcast against those of a, {}", b_name,
                      to_string(b), to_string(a)));
    }
    shape.push_back(of_a == 1 ? of_b : of_a);
  }
  if (a.size() > 1) shape.push_back(extent_from_end(a, 1));
  if (b.size() > 1) shape.push_back(extent_from_end(b, 0));
  return shape;
}

Axes lay_out_dense(const BoundCall& call, const Dims& shape, CallParams& params) {
  const Dims& a = *call.a().shape;
  const bool has_columns = call.b().shape->size() > 1;
  const int batch_rank = batch_rank_of(call);

  kernels::Sizes& sizes = params.sizes;
  sizes = {.m = extent_from_end(a, 1),
           .n = has_columns ? extent_from_end(shape, 0) : 1,
           .k = extent_from_end(a, 0),
           .batches = 1,
           .batch_rank = batch_rank,
           .batch_shape = {}};
  for (int axis = 0; axis < batch_rank; ++axis) {
    sizes.batch_shape[axis] = shape[batch_rank - 1 - axis];
    sizes.batches *= sizes.batch_shape[axis];
  }
  for (std::size_t index = 0; index < call.first_input(); ++index) {
    params.arrays[index] =
        place_operand(call.matrices()[index], axes_of(true, index == 0 || has_columns, batch_rank));
  }
  return axes_of(a.size() > 1, has_columns, batch_rank);
}

}  // namespace tilewright::detail
