#include "gemm/watched_calls.hpp"

#include "gemm/product_options.hpp"

namespace tilewright::detail {
namespace {

/// The library of a tensor among a call's arguments that torch may be watching.
class WatchedSearch {
 public:
  explicit WatchedSearch(const Keywords& given) {
    for (const Slot slot : all_slots) {
      if (given[slot]) visit_argument(given[slot]);
    }
  }

  [[nodiscard]] const Library* found() const { return found_; }

 private:
  void visit_argument(nb::handle value) {
    if (visit_array(value)) return;
    if (PyDict_Check(value.ptr())) {
      for (const auto [key, item] : nb::borrow<nb::dict>(value)) visit_item(item);
    } else {
      for_one_or_more(value, [&](nb::handle item) { visit_item(item); });
    }
  }

  void visit_item(nb::handle value) {
    if (visit_array(value)) return;
    if (nb::isinstance<MarkedPerGroup>(value)) visit_array(nb::cast<const MarkedPerGroup&>(value).array);
  }

  /// False if `value` is no array.
  bool visit_array(nb::handle value) {
    const Library* library = library_of(value);
    if (library != nullptr && library->may_be_watched(value, !is_thread_checked_)) found_ = library;
    is_thread_checked_ |= library != nullptr && library->is_torch;
    return library != nullptr;
  }

  const Library* found_ = nullptr;
  bool is_thread_checked_ = false;
};

}  // namespace

nb::object run_if_watched(nb::handle self, const Keywords& given) {
  const Library* torch = WatchedSearch{given}.found();
  if (torch == nullptr) return {};
  nb::object result = torch->adapter.attr("run_if_watched")(self, given.function.name, given.as_dict());
  return result.is_none() ? nb::object{} : result;
}

}  // namespace tilewright::detail
