#include "gemm/resolve/geometry.hpp"

#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/forms.hpp"
#include "gemm/resolve/outputs.hpp"

namespace tilewright::detail {
namespace {

using kernels::Array;
using kernels::Sizes;

/// `skipped` leading axes of the array do not count.
bool broadcasts(const NamedArray& array, const Dims& shape, int skipped) {
  const int rank = array.shape->size() - skipped;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t extent = extent_from_end(*array.shape, axis);
    if (extent != 1 && extent != extent_from_end(shape, axis)) return false;
  }
  return rank <= shape.size();
}

Array place_per_group(const NamedArray& array, const Dims& shape, const Axes& axes, std::int64_t groups) {
  if (array.shape->empty() || (*array.shape)[0] != groups || !broadcasts(array, shape, 1)) {
    throw ShapeError(
        fmt::format("{} has shape {}; expected {} groups, then axes that broadcast to the output's {}",
                    array.name, to_string(*array.shape), groups, to_string(shape)));
  }
  const int group_axis = array.shape->size() - 1;
  Array placed =
      place(array.data, axes, [&](int axis) { return axis < group_axis ? stride_from_end(array, axis) : 0; });
  placed.batch_strides[0] = stride_from_end(array, group_axis);
  return placed;
}

Array place_input(const NamedArray& array, const Dims& shape, const Axes& axes, const Arguments& arguments,
                  const Sizes& sizes) {
  if (array.per_group) return place_per_group(array, shape, axes, sizes.batches);
  if (broadcasts(array, shape, 0)) return place(array, axes);
  std::string hint;
  if (arguments.a_rows() == RowSource::im2col)
    hint = fmt::format(", such as ({}, 1, 1) for a value a channel", sizes.n);
  if (arguments.ragged() == Ragged::m) hint = ", or per_group to mark its first axis as the group";
  throw ShapeError(fmt::format("{} has shape {}; expected one that broadcasts to the output's {}{}",
                               array.name, to_string(*array.shape), to_string(shape), hint));
}

void check_output(const NamedArray& output, const Dims& expected) {
  if (*output.shape != expected)
    throw ShapeError(
        fmt::format("out has shape {}; expected {}", to_string(*output.shape), to_string(expected)));
}

Array place_reduction(const NamedArray& output, const Dims& shape, const Axes& axes,
                      const Reduction& reduction) {
  const AxisSet reduced = reduced_axes(reduction, shape);
  check_output(output, without(reduced, shape));
  return place(output.data, axes, [&](int axis) -> std::int64_t {
    if (axis >= shape.size() || reduced[axis]) return 0;
    const auto dropped_after = static_cast<int>(reduced.count() - (reduced >> axis).count());
    return extent_from_end(shape, axis) <= 1 ? 1 : stride_from_end(output, axis - dropped_after);
  });
}

void check_scale(const BoundValue& value, const NamedArray& named, const Array& placed,
                 const Arguments& arguments, const Sizes& sizes) {
  const bool of_a = value.role == Role::scale_a;
  if (of_a ? placed.column_stride == 0 : value.role != Role::scale_b || placed.row_stride == 0) return;
  const bool convolves = arguments.a_rows() == RowSource::im2col;
  const std::string expected = of_a ? (convolves ? "one that is the same for every channel"
                                                 : fmt::format("({}, 1) for one scale a row", sizes.m))
                                    : (convolves ? fmt::format("({}, 1, 1) for one scale a channel", sizes.n)
                                                 : fmt::format("(1, {}) for one scale a column", sizes.n));
  throw ShapeError(fmt::format("{} has shape {}; expected a scalar, or {}", named.name,
                               to_string(*named.shape), expected));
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

Dims product_shape(const Arguments& arguments) {
  const NamedArray& first = arguments.b();
  const NamedArray& last = arguments.arrays()[arguments.first_input() - 1];
  if (&last != &first && *last.shape != *first.shape) {
    throw ShapeError(fmt::format("{} has shape {}; expected {}, the shape of {}", last.name,
                                 to_string(*last.shape), to_string(*first.shape), first.name));
  }
  if (arguments.a_rows() == RowSource::im2col) return convolution_shape(arguments);
  return arguments.ragged() == Ragged::m ? grouped_shape(arguments) : plain_shape(arguments);
}

void lay_out(const Arguments& arguments, std::span<const Reduction> reductions, CallParams& params) {
  const Dims shape = product_shape(arguments);
  const Axes axes = arguments.a_rows() == RowSource::im2col ? lay_out_convolution(arguments, shape, params)
                    : arguments.ragged() == Ragged::m       ? lay_out_grouped(arguments, shape, params)
                                                            : lay_out_plain(arguments, shape, params);
  Sizes& sizes = params.sizes;
  const std::span named = arguments.arrays();
  const std::span<Array> arrays{params.arrays, named.size()};
  for (const BoundValue& value : arguments.values()) {
    if (value.array < 0) continue;
    const auto index = static_cast<std::size_t>(value.array);
    arrays[index] = place_input(named[index], shape, axes, arguments, sizes);
    check_scale(value, named[index], arrays[index], arguments, sizes);
  }
  // With beta 0 it is not read, but a wrong shape is still a mistake.
  if (const GemmOptions& options = arguments.options(); options.c && options.beta == 0) {
    if (const auto c = detail::named("c", *options.c))
      std::ignore = place_input(*c, shape, axes, arguments, sizes);
  }
  for (std::size_t index = arguments.first_output(); index < named.size(); ++index) {
    const std::size_t output = index - arguments.first_output();
    if (output < reductions.size() && reductions[output].fold != Fold::none) {
      arrays[index] = place_reduction(named[index], shape, axes, reductions[output]);
    } else {
      check_output(named[index], shape);
      arrays[index] = place(named[index], axes);
    }
  }

  if (sizes.batches == 0 || arguments.ragged() == Ragged::m) return;
  merge_batch_axes(sizes, arrays);
  fold_batch_into_rows(sizes, arrays, arguments.first_input());
}

}  // namespace tilewright::detail
