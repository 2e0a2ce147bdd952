// Between the keywords of a product or a plan and the library's options.
#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include <tilewright/conv.hpp>

#include "arrays/arrays.hpp"
#include "conversions.hpp"
#include "gemm/keywords.hpp"

namespace tilewright::detail {

/// What `per_group` returns.
struct MarkedPerGroup {
  nb::object array;
};

/// Applies `read` to one array, or to each of a tuple.
template <class Read>
auto read_arrays(nb::handle value, const char* name, CallArrays& arrays, const Read& read) {
  using Array = std::invoke_result_t<Read, nb::handle, std::string_view>;
  if (!is_sequence(value)) return OneOrMore<Array>{read(value, name)};
  if (nb::len(value) == 0) throw ShapeError(mismatch(name, value, "an array, or a tuple of arrays"));
  std::vector<Array> several;
  for (const nb::handle item : value) {
    arrays.keep(item);
    several.push_back(read(item, name + ("[" + std::to_string(several.size()) + "]")));
  }
  return OneOrMore<Array>{std::move(several)};
}

template <class Read>
void read_slot(nb::handle given, const char* name, CallArrays& /*arrays*/, const Read& read,
               std::optional<Value>& field) {
  field = read(given, name);
}

template <class Read>
void read_slot(nb::handle given, const char* name, CallArrays& arrays, const Read& read,
               std::vector<Value>& field) {
  const OneOrMore<Value> values = read_arrays(given, name, arrays, read);
  field.assign(values.all().begin(), values.all().end());
}

template <class Read>
void read_slot(nb::handle given, const char* name, CallArrays& arrays, const Read& read,
               std::vector<Argument>& field) {
  if (!PyDict_Check(given.ptr())) throw EpilogueError(mismatch(name, given, "a dict of numbers and arrays"));
  field.reserve(nb::len(given));
  for (const auto [key, value] : nb::borrow<nb::dict>(given)) {
    arrays.keep(value);
    const std::string_view text = to_text<EpilogueError>(key, "a key of args");
    field.push_back(
        {std::string{text}, read(value, std::string{name}.append("['").append(text).append("']"))});
  }
}

/// Fills the slots of GemmOptions or CallOptions. `read_array` gives a TensorView or a Spec.
template <class Options, class ReadArray>
void read_slots(const Keywords& given, CallArrays& arrays, const ReadArray& read_array, Options& options) {
  const auto read = [&](nb::handle value, std::string_view name) -> Value {
    if (nb::isinstance<MarkedPerGroup>(value))
      return per_group(read_array(nb::cast<const MarkedPerGroup&>(value).array, name));
    if constexpr (std::is_same_v<std::invoke_result_t<ReadArray, nb::handle, std::string_view>, Spec>) {
      const std::optional<Value> number = as_number(value, name);
      return number ? *number : read_array(value, name);
    } else {
      return arrays.value(value, name);
    }
  };
  for_each_slot_field(options, [&](Slot slot, auto& field) {
    if (given[slot]) read_slot(given[slot], rule_of(slot).name, arrays, read, field);
  });
}

/// What only GemmOptions has: the flags, `alpha`, `beta`, the device and the target.
void read_flags(const Keywords& given, std::size_t weights, GemmOptions& options);

/// Nothing unless the function is a convolution. `filter` is the shape of the weights.
[[nodiscard]] std::optional<Window> read_window(const Keywords& given, const Dims& filter);

/// The inverse of all these: the keywords of a call, with a Spec for each array. `b` and `out` are lists.
[[nodiscard]] nb::dict keywords_of(const GemmSpec& spec);

}  // namespace tilewright::detail
