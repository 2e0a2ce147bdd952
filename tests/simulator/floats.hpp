// The narrow float formats, written from their definitions so that they share nothing with the kernels'.
#pragma once

#include <bit>
#include <cmath>
#include <optional>

#include "ptx.hpp"

namespace simulator {

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  static std::optional<FloatFormat> named(std::string_view type) {
    if (type.starts_with("f16")) return {{5, 10}};
    if (type.starts_with("bf16")) return {{8, 7}};
    if (type.starts_with("e4m3")) return {{4, 3}};
    if (type.starts_with("e5m2")) return {{5, 2}};
    return std::nullopt;
  }

  [[nodiscard]] int bits() const { return 1 + exponent_bits + fraction_bits; }

  [[nodiscard]] float value(u64 code) const {
    const u32 magnitude = code & (sign() - 1);
    const int exponent = static_cast<int>(magnitude >> fraction_bits);
    const u32 digits = magnitude - (std::max(exponent - 1, 0) << fraction_bits);
    float size = std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - bias() - fraction_bits);
    if (magnitude > largest()) size = magnitude == largest() + 1 && has_infinity() ? INFINITY : NAN;
    return (code & sign()) != 0 ? -size : size;
  }

  /// To nearest, ties to even.
  [[nodiscard]] u32 code(double value, bool saturates) const {
    if (std::isnan(value)) return sign() - 1;
    const double size = std::min(std::abs(value), 1e39);
    const int exponent = std::max(std::ilogb(size), 1 - bias());
    const auto digits = static_cast<u32>(std::nearbyint(std::ldexp(size, fraction_bits - exponent)));
    const u32 magnitude = digits + ((exponent + bias() - 1) << fraction_bits);
    return (std::signbit(value) ? sign() : 0) | std::min(magnitude, largest() + (saturates ? 0 : 1));
  }

 private:
  [[nodiscard]] bool has_infinity() const { return exponent_bits != 4; }
  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] u32 sign() const { return 1U << (bits() - 1); }
  [[nodiscard]] u32 largest() const { return sign() - 1 - (has_infinity() ? 1U << fraction_bits : 1); }
};

template <class Float>
[[nodiscard]] Float as_float(u64 bits) {
  return std::bit_cast<Float>(static_cast<std::conditional_t<sizeof(Float) == 4, u32, u64>>(bits));
}

[[nodiscard]] inline u64 as_bits(float value) { return std::bit_cast<u32>(value); }
[[nodiscard]] inline u64 as_bits(double value) { return std::bit_cast<u64>(value); }

/// To nearest, ties away from zero.
[[nodiscard]] inline u32 rounded_to_tf32(u32 bits) {
  return std::isfinite(as_float<float>(bits)) ? (bits + 0x1000U) & ~0x1FFFU : bits;
}

}  // namespace simulator
