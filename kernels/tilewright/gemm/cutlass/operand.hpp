// Our operands in CUTLASS's terms: `a` is (M, K, batch), and a weight (N, K, batch).
#pragma once

#include <cutlass/numeric_types.h>
#include <cutlass/detail/layout.hpp>

#include <tilewright/gemm/tiled/walk.hpp>

namespace tilewright::kernels::collective {

template <class Config>
using TileShape =
    cute::Shape<cute::Int<Config::tile_m>, cute::Int<Config::tile_n>, cute::Int<Config::tile_k>>;

template <class Config, bool IsA>
struct Operand {
  using Ours = tiled::Lines<Config, IsA>;
  static constexpr bool row_major = IsA == Ours::along_k;

  using Element =
      cute::conditional_t<is_same<typename Ours::Element, bf16>, cutlass::bfloat16_t, cutlass::half_t>;
  using Layout = cute::conditional_t<row_major, cutlass::layout::RowMajor, cutlass::layout::ColumnMajor>;
  using Stride = cute::conditional_t<IsA, cutlass::detail::TagToStrideA_t<Layout>,
                                     cutlass::detail::TagToStrideB_t<Layout>>;

  /// The tile's own matrix, which CUTLASS sees as a batch of one: ours may have several batch axes.
  TW_INLINE static const Element* first(const Array& array, const Sizes& sizes,
                                        const tiled::Tile<Config>& tile) {
    return tile.template matrix<const Element>(array, sizes);
  }

  TW_INLINE static Stride stride(const Array& array) {
    Stride steps{};
    cute::get<Ours::along_k ? 0 : 1>(steps) = row_major ? array.row_stride : array.column_stride;
    return steps;
  }
};

}  // namespace tilewright::kernels::collective
