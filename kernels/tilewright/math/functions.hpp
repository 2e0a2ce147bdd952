// Everything that a generated epilogue calls: the activations here, and the headers below.
#pragma once

#include <tilewright/convert.hpp>
#include <tilewright/gemm/epilogue/values.hpp>
#include <tilewright/math/basic.hpp>
#include <tilewright/math/elementary.hpp>

namespace tilewright::kernels::math {

template <class V>
TW_INLINE V relu(V x) {
  return maximum(x, V{});
}

template <class V>
TW_INLINE V leaky_relu(V x, V slope) {
  return x > V{} ? x : x * slope;
}

template <class V>
TW_INLINE V hardswish(V x) {
  const V ramp = minimum(relu(x + number<V>(3)), number<V>(6));
  return x * (ramp * number<V>(1. / 6));
}

template <class V>
TW_INLINE V sigmoid(V x) {
  if constexpr (TW_PTX_ARCH != 0 && is_single<V>) {
    return reciprocal(number<V>(1) + math::exp2(x * number<V>(-log2_e)));
  } else {
    return reciprocal(number<V>(1) + math::exp(-x));
  }
}

template <class V>
TW_INLINE V silu(V x) {
  return x * sigmoid(x);
}

template <class V>
TW_INLINE V gelu(V x) {
  const V tail = normal_tail(math::abs(x));
  return x * (x < V{} ? tail : number<V>(1) - tail);
}

/// (1 + tanh u) / 2 is the sigmoid of 2 u, which is shorter and does not cancel for negative `x`.
template <class V>
TW_INLINE V gelu_tanh(V x) {
  constexpr f64 root_2_over_pi = 0.7978845608028654;
  constexpr f64 linear = -2 * log2_e * root_2_over_pi;
  return x * reciprocal(number<V>(1) + math::exp2(x * polynomial(x * x, linear, 0.044715 * linear)));
}

/// An output's outermost cast. When the output has that type, the store does the rounding.
template <class Stored, class Output, class V>
TW_INLINE V cast_output(V x) {
  if constexpr (is_same<Stored, typename Output::Type>) {
    return x;
  } else {
    return round_to<Stored>(x);
  }
}

}  // namespace tilewright::kernels::math
