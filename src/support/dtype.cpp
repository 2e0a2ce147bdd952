#include <tilewright/dtype.hpp>

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <tilewright/errors.hpp>

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 11> names{"f64", "f32", "f16",     "bf16", "e4m3", "e5m2",
                                                 "i8",  "i32", "boolean", "i64",  "u8"};

}  // namespace

std::string_view to_string(DType type) noexcept { return names[static_cast<std::size_t>(type)]; }

DType parse_dtype(std::string_view name) {
  if (name == "bool") return DType::boolean;
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw DTypeError(fmt::format("'{}' is not a type; expected one of {}", name, fmt::join(names, ", ")));
  }
  return static_cast<DType>(found - names.begin());
}

}  // namespace tilewright
