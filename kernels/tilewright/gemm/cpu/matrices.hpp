// Where a tile's matrix lies in each array of a call.
#pragma once

#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels::cpu {

template <class Epilogue>
class Matrices {
 public:
  static constexpr int count = first_output<Epilogue> + Epilogue::Outputs::size;

  TW_INLINE Matrices(const ParamsOf<Epilogue>& given, i64 batch) : params(given) {
    for (i64& offset : offsets) offset = 0;
    for (i64 axis = 0; batch > 0; ++axis) {
      const i64 index = batch % params.sizes.batch_shape[axis];
      batch /= params.sizes.batch_shape[axis];
      for (int i = 0; i < count; ++i) offsets[i] += index * params.arrays[i].batch_strides[axis];
    }
  }

  template <class Element>
  TW_INLINE Element* at(int index, i64 row, i64 column) const {
    const Array& array = params.arrays[index];
    return static_cast<Element*>(array.data) + offsets[index] + (row * array.row_stride) +
           (column * array.column_stride);
  }

  const ParamsOf<Epilogue>& params;
  i64 offsets[count];  // In elements.
};

}  // namespace tilewright::kernels::cpu
