#include "conversions.hpp"

#include <nanobind/stl/filesystem.h>

#include <tilewright/queues.hpp>

#include "target/row.hpp"

namespace tilewright::detail {

std::string mismatch(std::string_view name, nb::handle value, std::string_view expected) {
  const nb::str description{callbacks.describe(value)};
  return std::string{name}.append(" is ").append(description.c_str()).append("; expected ").append(expected);
}

bool to_flag(nb::handle value, std::string_view name) {
  if (PyBool_Check(value.ptr())) return value.is(Py_True);
  for (const int flag : {0, 1}) {
    const int equal = PyObject_RichCompareBool(value.ptr(), nb::int_(flag).ptr(), Py_EQ);
    if (equal == 1) return flag == 1;
    PyErr_Clear();
  }
  throw OptionError(mismatch(name, value, "True or False"));
}

std::filesystem::path to_path(nb::handle value, std::string_view name) {
  std::filesystem::path path;
  if (!nb::try_cast(value, path)) throw OptionError(mismatch(name, value, "a path"));
  return path;
}

std::uint64_t to_size(nb::handle value, std::string_view name) {
  return PyUnicode_Check(value.ptr()) ? parse_size(to_text(value, name))
                                      : to_integer<std::uint64_t>(value, name);
}

Dims to_dims(nb::handle value, std::string_view name) {
  if (!is_sequence(value)) throw ShapeError(mismatch(name, value, "a tuple of integers"));
  Dims dims;
  const std::string item_name = "an item of " + std::string{name};
  for (const nb::handle item : value) dims.push_back(to_integer<std::int64_t, ShapeError>(item, item_name));
  return dims;
}

std::optional<DType> find_dtype(nb::handle value) {
  static const nb::handle known = nb::dict().release();
  if (PyObject* code = PyDict_GetItemWithError(known.ptr(), value.ptr())) {
    return static_cast<DType>(PyLong_AsLong(code));
  }
  PyErr_Clear();
  const nb::object spelling = callbacks.dtype_name(value);
  if (spelling.is_none()) return std::nullopt;
  const DType dtype = parse_dtype(nb::str(spelling).c_str());
  known[value] = static_cast<int>(dtype);
  return dtype;
}

DType to_dtype(nb::handle value, std::string_view name) {
  if (const std::optional<DType> dtype = find_dtype(value)) return *dtype;
  throw DTypeError(mismatch(name, value, any_dtype));
}

Device to_device(nb::handle value) {
  if (nb::isinstance<Device>(value)) return nb::cast<Device>(value);
  if (PyUnicode_Check(value.ptr())) {
    const std::string_view name = to_text<DeviceError>(value, "device");
    const GilRelease released;  // The first use of a name may build its back end.
    return Device{name};
  }
  if (const std::optional<Queue> queue = find_queue_of_device(value)) return queue->device;
  if (value.type().attr("__module__").equal(nb::str("torch")))
    return to_device(callbacks.torch_device_name(value));
  throw DeviceError(
      mismatch("device", value, R"(a Device, a SYCL queue, or a name such as "cpu" or "cuda:0")"));
}

Target to_target(nb::handle value) {
  if (nb::isinstance<Target>(value)) return nb::cast<Target>(value);
  return Target{to_text<TargetError>(value, "target", R"(a Target or a name such as "sm_90a")")};
}

std::vector<std::string> to_compiler_options(nb::handle value) {
  if (!is_sequence(value)) throw OptionError(mismatch("options", value, "a list of strings"));
  std::vector<std::string> options;
  for (const nb::handle option : value) options.emplace_back(to_text(option, "an item of options"));
  return options;
}

std::vector<std::filesystem::path> to_include_dirs(nb::handle value) {
  std::vector<std::filesystem::path> folders;
  for_one_or_more(value,
                  [&](nb::handle folder) { folders.push_back(to_path(folder, "an item of include_dirs")); });
  return folders;
}

Config to_config(nb::handle value) {
  if (!PyDict_Check(value.ptr())) throw OptionError(mismatch("config", value, "a dict of integers"));
  Config config;
  for (const auto [key, number] : nb::borrow<nb::dict>(value)) {
    const std::string name{to_text(key, "a key of config")};
    config[name] = to_integer<int>(number, "config['" + name + "']");
  }
  return config;
}

Stream to_stream(nb::handle value) {
  nb::object address = nb::borrow(value);
  if (!PyLong_CheckExact(value.ptr())) address = callbacks.stream_handle(value);
  std::uintptr_t handle = 0;
  if (!nb::try_cast(address, handle)) {
    throw DeviceError(mismatch("stream", value,
                               "a torch or CuPy stream, a dpctl queue, or a stream's handle as an integer"));
  }
  return reinterpret_cast<void*>(handle);
}

std::optional<Queue> find_queue(nb::handle value) {
  if (PyLong_CheckExact(value.ptr())) return std::nullopt;
  const nb::object address = callbacks.queue_address(value);
  if (address.is_none()) return std::nullopt;
  const Stream stream{reinterpret_cast<void*>(nb::cast<std::uintptr_t>(address))};
  const Device device = [&] {
    const GilRelease released;  // The first call may build the back end.
    return device_of_queue(stream);
  }();
  return Queue{nb::borrow(value), stream, device};
}

std::optional<Queue> find_queue_of_device(nb::handle value) {
  if (PyUnicode_Check(value.ptr()) || nb::isinstance<Device>(value)) return std::nullopt;
  return find_queue(callbacks.usual_queue(value));
}

void check_stream(Stream stream, bool is_queue, const Target& target) {
  if (stream.handle == nullptr || is_queue == (target.row().format == BinaryFormat::spirv)) return;
  if (is_queue)
    throw DeviceError("stream is a SYCL queue, but the device is " + target.arch() +
                      "; expected a SYCL device");
  throw DeviceError("a stream was given for a SYCL device; expected a dpctl queue or a torch XPU stream");
}

Stream to_stream(nb::handle value, Device device) {
  if (value.is_none()) return {};
  const std::optional<Queue> queue = find_queue(value);
  const Stream stream = queue ? queue->stream : to_stream(value);
  check_stream(stream, queue.has_value(), device.target());
  return stream;
}

nb::object to_python(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::object to_python(const Dims& dims) {
  nb::object tuple = checked(PyTuple_New(dims.size()));
  for (int axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SetItem(tuple.ptr(), axis, nb::int_(dims[axis]).release().ptr());
  }
  return tuple;
}

}  // namespace tilewright::detail
