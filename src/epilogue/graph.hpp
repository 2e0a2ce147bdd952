// An epilogue as a graph of typed values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/gemm/epilogue/access.hpp>
#include "epilogue/interval.hpp"

namespace tilewright::detail {

using kernels::Fold;

struct Function;

enum class Operation : std::uint8_t {
  product,
  input,
  scalar,
  literal,
  negate,
  arithmetic,
  comparison,
  call,
  cast,
  reduction
};

/// What an output is reduced over, if it is.
struct Reduction {
  Fold fold = Fold::none;
  std::vector<int> axes{};  ///< As they were written. None stands for all.
};

/// A position in `Graph::nodes`.
using NodeId = std::size_t;

struct Node {
  Operation operation = Operation::literal;
  /// The operator of `arithmetic` or a `comparison`. Always one of the library's own strings.
  std::string_view symbol{};
  const Function* function = nullptr;  ///< Of a call or a reduction.
  std::vector<NodeId> operands{};
  int index = 0;               ///< Of a product, input or scalar.
  double value = 0;            ///< Of a float literal. An integer literal is its range.
  DType cast_to = DType::f32;  ///< Of a cast.
  Reduction reduction{};
  /// The value's type in the language: an integer in this range or, without one, a float.
  std::optional<Interval> range{};
  /// What the kernel computes it in: the epilogue's float type, i32 or i64. See `choose_arithmetic`.
  DType held_as = DType::f32;
  int cost = 0;
  /// An identifier for the value in generated code, if it deserves one.
  std::string label{};

  /// Whether that operand is only tested against zero.
  [[nodiscard]] bool is_condition(std::size_t operand) const;
};

/// Operands come before their users.
struct Graph {
  std::vector<Node> nodes;
  std::vector<NodeId> outputs;

  /// Infers the range of a node that has operands.
  NodeId add(Node node);
  NodeId add_arithmetic(std::string_view symbol, NodeId left, NodeId right);

  /// The ranges of a node's operands other than conditions, if all are integers.
  [[nodiscard]] std::optional<std::vector<Interval>> operand_ranges(const Node& node) const;

  /// What a kernel stores or reduces for an output. The store itself does an outermost cast.
  [[nodiscard]] NodeId stored_value(std::size_t output) const;

  /// How often each node is used on the way to an output: 0 for those that do not matter.
  [[nodiscard]] std::vector<int> use_counts() const;
};

}  // namespace tilewright::detail
