// Conversions between storage types and the types of arithmetic: f32, f64, i32 and i64.
//
// All round once, to nearest even. The 8-bit floats and the integers saturate, infinities included.
// NaN stays NaN, or becomes 0 in an integer.
#pragma once

#include <tilewright/lanes.hpp>

namespace tilewright::kernels {

template <class Stored, class = void>
struct RawOf {
  using Type = Stored;
};
template <class Stored>
struct RawOf<Stored, decltype(void(Stored::bits))> {
  using Type = decltype(Stored::bits);
};
/// The built-in type that holds a `Stored` in a vector: u16 for bf16, f32 for f32.
template <class Stored>
using Raw = typename RawOf<Stored>::Type;

template <class T>
inline constexpr bool is_integer = is_same<T, i8> || is_same<T, u8> || is_same<T, i32> || is_same<T, i64>;
template <class T>
inline constexpr T highest = static_cast<T>(is_same<T, u8> ? 255 : ~u64{} >> (65 - (8 * sizeof(T))));
template <class T>
inline constexpr T lowest = static_cast<T>(is_same<T, u8> ? 0 : -highest<T> - 1);
template <class T>
inline constexpr bool is_float8 = is_same<T, e4m3> || is_same<T, e5m2>;
template <class T>
inline constexpr bool is_small_float = is_same<T, f16> || is_same<T, bf16> || is_float8<T>;

namespace conversion {

inline constexpr int f32_fraction_bits = 23;
inline constexpr int f32_bias = 127;
inline constexpr i32 f32_infinity = 0x7f800000;
inline constexpr i32 f32_magnitude = 0x7fffffff;

/// A float whose exponent is narrower than that of f32.
template <class Stored>
struct Format {
  static constexpr int sign_bit = (8 * sizeof(Stored)) - 1;
  static constexpr int fraction_bits = is_same<Stored, f16> ? 10 : 2 + int{is_same<Stored, e4m3>};
  static constexpr int bias = (1 << (sign_bit - fraction_bits - 1)) - 1;
  static constexpr int dropped_bits = f32_fraction_bits - fraction_bits;
  static constexpr i32 rebias = (f32_bias - bias) << f32_fraction_bits;
  static constexpr i32 nan = (1 << sign_bit) - 1;
  // e4m3 has no infinity, and a single NaN.
  static constexpr i32 first_special = is_same<Stored, e4m3> ? nan : nan >> fraction_bits << fraction_bits;
  static constexpr i32 overflow = first_special - int{is_float8<Stored>};
  static constexpr f32 subnormal_step = 1.0F / static_cast<f32>(1 << (bias + fraction_bits - 1));
};

template <class Stored, class I>
TW_INLINE Like<f32, I> decode(I bits) {
  using F = Like<f32, I>;
  using Small = Format<Stored>;
  const I magnitude = bits & Small::nan;
  const I shifted = magnitude << Small::dropped_bits;
  const I subnormal = bit_cast<I>(lane_cast<f32>(magnitude) * Small::subnormal_step);
  I result = magnitude < (1 << Small::fraction_bits) ? subnormal : shifted + Small::rebias;
  result = magnitude >= Small::first_special ? shifted | f32_infinity : result;
  return bit_cast<F>(result | ((bits ^ magnitude) << (31 - Small::sign_bit)));
}

/// `x >> Bits`, rounded to nearest even.
template <int Bits, class U>
TW_INLINE U shift_rounding(U x) {
  return (x + ((1U << (Bits - 1)) - 1U) + ((x >> Bits) & 1U)) >> Bits;
}

template <class Stored, class F>
TW_INLINE Like<i32, F> encode(F x) {
  using I = Like<i32, F>;
  using U = Like<u32, F>;
  const I magnitude = bit_cast<I>(x) & f32_magnitude;
  if constexpr (is_same<Stored, bf16>) {
    const U bits = bit_cast<U>(x);
    return bit_cast<I>(magnitude > f32_infinity ? splat<U>(0x7fff) : shift_rounding<16>(bits));
  } else {
    using Small = Format<Stored>;
    // In a sum with this number the last place is one subnormal step, so the addition does the rounding.
    constexpr f32 carrier = Small::subnormal_step * static_cast<f32>(1 << f32_fraction_bits);
    const I subnormal = bit_cast<I>(bit_cast<F>(magnitude) + carrier) - bit_cast<i32>(carrier);
    const I normal = bit_cast<I>(shift_rounding<Small::dropped_bits>(bit_cast<U>(magnitude - Small::rebias)));
    I result = magnitude < Small::rebias + (1 << f32_fraction_bits) ? subnormal : normal;
    result = result > Small::overflow ? splat<I>(Small::overflow) : result;
    result = magnitude > f32_infinity ? splat<I>(Small::nan) : result;
    return result | ((bit_cast<I>(x) >> 31) & (1 << Small::sign_bit));
  }
}

/// An f32 that rounds to any narrower float as `x` itself would: an inexact f64 gets an odd last bit.
template <class V>
TW_INLINE Like<f32, V> to_f32_for_rounding(V x) {
  const auto nearest = lane_cast<f32>(x);
  if constexpr (is_same<Lane<V>, f64>) {
    using Wide = Like<i64, V>;
    const Wide back = bit_cast<Wide>(lane_cast<f64>(nearest));
    const Wide exact = bit_cast<Wide>(x);
    const auto went_up = lane_cast<i32>(back > exact ? splat<Wide>(1) : Wide{});
    const auto inexact = lane_cast<i32>(back != exact ? splat<Wide>(1) : Wide{});
    return bit_cast<Like<f32, V>>((bit_cast<Like<i32, V>>(nearest) - went_up) | inexact);
  } else {
    return nearest;
  }
}

/// In i32 lanes, unless `Stored` is i64.
template <class Stored, class V>
TW_INLINE auto to_integer(V x) {
  using T = Lane<V>;
  using Whole = decltype(Stored{} + i32{});
  if constexpr (is_integer<T> && is_same<Stored, i64>) {
    return lane_cast<i64>(x);
  } else if constexpr (is_same<T, i64>) {
    // By halves, since compilers compare the lanes of a vector that is wider than a register one by one.
    const auto lower = lane_cast<i32>(x);
    const auto upper = lane_cast<i32>(lane_cast<u64>(x) >> 32);
    return to_integer<Stored>(upper == lower >> 31 ? lower : (upper >> 31) ^ highest<i32>);
  } else {
    const V low = splat<V>(static_cast<T>(lowest<Stored>));
    const V high = splat<V>(static_cast<T>(highest<Stored>));
    x = x < low ? low : x;
    if constexpr (is_same<T, i32>) {
      return x > high ? high : x;
    } else {
      // As a float the highest integer may be out of range, so saturation comes after the conversion.
      const V one = splat<V>(1);
      const V inside = x < high ? x : V{};
      const auto whole = lane_cast<Whole>(inside);
      const V rest = inside - lane_cast<T>(whole);
      const V tie = T{0.5} - (lane_cast<T>(whole & 1) * (is_same<T, f32> ? T{0x1p-25} : T{0x1p-54}));
      const V step = (rest > tie ? one : V{}) - (rest < -tie ? one : V{});
      return whole + lane_cast<Whole>(step) +
             (lane_cast<Whole>(x >= high ? one : V{}) * Whole{highest<Stored>});
    }
  }
}

/// Whether the processor converts this many f16 with one instruction.
template <int Lanes>
inline constexpr bool has_f16c =
#if defined(__SYCL_DEVICE_ONLY__) || defined(__CUDACC__) || defined(__HIP__) || !defined(__F16C__)
    false;
#elif defined(__AVX512F__)
    Lanes == 8 || Lanes == 16;
#else
    Lanes == 8;
#endif

template <class Stored, class R>
TW_INLINE Like<f32, R> from_small_float(R raw) {
  Like<f32, R> result;
  if constexpr (is_same<Stored, bf16>) {
    result = bit_cast<Like<f32, R>>(lane_cast<u32>(raw) << 16);
  } else if constexpr (is_same<Stored, e5m2>) {
    result = from_small_float<f16>(lane_cast<u16>(lane_cast<u16>(raw) << 8));
#if TW_PTX_ARCH
  } else if constexpr (is_same<Stored, f16>) {
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(raw));
  } else if constexpr (TW_PTX_ARCH >= 890) {
    u32 halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16{raw}));
    result = from_small_float<f16>(static_cast<u16>(halves));
#elif defined(__F16C__) && !defined(__SYCL_DEVICE_ONLY__)
  } else if constexpr (is_same<Stored, f16> && has_f16c<lane_count<R>>) {
    asm("vcvtph2ps %1, %0" : "=x"(result) : "x"(raw));
  } else if constexpr (is_same<Stored, e4m3> && has_f16c<lane_count<R>>) {
    // Read as an f16, it is 256 times too small. Only NaN carries into the exponent's top bit.
    const auto half = (lane_cast<u16>(bit_cast<Like<i8, R>>(raw)) << 7) & 0xbf80;
    result = from_small_float<f16>(half | ((half + 0x80) & 0x4000)) * 256.0F;
#endif
  } else {
    result = decode<Stored>(lane_cast<i32>(raw));
  }
  return result;
}

}  // namespace conversion

