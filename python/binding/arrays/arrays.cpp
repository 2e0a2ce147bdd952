#include "arrays/arrays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace tilewright::detail {
namespace {

/// NumPy's `PyArrayInterface`: the one protocol through which it shows ml_dtypes' arrays too.
struct ArrayInterface {
  static constexpr int native_order = 0x200;
  static constexpr int writeable = 0x400;

  int two;
  int rank;
  char kind;
  int item_bytes;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* byte_strides;
  void* data;
};

constexpr std::string_view any_array = "an array (NumPy, torch, or any with DLPack)";

void check_rank(int rank, std::string_view name) {
  if (rank <= Dims::max_rank) return;
  throw ShapeError(fmt::format("{} has {} axes; expected at most {}", name, rank, Dims::max_rank));
}

[[noreturn]] void refuse_read_only(std::string_view name) {
  throw ShapeError(fmt::format("{} is read-only; expected an array that can be written", name));
}

/// For when an array's own library would not show its memory.
[[noreturn]] void refuse_export(nb::python_error& error, std::string_view name) {
  if (!error.matches(PyExc_Exception)) throw std::move(error);
  const nb::str text{error.value()};
  const std::string_view reason = text.c_str();
  throw DTypeError(
      fmt::format("{} cannot be read as a dense array: {}", name, reason.substr(0, reason.find('\n'))));
}

bool is_host(DLDevice device) {
  return device.device_type == kDLCPU || device.device_type == kDLCUDAHost ||
         device.device_type == kDLROCMHost;
}

Device device_of(DLDevice device, std::string_view name) {
  if (is_host(device)) return {};
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged)
    return {Backend::cuda, device.device_id};
  if (device.device_type == kDLROCM) return {Backend::hip, device.device_id};
  throw DeviceError(
      fmt::format("{} is on a device of DLPack type {}; expected host, CUDA or ROCm memory, or an array of "
                  "dpctl's or torch's",
                  name, static_cast<int>(device.device_type)));
}

std::optional<DType> dtype_of(DLDataType type) {
  constexpr std::array<std::pair<DLDataTypeCode, DType>, 11> codes{{{kDLBfloat, DType::bf16},
                                                                    {kDLFloat, DType::f32},
                                                                    {kDLFloat, DType::f16},
                                                                    {kDLFloat, DType::f64},
                                                                    {kDLFloat8_e4m3fn, DType::e4m3},
                                                                    {kDLFloat8_e5m2, DType::e5m2},
                                                                    {kDLInt, DType::i8},
                                                                    {kDLInt, DType::i32},
                                                                    {kDLInt, DType::i64},
                                                                    {kDLUInt, DType::u8},
                                                                    {kDLBool, DType::boolean}}};
  for (const auto& [code, dtype] : codes) {
    if (type.code == code && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  }
  return std::nullopt;
}

TensorView view_of(const DLTensor& tensor, nb::handle array, std::string_view name, bool any_type) {
  const std::optional<DType> dtype = any_type ? DType::i8 : dtype_of(tensor.dtype);
  if (!dtype) {
    const nb::object own = nb::getattr(array, "dtype", nb::str("unknown"));
    throw DTypeError(mismatch(fmt::format("the dtype of {}", name), own, any_dtype));
  }
  check_rank(tensor.ndim, name);
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  const Dims shape{std::span<const std::int64_t>{tensor.shape, rank}};
  const Dims strides{std::span<const std::int64_t>{tensor.strides, tensor.strides == nullptr ? 0 : rank}};
  if (tensor.data == nullptr && std::ranges::count(shape, 0) == 0)
    throw DTypeError(
        fmt::format("{} has elements but no memory; expected an array that holds its values", name));
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
  return {reinterpret_cast<void*>(address), *dtype, shape, device_of(tensor.device, name), strides};
}

const DLTensor& open_capsule(nb::handle capsule, std::string_view name, bool to_write) {
  const auto content = [&](const char* kind) {
    return PyCapsule_IsValid(capsule.ptr(), kind) != 0 ? PyCapsule_GetPointer(capsule.ptr(), kind) : nullptr;
  };
  if (const auto* old = static_cast<DLManagedTensor*>(content("dltensor"))) return old->dl_tensor;
  const auto* managed = static_cast<DLManagedTensorVersioned*>(content("dltensor_versioned"));
  if (managed == nullptr || managed->version.major != DLPACK_MAJOR_VERSION) {
    throw DTypeError(mismatch(fmt::format("{}.__dlpack__()", name), capsule, "a DLPack 1 capsule"));
  }
  constexpr auto unwritable = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  if (to_write && (managed->flags & unwritable) != 0) refuse_read_only(name);
  return managed->dl_tensor;
}

/// Valid until the tensor is resized or freed.
DLTensor borrow_tensor(const Library& torch, nb::handle array, std::string_view name) {
  DLTensor tensor{};
  if (torch.exchange->dltensor_from_py_object_no_sync(array.ptr(), &tensor) == 0) return tensor;
  nb::python_error error;
  refuse_export(error, name);
}

bool is_host_scalar(const Library& library, nb::handle array, std::string_view name) {
  static const nb::handle ndim = interned("ndim");
  switch (library.kind) {
    case Library::Kind::numpy_scalar:
      return true;
    case Library::Kind::numpy:
      return nb::cast<int>(array.attr(ndim)) == 0;
    case Library::Kind::torch: {
      const DLTensor tensor = borrow_tensor(library, array, name);
      return tensor.ndim == 0 && is_host(tensor.device);
    }
    default:
      return nb::cast<bool>(library.adapter.attr("is_host_scalar")(array));
  }
}

std::optional<Value> as_python_number(nb::handle value, std::string_view name) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (PyLong_Check(value.ptr())) return to_integer<std::int64_t, DTypeError>(nb::int_(value), name);
  return std::nullopt;
}

}  // namespace

