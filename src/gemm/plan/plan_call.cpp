#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/plan/plan_state.hpp"
#include "gemm/run/execute.hpp"
#include "gemm/run/warm_table.hpp"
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

/// `free_axis` counts from the end.
void check_array(const NamedArray& given, const NamedArray& planned, int free_axis) {
  check_type(given.name, given.dtype, planned.dtype);
  Dims expected = *planned.shape;
  const int axis = expected.size() - 1 - free_axis;
  if (free_axis >= 0 && given.shape->size() == expected.size()) expected[axis] = (*given.shape)[axis];
  if (*given.shape != expected) {
    const char* freedom = free_axis > 1 ? ", with any number of images" : ", with any number of rows";
    throw ShapeError(fmt::format("{} has shape {}; the plan expects {}{}", given.name,
                                 to_string(*given.shape), to_string(*planned.shape),
                                 free_axis >= 0 ? freedom : ""));
  }
}

const char* kind_of(const std::optional<NamedArray>& array) {
  if (!array) return "a number";
  return array->per_group ? "an array marked per_group" : "an array";
}

/// Puts a call's value in the place of the planned one. Only a number may be left out.
void supply(const FreeAxis& free, const char* name, Value* planned, const Value* given) {
  const std::optional<NamedArray> array = planned != nullptr ? named(name, *planned) : std::nullopt;
  if (given == nullptr) {
    if (array) throw OptionError(fmt::format("{} is missing; the plan expects an array", name));
    return;
  }
  if (planned == nullptr)
    throw OptionError(fmt::format("{} was given, but the plan was made without it", name));
  const std::optional<NamedArray> view = named(name, *given);
  if (std::string_view{kind_of(array)} != kind_of(view))
    throw DTypeError(
        fmt::format("{} is of another kind than planned; the plan expects {}", name, kind_of(array)));
  if (array && view) {
    const int axis = array->shape->size() - 1 - free.in_outputs;
    const bool follows =
        free.in_outputs >= 0 && axis >= (array->per_group ? 1 : 0) && (*array->shape)[axis] == free.planned;
    check_array(*view, *array, follows ? free.in_outputs : -1);
  }
  // The plan's arithmetic stays as it was, even if this value happens to be whole.
  const auto* whole = std::get_if<std::int64_t>(given);
  *planned = whole != nullptr && std::holds_alternative<double>(*planned) ? Value{static_cast<double>(*whole)}
                                                                          : *given;
}

template <class Optional>
auto* pointer_to(Optional& value) {
  return value ? &*value : nullptr;
}

template <class Arguments>
auto* value_named(Arguments& arguments, const std::string& name) {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  return found == arguments.end() ? nullptr : &found->value;
}

GemmOptions options_of_call(const PlanState& plan, const CallOptions& call) {
  GemmOptions options = plan.product.options;
  options.stream = call.stream;
  options.workspace = call.workspace;
  options.allocator = call.allocator;
  if (options.beta == 0 && !call.c) options.c.reset();  // It is not read.
  supply(plan.free, "c", pointer_to(options.c), pointer_to(call.c));
  supply(plan.free, "scale_a", pointer_to(options.scale_a), pointer_to(call.scale_a));
  for (std::size_t index = 0; index < std::max(options.scale_b.size(), call.scale_b.size()); ++index) {
    supply(plan.free, "scale_b", index < options.scale_b.size() ? &options.scale_b[index] : nullptr,
           index < call.scale_b.size() ? &call.scale_b[index] : nullptr);
  }
  for (Argument& planned : options.args)
    supply(plan.free, planned.name.c_str(), &planned.value, value_named(call.args, planned.name));
  for (const Argument& given : call.args) {
    if (value_named(options.args, given.name) == nullptr)
      supply(plan.free, given.name.c_str(), nullptr, &given.value);
  }
  return options;
}

/// Exact integer arithmetic was planned on integer numbers, so it cannot take a fraction.
void check_numbers(const KernelTraits& traits, const Arguments& arguments) {
  for (const BoundValue& value : arguments.values()) {
    if (traits.epilogue.real == DType::i32 && value.array < 0 && !value.integer) {
      throw DTypeError(fmt::format("{} is not a 32-bit integer; the plan expects one", value.name));
    }
  }
}

const ReadyKernel& planned_kernel(const PlanState& plan, Call& call, Device device) {
  const KernelRequest& request = plan.choice.request;
  if (device.target().row().format != request.target.row().format) {
    throw DeviceError(fmt::format("the arrays are on {}; the plan expects a device that runs {}",
                                  device.name(), request.target.arch()));
  }
  check_numbers(request.traits, call.arguments());
  if (!call.fits(request.traits)) {
    // With under two rows, `a` has no layout to speak of.
    const bool has_layout = std::min(plan.free.planned, plan.free.extent_in(*call.arguments().a().shape)) > 1;
    if (const char* name = call.operand_not_in(has_layout ? request.traits.a.major : Major::strided,
                                               request.traits.b.major)) {
      throw ShapeError(fmt::format("{} has another layout than planned; the plan is for {}", name,
                                   describe(request.traits)));
    }
    // Alignment can change with M alone, and any M must work.
    return kernel_for(call, device);
  }
  if (plan.product.options.tune) return kernel_for(call, device);

  thread_local WarmTable<ReadyKernel> table;
  table.start_key();
  table.add(plan.id, reinterpret_cast<std::uintptr_t>(&device.driver()),
            code_settings_id(current_settings()));
  const ReadyKernel* kernel = table.find();
  return kernel != nullptr ? *kernel : table.insert([&] { return ReadyKernel{plan.choice, device}; });
}

}  // namespace

void call_plan(const PlanState& plan, const TensorView& a, std::span<const TensorView> weights,
               const TensorView* offsets, std::span<const TensorView> outputs, const CallOptions& options) {
  const Product& product = plan.product;
  if (product.offsets && offsets == nullptr)
    throw OptionError("offsets is missing; the plan is for a grouped product");
  if (weights.size() != product.weights.size() || outputs.size() != product.outputs.size()) {
    throw ShapeError(fmt::format("b and out hold {} and {} arrays; the plan expects {} and {}",
                                 weights.size(), outputs.size(), product.weights.size(),
                                 product.outputs.size()));
  }
  const char* const a_name = product.window ? "x" : "a";
  const char* const b_name = product.window ? "w" : (product.offsets ? "weights" : "b");
  check_array(named(a_name, a), named(a_name, product.a), plan.free.in_a);
  for (std::size_t index = 0; index < weights.size(); ++index)
    check_array(named(b_name, weights[index]), named(b_name, product.weights[index]), -1);
  for (std::size_t index = 0; index < outputs.size(); ++index)
    check_type("out", outputs[index].dtype, product.outputs[index].dtype);

  const GemmOptions merged = options_of_call(plan, options);
  Arguments arguments{a, weights, merged, offsets, pointer_to(product.window)};
  arguments.add_outputs(outputs);
  execute(arguments, [&](Call& call, Device device) -> const ReadyKernel& {
    return planned_kernel(plan, call, device);
  });
}

}  // namespace tilewright::detail