/// Two neighbours of a 16-bit float type in a u32, or of an 8-bit one in a u16. `low` comes first in memory.
template <class Stored>
TW_INLINE auto pack_pair(f32 low, f32 high);

/// `narrow` for each lane of `x`, as raw values.
template <class Stored, class V>
TW_INLINE Like<Raw<Stored>, V> narrow_lanes(V x) {
  Like<Raw<Stored>, V> raw;
  if constexpr (is_same<Stored, boolean>) {
    raw = lane_cast<u8>(lane_cast<i32>(x != V{} ? splat<V>(1) : V{}));
#if TW_PTX_ARCH
  } else if constexpr (is_same<V, f32> && is_same<Stored, i32>) {
    asm("cvt.rni.s32.f32 %0, %1;" : "=r"(raw) : "f"(x));
  } else if constexpr (is_same<V, f32> && is_same<Stored, i8>) {
    i32 whole;
    asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(whole) : "f"(x));
    raw = static_cast<i8>(whole);
  } else if constexpr (is_same<V, f32> && is_same<Stored, f16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(raw) : "f"(x));
  } else if constexpr (is_same<V, f32> && is_same<Stored, bf16> && TW_PTX_ARCH >= 800) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(raw) : "f"(x));
  } else if constexpr (is_same<V, f32> && is_float8<Stored> && TW_PTX_ARCH >= 890) {
    raw = static_cast<u8>(pack_pair<Stored>(x, 0.0F));
#elif defined(__F16C__) && !defined(__SYCL_DEVICE_ONLY__)
  } else if constexpr (is_same<Lane<V>, f32> && is_same<Stored, f16> && conversion::has_f16c<lane_count<V>>) {
    asm("vcvtps2ph $0, %1, %0" : "=x"(raw) : "x"(x));
#ifdef __AVX512BF16__
  } else if constexpr (is_same<Lane<V>, f32> && is_same<Stored, bf16> && lane_count<V> == 16) {
    // The instruction takes subnormal numbers for zero, and keeps the payload of a NaN.
    u16 subnormal_or_nan;
    asm("vfpclassps $0xa1, %1, %0" : "=k"(subnormal_or_nan) : "v"(x));
    asm("vcvtneps2bf16 %1, %0" : "=v"(raw) : "v"(x));
    if (__builtin_expect(subnormal_or_nan != 0, 0)) raw = lane_cast<u16>(conversion::encode<bf16>(x));
#endif
#endif
  } else if constexpr (is_integer<Stored>) {
    raw = lane_cast<Stored>(conversion::to_integer<Stored>(x));
  } else if constexpr (!is_small_float<Stored>) {
    raw = lane_cast<Stored>(x);
  } else if constexpr (is_same<Lane<V>, f32>) {
    raw = lane_cast<Raw<Stored>>(conversion::encode<Stored>(x));
  } else {
    raw = narrow_lanes<Stored>(conversion::to_f32_for_rounding(x));
  }
  return raw;
}

