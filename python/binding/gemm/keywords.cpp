#include "gemm/keywords.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace tilewright::detail {
namespace {

template <class... Values>
[[noreturn]] void refuse(const char* format, Values... values) {
  PyErr_Format(PyExc_TypeError, format, values...);
  throw nb::python_error();
}

}  // namespace

ProductFunction::ProductFunction(const char* name, Job job, RowSource a_rows, Ragged ragged,
                                 const char* summary)
    : name(name),
      a_rows(a_rows),
      ragged(ragged),
      doc(fmt::format("{}({}", name, job == Job::call_plan ? "$self, /, " : "")) {
  const auto add_slot = [&](Slot slot) { add(slot, rule_of(slot).name, "None"); };
  add(Slot::a, name_of(Slot::a), nullptr);
  add(Slot::b, name_of(Slot::b), nullptr);
  if (ragged != Ragged::none) add(Slot::offsets, "offsets", nullptr);
  required_ = std::ssize(parameters_);
  if (job == Job::call_plan) {
    for (const Slot slot : {Slot::c, Slot::args, Slot::out}) add_slot(slot);
    add(Extra::stream, "stream", "None");
  } else if (a_rows == RowSource::im2col) {
    add(Extra::stride, "stride", "1");
    add(Extra::padding, "padding", "0");
    add(Extra::dilation, "dilation", "1");
  }
  positional_ = std::ssize(parameters_);
  doc += "*, ";

  const GemmOptions options;
  for_each_slot_field(options, [&](Slot slot, const auto& /*field*/) { add_slot(slot); });
  add_slot(Slot::out);
  add(Extra::stream, "stream", "None");
  if (job != Job::call_plan) {
    add(Slot::alpha, "alpha", "1");
    add_slot(Slot::beta);
    add(Extra::device, "device", "None");
    std::size_t number = Parameter::first_flag;
    for_each_flag(options, [&]<class Flag>(const char* flag, const Flag& /*value*/) {
      add(Parameter{number++}, flag, std::is_same_v<Flag, bool> ? "False" : "None");
    });
  }
  if (job == Job::plan) add(Extra::target, "target", "None");
  doc.resize(doc.size() - 2);
  doc += fmt::format(")\n--\n\n{}", summary);
}

void ProductFunction::add(Parameter parameter, const char* spelling, const char* usual) {
  if (parameter.number >= Parameter::limit)
    throw std::logic_error("there are more flags than Parameter::limit");
  if (std::ranges::any_of(parameters_, [&](const auto& each) { return each.second == parameter; })) return;
  parameters_.emplace_back(interned(spelling), parameter);
  doc += usual != nullptr ? fmt::format("{}={}, ", spelling, usual) : fmt::format("{}, ", spelling);
}

Keywords::Keywords(const ProductFunction& function, PyObject* const* values, Py_ssize_t positional,
                   PyObject* names)
    : function(function) {
  const auto& known = function.parameters_;
  if (positional > function.positional_) {
    refuse("%s() takes %zd positional arguments but %zd were given", function.name, function.positional_,
           positional);
  }
  const auto set = [&](Py_ssize_t index, nb::handle value) {
    if (index < function.required_ || !value.is_none()) values_[known[index].second.number] = value;
  };
  for (Py_ssize_t index = 0; index < positional; ++index) set(index, values[index]);
  const Py_ssize_t named = names == nullptr ? 0 : PyTuple_Size(names);
  for (Py_ssize_t each = 0; each < named; ++each) {
    const nb::handle name = PyTuple_GetItem(names, each);
    auto found = std::ranges::find_if(known, [&](const auto& one) { return one.first.is(name); });
    // A name that is not written in the caller's source need not be interned.
    if (found == known.end())
      found = std::ranges::find_if(known, [&](const auto& one) { return one.first.equal(name); });
    if (found == known.end()) refuse("%s() got an unexpected keyword argument %R", function.name, name.ptr());
    if (found - known.begin() < positional)
      refuse("%s() got multiple values for argument %R", function.name, name.ptr());
    set(found - known.begin(), values[positional + each]);
  }
  for (Py_ssize_t index = positional; index < function.required_; ++index) {
    if (!(*this)[known[index].second])
      refuse("%s() missing required argument %R", function.name, known[index].first.ptr());
  }
}

nb::dict Keywords::as_dict() const {
  nb::dict passed;
  for (const auto& [name, parameter] : function.parameters_) {
    if ((*this)[parameter]) passed[name] = (*this)[parameter];
  }
  return passed;
}

}  // namespace tilewright::detail
