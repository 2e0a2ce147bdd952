#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include <tilewright/program.hpp>
#include <tilewright/stats.hpp>
#include <tilewright/toolchains.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "runtime/plain_data.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<Target> to_targets(nb::handle value) {
  std::vector<Target> targets;
  for_one_or_more(value, [&](nb::handle item) {
    if (!PyUnicode_Check(item.ptr())) return targets.push_back(to_target(item));
    std::ranges::move(parse_targets(to_text<TargetError>(item, "target")), std::back_inserter(targets));
  });
  if (targets.empty()) throw TargetError(mismatch("target", value, "at least one"));
  return targets;
}

Program load_program(nb::handle source) {
  if (PyObject_CheckBuffer(source.ptr()) == 0) return load(to_path(source, "source"));
  return load_bytes(view_of(nb::bytes(checked(PyBytes_FromObject(source.ptr())))));
}

/// Without a device, the first that the program suits.
Kernel find_kernel(const Program& program, nb::handle name, nb::handle device) {
  const std::string_view text = to_text(name, "name");
  const std::optional<Device> named = device.is_none() ? std::nullopt : std::optional{to_device(device)};
  const GilRelease released;
  return named ? program.kernel(text, *named) : program.kernel(text);
}

Variable find_variable(const Program& program, nb::handle name, nb::handle device) {
  const std::string_view text = to_text(name, "name");
  const std::optional<Device> named = device.is_none() ? std::nullopt : std::optional{to_device(device)};
  const GilRelease released;
  return named ? program.variable(text, *named) : program.variable(text);
}

Constant to_constant(nb::handle given, const std::string& name) {
  // NumPy's scalars count as the Python numbers that they hold.
  const nb::object value =
      is_numpy(given, Library::Kind::numpy_scalar) ? given.attr("item")() : nb::borrow(given);
  if (PyBool_Check(value.ptr())) return value.is(Py_True);
  if (PyFloat_Check(value.ptr())) return nb::cast<double>(value);
  if (!PyLong_Check(value.ptr())) throw DTypeError(mismatch(name, given, "a bool, an integer or a float"));
  if (value < nb::int_(0)) return to_integer<std::int64_t, DTypeError>(value, name);
  return to_integer<std::uint64_t, DTypeError>(value, name);
}

Constants to_constants(nb::handle value) {
  Constants constants;
  if (value.is_none()) return constants;
  if (!nb::hasattr(value, "keys"))
    throw OptionError(mismatch("constants", value, "a dict from names to numbers"));
  for (const nb::handle key : value.attr("keys")()) {
    const std::string name{to_text(key, "a key of constants")};
    constants.emplace(name, to_constant(nb::object{value[key]}, "constant \"" + name + '"'));
  }
  return constants;
}

Program compile_source(nb::handle source, nb::handle language, nb::handle target, nb::handle options,
                       nb::handle include_dirs, nb::handle constants, nb::handle required) {
  const std::string_view text =
      PyBytes_Check(source.ptr()) ? view_of(nb::borrow<nb::bytes>(source)) : to_text(source, "source");
  CompileOptions request{.language = parse_language(to_text(language, "language"))};
  if (!target.is_none()) request.targets = to_targets(target);
  for_one_or_more(required, [&](nb::handle aspect) {
    request.required_aspects.emplace_back(to_text<TargetError>(aspect, "an item of requires"));
  });
  request.options = to_compiler_options(options);
  request.include_dirs = to_include_dirs(include_dirs);
  request.constants = to_constants(constants);
  const GilRelease released;
  return compile(text, request);
}

nb::dict stats_by_name() {
  const Stats counts = stats();
  nb::dict result;
  result["compiles"] = counts.compiles;
  result["disk_hits"] = counts.disk_hits;
  result["memory_hits"] = counts.memory_hits;
  result["launches"] = counts.launches;
  result["remote_hits"] = counts.remote_hits;
  return result;
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::class_<Program>(module, "Program", "Compiled code.")
      .def_prop_ro("key", &Program::key)
      .def_prop_ro("common_key", &Program::common_key, "The same for every build of one source.")
      .def_prop_ro("binary", [](const Program& self) { return to_bytes(self.binary()); })
      .def_prop_ro(
          "log", [](const Program& self) { return to_python(self.log()); }, "What the compiler printed.")
      .def_prop_ro("target", &Program::target, nb::rv_policy::copy, "With several, the first.")
      .def_prop_ro("parts", &Program::parts, "One program for each target.")
      .def(
          "part_for", [](const Program& self, nb::handle device) { return self.part_for(to_device(device)); },
          "device"_a.none(), "The part that suits `device` best.")
      .def("kernel", find_kernel, "name"_a.none(), "device"_a = nb::none(),
           "Loads the program on `device`, or on the first that can run it.")
      .def("variable", find_variable, "name"_a.none(), "device"_a = nb::none(),
           "A global variable, as this build sees it on `device`, or on the first that can run it.")
      .def(
          "serialize", [](const Program& self) { return to_bytes(self.serialize()); },
          "The bytes that `load` takes.")
      .def(
          "save", [](const Program& self, nb::handle path) { self.save(to_path(path, "path")); },
          "path"_a.none())
      .def("__repr__", [](const Program& self) { return "<Program " + self.key() + ">"; });

  module.def("compile", compile_source, "source"_a.none(), "language"_a.none() = "sycl",
             "target"_a = nb::none(), "options"_a.none() = nb::tuple(), "include_dirs"_a.none() = nb::tuple(),
             "constants"_a = nb::none(), nb::kw_only(), "requires"_a.none() = nb::tuple(),
             "Compiles `source`, unless the memory or disk cache has the result.");
  module.def("load", load_program, "source"_a.none(),
             "The program in a file, or in its bytes, as `tilewright compile` or `Program.save` wrote it.");
  module.def(
      "programs",
      [](nb::handle common_key, nb::handle device) {
        return programs(to_text(common_key, "common_key"), to_device(device));
      },
      "common_key"_a.none(), "device"_a.none(),
      "The builds of one source that this process holds and `device` can run.");

  nb::class_<Toolchain>(module, "Toolchain", "A compiler that the library can use, found here or not.")
      .def_ro("name", &Toolchain::name)
      .def_prop_ro("language", [](const Toolchain& self) { return to_string(self.language); })
      .def_ro("found", &Toolchain::found)
      .def_prop_ro("path",
                   [](const Toolchain& self) { return self.found ? nb::cast(self.path) : nb::none(); })
      .def_prop_ro("version", [](const Toolchain& self) { return to_python(self.version); })
      .def_ro("how_to_get", &Toolchain::how_to_get)
      .def("__repr__", [](const Toolchain& self) { return "<Toolchain " + self.name + ">"; });

  module.def("toolchains", toolchains, nb::call_guard<GilRelease>(),
             "Seeks each toolchain, and asks those found for their versions.");
  module.def("stats", stats_by_name, "This process's compiler runs, cache hits and launches.");
}

}  // namespace tilewright::detail
