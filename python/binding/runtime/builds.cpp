#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <tilewright/library.hpp>

#include "binding.hpp"
#include "conversions.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

BuildOptions to_build_options(nb::handle language, nb::handle target, nb::handle options,
                              nb::handle include_dirs) {
  BuildOptions converted{.language = parse_language(to_text(language, "language")),
                         .options = to_compiler_options(options),
                         .include_dirs = to_include_dirs(include_dirs)};
  if (!target.is_none()) converted.target = to_target(target);
  return converted;
}

std::filesystem::path build_source(nb::handle source, nb::handle language, nb::handle kind, nb::handle target,
                                   nb::handle options, nb::handle include_dirs) {
  const std::string_view text = to_text(source, "source");
  BuildOptions request = to_build_options(language, target, options, include_dirs);
  request.kind = parse_build_kind(to_text(kind, "kind"));
  const GilRelease released;
  return build(text, request);
}

void load_source(Library* self, nb::handle source, nb::handle language, nb::handle target, nb::handle options,
                 nb::handle include_dirs) {
  const std::string_view text = to_text(source, "source");
  const BuildOptions request = to_build_options(language, target, options, include_dirs);
  const GilRelease released;
  new (self) Library{load_library(text, request)};
}

}  // namespace

void bind_builds(nb::module_& module) {
  module.def("build", build_source, "source"_a.none(), "language"_a.none() = "sycl",
             "kind"_a.none() = "shared", "target"_a = nb::none(), "options"_a.none() = nb::tuple(),
             "include_dirs"_a.none() = nb::tuple(),
             "Builds host and device code together, unless the disk cache has the result. Returns its path.");

  nb::class_<Library>(module, "LoadedLibrary", "Unloaded when the last reference to it ends.")
      .def("__init__", load_source, "source"_a.none(), "language"_a.none(), "target"_a.none(),
           "options"_a.none(), "include_dirs"_a.none())
      .def_prop_ro("path", &Library::path)
      .def("find", [](const Library& self, const std::string& name) {
        return reinterpret_cast<std::uintptr_t>(self.find(name));
      });
}

}  // namespace tilewright::detail
