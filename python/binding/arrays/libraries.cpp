#include "arrays/libraries.hpp"

#include <deque>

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

Library describe(nb::handle type, nb::handle adapter) {
  Library library{.type = type.inc_ref(), .kind = Library::Kind::dlpack, .adapter = adapter.inc_ref()};
  const nb::object name = adapter.attr("name");
  if (name.equal(nb::str("numpy"))) library.kind = Library::Kind::numpy;
  if (name.equal(nb::str("numpy scalar"))) library.kind = Library::Kind::numpy_scalar;
  if (name.equal(nb::str("torch"))) library.exchange = exchange_api(type);
  if (library.exchange != nullptr) {
    library.kind = Library::Kind::torch;
    library.is_neg = nb::getattr(type, "is_neg").release();
    library.increment_version = nb::getattr(adapter, "increment_version").release();
  }
  return library;
}

}  // namespace

const Library* library_of(nb::handle value) {
  static std::deque<Library> known;  // Guarded by the GIL.
  const nb::handle type = value.type();
  for (const Library& library : known) {
    if (library.type.is(type)) return &library;
  }
  const nb::object adapter = python_function("tilewright._arrays", "library_of")(type);
  return adapter.is_none() ? nullptr : &known.emplace_back(describe(type, adapter));
}

}  // namespace tilewright::detail
