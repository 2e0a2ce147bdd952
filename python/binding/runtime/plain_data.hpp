#pragma once

#include <optional>
#include <string_view>

#include <fmt/format.h>

#include "arrays/libraries.hpp"
#include "binding.hpp"
#include "conversions.hpp"

// NumPy's values and bytes, as the arguments and variables of the user's own kernels take them.

namespace tilewright::detail {

[[nodiscard]] inline bool is_numpy(nb::handle value, Library::Kind kind) {
  const Library* library = library_of(value);
  return library != nullptr && library->kind == kind;
}

/// Throws DTypeError unless a kernel could read the bytes of this NumPy array or scalar.
inline void check_plain(nb::handle array, std::string_view name) {
  const nb::object dtype = array.attr("dtype");
  if (!nb::cast<bool>(dtype.attr("hasobject")) && nb::cast<bool>(dtype.attr("isnative"))) return;
  throw DTypeError(fmt::format("{} has dtype {}; expected plain data in the machine's byte order", name,
                               nb::str(dtype).c_str()));
}

/// The bytes of a NumPy scalar, of `bytes` or of a `bytearray`. Nothing for any other value.
[[nodiscard]] inline std::optional<nb::bytes> scalar_bytes(nb::handle value, std::string_view name) {
  if (is_numpy(value, Library::Kind::numpy_scalar)) {
    check_plain(value, name);
    return nb::bytes{value.attr("tobytes")()};
  }
  if (!PyBytes_Check(value.ptr()) && !PyByteArray_Check(value.ptr())) return std::nullopt;
  return nb::bytes{value};
}

}  // namespace tilewright::detail
