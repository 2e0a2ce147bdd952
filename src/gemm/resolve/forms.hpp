// For each form of product, the shape of its outputs, which checks those of its operands, and then its sizes
// and operands as kernels take them. The latter returns the axes of the outputs.
#pragma once

#include "gemm/resolve/axes.hpp"

namespace tilewright::detail {

[[nodiscard]] Dims plain_shape(const Arguments& arguments);
[[nodiscard]] Axes lay_out_plain(const Arguments& arguments, const Dims& shape, CallParams& params);

[[nodiscard]] Dims grouped_shape(const Arguments& arguments);
[[nodiscard]] Axes lay_out_grouped(const Arguments& arguments, const Dims& shape, CallParams& params);

[[nodiscard]] Dims convolution_shape(const Arguments& arguments);
/// `a` gets the strides of a column of pixel numbers: kernels find its elements through `params.convolution`.
[[nodiscard]] Axes lay_out_convolution(const Arguments& arguments, const Dims& shape, CallParams& params);

[[nodiscard]] Filter filter_of(const Arguments& arguments);
/// Whether one stride leads through all of K, so that the weight is a matrix.
[[nodiscard]] bool is_matrix(const CallParams& params, int weight);
/// Whether the outputs that the library allocates have their channels last.
[[nodiscard]] bool wants_channels_last(const Arguments& arguments);

}  // namespace tilewright::detail
