#include "gemm/families/cutlass/rules.hpp"

#include <fmt/format.h>

namespace tilewright::detail::cutlass {
namespace {

/// In 16-bit elements. They join each loop's `can_implement` with the restrictions of SPV_INTEL_2d_block_io,
/// which that leaves to the caller.
struct Limits {
  std::int64_t shortest_line;
  std::int64_t longest_line;
  std::int64_t most_lines;
  std::int64_t longest_stride;
  std::int64_t matrix_alignment;
};

constexpr int line_multiple = 8;

constexpr Limits limits_of(Loads loads) {
  constexpr std::int64_t field = (1 << 24) - 1;
  if (loads == Loads::blocks) return {32, field / element_bytes, field, field / element_bytes, 32};
  constexpr std::int64_t extent = 1 << 30;  // Coordinates are ints, and run past the edge.
  return {line_multiple, extent, extent, INT64_MAX, line_multiple};
}

constexpr bool is_legal_length(std::int64_t length, const Limits& limits) {
  return length % line_multiple == 0 && length >= limits.shortest_line && length <= limits.longest_line;
}

std::optional<std::string> operand_refusal(std::string_view name, const Operand& operand) {
  if (operand.major == Major::strided) return fmt::format("{} has no contiguous axis", name);
  if (!operand.forward) return fmt::format("{} has negative or overlapping strides", name);
  if (operand.alignment < line_multiple * element_bytes)
    return fmt::format("{} is aligned to {} bytes, and its loads need 16", name, operand.alignment);
  return std::nullopt;
}

std::optional<std::string> extent_refusal(std::string_view name, std::int64_t extent, bool contiguous,
                                          const Limits& limits) {
  if (contiguous && !is_legal_length(extent, limits)) {
    return fmt::format("{} is {}, and a contiguous axis must be a multiple of {} from {} to {}", name, extent,
                       line_multiple, limits.shortest_line, limits.longest_line);
  }
  if (extent > limits.most_lines) return fmt::format("{} is over {}", name, limits.most_lines);
  return std::nullopt;
}

}  // namespace

std::optional<std::string> layout_refusal(const KernelTraits& traits, Loads loads) {
  if (traits.k == 0) return "K is 0";
  if (auto reason = operand_refusal("a", traits.a)) return reason;
  if (auto reason = operand_refusal("b", traits.b)) return reason;
  const Limits limits = limits_of(loads);
  if (auto reason = extent_refusal("N", traits.n, traits.b.major == Major::mn, limits)) return reason;
  return extent_refusal("K", traits.k, traits.a.major == Major::k || traits.b.major == Major::k, limits);
}

bool can_read(const KernelTraits& traits, const CallParams& params, Loads loads) {
  const Limits limits = limits_of(loads);
  const std::int64_t m = params.sizes.m;
  if (traits.a.major == Major::mn ? !is_legal_length(m, limits) : m > limits.most_lines) return false;
  for (int index = 0; index <= traits.weights(); ++index) {
    const kernels::Array& array = params.arrays[index];
    const bool row_major = index == 0 ? traits.a.major == Major::k : traits.b.major == Major::mn;
    auto starts = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(array.data) / element_bytes);
    for (int axis = 0; axis < params.sizes.batch_rank; ++axis) starts |= array.batch_strides[axis];
    if (starts % limits.matrix_alignment != 0) return false;
    if ((row_major ? array.row_stride : array.column_stride) > limits.longest_stride) return false;
  }
  return true;
}

}  // namespace tilewright::detail::cutlass
