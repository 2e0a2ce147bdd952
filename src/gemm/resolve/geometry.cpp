#include "gemm/resolve/geometry.hpp"

#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/outputs.hpp"
#include "gemm/resolve/rows.hpp"

namespace tilewright::detail {
namespace {

using kernels::Array;
using kernels::Sizes;

/// `skipped` leading axes of the array do not count.
bool broadcasts(const BoundArray& array, const Dims& shape, int skipped) {
  const int rank = array.shape->size() - skipped;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t extent = extent_from_end(*array.shape, axis);
    if (extent != 1 && extent != extent_from_end(shape, axis)) return false;
  }
  return rank <= shape.size();
}

Array place_per_group(const BoundArray& array, const Dims& shape, const Axes& axes, std::int64_t groups) {
  if (array.shape->empty() || (*array.shape)[0] != groups || !broadcasts(array, shape, 1)) {
    throw ShapeError(
        fmt::format("{} has shape {}; expected {} groups, then axes that broadcast to the output's {}",
                    array.name, to_string(*array.shape), groups, to_string(shape)));
  }
  const int group_axis = array.shape->size() - 1;
  Array placed = place(axes, [&](int axis) { return axis < group_axis ? stride_from_end(array, axis) : 0; });
  placed.batch_strides[0] = stride_from_end(array, group_axis);
  return placed;
}

Array place_input(const BoundArray& array, const Dims& shape, const Axes& axes, const BoundCall& call,
                  const Sizes& sizes) {
  if (array.per_group) return place_per_group(array, shape, axes, sizes.batches);
  if (broadcasts(array, shape, 0)) return place(array, axes);
  std::string hint;
  if (call.a_rows() == RowSource::im2col)
    hint = fmt::format(", such as ({}, 1, 1) for a value a channel", sizes.n);
  if (call.ragged() == Ragged::m) hint = ", or per_group to mark its first axis as the group";
  throw ShapeError(fmt::format("{} has shape {}; expected one that broadcasts to the output's {}{}",
                               array.name, to_string(*array.shape), to_string(shape), hint));
}

void check_output(const BoundArray& output, const Dims& expected) {
  if (*output.shape != expected)
    throw ShapeError(
        fmt::format("out has shape {}; expected {}", to_string(*output.shape), to_string(expected)));
}

Array place_reduction(const BoundArray& output, const Dims& shape, const Axes& axes,
                      const Reduction& reduction) {
  const AxisSet reduced = reduced_axes(reduction, shape);
  check_output(output, without(reduced, shape));
  return place(axes, [&](int axis) -> std::int64_t {
    if (axis >= shape.size() || reduced[axis]) return 0;
    const auto dropped_after = static_cast<int>(reduced.count() - (reduced >> axis).count());
    return extent_from_end(shape, axis) <= 1 ? 1 : stride_from_end(output, axis - dropped_after);
  });
}

/// A part of `a`, such as its scale, is the same along each row. A part of `b` is the same down each column.
void check_part(const BoundArray& array, const Array& placed, const BoundCall& call, const Sizes& sizes) {
  const SlotRule::PartOf part_of = rule_of(array.slot).part_of;
  const bool of_a = part_of == SlotRule::PartOf::a;
  if (part_of == SlotRule::PartOf::neither || (of_a ? placed.column_stride : placed.row_stride) == 0) return;
  const bool convolves = call.a_rows() == RowSource::im2col;
  const std::string expected = of_a ? (convolves ? "one that is the same for every channel"
                                                 : fmt::format("({}, 1) for one scale a row", sizes.m))
                                    : (convolves ? fmt::format("({}, 1, 1) for one scale a channel", sizes.n)
                                                 : fmt::format("(1, {}) for one scale a column", sizes.n));
  throw ShapeError(fmt::format("{} has shape {}; expected a scalar, or {}", array.name,
                               to_string(*array.shape), expected));
}

void drop_batch_axis(Sizes& sizes, std::span<Array> arrays, int axis) {
  const auto close_gap = [&](kernels::i64* values) {
    std::copy(values + axis + 1, values + sizes.batch_rank, values + axis);
    values[sizes.batch_rank - 1] = 0;
  };
  close_gap(sizes.batch_shape);
  for (Array& array : arrays) close_gap(array.batch_strides);
  --sizes.batch_rank;
}

void merge_batch_axes(Sizes& sizes, std::span<Array> arrays) {
  for (int axis = 0; axis < sizes.batch_rank;) {
    const auto continues_previous = [&](const Array& array) {
      return array.batch_strides[axis] == array.batch_strides[axis - 1] * sizes.batch_shape[axis - 1];
    };
    if (sizes.batch_shape[axis] == 1) {
      drop_batch_axis(sizes, arrays, axis);
    } else if (axis > 0 && std::ranges::all_of(arrays, continues_previous)) {
      sizes.batch_shape[axis - 1] *= sizes.batch_shape[axis];
      drop_batch_axis(sizes, arrays, axis);
    } else {
      ++axis;
    }
  }
}

/// A batch that shares its weights is one taller product, which fills tiles better.
void fold_batch_into_rows(Sizes& sizes, std::span<Array> arrays, std::size_t first_input) {
  if (sizes.batch_rank == 0) return;
  const auto is_weight = [&](std::size_t index) { return index > 0 && index < first_input; };
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const Array& array = arrays[index];
    const bool folds = is_weight(index)
                           ? array.batch_strides[0] == 0
                           : sizes.m == 1 || array.batch_strides[0] == array.row_stride * sizes.m;
    if (!folds) return;
  }
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    if (sizes.m == 1 && !is_weight(index)) arrays[index].row_stride = arrays[index].batch_strides[0];
  }
  sizes.m *= sizes.batch_shape[0];
  sizes.batches /= sizes.batch_shape[0];
  drop_batch_axis(sizes, arrays, 0);
}

}  // namespace

