#include <tilewright/gemm.hpp>

#include <tilewright/conv.hpp>
#include <tilewright/errors.hpp>
#include <tilewright/grouped.hpp>

#include "gemm/run/execute.hpp"

namespace tilewright {
namespace {

void run(detail::Arguments& arguments, const OneOrMore<TensorView>& out) {
  if (arguments.options().target) throw OptionError("target is for plans; a call takes a device");
  arguments.add_outputs(out.all());
  detail::execute(arguments, detail::kernel_for);
}

}  // namespace

void gemm(const TensorView& a, const OneOrMore<TensorView>& b, const OneOrMore<TensorView>& out,
          const GemmOptions& options) {
  detail::Arguments arguments{a, b.all(), options};
  run(arguments, out);
}

void grouped_gemm(const TensorView& a, const OneOrMore<TensorView>& weights, const TensorView& offsets,
                  const OneOrMore<TensorView>& out, const GemmOptions& options) {
  detail::Arguments arguments{a, weights.all(), options, &offsets};
  run(arguments, out);
}

void conv2d(const TensorView& x, const OneOrMore<TensorView>& w, const OneOrMore<TensorView>& out,
            const Window& window, const GemmOptions& options) {
  detail::Arguments arguments{x, w.all(), options, static_cast<const TensorView*>(nullptr), &window};
  run(arguments, out);
}

std::vector<Spec> output_specs(const Spec& a, const OneOrMore<Spec>& b, const GemmOptions& options) {
  return detail::output_specs_of({a, b.all(), options});
}

std::vector<Spec> grouped_output_specs(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                                       const GemmOptions& options) {
  return detail::output_specs_of({a, weights.all(), options, &offsets});
}

std::vector<Spec> conv2d_output_specs(const Spec& x, const OneOrMore<Spec>& w, const Window& window,
                                      const GemmOptions& options) {
  return detail::output_specs_of({x, w.all(), options, static_cast<const Spec*>(nullptr), &window});
}

}  // namespace tilewright
