#pragma once

#include <cstdint>

#include "binding.hpp"

namespace tilewright::detail {

/// The flags of torch's tensors and threads that DLPack does not show. They are read through the functions
/// that torch exports for C++ extensions: through Python, they would take a third of a call's host time.
class TorchState {
 public:
  /// Null if this torch exports other functions, or lays `tensor` out in another way. Python then does the
  /// work.
  [[nodiscard]] static const TorchState* find(nb::handle adapter, nb::handle tensor);

  /// Whether torch would negate or conjugate what it reads from the tensor's memory.
  [[nodiscard]] bool is_lazy(nb::handle tensor) const {
    return is_neg_(payload(tensor)) || is_conj_(payload(tensor));
  }
  [[nodiscard]] bool needs_gradient(nb::handle tensor) const {
    return requires_grad_(*payload(tensor)) && is_grad_enabled_();
  }
  /// Whether this thread is under a tracer, a dispatch mode or a transform, or forward mode is on.
  [[nodiscard]] bool is_thread_watched() const;

 private:
  /// The `at::Tensor` that follows a Python tensor's header. It is one pointer, to a `c10::TensorImpl`.
  static const void* const* payload(nb::handle tensor) {
    return reinterpret_cast<const void* const*>(tensor.ptr() + 1);
  }

  void* library_ = nullptr;
  bool (*is_neg_)(const void* tensor) = nullptr;
  bool (*is_conj_)(const void* tensor) = nullptr;
  bool (*requires_grad_)(const void* tensor_impl) = nullptr;
  bool (*is_grad_enabled_)() = nullptr;
  std::uint64_t inference_keys_ = 0;
  nb::handle forward_ad_globals_;
};

}  // namespace tilewright::detail
