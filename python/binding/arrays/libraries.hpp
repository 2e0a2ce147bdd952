#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "arrays/torch_state.hpp"
#include "binding.hpp"

namespace tilewright::detail {

/// How arrays of one Python type are read.
struct Library {
  enum class Kind : std::uint8_t { numpy, numpy_scalar, torch, dlpack };

  nb::handle type;
  Kind kind;
  /// A `tilewright._arrays.Library`, for what a repeated call with `out` does not need.
  nb::handle adapter;
  /// Also for subclasses of torch's tensor that are read in another way, or not at all.
  bool is_torch = false;
  nb::handle increment_version{};  ///< If `is_torch`.
  // For Kind::torch.
  const DLPackExchangeAPI* exchange = nullptr;
  const TorchState* state = nullptr;

  /// False if neither autograd nor, with `check_thread`, anything else in torch needs to see a use of
  /// `array`.
  [[nodiscard]] bool may_be_watched(nb::handle array, bool check_thread = true) const {
    if (state == nullptr) return is_torch;
    return state->needs_gradient(array) || (check_thread && state->is_thread_watched());
  }
};

/// Null if `value` is not an array.
[[nodiscard]] const Library* library_of(nb::handle value);

}  // namespace tilewright::detail
