#pragma once

#include <array>
#include <cstddef>

#include "binding.hpp"

namespace tilewright::detail {

/// The parameters of products and their plans.
enum class Keyword : std::uint8_t {
  a,
  b,
  offsets,
  stride,
  padding,
  dilation,
  out,
  epilogue,
  args,
  c,
  alpha,
  beta,
  scale_a,
  scale_b,
  out_dtype,
  device,
  stream,
  tf32,
  batch_invariant,
  tune,
  family,
  config,
  language,
  target,
};

enum class ProductKind : std::uint8_t { gemm, grouped, conv2d };

/// Which keywords a function takes. The operands and the window may also be passed by position.
struct Signature {
  const char* function;
  ProductKind kind;
  bool plans;
};

/// The arguments of one call, sorted by keyword. nanobind's dispatcher takes time for every parameter; this
/// takes it only for those that are passed.
class Keywords {
 public:
  static constexpr std::size_t count = static_cast<std::size_t>(Keyword::target) + 1;

  Keywords() = default;
  /// From a METH_FASTCALL call.
  Keywords(const Signature& signature, PyObject* const* values, Py_ssize_t positional, PyObject* names);

  /// Null if it was left out, or is an option and was None.
  [[nodiscard]] nb::handle operator[](Keyword keyword) const {
    const nb::handle value = values_[static_cast<std::size_t>(keyword)];
    return keyword > Keyword::offsets && value.is_none() ? nb::handle{} : value;
  }

  void set(Keyword keyword, nb::handle value) { values_[static_cast<std::size_t>(keyword)] = value; }

 private:
  std::array<nb::handle, count> values_{};
};

/// What the functions of that kind call `a` or `b`.
[[nodiscard]] const char* spelling(Keyword keyword, ProductKind kind);

}  // namespace tilewright::detail
