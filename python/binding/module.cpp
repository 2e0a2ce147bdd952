#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include "binding.hpp"
#include "compile/package_folders.hpp"

NB_MODULE(_core, module) {
  using namespace tilewright::detail;
  // Types and names that calls compare by address are kept until the process ends.
  nb::set_leak_warnings(false);

  module.attr("__version__") = TILEWRIGHT_VERSION;
  bind_callbacks(module);
  bind_errors();
  bind_targets(module);
  bind_kernels(module);
  bind_variables(module);
  bind_programs(module);
  bind_builds(module);
  bind_settings(module);
  bind_specs(module);
  bind_products(module);
  bind_epilogues(module);
  bind_plans(module);
  bind_warm(module);
  bind_cache(module);
  bind_tensor_maps(module);

  for (const nb::handle entry : nb::module_::import_("sys").attr("path")) {
    std::filesystem::path folder;
    // Not the working folder, which the empty entry stands for: compilers are loaded from these.
    if (nb::try_cast(entry, folder) && !folder.empty()) add_package_folder(folder);
  }
}
