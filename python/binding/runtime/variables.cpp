#include <nanobind/stl/string.h>

#include <vector>

#include <tilewright/program.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "runtime/driver.hpp"
#include "runtime/plain_data.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

nb::bytes bytes_of(nb::handle value) {
  if (const std::optional<nb::bytes> bytes = scalar_bytes(value, "value")) return *bytes;
  if (!is_numpy(value, Library::Kind::numpy)) {
    throw DTypeError(
        mismatch("value", value,
                 "bytes, or a NumPy array or scalar such as np.int32(1), whose type is the variable's"));
  }
  check_plain(value, "value");
  return nb::bytes{value.attr("tobytes")()};
}

/// An array of one item, for a variable to be read into.
nb::object holder_of(nb::handle dtype) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  try {
    if (!dtype.is_none()) return numpy.attr("empty")(1, numpy.attr("dtype")(dtype));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
  }
  throw DTypeError(mismatch("dtype", dtype, "a NumPy type"));
}

/// A launch on torch's tensors goes on torch's current stream, for which the default one need not wait. So if
/// the caller names no stream, that one is waited for here.
Stream stream_for(const Variable& variable, nb::handle stream) {
  const Device device = variable.device();
  const bool is_gpu = device.backend() == Backend::cuda || device.backend() == Backend::hip;
  const nb::handle cuda = PyDict_GetItemString(PyImport_GetModuleDict(), "torch.cuda");
  if (!stream.is_none() || !is_gpu || !cuda.is_valid() || !nb::cast<bool>(cuda.attr("is_initialized")()))
    return to_stream(stream, device);
  const Stream current = to_stream(cuda.attr("current_stream")(device.index()), device);
  const GilRelease released;
  if (device.driver().is_capturing(current)) return current;  // The copy then refuses it.
  if (current.handle != nullptr) device.synchronize(current);
  return {};
}

void write(const Variable& variable, nb::handle value, nb::handle stream) {
  const nb::bytes bytes = bytes_of(value);
  const std::span from{static_cast<const std::byte*>(bytes.data()), bytes.size()};
  const Stream ordered_on = stream_for(variable, stream);
  const GilRelease released;
  variable.write_bytes(from, ordered_on);
}

nb::object read(const Variable& variable, nb::handle dtype, nb::handle stream) {
  const nb::object holder = holder_of(dtype);
  check_plain(holder, "the result");
  const nb::object array = holder.attr("ctypes");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): NumPy gives the address as an integer
  auto* first = reinterpret_cast<std::byte*>(nb::cast<std::uintptr_t>(array.attr("data")));
  const std::span to{first, nb::cast<std::size_t>(holder.attr("nbytes"))};
  const Stream ordered_on = stream_for(variable, stream);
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
