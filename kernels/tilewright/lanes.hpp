// Lets one function serve a number and, on a processor, a vector of numbers. Comparisons and `?:` already do.
#pragma once

#include <tilewright/platform.hpp>

// The NVIDIA architecture being compiled for, such as 900; 0 for any other target.
#if defined(__CUDA_ARCH__)
#define TW_PTX_ARCH __CUDA_ARCH__
#elif defined(__SYCL_CUDA_ARCH__)
#define TW_PTX_ARCH __SYCL_CUDA_ARCH__
#else
#define TW_PTX_ARCH 0
#endif

namespace tilewright::kernels {

template <class T, int Lanes>
struct VectorOf {
#ifndef __CUDACC__
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores this attribute on a dependent alias
  typedef T Type __attribute__((vector_size(sizeof(T) * Lanes)));
#endif
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};
template <class T, int Lanes>
using Vector = typename VectorOf<T, Lanes>::Type;

template <class T>
TW_INLINE T without_reference(T x) {
  return x;
}

template <class V, class = void>
struct LaneOf {
  using Type = V;
};
template <class V>
struct LaneOf<V, decltype(void(V{}[0]))> {
  using Type = decltype(without_reference(V{}[0]));
};
template <class V>
using Lane = typename LaneOf<V>::Type;

template <class V>
inline constexpr int lane_count = sizeof(V) / sizeof(Lane<V>);

/// As many `T` as `V` has lanes.
template <class T, class V>
using Like = Vector<T, lane_count<V>>;

template <class To, class From>
TW_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
#ifdef __CUDACC__
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

#if defined(__AVX2__) && !defined(__clang__) && !defined(__CUDACC__)
#ifdef __AVX512F__
inline constexpr int most_extended_lanes = 16;
#else
inline constexpr int most_extended_lanes = 8;
#endif

/// Widens integers in one instruction. GCC 12 would take each half apart, in four shuffles or more.
template <class T, class V>
  requires((is_same<T, short> || is_same<T, u16> || is_same<T, i32> || is_same<T, u32>) &&
           sizeof(Lane<V>) < sizeof(T) && lane_count<V> >= 8 && lane_count<V> <= most_extended_lanes)
TW_INLINE Like<T, V> lane_cast(V x) {
  constexpr bool is_signed = static_cast<Lane<V>>(-1) < 0;
  Like<T, V> wide;
  if constexpr (sizeof(T) == 2 && is_signed) {
    asm("vpmovsxbw %1, %0" : "=v"(wide) : "vm"(x));
  } else if constexpr (sizeof(T) == 2) {
    asm("vpmovzxbw %1, %0" : "=v"(wide) : "vm"(x));
  } else if constexpr (sizeof(Lane<V>) == 1 && is_signed) {
    asm("vpmovsxbd %1, %0" : "=v"(wide) : "vm"(x));
  } else if constexpr (sizeof(Lane<V>) == 1) {
    asm("vpmovzxbd %1, %0" : "=v"(wide) : "vm"(x));
  } else if constexpr (is_signed) {
    asm("vpmovsxwd %1, %0" : "=v"(wide) : "vm"(x));
  } else {
    asm("vpmovzxwd %1, %0" : "=v"(wide) : "vm"(x));
  }
  return wide;
}
#endif

/// `static_cast<T>` of each lane.
template <class T, class V>
TW_INLINE Like<T, V> lane_cast(V x) {
#ifndef __CUDACC__
  if constexpr (lane_count<V> != 1 && sizeof(Lane<V>) == 1 && sizeof(T) > 2) {
    return lane_cast<T>(lane_cast<short>(x));  // GCC 12 would widen bytes this far one lane at a time.
  } else if constexpr (lane_count<V> != 1) {
    return __builtin_convertvector(x, Like<T, V>);
  } else
#endif
  {
    return static_cast<T>(x);
  }
}

/// `x` in every lane.
template <class V>
TW_INLINE V splat(Lane<V> x) {
  if constexpr (lane_count<V> != 1) {
    return x - V{};  // Adding zero would lose the sign of -0.
  } else {
    return x;
  }
}

}  // namespace tilewright::kernels
