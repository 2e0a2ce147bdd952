#include "gemm/keywords.hpp"

#include <algorithm>
#include <span>

namespace tilewright::detail {
namespace {

constexpr std::array<const char*, Keywords::count> spellings{
    "a",      "b",    "offsets",         "stride", "padding", "dilation", "out",       "epilogue",
    "args",   "c",    "alpha",           "beta",   "scale_a", "scale_b",  "out_dtype", "device",
    "stream", "tf32", "batch_invariant", "tune",   "family",  "config",   "language",  "target"};

constexpr std::array kinds{ProductKind::gemm, ProductKind::grouped, ProductKind::conv2d};

std::span<const Keyword> positional_keywords(ProductKind kind) {
  static constexpr std::array grouped{Keyword::a, Keyword::b, Keyword::offsets};
  static constexpr std::array conv2d{Keyword::a, Keyword::b, Keyword::stride, Keyword::padding,
                                     Keyword::dilation};
  if (kind == ProductKind::conv2d) return conv2d;
  return std::span{grouped}.first(kind == ProductKind::grouped ? 3 : 2);
}

/// The keyword's position, or `Keywords::count`.
std::size_t find_keyword(nb::handle name, ProductKind kind) {
  static const auto by_kind = [] {
    std::array<std::array<nb::handle, Keywords::count>, kinds.size()> names;
    for (const ProductKind each : kinds) {
      for (std::size_t index = 0; index < Keywords::count; ++index)
        names[static_cast<std::size_t>(each)][index] = interned(spelling(static_cast<Keyword>(index), each));
    }
    return names;
  }();
  const auto& known = by_kind[static_cast<std::size_t>(kind)];
  const auto* found = std::ranges::find_if(known, [&](nb::handle each) { return each.is(name); });
  // Names that are not written in the caller's source need not be interned.
  if (found == known.end())
    found = std::ranges::find_if(known, [&](nb::handle each) { return each.equal(name); });
  return found - known.begin();
}

bool takes(const Signature& signature, Keyword keyword) {
  if (keyword >= Keyword::out)
    return keyword < Keyword::target || (keyword == Keyword::target && signature.plans);
  return std::ranges::count(positional_keywords(signature.kind), keyword) > 0;
}

template <class... Values>
[[noreturn]] void refuse(const char* format, Values... values) {
  PyErr_Format(PyExc_TypeError, format, values...);
  throw nb::python_error();
}

}  // namespace

const char* spelling(Keyword keyword, ProductKind kind) {
  if (keyword == Keyword::a && kind == ProductKind::conv2d) return "x";
  if (keyword == Keyword::b && kind != ProductKind::gemm)
    return kind == ProductKind::conv2d ? "w" : "weights";
  return spellings[static_cast<std::size_t>(keyword)];
}

Keywords::Keywords(const Signature& signature, PyObject* const* values, Py_ssize_t positional,
                   PyObject* names) {
  const char* const function = signature.function;
  const std::span in_order = positional_keywords(signature.kind);
  if (positional > std::ssize(in_order))
    refuse("%s() takes %zd positional arguments but %zd were given", function, std::ssize(in_order),
           positional);
  for (Py_ssize_t i = 0; i < positional; ++i) set(in_order[i], values[i]);
  const Py_ssize_t named = names == nullptr ? 0 : PyTuple_Size(names);
  for (Py_ssize_t i = 0; i < named; ++i) {
    PyObject* name = PyTuple_GetItem(names, i);
    const std::size_t position = find_keyword(name, signature.kind);
    if (!takes(signature, static_cast<Keyword>(position)))
      refuse("%s() got an unexpected keyword argument %R", function, name);
    if (values_[position].is_valid()) refuse("%s() got multiple values for argument %R", function, name);
    values_[position] = values[positional + i];
  }
  for (const Keyword keyword : in_order) {
    if (keyword <= Keyword::offsets && !(*this)[keyword])
      refuse("%s() missing required argument '%s'", function, spelling(keyword, signature.kind));
  }
}

}  // namespace tilewright::detail
