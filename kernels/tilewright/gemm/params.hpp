// The run-time values of a product. Compiled into both the library and the kernels.
#pragma once

#include <tilewright/gemm/operand/convolution.hpp>

namespace tilewright::kernels {

inline constexpr int max_batch_axes = 6;
inline constexpr int max_scalars = 24;
inline constexpr int max_arrays = 24;

/// The axis along which an operand's elements are neighbours: K, the other one, or neither.
enum class Major : u8 { k, mn, strided };

/// Where the rows of `a` come from: a matrix, or the windows of a convolution's input.
enum class RowSource : u8 { dense, im2col };

/// The axis that `offsets` cuts into groups of different lengths.
enum class Ragged : u8 { none, m };

/// `a` is (M, K), a weight (K, N), and the epilogue's arrays are (M, N).
/// Strides are in elements, of any sign, and zero where the array is broadcast.
struct Array {
  void* data;
  i64 row_stride;
  i64 column_stride;
  i64 batch_strides[max_batch_axes];
};

/// Holds the member that the epilogue reads.
union Scalar {
  f64 as_f64;
  f32 as_f32;
  i32 as_i32;
  i64 as_i64;
};

struct Sizes {
  i64 m;
  i64 n;
  i64 k;
  i64 batches;  // The product of `batch_shape`.
  i64 batch_rank;
  i64 batch_shape[max_batch_axes];  // The fastest axis first.
};

/// A grouped product is a batch with a matrix for each group, of which only that group's rows are computed.
struct Groups {
  const i32* offsets;
  i64 stride;
  i64 first_row;     // Of this launch, as the offsets count rows. A product may run in slices.
  bool zeroes_tail;  // The rows past the last group get zeros. Otherwise they are left as they are.

  /// The end of a group that begins at `begin`. Whatever the offsets hold, it lies between that and `rows`.
  TW_INLINE i64 end(i64 group, i64 begin, i64 rows) const {
    const i64 offset = offsets[group * stride] - first_row;
    return offset < begin ? begin : (offset < rows ? offset : rows);
  }
};

template <int ArrayCount>
struct Params {
  Sizes sizes;
  Groups groups;            // Only if an axis is ragged.
  Convolution convolution;  // Only if the rows come from im2col.
  Scalar scalars[max_scalars];
  Array arrays[ArrayCount];  // `a`, the weights, the epilogue's inputs, its outputs.
};

inline constexpr int first_weight = 1;
template <class Epilogue>
inline constexpr int first_input = first_weight + Epilogue::products;
template <class Epilogue>
inline constexpr int first_output = first_input<Epilogue> + Epilogue::Inputs::size;

template <class Epilogue>
using ParamsOf = Params<first_output<Epilogue> + Epilogue::Outputs::size>;

/// The first element of the array's matrix number `batch`.
template <class Element>
TW_INLINE Element* matrix_of(const Array& array, const Sizes& sizes, i64 batch) {
  Element* first = static_cast<Element*>(array.data);
  if (sizes.batch_rank <= 1) return first + (batch * array.batch_strides[0]);
  TW_UNROLL
  for (int axis = 0; axis < max_batch_axes; ++axis) {
    if (axis >= sizes.batch_rank) break;
    first += batch % sizes.batch_shape[axis] * array.batch_strides[axis];
    batch /= sizes.batch_shape[axis];
  }
  return first;
}

}  // namespace tilewright::kernels
