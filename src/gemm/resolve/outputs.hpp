// The shapes of a call's outputs, some of which may be reductions.
#pragma once

#include <bitset>
#include <span>

#include "gemm/spec/arguments.hpp"

namespace tilewright::detail {

/// Bit 0 is the last axis.
using AxisSet = std::bitset<Dims::max_rank>;

/// One for each output of the call's epilogue, remembered by each thread until its next call. Throws
/// EpilogueError.
[[nodiscard]] std::span<const Reduction> reductions_of(const Arguments& arguments);

/// Throws EpilogueError for an axis that `shape` lacks, and ShapeError for the extreme of no values.
[[nodiscard]] AxisSet reduced_axes(const Reduction& reduction, const Dims& shape);

[[nodiscard]] Dims without(AxisSet axes, const Dims& shape);

/// A dense array for one output of a product of that shape.
[[nodiscard]] Spec output_spec(const Dims& shape, const Reduction& reduction, DType dtype,
                               bool channels_last);

}  // namespace tilewright::detail
