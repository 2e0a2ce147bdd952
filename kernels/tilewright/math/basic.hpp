// Selection, division and roots. `V` is f32, f64, i32 or i64, or a vector of one of them.
//
// On NVIDIA GPUs the compiler's own division and square root call a subroutine for rare operands, and any
// call in a kernel serialises its wgmma instructions. So these start from the hardware's approximations.
#pragma once

#include <tilewright/lanes.hpp>

namespace tilewright::kernels::math {

template <class V>
inline constexpr bool is_single = is_same<Lane<V>, f32>;

template <class V, bool Single = is_single<V>>
struct Layout {
  using Bits = Like<i64, V>;
  static constexpr int fraction_bits = 52;
  static constexpr i64 bias = 1023;
  static constexpr i64 magnitude = 0x7fffffffffffffff;
};
template <class V>
struct Layout<V, true> {
  using Bits = Like<i32, V>;
  static constexpr int fraction_bits = 23;
  static constexpr i32 bias = 127;
  static constexpr i32 magnitude = 0x7fffffff;
};

/// `x` rounded to the precision of `V`, in every lane.
template <class V>
TW_INLINE V number(f64 x) {
  return splat<V>(static_cast<Lane<V>>(x));
}

template <class V>
TW_INLINE V infinity() {
  return number<V>(bit_cast<f64>(0x7ff0000000000000));
}

template <class V>
TW_INLINE V not_a_number() {
  return number<V>(bit_cast<f64>(0x7ff8000000000000));
}

/// 1 where a comparison holds, else 0.
template <class V, class Mask>
TW_INLINE V truth(Mask holds) {
  return holds ? splat<V>(1) : V{};
}

/// i64 arithmetic that may overflow is done on these, as in `wrapped(bits(x) * bits(y))`: only unsigned
/// overflow is defined.
template <class V>
TW_INLINE Like<u64, V> bits(V x) {
  return lane_cast<u64>(x);
}

template <class U>
TW_INLINE Like<i64, U> wrapped(U x) {
  return lane_cast<i64>(x);
}

template <class V>
TW_INLINE V where(V condition, V chosen, V otherwise) {
  return condition != V{} ? chosen : otherwise;
}

template <class V>
TW_INLINE V abs(V x) {
  if constexpr (is_same<Lane<V>, i32> || is_same<Lane<V>, i64>) {
    return x < 0 ? -x : x;
#if TW_PTX_ARCH
  } else if constexpr (is_single<V>) {
    asm("abs.f32 %0, %0;" : "+f"(x));  // Folds into the instruction that uses it.
    return x;
#endif
  } else {
    return bit_cast<V>(bit_cast<typename Layout<V>::Bits>(x) & Layout<V>::magnitude);
  }
}

/// `positive` with the sign of `x`.
template <class V>
TW_INLINE V with_sign_of(V x, V positive) {
  using Bits = typename Layout<V>::Bits;
  return bit_cast<V>(bit_cast<Bits>(positive) | (bit_cast<Bits>(x) & ~Layout<V>::magnitude));
}

/// NaN if either is.
template <class V>
TW_INLINE V maximum(V a, V b) {
#if TW_PTX_ARCH >= 800
  if constexpr (is_single<V>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  const V larger = a < b ? b : a;
  return b != b ? b : larger;
}

/// NaN if either is.
template <class V>
TW_INLINE V minimum(V a, V b) {
#if TW_PTX_ARCH >= 800
  if constexpr (is_single<V>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  const V smaller = a > b ? b : a;
  return b != b ? b : smaller;
}

/// 1 / x to within an ulp, for an `x` and a result that are not subnormal.
template <class V>
TW_INLINE V reciprocal(V x) {
#if TW_PTX_ARCH
  if constexpr (is_single<V>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return splat<V>(1) / x;
}

#if TW_PTX_ARCH
/// One step of Newton's method towards `a * b == product`, where `a` is the guess. It makes exact results
/// exact, and leaves zeros and infinities alone.
TW_INLINE f32 refine(f32 a, f32 b, f32 product, f32 inverse_slope) {
  f32 excess;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(excess) : "f"(a), "f"(b), "f"(-product));
  const f32 better = a - (excess * inverse_slope);
  return excess != 0.0F && abs(better) < infinity<f32>() ? better : a;
}
#endif

template <class V>
TW_INLINE V divide(V a, V b) {
#if TW_PTX_ARCH
  if constexpr (is_single<V>) {
    f32 guess;
    asm("div.full.f32 %0, %1, %2;" : "=f"(guess) : "f"(a), "f"(b));
    return refine(guess, b, a, reciprocal(b));
  }
#endif
  return a / b;
}

template <class V>
TW_INLINE V sqrt(V x) {
  if constexpr (lane_count<V> > 1) {
    TW_UNROLL
    for (int lane = 0; lane < lane_count<V>; ++lane) x[lane] = math::sqrt<Lane<V>>(x[lane]);
    return x;
#if TW_PTX_ARCH
  } else if constexpr (is_single<V>) {
    f32 guess;
    asm("sqrt.approx.f32 %0, %1;" : "=f"(guess) : "f"(x));
    return refine(guess, guess, x, 0.5F * reciprocal(guess));
  } else {
    asm("sqrt.rn.f64 %0, %0;" : "+d"(x));
    return x;
#elif defined(__SYCL_DEVICE_ONLY__)
  } else {
    return __builtin_elementwise_sqrt(x);  // The plain built-in would call the C library.
#else
  } else if constexpr (is_single<V>) {
    return __builtin_sqrtf(x);
  } else {
    return __builtin_sqrt(x);
#endif
  }
}

template <class V>
TW_INLINE V rsqrt(V x) {
#if TW_PTX_ARCH
  if constexpr (is_single<V>) {
    asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return splat<V>(1) / math::sqrt(x);
}

/// The coefficients start with the constant term.
template <class V, class... Higher>
TW_INLINE V polynomial(V x, f64 constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return number<V>(constant);
  } else {
    return (polynomial(x, higher...) * x) + number<V>(constant);
  }
}

}  // namespace tilewright::kernels::math