std::optional<Value> as_number(nb::handle value, std::string_view name) {
  if (auto number = as_python_number(value, name)) return number;
  const Library* library = library_of(value);
  if (library == nullptr || !is_host_scalar(*library, value, name)) return std::nullopt;
  if (auto number = as_python_number(value.attr("item")(), name)) return number;
  throw DTypeError(mismatch(name, value, "a real number of at most 64 bits"));
}

double to_real(nb::handle value, std::string_view name) {
  const std::optional<Value> number = as_number(value, name);
  if (!number) throw DTypeError(mismatch(name, value, "a number on the host"));
  const auto* integer = std::get_if<std::int64_t>(&*number);
  return integer != nullptr ? static_cast<double>(*integer) : std::get<double>(*number);
}

CallArrays::CallArrays(nb::handle stream, nb::handle device) {
  if (stream.is_valid()) {
    queue_ = find_queue(stream);
  } else if (device.is_valid()) {
    queue_ = find_queue_of_device(device);
  }
  if (!queue_ && !stream.is_valid()) return;
  stream_ = queue_ ? queue_->stream : to_stream(stream);
  stream_source_ = StreamSource::caller;
}

TensorView CallArrays::input(nb::handle array, std::string_view name) { return view(array, name, Use::read); }

TensorView CallArrays::output(nb::handle array, std::string_view name) {
  return view(array, name, Use::write);
}

std::pair<void*, Device> CallArrays::memory(nb::handle array, std::string_view name) {
  const TensorView start = view(array, name, Use::address);
  return {start.data, start.device};
}

Value CallArrays::value(nb::handle value, std::string_view name) {
  if (auto number = as_number(value, name)) return *number;
  if (library_of(value) == nullptr)
    throw DTypeError(mismatch(name, value, fmt::format("a number or {}", any_array)));
  return input(value, name);
}

TensorView CallArrays::view(nb::handle array, std::string_view name, Use use) {
  const Library* library = library_of(array);
  if (library == nullptr || library->kind == Library::Kind::numpy_scalar) {
    throw DTypeError(mismatch(name, array, any_array));
  }
  if (leading_library_ == nullptr) {
    leader_ = array;
    leading_library_ = library;
  }
  if (library->kind == Library::Kind::numpy) return view_numpy(*library, array, name, use);
  if (use == Use::address && library->may_be_watched(array))
    library->adapter.attr("check_kernel_argument")(array, to_python(name));
  // When another library chose the stream, only `__dlpack__` makes it wait for torch's.
  if (library->kind == Library::Kind::torch && stream_source_ != StreamSource::other_library) {
    return view_torch(*library, array, name, use);
  }
  return view_dlpack(*library, array, name, use);
}

TensorView CallArrays::view_copy(const Library& library, nb::handle array, std::string_view name) {
  const nb::object copy = library.adapter.attr("plain_copy")(array, given_stream_handle());
  keep(copy);
  return input(copy, name);
}

