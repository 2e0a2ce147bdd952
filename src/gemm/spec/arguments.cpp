#include "gemm/spec/arguments.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

bool fits_i32(double number) {
  return number >= std::numeric_limits<std::int32_t>::min() &&
         number <= std::numeric_limits<std::int32_t>::max();
}

void check_memory(const NamedArray& array) {
  if (array.device != nullptr && array.data == nullptr && !is_empty(array)) {
    throw ShapeError(fmt::format("{} has shape {} but a null pointer", array.name, to_string(*array.shape)));
  }
}

struct OperandNames {
  const char* a;
  const char* b;
  std::array<const char*, 2> pair;
};

/// Of `gemm`, `grouped_gemm` and `conv2d`.
constexpr std::array<OperandNames, 3> operand_names{{{"a", "b", {"b[0]", "b[1]"}},
                                                     {"a", "weights", {"weights[0]", "weights[1]"}},
                                                     {"x", "w", {"w[0]", "w[1]"}}}};

}  // namespace

bool is_empty(const NamedArray& array) { return std::ranges::find(*array.shape, 0) != array.shape->end(); }

void check_alignment(const NamedArray& array) {
  if (array.alignment < size_of(array.dtype) && !is_empty(array)) {
    throw ShapeError(fmt::format("{} is aligned to {} bytes; expected at least {}, the size of its elements",
                                 array.name, array.alignment, size_of(array.dtype)));
  }
}

NamedArray named(const char* name, const TensorView& view) {
  const int alignment = alignment_of(reinterpret_cast<std::uintptr_t>(view.data), Spec::max_alignment);
  return {name, view.data, &view.shape, &view.strides, &view.device, view.dtype, alignment, false};
}

NamedArray named(const char* name, const Spec& spec) {
  return {name, nullptr, &spec.shape, &spec.strides, nullptr, spec.dtype, spec.alignment, false};
}

std::optional<NamedArray> named(const char* name, const Value& value) {
  if (const auto* view = std::get_if<TensorView>(&value)) return named(name, *view);
  if (const auto* spec = std::get_if<Spec>(&value)) return named(name, *spec);
  const auto* grouped = std::get_if<PerGroup>(&value);
  if (grouped == nullptr) return std::nullopt;
  NamedArray array = std::visit([&](const auto& each) { return named(name, each); }, grouped->array);
  array.per_group = true;
  return array;
}

template <class Array>
Arguments::Arguments(const Array& a, std::span<const Array> weights, const GemmOptions& options,
                     const Array* offsets, const Window* window)
    : options_(&options), ragged_(offsets != nullptr ? Ragged::m : Ragged::none), window_(window) {
  const OperandNames& names = operand_names.at(window != nullptr ? 2 : (offsets != nullptr ? 1 : 0));
  if (weights.empty() || weights.size() > 2) {
    throw ShapeError(fmt::format("{} holds {} arrays; expected one, or a pair", names.b, weights.size()));
  }
  add_array(named(names.a, a));
  add_array(named(weights.size() == 1 ? names.b : names.pair[0], weights[0]));
  if (weights.size() == 2) add_array(named(names.pair[1], weights[1]));
  first_input_ = array_count_;
  check_operand_types();
  if (offsets != nullptr) {
    offsets_ = named("offsets", *offsets);
    if (offsets_.dtype != DType::i32)
      throw DTypeError(fmt::format("offsets has type {}; expected i32", to_string(offsets_.dtype)));
    check_memory(offsets_);
    check_alignment(offsets_);
  }
  bind_all();
  first_output_ = array_count_;
}

template <class Array>
void Arguments::add_outputs(std::span<const Array> outputs) {
  if (outputs.empty()) throw ShapeError("out holds no array; expected one for each output");
  for (const Array& output : outputs) {
    add_array(named("out", output));
    check_alignment(arrays().back());
  }
}

template Arguments::Arguments(const TensorView&, std::span<const TensorView>, const GemmOptions&,
                              const TensorView*, const Window*);
template Arguments::Arguments(const Spec&, std::span<const Spec>, const GemmOptions&, const Spec*,
                              const Window*);
