// The contract between a generated epilogue and the kernel families. The epilogue is a pure function; each
// family loads its inputs and stores its outputs in the way that suits the hardware.
//
//   struct Epilogue {
//     using Real = f32;                    // the type of all arithmetic
//     static constexpr int products = 1;   // the number of weights
//     using Inputs = List<Access<bf16, Varies::by_column, true, 16>>;
//     using Outputs = List<Access<bf16, Varies::by_element, true, 16>>;
//
//     template <class V>                   // Real, or on a processor a vector of it
//     static TW_INLINE void apply(const V* product, const V* input, const Scalar* scalar, V* output);
//   };
//
// An epilogue whose values have several types also lists the type of each: Real, i32 or i64. Families call
// either kind through <tilewright/gemm/epilogue/values.hpp>.
//
//     using Product = f32;
//     using InputValues = List<i64>;
//     using OutputValues = List<f32>;
//
//     template <class V>
//     static TW_INLINE void apply(const Like<Product, V>* product, const Values<V, Inputs::size>& input,
//                                 const Scalar* scalar, Values<V, Outputs::size>& output);
#pragma once

#include <tilewright/platform.hpp>

namespace tilewright::kernels {

/// Along which axes of one output matrix an array changes. Any of them may change with the batch.
enum class Varies : u8 { never, by_row, by_column, by_element };

/// What a reduction makes of its values.
enum class Fold : u8 { none, sum, amax, amin };

/// An output with a fold varies by row or by column. It is an array of partial results: the kernel reduces
/// each span of the other axis to one element, and <tilewright/gemm/epilogue/fold.hpp> does the rest.
template <class Element, Varies How, bool UnitStride, int Alignment, Fold Folding = Fold::none>
struct Access {
  using Type = Element;
  static constexpr Varies varies = How;
  static constexpr Fold fold = Folding;
  static constexpr bool unit_stride = UnitStride;  // Neighbouring columns are neighbours in memory.
  static constexpr int alignment = Alignment;      // In bytes: of the first element of every row.
};

template <class... Items>
struct List {
  static constexpr int size = sizeof...(Items);
};

template <int I, class Items>
struct ItemOf;
template <class First, class... Rest>
struct ItemOf<0, List<First, Rest...>> {
  using Type = First;
};
template <int I, class First, class... Rest>
struct ItemOf<I, List<First, Rest...>> : ItemOf<I - 1, List<Rest...>> {};

template <int I, class Items>
using Item = typename ItemOf<I, Items>::Type;

template <class Accesses>
inline constexpr bool any_folds = false;
template <class... Accesses>
inline constexpr bool any_folds<List<Accesses...>> = ((Accesses::fold != Fold::none) || ...);

/// Whether some partial results have 8 bytes.
template <class Accesses>
inline constexpr bool any_wide_folds = false;
template <class... Accesses>
inline constexpr bool any_wide_folds<List<Accesses...>> =
    ((Accesses::fold != Fold::none && sizeof(typename Accesses::Type) == 8) || ...);

}  // namespace tilewright::kernels
