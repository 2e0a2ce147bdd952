#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/dtype.hpp>

#include <tilewright/gemm/epilogue/access.hpp>

namespace tilewright::detail {

using kernels::Fold;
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

/// A value that the call supplies. Arrays become the functor's `input[i]` and numbers its `scalar[i]`,
/// each counted in the order of the list, whether the expression uses them or not.
struct Binding {
  Role role = Role::argument;
  std::string name;  ///< For an argument.
  /// For `scale_b`: the weight that it scales, or all of them.
  std::optional<int> weight{};
  std::optional<ArrayAccess> array{};  ///< Absent for a number.
  bool integer = false;                ///< A number that was given as an integer.
};

/// What an output is reduced over, if it is.
struct Reduction {
  Fold fold = Fold::none;
  std::vector<int> axes{};  ///< As they were written. None stands for all.
};

/// The language's name for it.
[[nodiscard]] std::string_view to_string(Fold fold);

/// The parsed and checked work after a product.
struct Epilogue {
  /// What all arithmetic is in: the accumulator's type, except that i32 becomes f32 once a float enters.
  DType real = DType::f32;
  /// For each output, the type that its outermost `cast` gives it.
  std::vector<std::optional<DType>> output_casts;
  std::vector<Reduction> reductions;  ///< For each output.
  std::vector<ArrayAccess> inputs;
  int products = 1;
  /// Roughly the instructions for one element, for cost models.
  int cost = 0;
  /// The statements of `apply`, printed from the checked graph and never from the user's text.
  std::string body;
};

/// `text` may be empty: then the outputs are the products. Throws EpilogueError, pointing at the column.
[[nodiscard]] Epilogue check_epilogue(std::string_view text, DType accumulator, int products,
                                      std::span<const Binding> bindings);

/// The source of `struct Epilogue`, as <tilewright/gemm/epilogue/access.hpp> describes it.
[[nodiscard]] std::string emit_epilogue(const Epilogue& epilogue, std::span<const ArrayAccess> outputs);

}  // namespace tilewright::detail
