#include "gemm/spec/bound_call.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

namespace tilewright::detail {
namespace {

/// Each kind may need a kernel of its own, so only kinds that can change a result or save work are told
/// apart.
NumberKind kind_of(Number number, Role role, DType accumulator) {
  const std::optional<std::int64_t> whole = number.integer();
  if (!whole || role == Role::scale_a || role == Role::scale_b) return NumberKind::real;
  if (accumulator != DType::i32) return role == Role::argument ? NumberKind::i64 : NumberKind::real;
  const Interval value{*whole, *whole};
  if (value.within(at_most_one) && (role == Role::alpha || role == Role::beta)) return NumberKind::unit;
  return value.within(any_i32) ? NumberKind::i32 : NumberKind::i64;
}

struct OperandNames {
  const char* a;
  const char* b;
  std::array<const char*, 2> pair;
};

const OperandNames& operand_names(RowSource a_rows, Ragged ragged) {
  static constexpr OperandNames of_gemm{"a", "b", {"b[0]", "b[1]"}};
  static constexpr OperandNames of_grouped_gemm{"a", "weights", {"weights[0]", "weights[1]"}};
  static constexpr OperandNames of_conv2d{"x", "w", {"w[0]", "w[1]"}};
  if (a_rows == RowSource::im2col) return of_conv2d;
  return ragged == Ragged::none ? of_gemm : of_grouped_gemm;
}

void check_memory(const BoundArray& array) {
  if (array.data == nullptr && array.device != nullptr && !array.empty())
    throw ShapeError(fmt::format("{} has shape {} but a null pointer", array.name, to_string(*array.shape)));
}

}  // namespace

const char* operand_name(Slot slot, RowSource a_rows, Ragged ragged) {
  const OperandNames& names = operand_names(a_rows, ragged);
  return slot == Slot::a ? names.a : names.b;
}

void BoundArray::check_alignment() const {
  if (alignment < size_of(dtype) && !empty()) {
    throw ShapeError(fmt::format("{} is aligned to {} bytes; expected at least {}, the size of its elements",
                                 name, alignment, size_of(dtype)));
  }
}

BoundArray bind_array(Position position, const Spec& spec) {
  return {position.name(), nullptr,        &spec.shape, &spec.strides, nullptr,
          position.slot,   position.index, spec.dtype,  false,         spec.alignment};
}

std::optional<BoundArray> bind_array(Position position, const Value& value) {
  if (const auto* view = std::get_if<TensorView>(&value)) return bind_array(position, *view);
  if (const auto* spec = std::get_if<Spec>(&value)) return bind_array(position, *spec);
  const auto* grouped = std::get_if<PerGroup>(&value);
  if (grouped == nullptr) return std::nullopt;
  BoundArray array = std::visit([&](const auto& each) { return bind_array(position, each); }, grouped->array);
  array.per_group = true;
  return array;
}

template <class Array>
BoundCall::BoundCall(const Operands<Array>& operands, const GemmOptions& options, const Window* window)
    : context{options.stream, options.workspace, &options.allocator}, options_(&options), window_(window) {
  for_each_input(operands, options, [&](Position position, const auto& value) { add(position, value); });
  check_inputs();
}

template <class Array>
void BoundCall::add_outputs(std::span<const Array> outputs) {
  if (outputs.empty()) throw ShapeError("out holds no array; expected one for each output");
  for_each_in_slot(Slot::out, outputs, [&](Position position, const Array& out) { add(position, out); });
}

template BoundCall::BoundCall(const Operands<TensorView>&, const GemmOptions&, const Window*);
template BoundCall::BoundCall(const Operands<Spec>&, const GemmOptions&, const Window*);
template void BoundCall::add_outputs(std::span<const TensorView>);
template void BoundCall::add_outputs(std::span<const Spec>);

BoundCall::BoundCall(const GemmSpec& spec) : BoundCall(spec.options, spec.window ? &*spec.window : nullptr) {
  for (const GemmSpec::Entry& entry : spec.entries) add(entry.position(), entry.value);
  check_inputs();
}

void BoundCall::add(Position position, const Value& value) {
  if (const std::optional<BoundArray> array = bind_array(position, value)) return add(*array);
  add_number(position, value);
}

void BoundCall::add(const BoundArray& array) {
  using Use = SlotRule::Use;
  const Use use = rule_of(array.slot).use;
  ++counts_[static_cast<std::size_t>(array.slot)];
  if (array.per_group && (ragged() == Ragged::none || use != Use::epilogue))
    throw OptionError(fmt::format("{} is marked per_group, which only a grouped product takes", array.name));
  if (array.slot == Slot::alpha || array.slot == Slot::beta)
    throw DTypeError(fmt::format("{} is an array; expected a number", array.name));
  if (array.slot == Slot::c && !reads_c_) {
    unread_c_ = array;
    return;
  }
  check_memory(array);
  if (use == Use::index || use == Use::output) array.check_alignment();
  if (use == Use::index) {
    if (array.dtype != DType::i32)
      throw DTypeError(fmt::format("{} has type {}; expected i32", array.name, to_string(array.dtype)));
    arrays_[--begin_] = array;
    return;
  }
  if (end_ == arrays_.size()) {
    throw ShapeError(
        fmt::format("{} is one array too many; a call takes at most {}, operands and outputs included",
                    array.name, kernels::max_arrays));
  }
  arrays_[end_++] = array;
  operand_count_ += use == Use::operand ? 1 : 0;
  output_count_ += use == Use::output ? 1 : 0;
}

void BoundCall::add_number(Position position, const Value& value) {
  if (rule_of(position.slot).use != SlotRule::Use::epilogue)
    throw DTypeError(fmt::format("{} is a number; expected an array", position.name()));
  ++counts_[static_cast<std::size_t>(position.slot)];
  const auto* integer = std::get_if<std::int64_t>(&value);
  const Number number = integer != nullptr ? Number{*integer} : Number{std::get<double>(value)};
  if (position.slot == Slot::beta && number == 0) reads_c_ = false;
  if (!reads_c_ && (position.slot == Slot::beta || position.slot == Slot::c)) return;
  if (number_count_ == numbers_.size()) {
    throw EpilogueError(
        fmt::format("{} is one number too many; a call takes at most {}, alpha and beta included",
                    position.name(), numbers_.size()));
  }
  const NumberKind kind = kind_of(number, rule_of(position.slot).role, accumulator());
  numbers_[number_count_++] = {position.name(), position.slot, position.index, kind, number};
}

void BoundCall::check_inputs() {
  const std::size_t weights = count(Slot::b);
  if (weights == 0 || weights > 2) {
    throw ShapeError(fmt::format("{} holds {} arrays; expected one, or a pair",
                                 operand_name(Slot::b, a_rows(), ragged()), weights));
  }
  name_operands();
  check_operand_types();
  if (count(Slot::beta) != 0 && reads_c_) {
    if (count(Slot::c) == 0) {
      throw OptionError(fmt::format(
          "beta is {} but there is no c; expected c, or no beta",
          static_cast<double>(std::ranges::find(numbers(), Slot::beta, &BoundNumber::slot)->value)));
    }
    if (weights == 2)
      throw OptionError("c cannot be used with two weights; pass it in args and add it in the epilogue");
  }
  if (count(Slot::scale_b) > weights) {
    throw ShapeError(fmt::format("scale_b holds {} scales for {} weights; expected one, or one for each",
                                 count(Slot::scale_b), weights));
  }
  if (count(Slot::args) != 0 && options().epilogue.empty()) {
    const auto array = std::ranges::find(inputs(), Slot::args, &BoundArray::slot);
    throw EpilogueError(fmt::format("args has '{}' but there is no epilogue to use it",
                                    array != inputs().end() ? array->name : numbers().back().name));
  }
}

void BoundCall::name_operands() {
  const OperandNames& names = operand_names(a_rows(), ragged());
  arrays_[index_slots].name = names.a;
  for (std::size_t weight = 0; weight < weights().size(); ++weight)
    arrays_[index_slots + 1 + weight].name = weights().size() == 1 ? names.b : names.pair[weight];
}

DType BoundCall::accumulator() const {
  if (a().dtype == DType::f64) return DType::f64;
  return a().dtype == DType::i8 ? DType::i32 : DType::f32;
}

void BoundCall::check_operand_types() const {
  const DType type = a().dtype;
  if (!is_float(type) && type != DType::i8) {
    throw DTypeError(fmt::format("{} has type {}; expected f64, f32, f16, bf16, e4m3, e5m2 or i8", a().name,
                                 to_string(type)));
  }
  const auto refuse = [](const BoundArray& array, const BoundArray& model) {
    throw DTypeError(fmt::format("{} has type {}; expected {}, the type of {}", array.name,
                                 to_string(array.dtype), to_string(model.dtype), model.name));
  };
  if (b().dtype != type && !(is_float8(type) && is_float8(b().dtype))) refuse(b(), a());
  if (weights().back().dtype != b().dtype) refuse(weights().back(), b());
}

GemmSpec BoundCall::spec() const {
  GemmSpec spec{.options = options()};
  for_each_slot_field(spec.options, [](Slot /*slot*/, auto& field) { field = {}; });
  spec.options.stream = {};
  spec.options.workspace = {};
  spec.options.allocator = nullptr;
  spec.options.on_tune_progress = nullptr;
  if (window_ != nullptr) spec.window = *window_;

  const auto add_value = [&](const auto& bound, const Value& value) {
    spec.add({bound.slot, bound.index, bound.slot == Slot::args ? bound.name : nullptr}, value);
  };
  const auto add_array = [&](const BoundArray& array) {
    const Spec described{*array.shape, array.dtype, *array.strides, array.alignment};
    add_value(array, array.per_group ? Value{per_group(described)} : Value{described});
  };
  std::ranges::for_each(arrays(), add_array);
  for (const BoundNumber& number : numbers()) {
    add_value(number, number.kind == NumberKind::real ? Value{static_cast<double>(number.value)}
                                                      : Value{number.value.integer().value_or(0)});
  }
  if (unread_c_) add_array(*unread_c_);
  if (!reads_c_) spec.add({Slot::beta}, 0.0);
  if (!reads_c_ && !unread_c_) spec.add({Slot::c}, 0.0);
  return spec;
}

}  // namespace tilewright::detail
