#include <tilewright/plan.hpp>

#include <atomic>
#include <functional>
#include <numeric>

#include <tilewright/conv.hpp>
#include <tilewright/errors.hpp>
#include <tilewright/grouped.hpp>

#include "gemm/plan/plan_state.hpp"
#include "gemm/plan/tuner.hpp"
#include "gemm/resolve/forms.hpp"
#include "gemm/resolve/geometry.hpp"
#include "gemm/resolve/outputs.hpp"
#include "gemm/run/reducer.hpp"
#include "gemm/spec/record.hpp"

namespace tilewright {
namespace detail {
namespace {

Product product_of(const Spec& a, const OneOrMore<Spec>& b, std::span<const Spec> out, GemmOptions options) {
  if (out.empty()) throw ShapeError("out holds no array; expected one for each output");
  for_each_value(options, [](Value& value) {
    if (const auto* view = std::get_if<TensorView>(&value)) value = view->spec();
    auto* grouped = std::get_if<PerGroup>(&value);
    if (grouped == nullptr) return;
    if (const auto* view = std::get_if<TensorView>(&grouped->array)) grouped->array = view->spec();
  });
  options.workspace = {};
  options.on_tune_progress = nullptr;
  options.allocator = nullptr;
  return {.a = a,
          .weights = {b.all().begin(), b.all().end()},
          .outputs = {out.begin(), out.end()},
          .options = std::move(options)};
}

FreeAxis free_axis_of(const Product& product) {
  const int rank = product.a.shape.size();
  const int axis = product.window ? 3 : 1;
  if (axis >= rank) return {.in_a = -1, .in_outputs = -1, .planned = 1};
  return {.in_a = axis,
          .in_outputs = product.weights.front().shape.size() > 1 ? axis : 0,
          .planned = product.a.shape[rank - 1 - axis]};
}

std::shared_ptr<const PlanState> make_state(const Product& product) {
  static std::atomic<std::uint64_t> plans_made;
  const GemmOptions& options = product.options;
  const Arguments arguments = product.arguments();
  const Device device = options.device.value_or(Device{});
  const Target& target = options.target ? *options.target : device.target();
  Choice choice = choose(make_request(Call{arguments}, target), options);
  record(arguments, target, options.target ? "" : device.name());
  if (!options.target) std::ignore = adopt_tuned(choice, options.config, device);

  std::string source = choice.source().text;
  return std::make_shared<const PlanState>(PlanState{.id = ++plans_made,
                                                     .product = product,
                                                     .shape = product_shape(arguments),
                                                     .free = free_axis_of(product),
                                                     .choice = std::move(choice),
                                                     .source = std::move(source)});
}

Dims shape_with(const PlanState& plan, std::int64_t m) {
  Dims shape = plan.shape;
  if (plan.free.in_outputs >= 0) shape[shape.size() - 1 - plan.free.in_outputs] = m;
  return shape;
}

/// With one row to a matrix, batches stand in for rows, so a reduction over them looks like one over the
/// rows.
KernelTraits with_largest_partials(const PlanState& plan) {
  KernelTraits traits = plan.choice.request.traits;
  const int row_axis = plan.product.window ? 0 : plan.free.in_outputs;
  for (std::size_t index = 0; index < traits.outputs.size() && row_axis >= 0; ++index) {
    ArrayAccess& output = traits.outputs[index];
    if (output.fold == Fold::none || output.varies != Varies::by_column) continue;
    if (!reduced_axes(traits.epilogue.reductions[index], plan.shape)[row_axis])
      output.varies = Varies::by_element;
  }
  return traits;
}

}  // namespace
}  // namespace detail

Plan plan(const Spec& a, const OneOrMore<Spec>& b, const GemmOptions& options) {
  return plan(a, b, output_specs(a, b, options), options);
}

Plan plan(const Spec& a, const OneOrMore<Spec>& b, std::span<const Spec> out, const GemmOptions& options) {
  return Plan{detail::make_state(detail::product_of(a, b, out, options))};
}

GroupedPlan plan_grouped(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                         const GemmOptions& options) {
  return plan_grouped(a, weights, offsets, grouped_output_specs(a, weights, offsets, options), options);
}

GroupedPlan plan_grouped(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                         std::span<const Spec> out, const GemmOptions& options) {
  detail::Product product = detail::product_of(a, weights, out, options);
  product.offsets = offsets;
  return GroupedPlan{detail::make_state(product)};
}

Plan plan_conv2d(const Spec& x, const OneOrMore<Spec>& w, const Window& window, const GemmOptions& options) {
  return plan_conv2d(x, w, conv2d_output_specs(x, w, window, options), window, options);
}

Plan plan_conv2d(const Spec& x, const OneOrMore<Spec>& w, std::span<const Spec> out, const Window& window,
                 const GemmOptions& options) {
  detail::Product product = detail::product_of(x, w, out, options);
  product.window = window;
  return Plan{detail::make_state(product)};
}

const Target& Plan::target() const { return state_->choice.request.target; }
std::string Plan::family() const { return std::string{state_->choice.family->name()}; }
const Config& Plan::config() const { return state_->choice.config; }
const std::string& Plan::source() const { return state_->source; }
std::string Plan::explain() const { return detail::explain(state_->choice); }
Program Plan::compile() const { return state_->choice.compile(); }

std::vector<Config> Plan::configs() const {
  std::vector<Config> configs;
  for (detail::Candidate& candidate : ranked_candidates(state_->choice.request, *state_->choice.family, {})) {
    configs.push_back(std::move(candidate.config));
  }
  return configs;
}

std::vector<Spec> Plan::output_specs(std::int64_t m) const {
  const Dims shape = detail::shape_with(*state_, m);
  const bool channels_last =
      state_->product.window && detail::wants_channels_last(state_->product.arguments());
  std::vector<Spec> specs;
  for (const detail::Reduction& reduction : state_->choice.request.traits.epilogue.reductions)
    specs.push_back(
        detail::output_spec(shape, reduction, state_->product.outputs[specs.size()].dtype, channels_last));
  return specs;
}

std::vector<Spec> Plan::output_specs(const Spec& a) const {
  return output_specs(state_->free.extent_in(a.shape));
}

std::size_t Plan::workspace_bytes(std::int64_t m) const {
  const detail::Choice& choice = state_->choice;
  const Dims shape = detail::shape_with(*state_, m);
  const std::int64_t rows =
      std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{}) / choice.request.traits.n;
  const std::int64_t fewest_in_a_matrix =
      state_->product.window ? shape[shape.size() - 1] : (state_->free.in_a >= 0 ? m : 1);
  return choice.family->workspace_bytes(choice.request, choice.config, rows) +
         detail::Reducer::most_bytes(detail::with_largest_partials(*state_), rows,
                                     (rows / std::max<std::int64_t>(fewest_in_a_matrix, 1)) + 1);
}

void Plan::operator()(const TensorView& a, const OneOrMore<TensorView>& b, const OneOrMore<TensorView>& out,
                      const CallOptions& options) const {
  detail::call_plan(*state_, a, b.all(), nullptr, out.all(), options);
}

void GroupedPlan::operator()(const TensorView& a, const OneOrMore<TensorView>& weights,
                             const TensorView& offsets, const OneOrMore<TensorView>& out,
                             const CallOptions& options) const {
  detail::call_plan(state(), a, weights.all(), &offsets, out.all(), options);
}

}  // namespace tilewright
