// From the keywords of a product or a plan to the library's options.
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

/// What GemmOptions and CallOptions share. `read_array` gives a TensorView or a Spec.
template <class Options, class ReadArray>
void read_operands(const Keywords& given, CallArrays& arrays, const ReadArray& read_array, Options& options) {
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
  if (const nb::handle c = given[Keyword::c]) options.c = read(c, "c");
  if (const nb::handle scale = given[Keyword::scale_a]) options.scale_a = read(scale, "scale_a");
  if (const nb::handle scales = given[Keyword::scale_b]) {
    const OneOrMore<Value> values = read_arrays(scales, "scale_b", arrays, read);
    options.scale_b.assign(values.all().begin(), values.all().end());
  }
  if (const nb::handle args = given[Keyword::args]) {
    if (!PyDict_Check(args.ptr()))
      throw EpilogueError(mismatch("args", args, "a dict of numbers and arrays"));
    options.args.reserve(nb::len(args));
    for (const auto [key, value] : nb::borrow<nb::dict>(args)) {
      arrays.keep(value);
      const std::string name{to_text<EpilogueError>(key, "a key of args")};
      options.args.push_back({name, read(value, "args['" + name + "']")});
    }
  }
}

/// The options that shape the kernel.
void read_choices(const Keywords& given, std::size_t weights, GemmOptions& options);

/// `filter` is the shape of the weights.
[[nodiscard]] Window read_window(const Keywords& given, const Dims& filter);

}  // namespace tilewright::detail
