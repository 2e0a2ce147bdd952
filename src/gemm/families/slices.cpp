#include "gemm/families/slices.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tilewright::detail {
namespace {

std::int64_t offset_of(const PerAxis& origin, const kernels::Array& array) {
  return std::inner_product(origin.begin(), origin.end(), strides_of(array).begin(), std::int64_t{0});
}

}  // namespace

PerAxis strides_of(const kernels::Array& array) {
  PerAxis strides{array.column_stride, array.row_stride};
  std::ranges::copy(array.batch_strides, &strides[first_batch_axis]);
  return strides;
}

kernels::Array array_with(void* data, const PerAxis& strides) {
  kernels::Array array{.data = data,
                       .row_stride = strides[row_axis],
                       .column_stride = strides[column_axis],
                       .batch_strides = {}};
  std::copy(strides.begin() + first_batch_axis, strides.end(), array.batch_strides);
  return array;
}

kernels::Array shifted(kernels::Array array, const PerAxis& origin, int element_bytes) {
  array.data = static_cast<std::byte*>(array.data) + (offset_of(origin, array) * element_bytes);
  return array;
}

Slicer::Slicer(const KernelTraits& traits)
    : element_bytes_{size_of(traits.a.dtype)},
      weights_(traits.weights()),
      a_rows_(traits.a_rows),
      ragged_(traits.ragged) {
  element_bytes_.insert(element_bytes_.end(), static_cast<std::size_t>(weights_), size_of(traits.b.dtype));
  for (const ArrayAccess& input : traits.epilogue.inputs) element_bytes_.push_back(size_of(input.dtype));
  for (const ArrayAccess& output : traits.outputs) element_bytes_.push_back(size_of(output.dtype));
}

PerAxis Slicer::extents(const kernels::Sizes& sizes) const {
  PerAxis extents;
  extents.fill(1);
  extents[column_axis] = sizes.n;
  extents[row_axis] = sizes.m;
  if (ragged_ == Ragged::none) std::copy_n(sizes.batch_shape, sizes.batch_rank, &extents[first_batch_axis]);
  return extents;
}

CallParams Slicer::slice(const CallParams& whole, const Box& box) const {
  CallParams params = whole;
  kernels::Sizes& sizes = params.sizes;
  sizes.n = box.extents[column_axis];
  sizes.m = box.extents[row_axis];
  if (ragged_ == Ragged::m) {
    params.groups.first_row += box.origin[row_axis];
  } else {
    std::copy_n(&box.extents[first_batch_axis], sizes.batch_rank, sizes.batch_shape);
    sizes.batches = std::reduce(box.extents.begin() + first_batch_axis, box.extents.end(), std::int64_t{1},
                                std::multiplies{});
  }

  for (int index = 0; std::cmp_less(index, element_bytes_.size()); ++index) {
    PerAxis origin = box.origin;
    // The operands have K in the place of one axis.
    if (index <= weights_) origin[index == 0 ? column_axis : row_axis] = 0;
    if (index == 0 && a_rows_ == RowSource::im2col) {
      params.convolution.first_pixel += offset_of(origin, params.arrays[0]);
    } else {
      params.arrays[index] = shifted(params.arrays[index], origin, element_bytes(index));
    }
  }
  return params;
}

}  // namespace tilewright::detail