Dims product_shape(const BoundCall& call) {
  const BoundArray& first = call.b();
  const BoundArray& last = call.weights().back();
  if (&last != &first && *last.shape != *first.shape) {
    throw ShapeError(fmt::format("{} has shape {}; expected {}, the shape of {}", last.name,
                                 to_string(*last.shape), to_string(*first.shape), first.name));
  }
  if (call.ragged() == Ragged::m) check_groups(call);
  return call.a_rows() == RowSource::im2col ? im2col_shape(call) : dense_shape(call);
}

void lay_out(const BoundCall& call, std::span<const Reduction> reductions, CallParams& params) {
  const Dims shape = product_shape(call);
  const Axes axes = call.a_rows() == RowSource::im2col ? lay_out_im2col(call, shape, params)
                                                       : lay_out_dense(call, shape, params);
  if (call.ragged() == Ragged::m) cut_into_groups(call, params);
  Sizes& sizes = params.sizes;
  Array* next = &params.arrays[call.first_input()];
  for (const BoundArray& input : call.inputs()) {
    *next = place_input(input, shape, axes, call, sizes);
    check_part(input, *next++, call, sizes);
  }
  // It is not read, but a wrong shape is still a mistake.
  if (const std::optional<BoundArray>& c = call.unread_c())
    std::ignore = place_input(*c, shape, axes, call, sizes);
  for (const BoundArray& output : call.outputs()) {
    if (const Reduction& reduction = reductions[output.index]; reduction.fold != Fold::none) {
      *next++ = place_reduction(output, shape, axes, reduction);
    } else {
      check_output(output, shape);
      *next++ = place(output, axes);
    }
  }

  // The axis of groups must stay as it is, for the offsets to index it.
  if (sizes.batch_rank == 0 || sizes.batches == 0 || call.ragged() == Ragged::m) return;
  const std::span<Array> arrays{params.arrays, next};
  merge_batch_axes(sizes, arrays);
  fold_batch_into_rows(sizes, arrays, call.first_input());
}

}  // namespace tilewright::detail
