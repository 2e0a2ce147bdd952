#include "gemm/resolve/outputs.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/geometry.hpp"
#include "gemm/resolve/rows.hpp"

namespace tilewright::detail {

AxisSet reduced_axes(const Reduction& reduction, const Dims& shape) {
  const int rank = shape.size();
  AxisSet axes{reduction.axes.empty() ? (1U << static_cast<unsigned>(rank)) - 1 : 0};
  for (const int axis : reduction.axes) {
    const int from_end = axis < 0 ? -1 - axis : rank - 1 - axis;
    if (from_end < 0 || from_end >= rank || axes[from_end]) {
      throw EpilogueError(
          fmt::format("epilogue: {} has axis {}; expected distinct axes of the product's shape, {}",
                      to_string(reduction.fold), axis, to_string(shape)));
    }
    axes.set(from_end);
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (reduction.fold != Fold::sum && axes[rank - 1 - axis] && shape[axis] == 0) {
      throw ShapeError(
          fmt::format("the product has shape {}; expected at least one value for {} to choose from",
                      to_string(shape), to_string(reduction.fold)));
    }
  }
  return axes;
}

Dims without(AxisSet axes, const Dims& shape) {
  Dims kept;
  for (int axis = 0; axis < shape.size(); ++axis)
    if (!axes[shape.size() - 1 - axis]) kept.push_back(shape[axis]);
  return kept;
}

std::vector<Spec> dense_outputs(const CallSignature& signature, const Dims& shape, bool channels_last) {
  std::vector<Spec> specs;
  specs.reserve(signature.output_types.size());
  for (const Reduction& reduction : signature.epilogue.reductions) {
    const DType dtype = signature.output_types[specs.size()];
    if (reduction.fold != Fold::none) {
      specs.emplace_back(without(reduced_axes(reduction, shape), shape), dtype);
      continue;
    }
    Dims& strides = specs.emplace_back(shape, dtype).strides;
    if (!channels_last) continue;
    const int channel = shape.size() - 3;
    strides[channel] = 1;
    strides[channel + 2] = shape[channel];
    strides[channel + 1] = shape[channel] * shape[channel + 2];
  }
  return specs;
}

std::vector<Spec> dense_outputs(const CallSignature& signature, const BoundCall& call) {
  return dense_outputs(signature, product_shape(call), wants_channels_last(call));
}

}  // namespace tilewright::detail
