#include <nanobind/stl/string.h>

#include <vector>

#include <tilewright/program.hpp>

#include "binding.hpp"
#include "conversions.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

void write(const Variable& variable, nb::handle value, nb::handle stream) {
  const nb::bytes bytes{python_function("tilewright._variables", "bytes_of")(value)};
  const std::span from{static_cast<const std::byte*>(bytes.data()), bytes.size()};
  const Stream ordered_on = to_stream(stream, variable.device());
  const GilRelease released;
  variable.write_bytes(from, ordered_on);
}

nb::object read(const Variable& variable, nb::handle dtype, nb::handle stream) {
  const nb::object holder = python_function("tilewright._variables", "holder_of")(dtype);
  const nb::object array = holder.attr("ctypes");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): NumPy gives the address as an integer
  auto* first = reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(array.attr("data")));
  const std::span to{first, nb::cast<std::size_t>(holder.attr("nbytes"))};
  const Stream ordered_on = to_stream(stream, variable.device());
  {
    const GilRelease released;
    variable.read_bytes(to, ordered_on);
  }
  return holder[nb::int_(0)];
}

Variable shared_variable(nb::handle common_key, nb::handle name, nb::handle device) {
  const std::string_view key = to_text(common_key, "common_key");
  const std::string_view text = to_text(name, "name");
  const Device named = to_device(device);
  const GilRelease released;
  return variable(key, text, named);
}

}  // namespace

void bind_variables(nb::module_& module) {
  nb::class_<Variable>(module, "Variable", "A global variable of a program, on one device.")
      .def_prop_ro("name", &Variable::name)
      .def_prop_ro("nbytes", &Variable::bytes)
      .def_prop_ro("device", &Variable::device)
      .def("write", write, "value"_a.none(), "stream"_a = nb::none(),
           "Sets it to a NumPy scalar or array, or to bytes, of exactly its size.")
      .def("read", read, "dtype"_a.none(), "stream"_a = nb::none(),
           "Its value as a NumPy type of exactly its size; for an array, one such as `(np.float32, 4)`.")
      .def("__repr__", [](const Variable& self) { return "<Variable " + self.name() + ">"; });
  module.def("variable", shared_variable, "common_key"_a.none(), "name"_a.none(), "device"_a.none(),
             "The variable that the builds of one source share, or that only one of them has.");
}

}  // namespace tilewright::detail
