// Chooses the machine type of each value. An integer is held as a float wherever that gives the same result,
// so a float epilogue pays nothing for its conditions and whole numbers; otherwise in the fewest bits.
#include <algorithm>
#include <cstddef>
#include <vector>

#include "epilogue/epilogue.hpp"

namespace tilewright::detail {
namespace {

/// The integers that no other integer rounds to.
Interval exact_in(DType real) {
  const std::int64_t most = (std::int64_t{1} << (real == DType::f64 ? 53 : 24)) - 1;
  return {-most, most};
}

/// Whether rounding the operands to floats could give another result than rounding the node's value. That is
/// never so for functions that only choose among their operands or change a sign.
bool needs_exact_operands(const Graph& graph, const Node& node, Interval exact) {
  if (node.operation != Operation::arithmetic && node.operation != Operation::comparison) return false;
  const auto ranges = graph.operand_ranges(node);
  if (!ranges || !node.range) return false;
  const Interval left = ranges->front();
  const Interval right = ranges->back();
  if (node.operation == Operation::comparison) return !left.within(exact) && !right.within(exact);
  if (node.symbol == "*") {
    if (left.within(at_most_one) || right.within(at_most_one)) return false;
    // A product that becomes a float, as in `acc * acc * acc * 0.5`, is better rounded than wrapped.
    const auto is_computed = [&](NodeId id) { return !graph.nodes[id].operands.empty(); };
    if (node.range == any_i64 && std::ranges::any_of(node.operands, is_computed)) return false;
  }
  return !either(*node.range, either(left, right)).within(exact);
}

/// Holds the node's value and its operands.
DType integer_type(const Graph& graph, const Node& node, Interval range) {
  for (const Interval operand : graph.operand_ranges(node).value_or(std::vector<Interval>{}))
    range = either(range, operand);
  return range.within(any_i32) ? DType::i32 : DType::i64;
}

}  // namespace

void choose_arithmetic(Epilogue& epilogue, std::span<const DType> stored) {
  Graph& graph = epilogue.graph;
  const DType real = epilogue.float_type();
  const Interval exact = exact_in(real);

  std::vector<bool> wanted_exactly(graph.nodes.size());
  for (std::size_t output = 0; output < stored.size(); ++output) {
    const NodeId id = graph.stored_value(output);
    const std::optional<Interval>& range = graph.nodes[id].range;
    const bool keeps_digits = !is_float(stored[output]) || size_of(stored[output]) > size_of(real);
    if (range && keeps_digits && (epilogue.accumulator == DType::i32 || !range->within(exact)))
      wanted_exactly[id] = wanted_exactly[graph.outputs[output]] = true;
  }

  const std::vector<int> uses = graph.use_counts();
  for (NodeId id = graph.nodes.size(); id-- > 0;) {
    Node& node = graph.nodes[id];
    node.held_as = real;
    if (uses[id] == 0) continue;
    const bool compares_floats = node.operation == Operation::comparison && !graph.operand_ranges(node);
    if (node.range && !compares_floats && (wanted_exactly[id] || needs_exact_operands(graph, node, exact))) {
      node.held_as = integer_type(graph, node, *node.range);
      for (const NodeId operand : node.operands) wanted_exactly[operand] = true;
    }
    // Two registers, and a conversion on the way in or out.
    epilogue.cost += node.held_as == DType::i64 ? 3 * node.cost : node.cost;
  }
  for (const Node& node : graph.nodes) {
    if (node.operation == Operation::scalar) epilogue.scalar_types.push_back(node.held_as);
  }
}

}  // namespace tilewright::detail
