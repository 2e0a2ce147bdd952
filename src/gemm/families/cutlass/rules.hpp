// What CUTLASS's main loops can read. They check nothing themselves, and beyond these rules give wrong
// numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "gemm/families/traits.hpp"

namespace tilewright::detail::cutlass {

inline constexpr int element_bytes = 2;

/// Intel's 2-D block loads, or NVIDIA's 16-byte `cp.async`.
enum class Loads : std::uint8_t { blocks, runs };

/// Why no call of the problem could be read, as a clause.
[[nodiscard]] std::optional<std::string> layout_refusal(const KernelTraits& traits, Loads loads);

/// For a problem that was not refused: whether this call also keeps the rules on what a problem leaves open,
/// which is M, the strides, and alignment beyond 16 bytes.
[[nodiscard]] bool can_read(const KernelTraits& traits, const CallParams& params, Loads loads);

}  // namespace tilewright::detail::cutlass
