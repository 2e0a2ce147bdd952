#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <tilewright/warm.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "warm/list.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

void show(const WarmProgress& progress) {
  const nb::gil_scoped_acquire held;
  python_function("tilewright._display", "show_progress")(to_python(progress.activity + ":"), progress.done,
                                                          progress.total);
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

nb::object as_keyword(const Value& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return nb::cast(*integer);
  if (const auto* real = std::get_if<double>(&value)) return nb::cast(*real);
  if (const auto* grouped = std::get_if<PerGroup>(&value))
    return python_function("tilewright._core", "per_group")(Spec{std::get<Spec>(grouped->array)});
  return nb::cast(Spec{std::get<Spec>(value)});
}

/// The arrays are Specs. What is absent is left out.
nb::object as_call(const Product& product) {
  const GemmOptions& options = product.options;
  nb::dict args;
  for (const Argument& argument : options.args) args[to_python(argument.name)] = as_keyword(argument.value);
  nb::list scales;
  for (const Value& scale : options.scale_b) scales.append(as_keyword(scale));
  const nb::object call = make_dict("a"_a = Spec{product.a}, "b"_a = std::vector{product.weights},
                                    "out"_a = std::vector{product.outputs}, "alpha"_a = options.alpha,
                                    "args"_a = args, "tf32"_a = options.tf32,
                                    "batch_invariant"_a = options.batch_invariant, "tune"_a = options.tune);
  if (options.c) call["c"] = as_keyword(*options.c);
  if (options.c) call["beta"] = options.beta.value_or(1);
  if (options.scale_a) call["scale_a"] = as_keyword(*options.scale_a);
  if (!options.scale_b.empty()) call["scale_b"] = scales;
  if (!options.epilogue.empty()) call["epilogue"] = to_python(options.epilogue);
  if (!options.family.empty()) call["family"] = to_python(options.family);
  if (!options.config.empty()) call["config"] = options.config;
  if (options.language) call["language"] = to_string(*options.language);
  if (product.offsets) call["offsets"] = Spec{*product.offsets};
  if (const std::optional<Window>& window = product.window) {
    call["stride"] = window->stride;
    call["dilation"] = window->dilation;
    const bool is_even = window->padding_after.value_or(window->padding) == window->padding;
    call["padding"] = is_even ? nb::cast(window->padding) : nb::str("same");
  }
  return call;
}

nb::list listed_calls(nb::handle list) {
  nb::list calls;
  for (const Product& product : read_list(to_path(list, "list")))
    calls.append(nb::make_tuple(to_python(product.origin), as_call(product)));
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
