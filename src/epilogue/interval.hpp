// The values that an integer can take. They tell where 32 bits, or a float, hold it exactly.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include <tilewright/dtype.hpp>

namespace tilewright::detail {

/// Both ends are included.
struct Interval {
  std::int64_t low;
  std::int64_t high;

  template <class Integer>
  [[nodiscard]] static constexpr Interval of() {
    return {std::numeric_limits<Integer>::min(), std::numeric_limits<Integer>::max()};
  }

  [[nodiscard]] constexpr bool within(Interval other) const { return low >= other.low && high <= other.high; }

  friend bool operator==(const Interval&, const Interval&) = default;
};

inline constexpr Interval any_i32 = Interval::of<std::int32_t>();
/// Also the range of a result that may overflow.
inline constexpr Interval any_i64 = Interval::of<std::int64_t>();
inline constexpr Interval zero_or_one{0, 1};
inline constexpr Interval at_most_one{-1, 1};

/// Nothing for a float.
[[nodiscard]] constexpr std::optional<Interval> range_of(DType type) {
  if (type == DType::boolean) return zero_or_one;
  if (type == DType::u8) return Interval::of<std::uint8_t>();
  if (type == DType::i8) return Interval::of<std::int8_t>();
  if (type == DType::i32) return any_i32;
  if (type == DType::i64) return any_i64;
  return std::nullopt;
}

[[nodiscard]] constexpr Interval either(Interval x, Interval y) {
  return {std::min(x.low, y.low), std::max(x.high, y.high)};
}

[[nodiscard]] constexpr Interval larger_of(Interval x, Interval y) {
  return {std::max(x.low, y.low), std::max(x.high, y.high)};
}

[[nodiscard]] constexpr Interval smaller_of(Interval x, Interval y) {
  return {std::min(x.low, y.low), std::min(x.high, y.high)};
}

/// Of `x symbol y`, where the symbol is `+`, `-` or `*`. Each has its extremes at the ends of its operands.
[[nodiscard]] constexpr Interval combine(Interval x, char symbol, Interval y) {
  Interval result{any_i64.high, any_i64.low};
  for (const std::int64_t left : {x.low, x.high}) {
    for (const std::int64_t right : {y.low, y.high}) {
      std::int64_t end = 0;
      if (symbol == '+' && __builtin_add_overflow(left, right, &end)) return any_i64;
      if (symbol == '-' && __builtin_sub_overflow(left, right, &end)) return any_i64;
      if (symbol == '*' && __builtin_mul_overflow(left, right, &end)) return any_i64;
      result = either(result, {end, end});
    }
  }
  return result;
}

[[nodiscard]] constexpr Interval negated(Interval x) { return combine({0, 0}, '-', x); }

}  // namespace tilewright::detail
