// The rules of each source of `a`'s rows, and of each ragged axis. Neither knows the other's kinds.
#pragma once

#include "gemm/resolve/axes.hpp"

namespace tilewright::detail {

// A row source has two steps. The first checks the operands' shapes, and gives the product's. The second
// fills in the sizes and the operands as kernels take them, and says which of the product's axes is which.

[[nodiscard]] Dims dense_shape(const BoundCall& call);
[[nodiscard]] Axes lay_out_dense(const BoundCall& call, const Dims& shape, CallParams& params);

/// A convolution is an implicit GEMM: each row of `a` is one output pixel, and the loader fetches its window
/// through `params.convolution`.
[[nodiscard]] Dims im2col_shape(const BoundCall& call);
[[nodiscard]] Axes lay_out_im2col(const BoundCall& call, const Dims& shape, CallParams& params);

/// Empty unless the rows come from im2col.
[[nodiscard]] Filter filter_of(const BoundCall& call);
/// Whether one stride leads through all of K in a convolution's weight, so that it is a matrix.
[[nodiscard]] bool is_matrix(const CallParams& params, int weight);
/// Whether the outputs that the library allocates have their channels last.
[[nodiscard]] bool wants_channels_last(const BoundCall& call);

/// The axes of a weight that its row source reads. With ragged rows, the group's axis comes before them.
[[nodiscard]] inline int weight_rank(const BoundCall& call) {
  return call.b().shape->size() - (call.ragged() == Ragged::m ? 1 : 0);
}

/// Throws ShapeError unless the weights and the offsets agree on the groups.
void check_groups(const BoundCall& call);
/// Turns the one matrix of `params` into a batch, with a matrix for each group.
void cut_into_groups(const BoundCall& call, CallParams& params);
/// Throws ShapeError if offsets that the host can read decrease.
void check_offsets_rise(const BoundArray& offsets);

}  // namespace tilewright::detail
