#include "arrays/torch_state.hpp"

#include <dlfcn.h>

namespace tilewright::detail {
namespace {

/// A thread-local variable. Its first word has a bit for each dispatch key that differs from the default.
constexpr const char* thread_keys_symbol = "_ZN3c104impl26raw_local_dispatch_key_setE";

template <class Function>
bool load(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  return function != nullptr;
}

}  // namespace

const TorchState* TorchState::find(nb::handle adapter, nb::handle tensor) {
  static TorchState known;  // Guarded by the GIL.
  if (known.library_ != nullptr) return &known;

  const nb::tuple facts{adapter.attr("internals")(tensor)};
  TorchState state;
  state.library_ = dlopen(nb::bytes{facts[0]}.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  state.inference_keys_ = nb::cast<std::uint64_t>(facts[1]);
  state.forward_ad_globals_ = nb::object{facts[2]}.release();
  const bool is_known =
      state.library_ != nullptr && dlsym(state.library_, thread_keys_symbol) != nullptr &&
      reinterpret_cast<std::uintptr_t>(*payload(tensor)) == nb::cast<std::uintptr_t>(facts[3]) &&
      load(state.library_, "_ZN2at6native6is_negERKNS_6TensorE", state.is_neg_) &&
      load(state.library_, "_ZN2at6native7is_conjERKNS_6TensorE", state.is_conj_) &&
      load(state.library_, "_ZNK3c1010TensorImpl13requires_gradEv", state.requires_grad_) &&
      load(state.library_, "_ZN3c108GradMode10is_enabledEv", state.is_grad_enabled_);
  return is_known ? &(known = state) : nullptr;
}

bool TorchState::is_thread_watched() const {
  thread_local const std::uint64_t* keys = nullptr;
  if (keys == nullptr) keys = static_cast<const std::uint64_t*>(dlsym(library_, thread_keys_symbol));
  if ((*keys & ~inference_keys_) != 0) return true;

  static const nb::handle current_level = interned("_current_level");
  PyObject* level = PyDict_GetItem(forward_ad_globals_.ptr(), current_level.ptr());
  return level == nullptr || PyLong_AsLong(level) >= 0;
}

}  // namespace tilewright::detail
