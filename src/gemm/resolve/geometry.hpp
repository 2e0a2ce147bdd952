#pragma once

#include "gemm/spec/arguments.hpp"

namespace tilewright::detail {

/// The shape of the outputs, before any reduction. Throws ShapeError.
[[nodiscard]] Dims product_shape(const Arguments& arguments);

/// Fills the sizes and arrays of `params`. Each array becomes a batch of matrices, with as few batch axes as
/// their strides allow. An output that is one of `reductions` has strides of zero along just the axes that it
/// reduces. Throws ShapeError.
void lay_out(const Arguments& arguments, std::span<const Reduction> reductions, CallParams& params);

}  // namespace tilewright::detail
