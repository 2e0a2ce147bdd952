#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "binding.hpp"
#include "gemm/spec/bound_call.hpp"

namespace tilewright::detail {

/// The parameters of products that are neither slots nor flags.
enum class Extra : std::uint8_t { stride, padding, dilation, device, stream, target };

/// The number of a parameter. Slots come first, then extras, then flags.
struct Parameter {
  static constexpr std::size_t first_flag = slot_rules.size() + static_cast<std::size_t>(Extra::target) + 1;
  static constexpr std::size_t limit = first_flag + 16;

  // NOLINTBEGIN(*-explicit-*): callers write `given[Slot::a]`
  constexpr Parameter(Slot slot) : number(static_cast<std::size_t>(slot)) {}
  constexpr Parameter(Extra extra) : number(slot_rules.size() + static_cast<std::size_t>(extra)) {}
  // NOLINTEND(*-explicit-*)
  constexpr explicit Parameter(std::size_t number) : number(number) {}

  friend bool operator==(Parameter, Parameter) = default;

  std::size_t number;
};

/// A Python function that takes a product. Its parameters follow from the tables of slots and flags.
class ProductFunction {
 public:
  enum class Job : std::uint8_t { run, plan, call_plan };

  ProductFunction(const char* name, Job job, RowSource a_rows, Ragged ragged, const char* summary);

  /// What this function calls `a` or `b`.
  [[nodiscard]] const char* name_of(Slot operand) const { return operand_name(operand, a_rows, ragged); }

  const char* name;
  RowSource a_rows;
  Ragged ragged;
  std::string doc;  ///< With the signature, as `inspect` reads it.

 private:
  friend class Keywords;

  void add(Parameter parameter, const char* spelling, const char* usual);

  std::vector<std::pair<nb::handle, Parameter>> parameters_;  // By their interned names.
  Py_ssize_t required_ = 0;
  Py_ssize_t positional_ = 0;
};

/// The arguments of one call, by parameter. nanobind's dispatcher takes time for every parameter; this takes
/// it only for those that are passed.
class Keywords {
 public:
  /// From a METH_FASTCALL call.
  Keywords(const ProductFunction& function, PyObject* const* values, Py_ssize_t positional, PyObject* names);

  /// Null if it was left out, or is optional and was None.
  [[nodiscard]] nb::handle operator[](Parameter parameter) const { return values_[parameter.number]; }
  /// Those that were passed, by name.
  [[nodiscard]] nb::dict as_dict() const;

  const ProductFunction& function;

 private:
  std::array<nb::handle, Parameter::limit> values_{};
};

/// Makes a function of the module, or a method of the class. `Body` gets the module, or the instance.
template <nb::object (*Body)(nb::handle self, const Keywords& given), RowSource Rows, Ragged Cut>
void define(nb::handle owner, const char* name, ProductFunction::Job job, const char* summary) {
  static const ProductFunction& function = *new ProductFunction{name, job, Rows, Cut, summary};
  using Fast = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);
  const Fast entry = [](PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* names) {
    try {
      return Body(self, {function, values, count, names}).release().ptr();
    } catch (...) {
      raise_in_python();
      return static_cast<PyObject*>(nullptr);
    }
  };
  using Erased = void (*)();
  static std::array definitions{
      PyMethodDef{function.name, reinterpret_cast<PyCFunction>(reinterpret_cast<Erased>(entry)),
                  METH_FASTCALL | METH_KEYWORDS, function.doc.c_str()},
      PyMethodDef{}};
  if (owner.is_type()) {
    owner.attr(function.name) =
        checked(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(owner.ptr()), definitions.data()));
  } else if (PyModule_AddFunctions(owner.ptr(), definitions.data()) != 0) {
    throw nb::python_error();
  }
}

}  // namespace tilewright::detail
