#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "epilogue/epilogue.hpp"
#include "epilogue/parse.hpp"
#include "epilogue/tokens.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t max_text_bytes = 32768;

void check_argument_name(const std::string& name, const Scope& names) {
  if (!is_identifier(name) || is_reserved_word(name)) {
    throw EpilogueError(fmt::format(
        "args: {:?} is not a name; expected ASCII letters, digits and underscores, with no digit first",
        name));
  }
  if (name == "acc" || name == "acc0" || name == "acc1") {
    throw EpilogueError(fmt::format("args: '{}' is the name of the product; choose another", name));
  }
  if (names.contains(name)) throw EpilogueError(fmt::format("args: '{}' is given twice", name));
}

std::optional<Interval> binding_range(const Binding& binding) {
  if (binding.role == Role::scale_a || binding.role == Role::scale_b) return std::nullopt;
  if (binding.array) return range_of(binding.array->dtype);
  if (binding.number == NumberKind::real) return std::nullopt;
  if (binding.number == NumberKind::unit) return at_most_one;
  return binding.number == NumberKind::i32 ? any_i32 : any_i64;
}

/// Binding `i` becomes node `i`.
Scope add_bindings(std::span<const Binding> bindings, Graph& graph) {
  Scope names;
  int inputs = 0;
  int scalars = 0;
  for (const Binding& binding : bindings) {
    const NodeId id = graph.add({.operation = binding.array ? Operation::input : Operation::scalar,
                                 .index = binding.array ? inputs++ : scalars++,
                                 .range = binding_range(binding),
                                 .cost = binding.array ? 1 : 0});
    if (binding.role != Role::argument) continue;
    check_argument_name(binding.name, names);
    graph.nodes[id].label = "arg_" + binding.name;
    names.emplace(binding.name, id);
  }
  return names;
}

/// alpha * scale_a * scale_b * product + beta * c, from those that are present.
NodeId add_accumulator(int weight, DType accumulator, std::span<const Binding> bindings, Graph& graph) {
  const auto find = [&](Role role) -> std::optional<NodeId> {
    for (NodeId id = 0; id < bindings.size(); ++id) {
      if (bindings[id].role == role && bindings[id].weight.value_or(weight) == weight) return id;
    }
    return std::nullopt;
  };
  const auto times = [&](std::optional<NodeId> factor, NodeId value) {
    return factor ? graph.add_arithmetic("*", *factor, value) : value;
  };
  std::optional<NodeId> factor;
  for (const Role role : {Role::alpha, Role::scale_a, Role::scale_b}) {
    if (const auto found = find(role)) factor = times(factor, *found);
  }
  Node product{.operation = Operation::product, .index = weight};
  constexpr std::int64_t largest_sum = max_integer_depth * 128 * 128;
  if (accumulator == DType::i32) product.range = Interval{-largest_sum, largest_sum};
  const NodeId scaled = times(factor, graph.add(std::move(product)));
  const auto c = find(Role::c);
  return c ? graph.add_arithmetic("+", scaled, times(find(Role::beta), *c)) : scaled;
}

/// The outputs of an i8 product are i32, unless one depends on a float or on a number that i32 cannot hold.
DType arithmetic_type(const Epilogue& epilogue) {
  const std::vector<int> uses = epilogue.graph.use_counts();
  for (NodeId id = 0; id < uses.size(); ++id) {
    const Node& node = epilogue.graph.nodes[id];
    if (uses[id] > 0 && (!node.range || (node.operation == Operation::scalar && node.range == any_i64)))
      return epilogue.float_type();
  }
  return epilogue.accumulator;
}

OutputType output_type(const Node& node, DType operands, DType arithmetic) {
  const bool is_integer = node.range.has_value();
  if (node.operation == Operation::cast) return {node.cast_to, true, is_integer};
  if (node.reduction.fold == Fold::sum && is_integer) return {DType::i64, false, true};
  if (node.reduction.fold != Fold::none || !is_float(operands)) return {arithmetic, false, is_integer};
  return {is_float8(operands) ? DType::bf16 : operands, false, is_integer};
}

}  // namespace

Epilogue check_epilogue(std::string_view text, DType operands, int products,
                        std::span<const Binding> bindings) {
  if (text.size() > max_text_bytes) {
    throw EpilogueError(
        fmt::format("epilogue: the text has {} bytes; expected at most {}", text.size(), max_text_bytes));
  }
  Epilogue epilogue;
  epilogue.products = products;
  epilogue.accumulator =
      !is_float(operands) ? DType::i32 : (operands == DType::f64 ? DType::f64 : DType::f32);
  Graph& graph = epilogue.graph;
  Scope names = add_bindings(bindings, graph);
  const bool blank = trim(text).empty();
  for (int weight = 0; weight < products; ++weight) {
    const NodeId id = add_accumulator(weight, epilogue.accumulator, bindings, graph);
    graph.nodes[id].label = products == 1 ? "acc" : fmt::format("acc{}", weight);
    names.emplace(graph.nodes[id].label, id);
    if (blank) graph.outputs.push_back(id);
  }
  if (!blank) parse_epilogue(text, std::move(names), graph);

  const DType arithmetic = arithmetic_type(epilogue);
  for (const NodeId output : graph.outputs) {
    epilogue.outputs.push_back(output_type(graph.nodes[output], operands, arithmetic));
    epilogue.reductions.push_back(graph.nodes[output].reduction);
  }
  for (const Binding& binding : bindings) {
    if (binding.array) epilogue.inputs.push_back(*binding.array);
  }
  return epilogue;
}

}  // namespace tilewright::detail
