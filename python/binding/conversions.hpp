#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/errors.hpp>
#include <tilewright/gemm.hpp>
#include <tilewright/settings.hpp>

#include "binding.hpp"
#include "callbacks.hpp"

// From Python's values to the library's. Each takes the argument's name, for the error it throws.

namespace tilewright::detail {

constexpr std::string_view any_dtype = "one of f64, f32, f16, bf16, e4m3, e5m2, i8, u8, i32, i64 and bool";

/// "`name` is <the value>; expected `expected`".
[[nodiscard]] std::string mismatch(std::string_view name, nb::handle value, std::string_view expected);

[[nodiscard]] inline bool is_sequence(nb::handle value) {
  return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
}

/// Calls `visit` with each item of a tuple or list; with any other value, once.
template <class Visit>
void for_one_or_more(nb::handle value, const Visit& visit) {
  if (!is_sequence(value)) return visit(value);
  for (const nb::handle item : value) visit(item);
}

/// Valid while `value` lives.
template <class Fault = OptionError>
[[nodiscard]] std::string_view to_text(nb::handle value, std::string_view name,
                                       std::string_view expected = "a string") {
  if (!PyUnicode_Check(value.ptr())) throw Fault(mismatch(name, value, expected));
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text != nullptr) return {text, static_cast<std::size_t>(size)};
  PyErr_Clear();
  throw Fault(mismatch(name, value, "valid Unicode"));
}

template <class Integer, class Fault = OptionError>
[[nodiscard]] Integer to_integer(nb::handle value, std::string_view name) {
  const nb::object index = nb::steal(PyNumber_Index(value.ptr()));
  if (!index.is_valid()) PyErr_Clear();
  Integer result{};
  if (index.is_valid() && nb::try_cast(index, result)) return result;
  throw Fault(mismatch(name, value, index.is_valid() ? "an integer within range" : "an integer"));
}

[[nodiscard]] bool to_flag(nb::handle value, std::string_view name);
[[nodiscard]] std::filesystem::path to_path(nb::handle value, std::string_view name);
/// Bytes, or text such as "500M".
[[nodiscard]] std::uint64_t to_size(nb::handle value, std::string_view name);
[[nodiscard]] Dims to_dims(nb::handle value, std::string_view name);
/// From our name for a type, or an array library's name or object.
[[nodiscard]] std::optional<DType> find_dtype(nb::handle value);
[[nodiscard]] DType to_dtype(nb::handle value, std::string_view name);
[[nodiscard]] Device to_device(nb::handle value);
[[nodiscard]] Target to_target(nb::handle value);
[[nodiscard]] std::vector<std::string> to_compiler_options(nb::handle value);
[[nodiscard]] std::vector<std::filesystem::path> to_include_dirs(nb::handle value);
[[nodiscard]] Config to_config(nb::handle value);
/// A CUDA or HIP stream.
[[nodiscard]] Stream to_stream(nb::handle value);

/// A SYCL queue of dpctl's or torch's.
struct Queue {
  nb::object owner;
  Stream stream;
  Device device;
};
[[nodiscard]] std::optional<Queue> find_queue(nb::handle value);
/// Also takes a device of those libraries, for its usual queue.
[[nodiscard]] std::optional<Queue> find_queue_of_device(nb::handle value);

/// Throws DeviceError for a stream of the wrong kind, which a back end would read as one of its own.
void check_stream(Stream stream, bool is_queue, const Target& target);
/// None, or a stream or queue of the device's kind.
[[nodiscard]] Stream to_stream(nb::handle value, Device device);

/// Bytes that are not UTF-8, which compilers can print, become U+FFFD.
[[nodiscard]] nb::object to_python(std::string_view text);
[[nodiscard]] nb::object to_python(const Dims& dims);

}  // namespace tilewright::detail
