#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/forms.hpp"

namespace tilewright::detail {

Dims grouped_shape(const Arguments& arguments) {
  const Dims& a = *arguments.a().shape;
  const Dims& weights = *arguments.b().shape;
  const Dims& offsets = *arguments.offsets().shape;
  if (a.size() != 2) throw ShapeError(fmt::format("a has shape {}; expected (rows, K)", to_string(a)));
  if (weights.size() != 3 || weights[1] != a[1]) {
    throw ShapeError(fmt::format("{} has shape {}; expected (groups, {}, N), as a has shape {}",
                                 arguments.b().name, to_string(weights), a[1], to_string(a)));
  }
  if (offsets != Dims{weights[0]}) {
    throw ShapeError(fmt::format("offsets has shape {}; expected ({},), the end of each group's rows",
                                 to_string(offsets), weights[0]));
  }
  return {a[0], weights[2]};
}

Axes lay_out_grouped(const Arguments& arguments, const Dims& shape, CallParams& params) {
  const Dims& weights = *arguments.b().shape;
  params.sizes = {.m = shape[0],
                  .n = shape[1],
                  .k = weights[1],
                  .batches = weights[0],
                  .batch_rank = 1,
                  .batch_shape = {weights[0]}};
  const Axes axes{.row = 1, .column = 0, .batch_rank = 1, .batch = {2}};
  for (std::size_t index = 0; index < arguments.first_input(); ++index)
    params.arrays[index] = place_operand(arguments.arrays()[index], axes);
  const NamedArray& offsets = arguments.offsets();
  params.groups = {.offsets = static_cast<const kernels::i32*>(offsets.data),
                   .stride = (*offsets.strides)[0]};
  return axes;
}

}  // namespace tilewright::detail
