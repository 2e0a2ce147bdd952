#include "epilogue/graph.hpp"

#include <utility>

#include "epilogue/functions.hpp"

namespace tilewright::detail {
namespace {

std::optional<Interval> inferred_range(const Graph& graph, const Node& node) {
  if (node.operation == Operation::comparison) return zero_or_one;
  const auto ranges = graph.operand_ranges(node);
  if (node.operation == Operation::cast) {
    const std::optional<Interval> limits = range_of(node.cast_to);
    if (!limits || !ranges || node.cast_to == DType::boolean) return limits;
    return smaller_of(larger_of(ranges->front(), {limits->low, limits->low}), {limits->high, limits->high});
  }
  if (!ranges) return std::nullopt;
  if (node.operation == Operation::negate) return negated(ranges->front());
  if (node.operation == Operation::arithmetic)
    return combine(ranges->front(), node.symbol.front(), ranges->back());
  if (node.function->range == nullptr) return std::nullopt;
  return node.function->range(*ranges);
}

}  // namespace

bool Node::is_condition(std::size_t operand) const {
  return function != nullptr && function->parameters.at(operand) == "condition";
}

NodeId Graph::add(Node node) {
  if (!node.operands.empty()) node.range = inferred_range(*this, node);
  nodes.push_back(std::move(node));
  return nodes.size() - 1;
}

NodeId Graph::add_arithmetic(std::string_view symbol, NodeId left, NodeId right) {
  return add({.operation = Operation::arithmetic, .symbol = symbol, .operands = {left, right}, .cost = 1});
}

std::optional<std::vector<Interval>> Graph::operand_ranges(const Node& node) const {
  std::vector<Interval> ranges;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    if (node.is_condition(i)) continue;
    const std::optional<Interval>& range = nodes[node.operands[i]].range;
    if (!range) return std::nullopt;
    ranges.push_back(*range);
  }
  return ranges;
}

NodeId Graph::stored_value(std::size_t output) const {
  const Node& node = nodes[outputs[output]];
  return node.operation == Operation::cast ? node.operands.front() : outputs[output];
}

std::vector<int> Graph::use_counts() const {
  std::vector<int> uses(nodes.size());
  for (const NodeId output : outputs) ++uses[output];
  for (NodeId id = nodes.size(); id-- > 0;) {
    if (uses[id] == 0) continue;
    for (const NodeId operand : nodes[id].operands) ++uses[operand];
  }
  return uses;
}

}  // namespace tilewright::detail
