#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/plan/plan_state.hpp"
#include "gemm/run/execute.hpp"
#include "runtime/driver.hpp"
#include "support/settings.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

void check_type(std::string_view name, DType given, DType planned) {
  if (given != planned) {
    throw DTypeError(
        fmt::format("{} has type {}; the plan expects {}", name, to_string(given), to_string(planned)));
  }
}

/// The axis of a planned array that grows with the plan's free axis, counted from the end; negative if none.
int free_axis_in(const BoundArray& planned, const FreeAxis& free) {
  if (planned.slot == Slot::a) return free.in_a;
  if (rule_of(planned.slot).use != SlotRule::Use::epilogue || free.in_outputs < 0) return -1;
  const int axis = planned.shape->size() - 1 - free.in_outputs;
  const bool follows = axis >= (planned.per_group ? 1 : 0) && (*planned.shape)[axis] == free.planned;
  return follows ? free.in_outputs : -1;
}

void check_shape(const char* name, const Dims& given, const Dims& planned, int free_axis) {
  bool same = given.size() == planned.size();
  for (int axis = 0; same && axis < given.size(); ++axis)
    same = given[axis] == planned[axis] || axis == given.size() - 1 - free_axis;
  if (same) return;
  const char* freedom = free_axis > 1 ? ", with any number of images" : ", with any number of rows";
  throw ShapeError(fmt::format("{} has shape {}; the plan expects {}{}", name, to_string(given),
                               to_string(planned), free_axis >= 0 ? freedom : ""));
}

const char* kind_of(const std::optional<BoundArray>& array) {
  if (!array) return "a number";
  return array->per_group ? "an array marked per_group" : "an array";
}

/// Walks a plan's entries beside a call's values, which come in the same order, and binds each in turn.
class Supplier {
 public:
  Supplier(const PlanState& plan, BoundCall& call)
      : plan_(plan), call_(call), next_(plan.spec.entries.begin()) {}

  template <class Given>
  void supply(Position position, const Given& given) {
    for (; next_ != plan_.spec.entries.end() && next_->position() < position; ++next_) keep_planned(*next_);
    if (next_ == plan_.spec.entries.end() || next_->position() != position)
      throw OptionError(fmt::format("{} was given, but the plan was made without it", position.name()));
    const Value& planned = (next_++)->value;
    check(bind_array(position, given), bind_array(position, planned), position);
    if constexpr (std::is_same_v<Given, Value>) {
      // The plan's arithmetic stays as it was, even if this number happens to be whole.
      const auto* whole = std::get_if<std::int64_t>(&given);
      if (whole != nullptr && std::holds_alternative<double>(planned))
        return call_.add(position, Value{static_cast<double>(*whole)});
    }
    call_.add(position, given);
  }

 private:
  /// Only a number may be left out, or a `c` that is not read.
  void keep_planned(const GemmSpec::Entry& entry) {
    const Position position = entry.position();
    if (entry.slot == Slot::c && !call_.reads_c()) return;
    if (bind_array(position, entry.value))
      throw OptionError(fmt::format("{} is missing; the plan expects an array", position.name()));
    call_.add(position, entry.value);
  }

  void check(const std::optional<BoundArray>& given, const std::optional<BoundArray>& planned,
             Position position) const {
    if (given.has_value() != planned.has_value() || (given && given->per_group != planned->per_group)) {
      throw DTypeError(fmt::format("{} is of another kind than planned; the plan expects {}", position.name(),
                                   kind_of(planned)));
    }
    if (!given) return;
    const KernelTraits& traits = plan_.kernel.request.traits;
    const char* const name = rule_of(position.slot).use == SlotRule::Use::operand
                                 ? operand_name(position.slot, traits.a_rows, traits.ragged)
                                 : given->name;
    check_type(name, given->dtype, planned->dtype);
    // The shapes of the outputs follow from those of the operands, and are checked against them later.
    if (position.slot != Slot::out)
      check_shape(name, *given->shape, *planned->shape, free_axis_in(*planned, plan_.free));
  }

  const PlanState& plan_;
  BoundCall& call_;
  std::vector<GemmSpec::Entry>::const_iterator next_;
};

/// Whether the planned kernel can take the call's numbers: one that it holds as an integer must be in range.
bool takes_numbers(const CallSignature& planned, const BoundCall& call) {
  const Node* node = planned.epilogue.graph.nodes.data();
  for (const BoundNumber& number : call.numbers()) {
    while (node->operation != Operation::scalar) ++node;
    const Node& scalar = *node++;
    if (is_float(scalar.held_as)) continue;
    const Interval range = scalar.range.value_or(any_i64);
    if (const auto whole = number.value.integer(); whole && Interval{*whole, *whole}.within(range)) continue;
    if (std::ranges::all_of(planned.output_types, is_float)) return false;
    throw DTypeError(fmt::format("{} is not a {}-bit integer; the plan expects one", number.name,
                                 range == any_i64 ? 64 : 32));
  }
  return true;
}

const LoadedPlan& planned_kernel(const PlanState& plan, ResolvedCall& call, Device device) {
  const KernelRequest& request = plan.kernel.request;
  if (device.target().row().format != request.target.row().format) {
    throw DeviceError(fmt::format("the arrays are on {}; the plan expects a device that runs {}",
                                  device.name(), request.target.arch()));
  }
  if (!call.fits(request.traits)) {
    // With fewer than two rows, `a` has every layout at once.
    const bool has_layout = std::min(plan.free.planned, plan.free.extent_in(*call.bound().a().shape)) > 1;
    if (const char* name = call.operand_not_in(has_layout ? request.traits.a.major : Major::strided,
                                               request.traits.b.major)) {
      throw ShapeError(fmt::format("{} has another layout than planned; the plan is for {}", name,
                                   describe(request.traits)));
    }
    // Alignment can change with M alone, and any M must work.
    return kernel_for(call, device);
  }
  if (plan.spec.options.tune) return kernel_for(call, device);

  thread_local ThreadMemo<LoadedPlan> kernels;
  kernels.new_key().add(plan.id, &device.driver(), code_settings_id(current_settings()));
  return kernels.find_or_make([&] { return LoadedPlan{plan.kernel, device}; });
}

}  // namespace

void call_plan(const PlanState& plan, const Operands<TensorView>& operands,
               std::span<const TensorView> outputs, const CallOptions& values, const LaunchContext& context) {
  const KernelTraits& traits = plan.kernel.request.traits;
  if (std::ssize(operands.b) != traits.weights() || outputs.size() != traits.outputs.size()) {
    throw ShapeError(fmt::format("b and out hold {} and {} arrays; the plan expects {} and {}",
                                 operands.b.size(), outputs.size(), traits.weights(), traits.outputs.size()));
  }
  BoundCall call{plan.spec.options, plan.spec.window ? &*plan.spec.window : nullptr};
  call.context = context;
  Supplier supplier{plan, call};
  const auto supply = [&](Position position, const auto& given) { supplier.supply(position, given); };
  for_each_input(operands, values, supply);
  for_each_in_slot(Slot::out, outputs, supply);
  call.check_inputs();
  if (!takes_numbers(plan.signature, call)) return execute(call, signature_of(call), kernel_for);
  execute(call, plan.signature, [&](ResolvedCall& resolved, Device device) -> const LoadedPlan& {
    return planned_kernel(plan, resolved, device);
  });
}

}  // namespace tilewright::detail
