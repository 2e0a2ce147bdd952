#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <tilewright/warm.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "gemm/product_options.hpp"
#include "warm/list.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

void show(const WarmProgress& progress) {
  const nb::gil_scoped_acquire held;
  callbacks.show_progress(to_python(progress.activity + ":"), progress.done, progress.total);
}

nb::object warm_list(nb::handle list, nb::handle target, nb::handle device, nb::handle tune,
                     nb::handle jobs) {
  const std::filesystem::path path = to_path(list, "list");
  WarmOptions options{
      .tune = to_flag(tune, "tune"), .jobs = to_integer<int>(jobs, "jobs"), .on_progress = show};
  if (!target.is_none()) options.target = to_target(target);
  if (!device.is_none()) options.device = to_device(device);
  const WarmReport report = [&] {
    const GilRelease released;
    return warm(path, options);
  }();
  return make_dict("targets"_a = report.targets, "products"_a = report.products, "kernels"_a = report.kernels,
                   "compiled"_a = report.compiled, "tuned"_a = report.tuned);
}

nb::list listed_calls(nb::handle list) {
  nb::list calls;
  for (const ListedProduct& product : read_list(to_path(list, "list")))
    calls.append(nb::make_tuple(to_python(product.origin), keywords_of(product.spec)));
  return calls;
}

}  // namespace

void bind_warm(nb::module_& module) {
  module.def(
      "warm", warm_list, "list"_a.none(), nb::kw_only(), "target"_a = nb::none(), "device"_a = nb::none(),
      "tune"_a.none() = false, "jobs"_a.none() = 0,
      "Puts in the disk cache the kernel of every product in the file `list`: a table with the columns m, n "
      "and k, or what a run wrote under TILEWRIGHT_RECORD. A `target` needs no device; `tune` does.");
  module.def("read_list", listed_calls, "Where each product of a list stands, and the keywords of its call.");
}

}  // namespace tilewright::detail
