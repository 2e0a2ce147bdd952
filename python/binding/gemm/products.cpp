#include "binding.hpp"
#include "gemm/product_call.hpp"
#include "gemm/resolve/outputs.hpp"
#include "gemm/run/execute.hpp"
#include "gemm/watched_calls.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

nb::object run_product(nb::handle /*module*/, const Keywords& given) {
  ProductCall<GemmOptions> call{given};
  read_flags(given, call.b.all().size(), call.options);
  call.options.device = call.arrays().place(call.options.device);
  const std::optional<Window> window = read_window(given, call.b.all().front().shape);
  BoundCall bound{call.operands(), call.options, window ? &*window : nullptr};
  const CallSignature* signature = nullptr;
  return call.run([&] { return dense_outputs(*(signature = &signature_of(bound)), bound); },
                  [&](std::span<const TensorView> outputs, const LaunchContext& context) {
                    bound.add_outputs(outputs);
                    bound.context = context;
                    execute(bound, signature != nullptr ? *signature : signature_of(bound));
                  });
}

/// Each keyword of `gemm` that a product's description holds, and what it takes.
nb::dict keyword_kinds() {
  nb::dict kinds;
  for (const SlotRule& rule : slot_rules) {
    constexpr std::array of_count{"value", "values", "named values"};
    const bool is_keyword = rule.use == SlotRule::Use::epilogue;
    if (is_keyword) kinds[rule.name] = of_count.at(static_cast<std::size_t>(rule.count));
  }
  const GemmOptions options;
  for_each_flag(options, [&](const char* name, const auto& /*flag*/) { kinds[name] = "flag"; });
  return kinds;
}

constexpr const char* gemm_doc = R"doc(A matrix product and the pointwise work after it, as one kernel.

Shapes are as in matmul. `epilogue` is an expression, or a function, of
`acc = alpha * scale_a * scale_b * (a @ b) + beta * c` and of the numbers and arrays in `args`:

    gemm(x, w.T, epilogue="gelu(acc + bias)", args={"bias": bias})
    gemm(x, (gate.T, up.T), epilogue="silu(acc0) * acc1")

Returns `out`, or a new contiguous array of the same kind as `a`; a tuple for several outputs. On host
arrays the result is complete; on device arrays it is ordered on `stream`, by default the current one.
`device` runs it elsewhere, `tf32` lets f32 operands be rounded, and `tune` times candidates on first use.
With `batch_invariant`, a row's bits do not depend on the other rows. `family`, `config` and `language`
override the planner.)doc";

constexpr const char* grouped_doc =
    R"doc(Runs of the rows of `a`, (rows, K), each times its own matrix of `weights`, (G, K, N), in one launch.

`offsets` holds the G ends of the runs as int32, and is read on the device. Rows past the last end are zeros in
a new result, and are left as they are in `out`. `per_group` marks an argument or a scale whose first axis is the
group. The keywords are `gemm`'s.)doc";

constexpr const char* conv_doc = R"doc(A forward convolution and the pointwise work after it, as one kernel.

Shapes are as in torch: `x` is (N, C, H, W) and `w` is (O, C, R, S). Channels-last strides are the fast ones,
and give a channels-last result. Arrays in `args` broadcast against the result, so a bias has shape (O, 1, 1).
The keywords are `gemm`'s.)doc";

template <auto Body>
void define_products(nb::handle module) {
  constexpr auto job = ProductFunction::Job::run;
  define<Body, RowSource::dense, Ragged::none>(module, "gemm", job, gemm_doc);
  define<Body, RowSource::dense, Ragged::m>(module, "grouped_gemm", job, grouped_doc);
  define<Body, RowSource::im2col, Ragged::none>(module, "conv2d", job, conv_doc);
}

}  // namespace

void bind_products(nb::module_& module) {
  nb::class_<MarkedPerGroup>(module, "per_group",
                             "Marks an argument or a scale of `grouped_gemm` whose first axis is the group.")
      .def(nb::init<nb::object>(), "array"_a)
      .def_ro("array", &MarkedPerGroup::array)
      .def("__reduce__",
           [](const MarkedPerGroup& self) {
             return nb::make_tuple(nb::type<MarkedPerGroup>(), nb::make_tuple(self.array));
           })
      .def("__repr__",
           [](const MarkedPerGroup& self) { return nb::str("per_group({!r})").format(self.array); });
  define_products<unless_watched<run_product>>(module);
  define_products<run_product>(module.def_submodule("unwatched", "For the kernels of torch's operators."));
  module.attr("KEYWORDS") = keyword_kinds();
}

}  // namespace tilewright::detail
