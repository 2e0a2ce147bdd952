#include <fmt/format.h>

#include <array>
#include <cstring>
#include <vector>

#include <tilewright/program.hpp>

#include "arrays/arrays.hpp"
#include "binding.hpp"
#include "conversions.hpp"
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

void launch(const Kernel& kernel, nb::handle grid, nb::handle block, const nb::args& values,
            nb::handle local_bytes, nb::handle cluster, nb::handle stream) {
  LaunchOptions options{.grid = to_range(grid, "grid"),
                        .block = to_range(block, "block"),
                        .local_bytes = to_integer<std::uint32_t>(local_bytes, "local_bytes"),
                        .cluster = cluster.is_none() ? Range{} : to_range(cluster, "cluster")};
  const Device device = kernel.device();
  const nb::object bytes_of = python_function("tilewright._arrays", "argument_bytes");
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
    if (const nb::object plain = bytes_of(values[index], to_python(name)); !plain.is_none()) {
      const auto bytes = nb::borrow<nb::bytes>(plain);
      arguments.add(bytes.data(), bytes.size());
      continue;
    }
    const auto [address, place] = arrays.memory(values[index], name);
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
  nb::class_<Kernel>(module, "Kernel", "An entry point of a program, loaded on one device.")
      .def_prop_ro("device", &Kernel::device)
      .def("launch", launch, "grid"_a.none(), "block"_a.none(), "args"_a, "local_bytes"_a.none() = 0,
           "cluster"_a = nb::none(), "stream"_a = nb::none(),
           "`grid` counts work-groups, x first. An array is passed as its address; a NumPy scalar, bytes "
           "or a TensorMap, by value.");
}

}  // namespace tilewright::detail
