// The vector operations of the `cpu` family, from the compiler's own vector types: <immintrin.h> would take
// longer to compile than the kernel does.
#pragma once

#include <tilewright/convert.hpp>

// A function that is compiled once, with all the registers to itself. Not in SYCL, whose driver would spend
// most of a second on vectorising each such function across work-items.
#ifdef __SYCL_DEVICE_ONLY__
#define TW_OUTLINED TW_INLINE
#else
#define TW_OUTLINED inline __attribute__((noinline))
#endif

// Keeps a loop whose body is large from being unrolled, which would only lengthen the compile.
#define TW_ROLLED _Pragma("GCC unroll 1")

namespace tilewright::kernels::cpu {

/// Needs no alignment.
template <class T>
TW_INLINE T load(const void* from) {
  struct __attribute__((packed, may_alias)) Unaligned {
    T value;
  };
  return static_cast<const Unaligned*>(from)->value;
}

template <class T>
TW_INLINE void store(void* to, T value) {
  struct __attribute__((packed, may_alias)) Unaligned {
    T value;
  };
  static_cast<Unaligned*>(to)->value = value;
}

template <class T>
TW_OUTLINED void copy_elements(T* to, i64 to_stride, const T* from, i64 from_stride, i64 count) {
  for (i64 i = 0; i < count; ++i) store(to + (i * to_stride), load<T>(from + (i * from_stride)));
}

/// Reads no more than `count` elements; the lanes after them are zero.
template <int Lanes, class Stored>
TW_INLINE auto load_lanes(const Stored* from, i64 stride, i64 count) {
  using R = Vector<Raw<Stored>, Lanes>;
  if (__builtin_expect(stride == 1 && count >= Lanes, 1)) return load<R>(from);
  R lanes{};
  copy_elements(reinterpret_cast<Raw<Stored>*>(&lanes), 1, reinterpret_cast<const Raw<Stored>*>(from), stride,
                count < Lanes ? count : Lanes);
  return lanes;
}

/// Writes no more than `count` elements.
template <class Stored, class R>
TW_INLINE void store_lanes(Stored* to, i64 stride, i64 count, R value) {
  constexpr int lanes = lane_count<R>;
  if (__builtin_expect(stride == 1 && count >= lanes, 1)) return store(to, value);
  const R spilled = value;
  copy_elements(reinterpret_cast<Raw<Stored>*>(to), stride, reinterpret_cast<const Raw<Stored>*>(&spilled), 1,
                count < lanes ? count : lanes);
}

#ifdef __SYCL_DEVICE_ONLY__
inline constexpr bool can_prefetch = false;  // The driver drops SPIR-V's instruction.
TW_INLINE void prefetch(u64 /*address*/) {}
TW_INLINE void prefetch_to_l1(u64 /*address*/) {}
#else
inline constexpr bool can_prefetch = true;
/// Asks for a line to be brought into the L2 cache. Any address is allowed.
TW_INLINE void prefetch(u64 address) { __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2); }
TW_INLINE void prefetch_to_l1(u64 address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);
}
#endif

/// The same number, from which the compiler cannot derive a pointer for each step of an unrolled loop.
TW_INLINE i64 opaque(i64 value) {
#ifndef __SYCL_DEVICE_ONLY__
  asm("" : "+r"(value));
#endif
  return value;
}

/// Lane `i` of the result is lane `Pattern::source(i, lanes)` of `x` followed by `y`.
template <class Pattern, class V, int... Sources>
TW_INLINE V shuffle(V x, V y) {
  if constexpr (sizeof...(Sources) < lane_count<V>) {
    return shuffle<Pattern, V, Sources..., Pattern::source(sizeof...(Sources), lane_count<V>)>(x, y);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(x, y, Sources...);
#else
    return __builtin_shuffle(x, y, decltype(x < y){Sources...});
#endif
  }
}

/// Alternates between `x` and `y`, taking one half of each run of `Run` lanes.
template <int Half, int Run>
struct Interleave {
  static constexpr int source(int i, int lanes) {
    return (i / Run * Run) + (Half * Run / 2) + (i % Run / 2) + (i % 2 * lanes);
  }
};

/// One half of `x`, then the same half of `y`.
template <int Half>
struct JoinHalves {
  static constexpr int source(int i, int lanes) { return i + ((Half + (2 * i / lanes)) * lanes / 2); }
};

template <int Parity>
struct EveryOther {
  static constexpr int source(int i, int /*lanes*/) { return (2 * i) + Parity; }
};

/// The sums of neighbouring lanes: those of `x`, then those of `y`.
template <class V>
TW_INLINE V add_pairs(V x, V y) {
  return shuffle<EveryOther<0>>(x, y) + shuffle<EveryOther<1>>(x, y);
}

/// Transposes a square of lanes; `to_stride` counts lanes.
template <class V>
TW_OUTLINED void store_transposed(Lane<V>* to, i64 to_stride, const V* square) {
  constexpr int size = lane_count<V>;
  // AVX2 interleaves only within each half of a vector. So the quarters are transposed, and then two swapped.
  constexpr int run = sizeof(V) == 32 ? size / 2 : size;
  V rows[2][size];
  TW_UNROLL
  for (int i = 0; i < size; ++i) rows[0][i] = square[i];
  constexpr int rounds = __builtin_ctz(run);
  TW_UNROLL
  for (int round = 0; round < rounds; ++round) {
    const V* before = rows[round % 2];
    V* after = rows[1 - (round % 2)];
    TW_UNROLL
    for (int i = 0; i < size; i += 2) {
      const int first = (i / run * run) + (i % run / 2);
      after[i] = shuffle<Interleave<0, run>>(before[first], before[first + (run / 2)]);
      after[i + 1] = shuffle<Interleave<1, run>>(before[first], before[first + (run / 2)]);
    }
  }
  const V* done = rows[rounds % 2];
  TW_UNROLL
  for (int i = 0; i < run; ++i) {
    if constexpr (run == size) {
      store(to + (i * to_stride), done[i]);
    } else {
      store(to + (i * to_stride), shuffle<JoinHalves<0>>(done[i], done[i + run]));
      store(to + ((i + run) * to_stride), shuffle<JoinHalves<1>>(done[i], done[i + run]));
    }
  }
}

}  // namespace tilewright::kernels::cpu
