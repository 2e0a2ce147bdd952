#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <tilewright/grouped.hpp>

#include "binding.hpp"
#include "gemm/plan/plan_state.hpp"
#include "gemm/product_call.hpp"
#include "gemm/watched_calls.hpp"

namespace tilewright::detail {
namespace {

using Job = ProductFunction::Job;

nb::object run_plan(nb::handle self, const Keywords& given) {
  const Plan& plan = nb::cast<const Plan&>(self);
  ProductCall<CallOptions> call{given};
  call.arrays().check_stream(plan.target());
  return call.run([&] { return plan.output_specs(plan.state().free.extent_in(call.a.shape)); },
                  [&](std::span<const TensorView> outputs, const LaunchContext& context) {
                    call_plan(plan.state(), call.operands(), outputs, call.options, context);
                  });
}

/// A plan never changes, so copies share their state.
nb::object copy_plan(const Plan& plan) {
  if (plan.state().spec.count(Slot::offsets) == 0) return nb::cast(Plan{plan});
  return nb::cast(GroupedPlan{plan});
}

nb::object plan_product(nb::handle /*module*/, const Keywords& given) {
  CallArrays arrays{given[Extra::stream], given[Extra::device]};
  std::optional<Device> home;
  const auto read_spec = [&](nb::handle array, std::string_view name) {
    if (nb::isinstance<Spec>(array)) return nb::cast<Spec>(array);
    const TensorView view = arrays.input(array, name);
    if (!home) home = view.device;
    return view.spec();
  };

  const Spec a = read_spec(given[Slot::a], given.function.name_of(Slot::a));
  const OneOrMore<Spec> b = read_arrays(given[Slot::b], given.function.name_of(Slot::b), arrays, read_spec);
  std::optional<Spec> offsets;
  if (given[Slot::offsets]) offsets = read_spec(given[Slot::offsets], "offsets");
  std::optional<OneOrMore<Spec>> out;
  if (given[Slot::out]) out = read_arrays(given[Slot::out], "out", arrays, read_spec);
  GemmOptions options;
  read_slots(given, arrays, read_spec, options);
  read_flags(given, b.all().size(), options);
  if (!options.device && !options.target) options.device = home;
  const std::optional<Window> window = read_window(given, b.all().front().shape);

  BoundCall call{Operands<Spec>{a, b.all(), offsets ? &*offsets : nullptr}, options,
                 window ? &*window : nullptr};
  if (out) call.add_outputs(out->all());
  const auto state = [&] {
    const GilRelease released;
    return make_plan(call);
  }();
  return copy_plan(Plan{state});
}

/// A pickle holds the call that made the plan, so it does not depend on this release's kernels.
nb::tuple reduce_plan(nb::handle module, const Plan& plan) {
  const GemmSpec& spec = plan.state().spec;
  nb::dict keywords = keywords_of(spec);
  if (spec.options.target) keywords["target"] = Target{*spec.options.target};
  if (spec.options.device) keywords["device"] = spec.options.device->name();
  const nb::object a = keywords.attr("pop")("a");
  const nb::object b = keywords.attr("pop")("b");
  const char* const maker =
      spec.window ? "plan_conv2d" : (keywords.contains("offsets") ? "plan_grouped" : "plan");
  const nb::object bound = nb::module_::import_("functools").attr("partial")(module.attr(maker), **keywords);
  return nb::make_tuple(bound, nb::make_tuple(a, b));
}

/// For torch's operators, which describe their outputs without running.
std::vector<std::string> output_types(const Plan& plan) {
  std::vector<std::string> names;
  for (const DType type : plan.state().signature.output_types) names.emplace_back(to_string(type));
  return names;
}

constexpr const char* plan_doc = R"(The kernel that `gemm` would choose, without compiling or running it.

A Spec can stand for any array, and `target` for the device.)";

template <auto Body>
void define_calls(const char* name) {
  constexpr const char* doc = "Runs the kernel with any number of rows; anything else must be as planned.";
  define<Body, RowSource::dense, Ragged::none>(nb::type<Plan>(), name, Job::call_plan, doc);
  define<Body, RowSource::dense, Ragged::m>(nb::type<GroupedPlan>(), name, Job::call_plan, doc);
}

}  // namespace

void bind_plans(nb::module_& module) {
  nb::class_<Plan>(module, "Plan", "The kernel chosen for a product. Needs no device until it is called.")
      .def_prop_ro("target", &Plan::target, nb::rv_policy::copy)
      .def_prop_ro("family", &Plan::family)
      .def_prop_ro("config", &Plan::config)
      .def_prop_ro("configs", &Plan::configs, "Every legal configuration, the most promising first.")
      .def_prop_ro("source", &Plan::source)
      .def_prop_ro("_output_types", output_types)
      .def("explain", &Plan::explain, "Why this family and configuration.")
      .def("compile", &Plan::compile, nb::call_guard<GilRelease>())
      .def("__copy__", copy_plan)
      .def("__deepcopy__", [](const Plan& self, nb::handle /*memo*/) { return copy_plan(self); })
      .def("__reduce__",
           [module = nb::handle{module}](const Plan& self) { return reduce_plan(module, self); })
      .def("__repr__", [](const Plan& self) {
        return nb::str("<Plan {} for {}: {}>").format(self.family(), self.target().arch(), self.config());
      });
  const nb::class_<GroupedPlan, Plan> grouped(module, "GroupedPlan",
                                              "The kernel chosen for a grouped product.");

  define_calls<unless_watched<run_plan>>("__call__");
  define_calls<run_plan>("_call_unwatched");
  define<unless_watched<plan_product>, RowSource::dense, Ragged::none>(module, "plan", Job::plan, plan_doc);
  define<unless_watched<plan_product>, RowSource::dense, Ragged::m>(module, "plan_grouped", Job::plan,
                                                                    "As `plan`, for `grouped_gemm`.");
  define<unless_watched<plan_product>, RowSource::im2col, Ragged::none>(
      module, "plan_conv2d", Job::plan, "As `plan`, for `conv2d`. It runs with any number of images.");
}

}  // namespace tilewright::detail
