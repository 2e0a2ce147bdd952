#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/dtype.hpp>

#include <tilewright/gemm/epilogue/access.hpp>
#include "epilogue/graph.hpp"

namespace tilewright::detail {

using kernels::Varies;

/// How a kernel reaches one of the epilogue's arrays. The host's side of `kernels::Access`.
struct ArrayAccess {
  DType dtype = DType::f32;
  Varies varies = Varies::by_element;
  bool unit_stride = false;    ///< Neighbouring columns are neighbours in memory.
  std::uint8_t alignment = 1;  ///< In bytes, at most 16: of the first element of every row.
  /// Of an output that is a reduction. `varies` then describes its partial results.
  Fold fold = Fold::none;

  friend bool operator==(const ArrayAccess&, const ArrayAccess&) = default;
};

/// What the call made of a value: a factor of `acc`, or a name for the expression to use.
enum class Role : std::uint8_t { alpha, beta, c, scale_a, scale_b, argument };

/// What a kernel may assume of a number: that it is a float, or an integer of some size. A `unit` is -1, 0
/// or 1.
enum class NumberKind : std::uint8_t { real, unit, i32, i64 };

/// The largest K for which no sum of i8 products overflows i32.
inline constexpr std::int64_t max_integer_depth = any_i32.high / (std::int64_t{128} * 128);

/// A value that the call supplies. Arrays become the functor's `input[i]` and numbers its `scalar[i]`,
/// each counted in the order of the list, whether the expression uses them or not.
struct Binding {
  Role role = Role::argument;
  std::string name;  ///< For an argument.
  /// For `scale_b`: the weight that it scales, or all of them.
  std::optional<int> weight{};
  std::optional<ArrayAccess> array{};  ///< Absent for a number.
  NumberKind number = NumberKind::real;
};

/// The language's name for it.
[[nodiscard]] std::string_view to_string(Fold fold);

struct OutputType {
  DType dtype;      ///< Unless the call asks for another.
  bool is_cast;     ///< The outermost `cast` gives it, so the call cannot.
  bool is_integer;  ///< Of the value, whatever it is stored as.
};

/// The parsed and checked work after a product.
struct Epilogue {
  Graph graph;  ///< Its first nodes are the bindings, in order.
  DType accumulator = DType::f32;
  int products = 1;
  std::vector<ArrayAccess> inputs;
  std::vector<OutputType> outputs;
  std::vector<Reduction> reductions;  ///< For each output.

  // `choose_arithmetic` sets the rest.
  std::vector<DType> scalar_types;  ///< How the kernel takes each number.
  int cost = 0;                     ///< Roughly the instructions for one element, for cost models.

  /// What floats are computed in.
  [[nodiscard]] DType float_type() const { return accumulator == DType::f64 ? DType::f64 : DType::f32; }
  /// What the kernel has of an output before it stores it, and so the type of a reduction's partial results.
  [[nodiscard]] DType value_type(std::size_t output) const {
    return graph.nodes[graph.stored_value(output)].held_as;
  }
};

/// `operands` is the type of `a`. `text` may be empty: then the outputs are the products. Throws
/// EpilogueError, pointing at the column.
[[nodiscard]] Epilogue check_epilogue(std::string_view text, DType operands, int products,
                                      std::span<const Binding> bindings);

/// Gives each value the cheapest machine type that keeps integers exact, for outputs of the types `stored`.
void choose_arithmetic(Epilogue& epilogue, std::span<const DType> stored);

/// The source of `struct Epilogue`, as <tilewright/gemm/epilogue/access.hpp> describes it. It is printed
/// from the graph, never from the user's text. Stored tuning results are keyed by it.
[[nodiscard]] std::string emit_epilogue(const Epilogue& epilogue, std::span<const ArrayAccess> outputs);

}  // namespace tilewright::detail