template void Arguments::add_outputs(std::span<const TensorView>);
template void Arguments::add_outputs(std::span<const Spec>);

DType Arguments::accumulator() const {
  if (a().dtype == DType::f64) return DType::f64;
  return a().dtype == DType::i8 ? DType::i32 : DType::f32;
}

void Arguments::check_operand_types() const {
  const DType type = a().dtype;
  if (!is_float(type) && type != DType::i8) {
    throw DTypeError(fmt::format("{} has type {}; expected f64, f32, f16, bf16, e4m3, e5m2 or i8", a().name,
                                 to_string(type)));
  }
  const auto refuse = [](const NamedArray& array, const NamedArray& model) {
    throw DTypeError(fmt::format("{} has type {}; expected {}, the type of {}", array.name,
                                 to_string(array.dtype), to_string(model.dtype), model.name));
  };
  if (b().dtype != type && !(is_float8(type) && is_float8(b().dtype))) refuse(b(), a());
  if (weights() == 2 && arrays_[2].dtype != b().dtype) refuse(arrays_[2], b());
}

void Arguments::add_array(const NamedArray& array) {
  if (array_count_ == arrays_.size()) {
    throw ShapeError(
        fmt::format("{} is one array too many; a call takes at most {}, operands and outputs included",
                    array.name, arrays_.size()));
  }
  if (array.per_group && ragged_ == Ragged::none)
    throw OptionError(fmt::format("{} is marked per_group, which only a grouped product takes", array.name));
  check_memory(array);
  arrays_[array_count_++] = array;
}

void Arguments::bind(const char* name, Role role, const Value& value, int weight) {
  BoundValue bound{name, role, weight, static_cast<int>(array_count_), false};
  if (const std::optional<NamedArray> array = named(name, value)) {
    add_array(*array);
  } else {
    if (number_count_ == numbers_.size()) {
      throw EpilogueError(
          fmt::format("{} is one number too many; a call takes at most {}, alpha and beta included", name,
                      numbers_.size()));
    }
    const auto* integer = std::get_if<std::int64_t>(&value);
    const double number = integer != nullptr ? static_cast<double>(*integer) : std::get<double>(value);
    numbers_[number_count_++] = number;
    bound.array = -1;
    // Only exact arithmetic tells 2 from 2.0. Elsewhere the difference would cost a compile.
    bound.integer = integer != nullptr && accumulator() == DType::i32 && fits_i32(number);
  }
  values_[value_count_++] = bound;
}

void Arguments::bind_factor(const char* name, Role role, double factor) {
  const bool whole = fits_i32(factor) && static_cast<double>(static_cast<std::int32_t>(factor)) == factor;
  bind(name, role, whole ? Value{static_cast<std::int64_t>(factor)} : Value{factor});
}

void Arguments::bind_all() {
  const GemmOptions& given = options();
  bind_factor("alpha", Role::alpha, given.alpha);

  const double beta = given.beta.value_or(given.c ? 1 : 0);
  if (beta != 0) {
    if (!given.c)
      throw OptionError(fmt::format("beta is {} but there is no c; expected c, or no beta", beta));
    if (weights() == 2)
      throw OptionError("c cannot be used with two weights; pass it in args and add it in the epilogue");
    bind_factor("beta", Role::beta, beta);
    bind("c", Role::c, *given.c);
  }

  if (given.scale_a) bind("scale_a", Role::scale_a, *given.scale_a);
  if (std::cmp_greater(given.scale_b.size(), weights())) {
    throw ShapeError(fmt::format("scale_b holds {} scales for {} weights; expected one, or one for each",
                                 given.scale_b.size(), weights()));
  }
  int weight = given.scale_b.size() == 1 ? -1 : 0;
  for (const Value& scale : given.scale_b) bind("scale_b", Role::scale_b, scale, weight++);

  if (!given.args.empty() && given.epilogue.empty()) {
    throw EpilogueError(
        fmt::format("args has '{}' but there is no epilogue to use it", given.args.front().name));
  }
  for (const Argument& argument : given.args) bind(argument.name.c_str(), Role::argument, argument.value);
}

}  // namespace tilewright::detail
