#pragma once

#include "gemm/spec/bound_call.hpp"

namespace tilewright::detail {

/// The shape of the outputs, before any reduction. Throws ShapeError.
[[nodiscard]] Dims product_shape(const BoundCall& call);

/// Fills the sizes and strides of `params`. Each array becomes a batch of matrices, with as few batch axes as
/// their strides allow. `reductions` has an entry for each output; a reduced output gets a stride of zero
/// along just the axes that it reduces. Throws ShapeError.
void lay_out(const BoundCall& call, std::span<const Reduction> reductions, CallParams& params);

}  // namespace tilewright::detail
