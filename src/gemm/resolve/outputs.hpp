// The shapes of a call's outputs, some of which may be reductions.
#pragma once

#include <bitset>
#include <vector>

#include "gemm/spec/signature.hpp"

namespace tilewright::detail {

/// Bit 0 is the last axis.
using AxisSet = std::bitset<Dims::max_rank>;

/// Throws EpilogueError for an axis that `shape` lacks, and ShapeError for the extreme of no values.
[[nodiscard]] AxisSet reduced_axes(const Reduction& reduction, const Dims& shape);

[[nodiscard]] Dims without(AxisSet axes, const Dims& shape);

/// A dense array for each output of a product of that shape.
[[nodiscard]] std::vector<Spec> dense_outputs(const CallSignature& signature, const Dims& shape,
                                              bool channels_last);
/// The same for a call that has no outputs yet.
[[nodiscard]] std::vector<Spec> dense_outputs(const CallSignature& signature, const BoundCall& call);

}  // namespace tilewright::detail
