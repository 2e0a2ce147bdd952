#include <tilewright/gemm.hpp>

#include <tilewright/conv.hpp>
#include <tilewright/errors.hpp>
#include <tilewright/grouped.hpp>

#include "gemm/resolve/outputs.hpp"
#include "gemm/run/execute.hpp"

namespace tilewright {
namespace {

void run(const detail::Operands<TensorView>& operands, const OneOrMore<TensorView>& out,
         const GemmOptions& options, const Window* window = nullptr) {
  if (options.target) throw OptionError("target is for plans; a call takes a device");
  detail::BoundCall call{operands, options, window};
  call.add_outputs(out.all());
  detail::execute(call, detail::signature_of(call));
}

std::vector<Spec> outputs_of(const detail::Operands<Spec>& operands, const GemmOptions& options,
                             const Window* window = nullptr) {
  const detail::BoundCall call{operands, options, window};
  const detail::CallSignature& signature = detail::signature_of(call);
  std::ignore = detail::ResolvedCall{call, signature};  // Checks the shapes of the epilogue's arrays.
  return detail::dense_outputs(signature, call);
}

}  // namespace

void gemm(const TensorView& a, const OneOrMore<TensorView>& b, const OneOrMore<TensorView>& out,
          const GemmOptions& options) {
  run({a, b.all()}, out, options);
}

void grouped_gemm(const TensorView& a, const OneOrMore<TensorView>& weights, const TensorView& offsets,
                  const OneOrMore<TensorView>& out, const GemmOptions& options) {
  run({a, weights.all(), &offsets}, out, options);
}

void conv2d(const TensorView& x, const OneOrMore<TensorView>& w, const OneOrMore<TensorView>& out,
            const Window& window, const GemmOptions& options) {
  run({x, w.all()}, out, options, &window);
}

std::vector<Spec> output_specs(const Spec& a, const OneOrMore<Spec>& b, const GemmOptions& options) {
  return outputs_of({a, b.all()}, options);
}

std::vector<Spec> grouped_output_specs(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                                       const GemmOptions& options) {
  return outputs_of({a, weights.all(), &offsets}, options);
}

std::vector<Spec> conv2d_output_specs(const Spec& x, const OneOrMore<Spec>& w, const Window& window,
                                      const GemmOptions& options) {
  return outputs_of({x, w.all()}, options, &window);
}

}  // namespace tilewright
