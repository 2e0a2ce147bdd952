#include "arrays/libraries.hpp"

#include <algorithm>
#include <forward_list>

#include "callbacks.hpp"

namespace tilewright::detail {
namespace {

/// Null if the type offers none that this build can read.
const DLPackExchangeAPI* exchange_api(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  const auto* api = reinterpret_cast<const DLPackExchangeAPI*>(header);
  return api != nullptr && api->dltensor_from_py_object_no_sync != nullptr ? api : nullptr;
}

Library describe(nb::handle value, nb::handle adapter) {
  Library library{
      .type = value.type().inc_ref(), .kind = Library::Kind::dlpack, .adapter = adapter.inc_ref()};
  if (adapter.is_none()) return library;
  const nb::object name = adapter.attr("name");
  if (name.equal(nb::str("numpy"))) library.kind = Library::Kind::numpy;
  if (name.equal(nb::str("numpy scalar"))) library.kind = Library::Kind::numpy_scalar;
  library.is_torch = name.equal(nb::str("torch")) || name.equal(nb::str("torch subclass"));
  if (library.is_torch) library.increment_version = nb::getattr(adapter, "increment_version").release();
  if (name.equal(nb::str("torch"))) library.exchange = exchange_api(library.type);
  if (library.exchange != nullptr) library.state = TorchState::find(adapter, value);
  if (library.state != nullptr) library.kind = Library::Kind::torch;
  return library;
}

}  // namespace

const Library* library_of(nb::handle value) {
  // Guarded by the GIL. Types that are no arrays are listed too, with None for an adapter.
  static std::forward_list<Library> known;
  const nb::handle type = value.type();
  auto found = std::ranges::find_if(known, [&](const Library& library) { return library.type.is(type); });
  if (found == known.end()) {
    known.push_front(describe(value, callbacks.library_of(type)));
    found = known.begin();
  }
  return found->adapter.is(Py_None) ? nullptr : &*found;
}

}  // namespace tilewright::detail
