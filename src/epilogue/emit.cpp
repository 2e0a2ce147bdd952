#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <fmt/format.h>

#include "epilogue/epilogue.hpp"
#include "epilogue/functions.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

/// Longer expressions get a variable, which keeps lines readable and nesting shallow.
constexpr std::size_t longest_inline = 60;

/// How tightly an expression binds.
enum class Rank : std::uint8_t { sum, product, negation, atom };

struct Expression {
  std::string text;
  Rank rank = Rank::atom;

  [[nodiscard]] std::string at_least(Rank needed) const { return rank < needed ? "(" + text + ")" : text; }
};

/// The shortest digits that read back as the same number.
std::string float_literal(double value, DType real) {
  const auto single = static_cast<float>(value);
  if (std::isnan(value)) return "math::not_a_number<V>()";
  if (real == DType::f32 ? std::isinf(single) : std::isinf(value)) {
    return value > 0 ? "math::infinity<V>()" : "(-math::infinity<V>())";
  }
  std::string digits = real == DType::f32 ? fmt::format("{}", single) : fmt::format("{}", value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return fmt::format("splat<V>({}{})", digits, real == DType::f32 ? "F" : "");
}

/// The one type of all values, if there is one. It is never i64, which no product has.
std::optional<DType> common_type(const Graph& graph, std::span<const int> uses) {
  const DType first = graph.nodes[graph.outputs.front()].held_as;
  for (NodeId id = 0; id < uses.size(); ++id) {
    if (uses[id] > 0 && graph.nodes[id].held_as != first) return std::nullopt;
  }
  return first == DType::i64 ? std::nullopt : std::optional{first};
}

/// Prints the statements of `apply`.
class Printer {
 public:
  explicit Printer(const Graph& graph)
      : graph_(graph),
        uses_(graph.use_counts()),
        common_(common_type(graph, uses_)),
        printed_(uses_.size()) {}

  [[nodiscard]] std::optional<DType> common() const { return common_; }

  std::string statements() {
    std::string body;
    for (NodeId id = 0; id < uses_.size(); ++id) {
      if (uses_[id] == 0) continue;
      const Node& node = graph_.nodes[id];
      printed_[id] = print(node);
      if (node.label.empty() && uses_[id] == 1 && printed_[id].text.size() <= longest_inline) continue;
      std::string name = node.label.empty() ? fmt::format("v{}", id) : node.label;
      body += fmt::format("    const {} {} = {};\n", vector(node.held_as), name, printed_[id].text);
      printed_[id] = {.text = std::move(name)};
    }
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Node& node = graph_.nodes[graph_.outputs[i]];
      const NodeId stored = graph_.stored_value(i);
      std::string value = printed_[stored].text;
      if (node.operation == Operation::cast)
        value =
            fmt::format("math::cast_output<{}, Item<{}, Outputs>>({})", to_string(node.cast_to), i, value);
      body += fmt::format("    output{}[{}] = {};\n", member(graph_.nodes[stored].held_as), i, value);
    }
    return body;
  }

 private:
  [[nodiscard]] std::string_view vector(DType type) const {
    if (common_ || is_float(type)) return "V";
    return type == DType::i32 ? "I32" : "I64";
  }

  /// Of `kernels::Values`.
  [[nodiscard]] std::string member(DType type) const {
    return common_ ? "" : fmt::format(".as_{}", is_float(type) ? "real" : to_string(type));
  }

  [[nodiscard]] std::string literal(const Node& node, DType type) const {
    if (!node.range) return float_literal(node.value, type);
    const std::int64_t whole = node.range->low;
    if (type == DType::f32) return float_literal(static_cast<float>(whole), type);
    if (type == DType::f64) return float_literal(static_cast<double>(whole), type);
    // C++ has no literal for the lowest i64.
    if (whole == any_i64.low) return fmt::format("splat<I64>({} - 1)", whole + 1);
    return fmt::format("splat<{}>({})", vector(type), whole);
  }

  /// In the type of the node that uses it.
  [[nodiscard]] Expression operand(const Node& user, std::size_t i) const {
    const NodeId id = user.operands[i];
    const Node& node = graph_.nodes[id];
    if (node.held_as == user.held_as) return printed_[id];
    std::string text = printed_[id].text;
    if (user.is_condition(i) && node.range != zero_or_one) {
      text = fmt::format("math::truth<{0}>({1} != {0}())", vector(node.held_as), text);
    } else if (node.operation == Operation::literal) {
      return {.text = literal(node, user.held_as)};
    }
    // Only a condition goes from a float to an integer, and AVX2 has no instruction from floats to i64.
    if (is_float(node.held_as) && user.held_as == DType::i64) text = fmt::format("lane_cast<i32>({})", text);
    return {.text = fmt::format("lane_cast<{}>({})", to_string(user.held_as), text)};
  }

  [[nodiscard]] Expression arithmetic(const Node& node) const {
    const Expression left = operand(node, 0);
    const Expression right = operand(node, 1);
    if (node.held_as == DType::i64 && node.range == any_i64)
      return {.text = fmt::format("math::wrapped(math::bits({}) {} math::bits({}))", left.text, node.symbol,
                                  right.text)};
    const Rank rank = node.symbol == "*" ? Rank::product : Rank::sum;
    const Rank tighter = node.symbol == "*" ? Rank::negation : Rank::product;
    return {.text = fmt::format("{} {} {}", left.at_least(rank), node.symbol, right.at_least(tighter)),
            .rank = rank};
  }

  [[nodiscard]] std::string cast(const Node& node) const {
    const NodeId from = node.operands.front();
    if (is_float(node.held_as) || graph_.nodes[from].range)
      return fmt::format("round_to<{}>({})", to_string(node.cast_to), operand(node, 0).text);
    return fmt::format("widen_lanes<{0}, {1}>(narrow_lanes<{1}>({2}))", to_string(node.held_as),
                       to_string(node.cast_to), printed_[from].text);
  }

  [[nodiscard]] Expression print(const Node& node) const {
    const DType type = node.held_as;
    switch (node.operation) {
      case Operation::product:
        if (common_ || !node.range || type == DType::i32)
          return {.text = fmt::format("product[{}]", node.index)};
        return {.text = fmt::format("lane_cast<{}>(product[{}])", to_string(type), node.index)};
      case Operation::input:
        return {.text = fmt::format("input{}[{}]", member(type), node.index)};
      case Operation::scalar:
        return {.text =
                    fmt::format("splat<{}>(scalar[{}].as_{})", vector(type), node.index, to_string(type))};
      case Operation::literal:
        return {.text = literal(node, type)};
      case Operation::negate:
        return {.text = "-" + operand(node, 0).at_least(Rank::atom), .rank = Rank::negation};
      case Operation::arithmetic:
        return arithmetic(node);
      case Operation::comparison:
        return {.text = fmt::format("math::truth<{}>({} {} {})", vector(type), operand(node, 0).text,
                                    node.symbol, operand(node, 1).text)};
      case Operation::cast:
        return {.text = cast(node)};
      case Operation::reduction:
        return operand(node, 0);  // The kernel reduces it.
      case Operation::call:
        break;
    }
    std::vector<std::string> operands(node.operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = operand(node, i).text;
    return {.text = fmt::format("math::{}({})", node.function->name, join(operands, ", "))};
  }

  const Graph& graph_;
  std::vector<int> uses_;
  std::optional<DType> common_;
  std::vector<Expression> printed_;
};

/// `values` are the types in which the epilogue takes or gives the arrays' elements.
std::string access_list(std::span<const ArrayAccess> arrays, std::span<const DType> values) {
  constexpr std::array variations{"never", "by_row", "by_column", "by_element"};
  std::vector<std::string> items;
  for (const ArrayAccess& array : arrays) {
    const DType value = values[items.size()];
    const bool is_partial = array.fold != Fold::none;
    // A reduction over batches alone leaves the product's kernel nothing to fold.
    const bool folds = is_partial && array.varies != Varies::by_element;
    items.push_back(fmt::format("Access<{}, Varies::{}, {}, {}{}>",
                                to_string(is_partial ? value : array.dtype),
                                variations.at(static_cast<std::size_t>(array.varies)), array.unit_stride,
                                is_partial ? size_of(value) : array.alignment,
                                folds ? fmt::format(", Fold::{}", to_string(array.fold)) : ""));
  }
  return items.size() > 1 ? "\n      " + join(items, ",\n      ") : join(items, "");
}

std::string type_list(std::span<const DType> types) {
  std::vector<std::string> names;
  for (const DType type : types) names.emplace_back(to_string(type));
  return join(names, ", ");
}

constexpr std::string_view apply_in_one_type = R"(
  template <class V>
  static TW_INLINE void apply(const V* product, const V* input, const Scalar* scalar, V* output) {
)";

constexpr std::string_view apply_in_mixed_types = R"(  using Product = {};
  using InputValues = List<{}>;
  using OutputValues = List<{}>;

  template <class V>
  static TW_INLINE void apply(const Like<Product, V>* product, const Values<V, Inputs::size>& input,
                              const Scalar* scalar, Values<V, Outputs::size>& output) {{
)";

}  // namespace

std::string_view to_string(Fold fold) {
  return fold == Fold::none ? "none" : std::ranges::find(functions, fold, &Function::fold)->name;
}

std::string emit_epilogue(const Epilogue& epilogue, std::span<const ArrayAccess> outputs) {
  std::vector<DType> taken;
  std::vector<DType> given;
  for (const Node& node : epilogue.graph.nodes) {
    if (node.operation == Operation::input) taken.push_back(node.held_as);
  }
  while (given.size() < outputs.size()) given.push_back(epilogue.value_type(given.size()));

  Printer printer{epilogue.graph};
  const std::string body = printer.statements();
  std::string apply{apply_in_one_type};
  if (!printer.common()) {
    apply = fmt::format(apply_in_mixed_types, to_string(epilogue.accumulator), type_list(taken),
                        type_list(given));
    apply +=
        "    using I32 [[maybe_unused]] = Like<i32, V>;\n    using I64 [[maybe_unused]] = Like<i64, V>;\n";
  }
  return fmt::format(R"(#include <tilewright/math/functions.hpp>

struct Epilogue {{
  using Real = {};
  static constexpr int products = {};
  using Inputs = List<{}>;
  using Outputs = List<{}>;
{}{}  }}
}};
)",
                     to_string(printer.common().value_or(epilogue.float_type())), epilogue.products,
                     access_list(epilogue.inputs, taken), access_list(outputs, given), apply, body);
}

}  // namespace tilewright::detail
