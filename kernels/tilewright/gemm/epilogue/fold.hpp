// The arithmetic of reductions, and the kernel that folds a product's partial results into an output.
#pragma once

#include <tilewright/convert.hpp>
#include <tilewright/gemm/epilogue/access.hpp>
#include <tilewright/gemm/epilogue/fold_pass.hpp>
#include <tilewright/math/basic.hpp>

namespace tilewright::kernels {

/// What changes no result.
template <Fold How, class V>
TW_INLINE V fold_identity() {
  if constexpr (How == Fold::sum) {
    return V{};
  } else if constexpr (is_integer<Lane<V>>) {
    return splat<V>(How == Fold::amin ? highest<Lane<V>> : lowest<Lane<V>>);
  } else {
    return How == Fold::amin ? math::infinity<V>() : -math::infinity<V>();
  }
}

template <Fold How, class V>
TW_INLINE V fold(V x, V y) {
  if constexpr (How == Fold::sum && is_same<Lane<V>, i64>)
    return math::wrapped(math::bits(x) + math::bits(y));
  if constexpr (How == Fold::sum && !is_same<Lane<V>, i64>) return x + y;
  if constexpr (How == Fold::amax) return math::maximum(x, y);
  if constexpr (How == Fold::amin) return math::minimum(x, y);
}

/// Folds every `step`-th value. A float sum also adds up what each addition rounds away, which Knuth's
/// two-sum gives exactly, so its error does not grow with the count.
template <Fold How, class Real>
TW_INLINE Real fold_values(const Real* values, i64 first, i64 end, i64 step) {
  constexpr bool compensates = How == Fold::sum && !is_integer<Real>;
  Real result = fold_identity<How, Real>();
  Real lost{};
  for (i64 i = first; i < end; i += step) {
    const Real before = result;
    result = fold<How>(before, values[i]);
    if constexpr (compensates) {
      const Real added = result - before;
      lost += (before - (result - added)) + (values[i] - added);
    }
  }
  // After an infinity, `lost` is NaN.
  return compensates && lost == lost ? result + lost : result;
}

template <Fold How, class Real, class Stored>
TW_INLINE void fold_item(const FoldPass& pass, i64 item) {
  if (item >= pass.items) return;
  Real* const partials = static_cast<Real*>(pass.partials);
  Real result = fold_values<How>(partials, item, pass.count, pass.items);
  if (pass.output == nullptr) {
    partials[item] = result;
    return;
  }

  if (pass.ends_with_groups && pass.write == FoldWrite::output) {
    i64 end = 0;
    for (i64 group = 0; group < pass.group_count && end <= item; ++group)
      end = pass.groups.end(group, end, pass.items);
    if (end <= item && !pass.groups.zeroes_tail) return;
    if (end <= item) result = Real{};
  }

  i64 offset = 0;
  TW_UNROLL
  for (int axis = 0; axis < max_kept_axes; ++axis) {
    if (axis >= pass.rank) break;
    offset += item % pass.shape[axis] * pass.strides[axis];
    item /= pass.shape[axis];
  }
  if (pass.write == FoldWrite::output) {
    static_cast<Stored*>(pass.output)[offset] = narrow<Stored>(result);
  } else {
    Real& total = static_cast<Real*>(pass.output)[offset];
    total = pass.write == FoldWrite::total ? fold<How>(total, result) : result;
  }
}

}  // namespace tilewright::kernels

/// Defines the kernel `name`. The other arguments are those of `fold_item`.
#if defined(__SYCL_DEVICE_ONLY__)
#include <tilewright/sycl.hpp>
#define TW_FOLD_KERNEL(name, ...)                                                    \
  TW_SYCL_KERNEL void name(FoldPass pass) {                                          \
    fold_item<__VA_ARGS__>(pass, (i64{group_id()} * fold_group_items) + local_id()); \
  }
#elif defined(__CUDACC__) || defined(__HIP__)
#define TW_FOLD_KERNEL(name, ...)                                                                  \
  extern "C" __global__ void name(const FoldPass pass) {                                           \
    fold_item<__VA_ARGS__>(pass, (static_cast<i64>(blockIdx.x) * fold_group_items) + threadIdx.x); \
  }
#else
#include <tilewright/host.hpp>
#define TW_FOLD_KERNEL(name, ...)                                              \
  static void name##_group(const WorkGroup& group, const FoldPass& pass) {     \
    for (int i = 0; i < fold_group_items; ++i)                                 \
      fold_item<__VA_ARGS__>(pass, (i64{group.id[0]} * fold_group_items) + i); \
  }                                                                            \
  TW_HOST_KERNEL(name, name##_group)
#endif
