#include <fmt/format.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include <tilewright/program.hpp>

#include "arrays/arrays.hpp"
#include "binding.hpp"
#include "conversions.hpp"
#include "runtime/plain_data.hpp"
#include "runtime/tensor_maps.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

Range to_range(nb::handle value, std::string_view name) {
  std::vector<std::uint32_t> extents;
  for_one_or_more(value, [&](nb::handle item) { extents.push_back(to_integer<std::uint32_t>(item, name)); });
  if (extents.empty() || extents.size() > 3)
    throw OptionError(mismatch(name, value, "one to three integers"));
  extents.resize(3, 1);
  return {extents[0], extents[1], extents[2]};
}

/// Copies of the arguments' bytes, each aligned for any type that a host kernel may read in place.
class Arguments {
 public:
  void add(const void* value, std::size_t bytes) {
    auto& copy = copies_.emplace_back((bytes / sizeof(Block)) + 1);
    std::memcpy(copy.data(), value, bytes);
    list_.push_back({copy.data(), bytes});
  }

  [[nodiscard]] std::span<const KernelArgument> list() const { return list_; }

 private:
  struct alignas(64) Block {
    std::array<std::byte, 64> bytes;
  };

  std::vector<std::vector<Block>> copies_;
  std::vector<KernelArgument> list_;
};

/// Python's `address`: an array that is passed whatever its strides.
struct Address {
  nb::object array;
};

/// A kernel gets only the first element's address, and can be told the distance between rows. It would read
/// and write other elements than the array's if none are adjacent, or if an axis runs backwards.
void check_strides(nb::handle array, const TensorView& view, std::string_view name) {
  std::vector<std::int64_t> shape{view.shape.begin(), view.shape.end()};
  std::vector<std::int64_t> strides{view.strides.begin(), view.strides.end()};
  std::int64_t unit = 1;
  if (is_numpy(array, Library::Kind::numpy)) {  // Its strides are in bytes, and may be no whole elements.
    shape = nb::cast<std::vector<std::int64_t>>(array.attr("shape"));
    strides = nb::cast<std::vector<std::int64_t>>(array.attr("strides"));
    unit = nb::cast<std::int64_t>(array.attr("itemsize"));
  }
  std::vector<std::int64_t> steps;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return;
    if (shape[axis] > 1) steps.push_back(strides[axis]);
  }
  if (steps.empty()) return;
  const bool backwards = std::ranges::min(steps) < 0;
  if (!backwards && std::ranges::count(steps, unit) > 0) return;
  throw ShapeError(fmt::format(
      "{} has {}, and a kernel gets only its address; expected a contiguous copy, or tw.address(x) if the "
      "kernel follows the strides itself",
      name, backwards ? "a negative stride" : "no axis with a unit stride"));
}

void launch(const Kernel& kernel, nb::handle grid, nb::handle block, const nb::args& values,
            nb::handle local_bytes, nb::handle cluster, nb::handle stream) {
  LaunchOptions options{.grid = to_range(grid, "grid"),
                        .block = to_range(block, "block"),
                        .local_bytes = to_integer<std::uint32_t>(local_bytes, "local_bytes"),
                        .cluster = cluster.is_none() ? Range{} : to_range(cluster, "cluster")};
  const Device device = kernel.device();
  CallArrays arrays{stream.is_none() ? nb::handle{} : stream};
  Arguments arguments;
  bool uses_host_arrays = false;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::string name = fmt::format("argument {}", index + 1);
    if (nb::isinstance<BoundMap>(values[index])) {
      const auto& map = nb::cast<const BoundMap&>(values[index]);
      map.join(arrays, device, name);
      arguments.add(map.encoded.data(), map.encoded.size());
      continue;
    }
    if (values[index].is_none()) {
      const void* const null = nullptr;
      arguments.add(static_cast<const void*>(&null), sizeof null);
      continue;
    }
    if (const std::optional<nb::bytes> bytes = scalar_bytes(values[index], name)) {
      arguments.add(bytes->data(), bytes->size());
      continue;
    }
    const bool any_strides = nb::isinstance<Address>(values[index]);
    nb::handle array = values[index];
    if (any_strides) array = nb::cast<const Address&>(array).array;
    if (library_of(array) == nullptr) {
      throw DTypeError(
          mismatch(name, array,
                   "an array, bytes, or a NumPy scalar such as np.int32(1), whose type is the parameter's"));
    }
    if (is_numpy(array, Library::Kind::numpy)) check_plain(array, name);
    const TensorView view = arrays.in_place(array, name);
    if (!any_strides) check_strides(array, view, name);
    const void* const address = view.data;
    const Device place = view.device;
    const bool on_host = place == Device{};
    if (place != device && !(on_host && device.reaches_host_memory()))
      throw DeviceError(
          fmt::format("{} is on {}; expected an array on {}", name, place.name(), device.name()));
    uses_host_arrays |= on_host;
    arguments.add(static_cast<const void*>(&address), sizeof address);
  }
  options.stream = arrays.stream();
  arrays.check_stream(device.target());
  kernel.check(arguments.list());

  const GilRelease released;
  kernel.launch(options, arguments.list());
  if (uses_host_arrays) device.synchronize(options.stream);
  arrays.hand_back();
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Address>(module, "address",
                      "Passes an array to a kernel as its first element's address, whatever its strides.")
      .def(
          "__init__",
          [](Address* self, nb::handle array) {
            if (library_of(array) == nullptr || is_numpy(array, Library::Kind::numpy_scalar))
              throw DTypeError(mismatch("x", array, "an array"));
            new (self) Address{nb::borrow(array)};
          },
          "x"_a.none());
  nb::class_<Kernel>(module, "Kernel", "An entry point of a program, loaded on one device.")
      .def_prop_ro("device", &Kernel::device)
      .def("launch", launch, "grid"_a.none(), "block"_a.none(), "args"_a, "local_bytes"_a.none() = 0,
           "cluster"_a = nb::none(), "stream"_a = nb::none(),
           "`grid` counts work-groups, x first. An array is passed as its address; a NumPy scalar, bytes "
           "or a TensorMap, by value.");
}

}  // namespace tilewright::detail
