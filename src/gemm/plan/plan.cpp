#include <tilewright/plan.hpp>

#include <atomic>
#include <functional>
#include <numeric>

#include <tilewright/conv.hpp>
#include <tilewright/errors.hpp>
#include <tilewright/grouped.hpp>

#include "gemm/plan/plan_state.hpp"
#include "gemm/plan/record.hpp"
#include "gemm/plan/tuner.hpp"
#include "gemm/resolve/geometry.hpp"
#include "gemm/resolve/outputs.hpp"
#include "gemm/resolve/rows.hpp"
#include "gemm/run/reducer.hpp"

namespace tilewright {
namespace detail {
namespace {

FreeAxis free_axis_of(const BoundCall& call) {
  const Dims& a = *call.a().shape;
  const int axis = call.a_rows() == RowSource::im2col ? 3 : 1;
  if (axis >= a.size()) return {.in_a = -1, .in_outputs = -1, .planned = 1};
  return {.in_a = axis, .in_outputs = weight_rank(call) > 1 ? axis : 0, .planned = extent_from_end(a, axis)};
}

Dims shape_with(const PlanState& plan, std::int64_t m) {
  Dims shape = plan.shape;
  if (plan.free.in_outputs >= 0) shape[shape.size() - 1 - plan.free.in_outputs] = m;
  return shape;
}

/// With one row to a matrix, batches stand in for rows, so a reduction over them looks like one over the
/// rows.
KernelTraits with_largest_partials(const PlanState& plan) {
  KernelTraits traits = plan.kernel.request.traits;
  const int rows_from_end = plan.spec.window ? 0 : plan.free.in_outputs;
  for (std::size_t index = 0; index < traits.outputs.size() && rows_from_end >= 0; ++index) {
    ArrayAccess& output = traits.outputs[index];
    if (output.fold == Fold::none || output.varies != Varies::by_column) continue;
    if (!reduced_axes(traits.epilogue.reductions[index], plan.shape)[rows_from_end])
      output.varies = Varies::by_element;
  }
  return traits;
}

BoundCall with_outputs(BoundCall call, std::span<const Spec> out) {
  call.add_outputs(out);
  return call;
}

}  // namespace

std::shared_ptr<const PlanState> make_plan(BoundCall call) {
  static std::atomic<std::uint64_t> plans_made;
  const CallSignature signature = signature_of(call);
  std::vector<Spec> outputs;
  if (call.outputs().empty()) {
    outputs = dense_outputs(signature, call);
    call.add_outputs<Spec>(outputs);
  }
  const ResolvedCall resolved{call, signature};
  const GemmOptions& options = call.options();
  const Device device = options.device.value_or(Device{});
  const Target& target = options.target ? *options.target : device.target();
  Shortlist shortlist = shortlist_for(make_request(resolved, target), options);
  record(resolved, target, options.target ? "" : device.name());
  if (!options.target) std::ignore = adopt_tuned(shortlist, options.config, device);
  KernelPlan kernel = shortlist.plan();

  std::string source = kernel.source().text;
  return std::make_shared<const PlanState>(PlanState{.id = ++plans_made,
                                                     .spec = call.spec(),
                                                     .signature = signature,
                                                     .shape = product_shape(call),
                                                     .channels_last = wants_channels_last(call),
                                                     .free = free_axis_of(call),
                                                     .kernel = std::move(kernel),
                                                     .source = std::move(source)});
}

}  // namespace detail

using SpecOperands = detail::Operands<Spec>;

Plan plan(const Spec& a, const OneOrMore<Spec>& b, const GemmOptions& options) {
  return Plan{detail::make_plan({SpecOperands{a, b.all()}, options})};
}

Plan plan(const Spec& a, const OneOrMore<Spec>& b, std::span<const Spec> out, const GemmOptions& options) {
  return Plan{make_plan(detail::with_outputs({SpecOperands{a, b.all()}, options}, out))};
}

GroupedPlan plan_grouped(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                         const GemmOptions& options) {
  return GroupedPlan{detail::make_plan({SpecOperands{a, weights.all(), &offsets}, options})};
}

GroupedPlan plan_grouped(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                         std::span<const Spec> out, const GemmOptions& options) {
  return GroupedPlan{
      make_plan(detail::with_outputs({SpecOperands{a, weights.all(), &offsets}, options}, out))};
}

Plan plan_conv2d(const Spec& x, const OneOrMore<Spec>& w, const Window& window, const GemmOptions& options) {
  return Plan{detail::make_plan({SpecOperands{x, w.all()}, options, &window})};
}

Plan plan_conv2d(const Spec& x, const OneOrMore<Spec>& w, std::span<const Spec> out, const Window& window,
                 const GemmOptions& options) {
  return Plan{make_plan(detail::with_outputs({SpecOperands{x, w.all()}, options, &window}, out))};
}

const Target& Plan::target() const { return state_->kernel.request.target; }
std::string Plan::family() const { return std::string{state_->kernel.family->name()}; }
const Config& Plan::config() const { return state_->kernel.config; }
const std::string& Plan::source() const { return state_->source; }
std::string Plan::explain() const { return detail::explain(state_->kernel); }
Program Plan::compile() const { return state_->kernel.compile(); }

std::vector<Config> Plan::configs() const { return promising_configs(state_->kernel, {}); }

std::vector<Spec> Plan::output_specs(std::int64_t m) const {
  return dense_outputs(state_->signature, detail::shape_with(*state_, m), state_->channels_last);
}

std::vector<Spec> Plan::output_specs(const Spec& a) const {
  return output_specs(state_->free.extent_in(a.shape));
}

std::size_t Plan::workspace_bytes(std::int64_t m) const {
  const detail::KernelPlan& kernel = state_->kernel;
  const Dims shape = detail::shape_with(*state_, m);
  const std::int64_t rows =
      std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{}) / kernel.request.traits.n;
  const std::int64_t fewest_in_a_matrix =
      state_->spec.window ? shape[shape.size() - 1] : (state_->free.in_a >= 0 ? m : 1);
  std::vector<std::int64_t> elements;
  if (kernel.request.traits.reduces()) {
    for (const Spec& output : output_specs(std::max<std::int64_t>(m, 1)))
      elements.push_back(
          std::reduce(output.shape.begin(), output.shape.end(), std::int64_t{1}, std::multiplies{}));
  }
  detail::LargestCall call{state_->spec.array(detail::Slot::a).shape,
                           state_->spec.array(detail::Slot::b).shape, rows};
  if (state_->free.in_a >= 0) call.a[call.a.size() - 1 - state_->free.in_a] = m;
  return kernel.family->workspace_bytes(kernel.request, kernel.config, call) +
         detail::Reducer::most_bytes(detail::with_largest_partials(*state_), rows,
                                     (rows / std::max<std::int64_t>(fewest_in_a_matrix, 1)) + 1, elements);
}

void Plan::operator()(const TensorView& a, const OneOrMore<TensorView>& b, const OneOrMore<TensorView>& out,
                      const CallOptions& options) const {
  detail::call_plan(*state_, {a, b.all()}, out.all(), options,
                    {options.stream, options.workspace, &options.allocator});
}

void GroupedPlan::operator()(const TensorView& a, const OneOrMore<TensorView>& weights,
                             const TensorView& offsets, const OneOrMore<TensorView>& out,
                             const CallOptions& options) const {
  detail::call_plan(state(), {a, weights.all(), &offsets}, out.all(), options,
                    {options.stream, options.workspace, &options.allocator});
}

}  // namespace tilewright
