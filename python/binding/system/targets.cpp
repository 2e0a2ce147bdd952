#include <nanobind/operators.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <tuple>

#include <tilewright/devices.hpp>
#include <tilewright/target.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "target/options.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

Target target_with(nb::handle name, nb::handle compute_units) {
  Target target = to_target(name);
  if (compute_units.is_none()) return target;
  return target.with_compute_units(to_integer<int, TargetError>(compute_units, "compute_units"));
}

/// Every fact, and not just the name: a live device's target differs from the table's, and "host" is another
/// processor elsewhere.
auto facts_of(auto& row) {
  return std::tie(row.arch, row.features, row.vendor, row.aspects, row.may_have_other_aspects,
                  row.sub_group_sizes, row.local_memory_bytes, row.max_work_group_size, row.compute_units,
                  row.l1_bytes, row.l2_bytes, row.l3_bytes);
}

nb::tuple target_state(const Target& target) {
  const auto with_format = [&](const auto&... facts) {
    return nb::make_tuple(facts..., static_cast<int>(target.row().format));
  };
  return std::apply(with_format, facts_of(target.row()));
}

void restore_target(Target* self, const nb::tuple& state) {
  auto row = std::make_shared<TargetRow>();
  std::size_t next = 0;
  std::apply([&]<class... Fact>(Fact&... facts) { ((facts = nb::cast<Fact>(state[next++])), ...); },
             facts_of(*row));
  row->format = static_cast<BinaryFormat>(nb::cast<int>(state[next]));
  new (self) Target{std::move(row)};
}

void bind_target(nb::module_& module) {
  nb::class_<Target>(module, "Target", "An architecture that code is compiled for. Needs no device.")
      .def(
          "__init__",
          [](Target* self, nb::handle name, nb::handle compute_units) {
            new (self) Target{target_with(name, compute_units)};
          },
          "name"_a.none(), nb::kw_only(), "compute_units"_a = nb::none())
      .def_prop_ro("arch", &Target::arch)
      .def_prop_ro("name", &Target::name, "`arch`, with the features that an AMD target asks for.")
      .def_prop_ro("aliases", &Target::aliases)
      .def_prop_ro("may_have_other_aspects", &Target::may_have_other_aspects)
      .def_prop_ro("vendor", &Target::vendor)
      .def_prop_ro("aspects", &Target::aspects)
      .def_prop_ro("sub_group_sizes", &Target::sub_group_sizes)
      .def_prop_ro("local_memory_bytes", &Target::local_memory_bytes)
      .def_prop_ro("max_work_group_size", &Target::max_work_group_size)
      .def_prop_ro("compute_units", &Target::compute_units)
      .def(
          "has",
          [](const Target& self, nb::handle aspect) {
            return self.has(to_text<TargetError>(aspect, "aspect"));
          },
          "aspect"_a.none())
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression): nanobind's way to name an operator
      .def("__hash__", [](const Target& self) { return std::hash<std::string>{}(self.vendor()); })
      .def("__getstate__", target_state)
      .def("__setstate__", restore_target)
      .def("__str__", &Target::arch)
      .def("__repr__", [](const Target& self) { return "Target('" + self.name() + "')"; });

  module.def(
      "parse_targets",
      [](nb::handle options) { return parse_targets(to_text<TargetError>(options, "options")); },
      "options"_a.none(), "The targets that compiler-style options name.");
  module.def("known_targets", known_targets, "Every architecture that has a name, except the host's.");
  module.def("divide_options", [](const std::vector<std::string>& words) {
    const auto [targets, files, others] = divide_options(words);
    return nb::make_tuple(targets, files, others);
  });
}

nb::dict reasons_by_backend() {
  const std::vector<UnavailableBackend> missing = [] {
    const GilRelease released;
    return unavailable_backends();
  }();
  nb::dict reasons;
  for (const auto& [backend, reason] : missing) reasons[to_python(to_string(backend))] = to_python(reason);
  return reasons;
}

void synchronize(const Device& device, nb::handle stream) {
  const Stream native = to_stream(stream, device);
  const GilRelease released;
  device.synchronize(native);
}

void bind_device(nb::module_& module) {
  nb::class_<Device>(module, "Device", R"(A device, by a name such as "cpu", "sycl:cpu" or "cuda:0".)")
      .def(
          "__init__", [](Device* self, nb::handle name) { new (self) Device{to_device(name)}; },
          "name"_a.none())
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("backend", [](const Device& self) { return to_string(self.backend()); })
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("model", [](const Device& self) { return to_python(self.model()); })
      .def_prop_ro("target", &Device::target, nb::rv_policy::copy)
      .def("synchronize", synchronize, "stream"_a = nb::none(), "Waits for the work queued on `stream`.")
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression): nanobind's way to name an operator
      .def("__hash__", [](const Device& self) { return std::hash<std::string>{}(self.name()); })
      .def("__reduce__",
           [](const Device& self) { return nb::make_tuple(nb::type<Device>(), nb::make_tuple(self.name())); })
      .def("__str__", &Device::name)
      .def("__repr__", [](const Device& self) { return "Device('" + self.name() + "')"; });

  module.def("devices", devices, nb::call_guard<GilRelease>(),
             "Every device that can be used here, the CPU first.");
  module.def("unavailable_backends", reasons_by_backend,
             "For each back end with no device here, what is missing and how to get it.");
}

}  // namespace

void bind_targets(nb::module_& module) {
  bind_target(module);
  bind_device(module);
}

}  // namespace tilewright::detail
