#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "binding.hpp"

namespace tilewright::detail {

/// How arrays of one Python type are read.
struct Library {
  enum class Kind : std::uint8_t { numpy, numpy_scalar, torch, dlpack };

  nb::handle type;
  Kind kind;
  /// A `tilewright._arrays.Library`, for what a warm call with `out` does not need.
  nb::handle adapter;
  // For Kind::torch.
  const DLPackExchangeAPI* exchange = nullptr;
  nb::handle is_neg{};
  nb::handle increment_version{};
};

/// Null if `value` is not an array.
[[nodiscard]] const Library* library_of(nb::handle value);

}  // namespace tilewright::detail
