#include "gemm/resolve/outputs.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/run/warm_table.hpp"

namespace tilewright::detail {

std::span<const Reduction> reductions_of(const Arguments& arguments) {
  thread_local WarmTable<std::vector<Reduction>> table;
  const GemmOptions& options = arguments.options();
  table.start_key();
  table.add(arguments.weights());
  table.add_text(options.epilogue);
  if (const std::vector<Reduction>* known = table.find()) return *known;
  return table.insert([&] {
    std::vector<Binding> names;
    names.reserve(options.args.size());
    for (const Argument& argument : options.args) names.push_back({.name = argument.name});
    return check_epilogue(options.epilogue, DType::f32, arguments.weights(), names).reductions;
  });
}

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

Spec output_spec(const Dims& shape, const Reduction& reduction, DType dtype, bool channels_last) {
  if (reduction.fold != Fold::none) return {without(reduced_axes(reduction, shape), shape), dtype};
  Spec spec{shape, dtype};
  if (channels_last) {
    const int channel = shape.size() - 3;
    spec.strides[channel] = 1;
    spec.strides[channel + 2] = shape[channel];
    spec.strides[channel + 1] = shape[channel] * shape[channel + 2];
  }
  return spec;
}

}  // namespace tilewright::detail
