#include <array>

#include <tilewright/conv.hpp>
#include <tilewright/grouped.hpp>

#include "binding.hpp"
#include "gemm/product_call.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;
using Outputs = OneOrMore<TensorView>;

OneOrMore<Spec> specs_of(const OneOrMore<TensorView>& arrays) {
  if (arrays.all().size() == 1) return arrays.all().front().spec();
  std::vector<Spec> specs;
  for (const TensorView& array : arrays.all()) specs.push_back(array.spec());
  return specs;
}

nb::object run_product(const Keywords& given, ProductKind kind) {
  ProductCall<GemmOptions> call{given, kind};
  const TensorView& a = call.a;
  const GemmOptions& options = call.options;
  read_choices(given, call.b.all().size(), call.options);
  call.options.device = call.arrays().place(options.device);
  if (kind == ProductKind::gemm) {
    return call.run([&] { return output_specs(a.spec(), specs_of(call.b), options); },
                    [&](const Outputs& out) { gemm(a, call.b, out, options); });
  }
  if (call.offsets) {
    const TensorView& offsets = *call.offsets;
    return call.run([&] { return grouped_output_specs(a.spec(), specs_of(call.b), offsets.spec(), options); },
                    [&](const Outputs& out) { grouped_gemm(a, call.b, offsets, out, options); });
  }
  const Window window = read_window(given, call.b.all().front().shape);
  return call.run([&] { return conv2d_output_specs(a.spec(), specs_of(call.b), window, options); },
                  [&](const Outputs& out) { conv2d(a, call.b, out, window, options); });
}

constexpr Signature gemm_signature{"gemm", ProductKind::gemm, false};
constexpr const char* gemm_doc = "gemm(a, b, " TW_PRODUCT_KEYWORDS R"doc()
--

A matrix product and the pointwise work after it, as one kernel.

Shapes are as in matmul. `epilogue` is an expression, or a function, of
`acc = alpha * scale_a * scale_b * (a @ b) + beta * c` and of the numbers and arrays in `args`:

    gemm(x, w.T, epilogue="gelu(acc + bias)", args={"bias": bias})
    gemm(x, (gate.T, up.T), epilogue="silu(acc0) * acc1")

Returns `out`, or a new contiguous array of the same kind as `a`; a tuple for several outputs. On host
arrays the result is complete; on device arrays it is ordered on `stream`, by default the current one.
`device` runs it elsewhere, `tf32` lets f32 operands be rounded, and `tune` times candidates on first use.
With `batch_invariant`, a row's bits do not depend on the other rows. `family`, `config` and `language`
override the planner.)doc";

constexpr Signature grouped_signature{"grouped_gemm", ProductKind::grouped, false};
constexpr const char* grouped_doc = "grouped_gemm(a, weights, offsets, " TW_PRODUCT_KEYWORDS R"doc()
--

Runs of the rows of `a`, (rows, K), each times its own matrix of `weights`, (G, K, N), in one launch.

`offsets` holds the G ends of the runs as int32, and is read on the device. Rows past the last end are not
written. `per_group` marks an argument or a scale whose first axis is the group. The keywords are `gemm`'s.)doc";

constexpr Signature conv_signature{"conv2d", ProductKind::conv2d, false};
constexpr const char* conv_doc = "conv2d(x, w, stride=1, padding=0, dilation=1, " TW_PRODUCT_KEYWORDS R"doc()
--

A forward convolution and the pointwise work after it, as one kernel.

Shapes are as in torch: `x` is (N, C, H, W) and `w` is (O, C, R, S). Channels-last strides are the fast ones,
and give a channels-last result. Arrays in `args` broadcast against the result, so a bias has shape (O, 1, 1).
The keywords are `gemm`'s.)doc";

}  // namespace

void bind_products(nb::module_& module) {
  nb::class_<MarkedPerGroup>(module, "per_group",
                             "Marks an argument or a scale of `grouped_gemm` whose first axis is the group.")
      .def(nb::init<nb::object>(), "array"_a)
      .def_ro("array", &MarkedPerGroup::array)
      .def("__repr__",
           [](const MarkedPerGroup& self) { return nb::str("per_group({!r})").format(self.array); });
  static std::array functions{fast_function<gemm_signature, run_product>(gemm_doc),
                              fast_function<grouped_signature, run_product>(grouped_doc),
                              fast_function<conv_signature, run_product>(conv_doc), PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
}

}  // namespace tilewright::detail