TensorView CallArrays::view_numpy(const Library& library, nb::handle array, std::string_view name, Use use) {
  static const nb::handle array_struct = interned("__array_struct__");
  static const nb::handle dtype_attribute = interned("dtype");
  const nb::object own_dtype = nb::getattr(array, dtype_attribute);
  const std::optional<DType> dtype = use == Use::address ? DType::i8 : find_dtype(own_dtype);
  if (!dtype) throw DTypeError(mismatch(fmt::format("the dtype of {}", name), own_dtype, any_dtype));

  const nb::object capsule = nb::getattr(array, array_struct);
  const auto* layout = static_cast<const ArrayInterface*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  if (layout == nullptr) throw nb::python_error();
  if (use == Use::write && (layout->flags & ArrayInterface::writeable) == 0) refuse_read_only(name);
  if (use == Use::address) return {layout->data, *dtype, {}, {}};
  check_rank(layout->rank, name);

  Dims shape;
  Dims strides;
  auto offsets = reinterpret_cast<Py_intptr_t>(layout->data);
  for (int axis = 0; axis < layout->rank; ++axis) {
    shape.push_back(layout->shape[axis]);
    strides.push_back(layout->byte_strides[axis] / layout->item_bytes);
    if (layout->shape[axis] > 1) offsets |= layout->byte_strides[axis];
  }
  const bool swapped = (layout->flags & ArrayInterface::native_order) == 0;
  if (!swapped && offsets % layout->item_bytes == 0) return {layout->data, *dtype, shape, {}, strides};
  if (use == Use::read) return view_copy(library, array, name);
  if (swapped) throw DTypeError(fmt::format("{} is byte-swapped; expected the machine's byte order", name));
  throw ShapeError(
      fmt::format("{} is misaligned; expected an address and strides that are multiples of {} bytes", name,
                  layout->item_bytes));
}

TensorView CallArrays::view_torch(const Library& library, nb::handle array, std::string_view name, Use use) {
  const DLTensor tensor = borrow_tensor(library, array, name);
  const bool is_usm = tensor.device.device_type == kDLOneAPI;
  if (!is_usm && !is_host(tensor.device)) refuse_if_on_queue(name);
  TensorView result =
      is_usm ? view_usm(library, array, name, use) : view_of(tensor, array, name, use == Use::address);
  if (use == Use::fill) return result;

  // DLPack shows the memory of a lazily negated view without its sign.
  const bool is_lazy = library.state->is_lazy(array);
  if (is_lazy && use != Use::read) library.adapter.attr("check_writable")(array, to_python(name));
  if (stream_source_ == StreamSource::none && !is_host(tensor.device)) {
    stream_source_ = StreamSource::torch;
    const auto [type, index] = tensor.device;
    if (library.exchange->current_work_stream(type, index, &stream_.handle) != 0) throw nb::python_error();
  }
  return is_lazy ? view_copy(library, array, name) : result;
}

TensorView CallArrays::view_dlpack(const Library& library, nb::handle array, std::string_view name, Use use) {
  if (use == Use::write || (use == Use::address && library.is_torch))
    library.adapter.attr("check_writable")(array, to_python(name));
  if (nb::cast<bool>(library.adapter.attr("is_usm")(array))) {
    const nb::object plain = library.adapter.attr("resolved")(array);
    keep(plain);
    return view_usm(library, plain, name, use);
  }
  if (queue_ && !nb::cast<bool>(library.adapter.attr("on_host")(array))) refuse_if_on_queue(name);
  nb::object capsule;
  bool hides_stream = false;
  try {
    if (stream_source_ == StreamSource::none && !nb::cast<bool>(library.adapter.attr("on_host")(array))) {
      stream_source_ = StreamSource::other_library;
      const nb::object current = library.adapter.attr("current_stream")(array);
      hides_stream = current.is_none();
      if (!hides_stream) stream_ = to_stream(current);
    }
    capsule = library.adapter.attr("export")(array, stream_handle());
  } catch (nb::python_error& error) {
    refuse_export(error, name);
  }
  // The capsule is never renamed as consumed, so its own destructor releases the memory.
  keep(capsule);
  TensorView result =
      view_of(open_capsule(capsule, name, use == Use::write), array, name, use == Use::address);
  if (hides_stream) unordered_ = result.device;
  return result;
}

nb::object CallArrays::stream_handle() const {
  return nb::int_(reinterpret_cast<std::uintptr_t>(stream_.handle));
}

std::pair<nb::object, TensorView> CallArrays::allocate(const Spec& spec) {
  static const nb::handle empty = interned("empty");
  nb::object array = leading_library_->adapter.attr(empty)(
      leader_, to_python(spec.shape), to_python(to_string(spec.dtype)), given_stream_handle());
  const TensorView filled = view(array, "the result", Use::fill);
  return {std::move(array), filled};
}

nb::object CallArrays::result(nb::object array, const TensorView& view) const {
  // As NumPy's matmul does, give a scalar in place of a 0-d array.
  if (view.shape.empty() && leading_library_->kind == Library::Kind::numpy) return array[nb::tuple()];
  return array;
}

void CallArrays::mark_written(nb::handle array) {
  const Library* library = library_of(array);
  if (library != nullptr && library->is_torch) library->increment_version(nb::make_tuple(array));
}

}  // namespace tilewright::detail
