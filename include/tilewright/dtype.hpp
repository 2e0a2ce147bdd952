#pragma once

#include <cstdint>
#include <string_view>

namespace tilewright {

/// Element types. Those from `i32` on are for an epilogue's arrays and outputs; `boolean` is one byte.
enum class DType : std::uint8_t { f64, f32, f16, bf16, e4m3, e5m2, i8, i32, boolean, i64, u8 };

[[nodiscard]] constexpr int size_of(DType type) noexcept {
  switch (type) {
    case DType::f64:
    case DType::i64:
      return 8;
    case DType::f32:
    case DType::i32:
      return 4;
    case DType::f16:
    case DType::bf16:
      return 2;
    default:
      return 1;
  }
}

[[nodiscard]] constexpr bool is_float(DType type) noexcept { return type <= DType::e5m2; }
[[nodiscard]] constexpr bool is_float8(DType type) noexcept {
  return type == DType::e4m3 || type == DType::e5m2;
}

/// The enumerator's name, which is also the type's name in kernel source.
[[nodiscard]] std::string_view to_string(DType type) noexcept;

/// The inverse of `to_string`; also takes "bool". Throws DTypeError.
[[nodiscard]] DType parse_dtype(std::string_view name);

}  // namespace tilewright
