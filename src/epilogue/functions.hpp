#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include <tilewright/gemm/epilogue/access.hpp>
#include "epilogue/interval.hpp"

namespace tilewright::detail {

using kernels::Fold;
using Intervals = std::span<const Interval>;

/// A function of the epilogue language. Parameters are named as in torch. Its device code has the same name,
/// in <tilewright/math/functions.hpp>.
struct Function {
  std::string_view name;
  /// Roughly its instructions.
  int cost;
  std::array<std::string_view, 3> parameters{"input"};
  std::size_t required = 1;
  /// If integers give an integer: its range, from those of the operands other than a `condition`.
  Interval (*range)(Intervals) = nullptr;
  Fold fold = Fold::none;
};

inline constexpr auto functions = std::to_array<Function>({
    {.name = "relu", .cost = 1, .range = [](Intervals x) { return larger_of(x[0], {0, 0}); }},
    {.name = "leaky_relu", .cost = 2, .parameters = {"input", "negative_slope"}},
    {.name = "gelu", .cost = 19, .parameters = {"input", "approximate"}},
    {.name = "gelu_tanh", .cost = 7},
    {.name = "silu", .cost = 5},
    {.name = "sigmoid", .cost = 4},
    {.name = "tanh", .cost = 15},
    {.name = "hardswish", .cost = 5},
    {.name = "erf", .cost = 28},
    {.name = "exp", .cost = 10},
    {.name = "log", .cost = 28},
    {.name = "sqrt", .cost = 11},
    {.name = "rsqrt", .cost = 4},
    {.name = "abs", .cost = 1, .range = [](Intervals x) { return larger_of(x[0], negated(x[0])); }},
    {.name = "minimum",
     .cost = 1,
     .parameters = {"input", "other"},
     .required = 2,
     .range = [](Intervals x) { return smaller_of(x[0], x[1]); }},
    {.name = "maximum",
     .cost = 1,
     .parameters = {"input", "other"},
     .required = 2,
     .range = [](Intervals x) { return larger_of(x[0], x[1]); }},
    {.name = "clamp", .cost = 2, .parameters = {"input", "min", "max"}},
    {.name = "where",
     .cost = 1,
     .parameters = {"condition", "input", "other"},
     .required = 3,
     .range = [](Intervals x) { return either(x[0], x[1]); }},
    {.name = "cast", .cost = 2, .parameters = {"input", "dtype"}, .required = 2},
    {.name = "sum",
     .cost = 3,
     .parameters = {"input", "axis"},
     .range = [](Intervals /*x*/) { return any_i64; },
     .fold = Fold::sum},
    {.name = "amax",
     .cost = 3,
     .parameters = {"input", "axis"},
     .range = [](Intervals x) { return x[0]; },
     .fold = Fold::amax},
    {.name = "amin",
     .cost = 3,
     .parameters = {"input", "axis"},
     .range = [](Intervals x) { return x[0]; },
     .fold = Fold::amin},
});

/// The operator `/`.
inline constexpr Function division{.name = "divide", .cost = 10, .parameters = {"input", "other"}};
inline constexpr double default_negative_slope = 0.01;

[[nodiscard]] inline const Function* find_function(std::string_view name) {
  const auto* found = std::ranges::find(functions, name, &Function::name);
  return found == functions.end() ? nullptr : found;
}

}  // namespace tilewright::detail