/// `widen` for each lane of `raw`, which holds `Raw<Stored>`.
template <class Real, class Stored, class R>
TW_INLINE Like<Real, R> widen_lanes(R raw) {
  static_assert(is_same<Lane<R>, Raw<Stored>>);
  if constexpr (is_small_float<Stored>) {
    return lane_cast<Real>(conversion::from_small_float<Stored>(raw));
  } else if constexpr (is_same<Stored, boolean>) {
    const auto bytes = lane_cast<i32>(raw);
    return lane_cast<Real>((bytes + 255) >> 8);  // Any byte but zero is true.
  } else if constexpr (sizeof(Stored) == 1) {
    return lane_cast<Real>(lane_cast<i32>(raw));
  } else {
    return lane_cast<Real>(raw);
  }
}

template <class Real, class Stored>
TW_INLINE Real widen(Stored stored) {
  return widen_lanes<Real, Stored>(bit_cast<Raw<Stored>>(stored));
}

template <class Stored, class Real>
TW_INLINE Stored narrow(Real real) {
  return Stored{narrow_lanes<Stored>(real)};
}

/// The value that `x` would have after being stored as a `Stored`.
template <class Stored, class V>
TW_INLINE V round_to(V x) {
  return widen_lanes<Lane<V>, Stored>(narrow_lanes<Stored>(x));
}

template <class Stored>
TW_INLINE auto pack_pair(f32 low, f32 high) {
  static_assert(is_small_float<Stored>);
  if constexpr (is_float8<Stored>) {
#if TW_PTX_ARCH >= 890
    u16 pair;
    if constexpr (is_same<Stored, e4m3>) {
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    }
    return pair;
#else
    return static_cast<u16>(narrow_lanes<Stored>(low) | (narrow_lanes<Stored>(high) << 8));
#endif
  } else {
#if TW_PTX_ARCH >= 800
    u32 pair;
    if constexpr (is_same<Stored, f16>) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    }
    return pair;
#else
    return u32{narrow_lanes<Stored>(low)} | (u32{narrow_lanes<Stored>(high)} << 16);
#endif
  }
}

}  // namespace tilewright::kernels
