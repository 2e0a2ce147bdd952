#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include <tilewright/conv.hpp>
#include <tilewright/grouped.hpp>

#include "binding.hpp"
#include "gemm/product_call.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;
using Outputs = OneOrMore<TensorView>;

Keywords keywords_of_call(nb::handle a, nb::handle b, nb::handle c, nb::handle args, nb::handle out,
                          nb::handle stream, nb::handle scale_a, nb::handle scale_b) {
  Keywords given;
  given.set(Keyword::a, a);
  given.set(Keyword::b, b);
  given.set(Keyword::c, c);
  given.set(Keyword::args, args);
  given.set(Keyword::out, out);
  given.set(Keyword::stream, stream);
  given.set(Keyword::scale_a, scale_a);
  given.set(Keyword::scale_b, scale_b);
  return given;
}

nb::object call_plan(const Plan& plan, nb::handle a, nb::handle b, nb::handle c, nb::handle args,
                     nb::handle out, nb::handle stream, nb::handle scale_a, nb::handle scale_b) {
  ProductCall<CallOptions> call{keywords_of_call(a, b, c, args, out, stream, scale_a, scale_b),
                                ProductKind::gemm};
  call.arrays().check_stream(plan.target());
  return call.run([&] { return plan.output_specs(call.a.spec()); },
                  [&](const Outputs& outputs) { plan(call.a, call.b, outputs, call.options); });
}

nb::object call_grouped_plan(const GroupedPlan& plan, nb::handle a, nb::handle weights, nb::handle offsets,
                             nb::handle c, nb::handle args, nb::handle out, nb::handle stream,
                             nb::handle scale_a, nb::handle scale_b) {
  Keywords given = keywords_of_call(a, weights, c, args, out, stream, scale_a, scale_b);
  given.set(Keyword::offsets, offsets);
  ProductCall<CallOptions> call{given, ProductKind::grouped};
  call.arrays().check_stream(plan.target());
  return call.run(
      [&] { return plan.output_specs(call.a.spec()); },
      [&](const Outputs& outputs) { plan(call.a, call.b, call.offsets.value(), outputs, call.options); });
}

template <class Make>
nb::object without_gil(const Make& make) {
  return nb::cast([&] {
    const GilRelease released;
    return make();
  }());
}

nb::object make_plan(const Keywords& given, ProductKind kind) {
  CallArrays arrays{given[Keyword::stream], given[Keyword::device]};
  std::optional<Device> home;
  const auto read_spec = [&](nb::handle array, std::string_view name) {
    if (nb::isinstance<Spec>(array)) return nb::cast<Spec>(array);
    const TensorView view = arrays.input(array, name);
    if (!home) home = view.device;
    return view.spec();
  };

  const Spec a = read_spec(given[Keyword::a], spelling(Keyword::a, kind));
  const OneOrMore<Spec> b = read_arrays(given[Keyword::b], spelling(Keyword::b, kind), arrays, read_spec);
  std::optional<OneOrMore<Spec>> out;
  if (given[Keyword::out]) out = read_arrays(given[Keyword::out], "out", arrays, read_spec);
  GemmOptions options;
  read_operands(given, arrays, read_spec, options);
  read_choices(given, b.all().size(), options);
  if (!options.device && !options.target) options.device = home;

  if (kind == ProductKind::gemm)
    return without_gil([&] { return out ? plan(a, b, out->all(), options) : plan(a, b, options); });
  if (kind == ProductKind::grouped) {
    const Spec offsets = read_spec(given[Keyword::offsets], "offsets");
    return without_gil([&] {
      return out ? plan_grouped(a, b, offsets, out->all(), options) : plan_grouped(a, b, offsets, options);
    });
  }
  const Window window = read_window(given, b.all().front().shape);
  return without_gil([&] {
    return out ? plan_conv2d(a, b, out->all(), window, options) : plan_conv2d(a, b, window, options);
  });
}

constexpr Signature plan_signature{"plan", ProductKind::gemm, true};
constexpr const char* plan_doc = "plan(a, b, " TW_PRODUCT_KEYWORDS R"(, target=None)
--

The kernel that `gemm` would choose, without compiling or running it.

A Spec can stand for any array, and `target` for the device.)";

constexpr Signature plan_grouped_signature{"plan_grouped", ProductKind::grouped, true};
constexpr const char* plan_grouped_doc =
    "plan_grouped(a, weights, offsets, " TW_PRODUCT_KEYWORDS R"(, target=None)
--

As `plan`, for `grouped_gemm`.)";

constexpr Signature plan_conv_signature{"plan_conv2d", ProductKind::conv2d, true};
constexpr const char* plan_conv_doc =
    "plan_conv2d(x, w, stride=1, padding=0, dilation=1, " TW_PRODUCT_KEYWORDS R"(, target=None)
--

As `plan`, for `conv2d`. It runs with any number of images.)";

}  // namespace

void bind_plans(nb::module_& module) {
  nb::class_<Plan>(module, "Plan", "The kernel chosen for a product. Needs no device until it is called.")
      .def_prop_ro("target", &Plan::target, nb::rv_policy::copy)
      .def_prop_ro("family", &Plan::family)
      .def_prop_ro("config", &Plan::config)
      .def_prop_ro("configs", &Plan::configs, "Every legal configuration, the most promising first.")
      .def_prop_ro("source", &Plan::source)
      .def("explain", &Plan::explain, "Why this family and configuration.")
      .def("compile", &Plan::compile, nb::call_guard<GilRelease>())
      .def("__call__", call_plan, "a"_a.none(), "b"_a.none(), "c"_a = nb::none(), "args"_a = nb::none(),
           "out"_a = nb::none(), "stream"_a = nb::none(), nb::kw_only(), "scale_a"_a = nb::none(),
           "scale_b"_a = nb::none(),
           "Runs the kernel with any number of rows; anything else must be as planned.")
      .def("__repr__", [](const Plan& self) {
        return nb::str("<Plan {} for {}: {}>").format(self.family(), self.target().arch(), self.config());
      });
  nb::class_<GroupedPlan, Plan>(module, "GroupedPlan", "The kernel chosen for a grouped product.")
      .def("__call__", call_grouped_plan, "a"_a.none(), "weights"_a.none(), "offsets"_a.none(),
           "c"_a = nb::none(), "args"_a = nb::none(), "out"_a = nb::none(), "stream"_a = nb::none(),
           nb::kw_only(), "scale_a"_a = nb::none(), "scale_b"_a = nb::none(),
           "Runs the kernel with any number of rows; anything else must be as planned.");
  static std::array functions{fast_function<plan_signature, make_plan>(plan_doc),
                              fast_function<plan_grouped_signature, make_plan>(plan_grouped_doc),
                              fast_function<plan_conv_signature, make_plan>(plan_conv_doc), PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
}

}  // namespace tilewright::detail
