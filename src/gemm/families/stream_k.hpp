// The scratch memory of <tilewright/gemm/schedule/slice_sums.hpp>.
#pragma once

#include <cstddef>
#include <cstdint>

#include <tilewright/gemm/schedule/stream_k.hpp>

namespace tilewright::detail {

/// The caller's memory may start anywhere.
inline constexpr std::size_t scratch_alignment = 128;

[[nodiscard]] inline kernels::u8* aligned_scratch(std::byte* memory) {
  return reinterpret_cast<kernels::u8*>(memory) +
         (-reinterpret_cast<std::uintptr_t>(memory) % scratch_alignment);
}

/// A tile has `teams` teams, whose sums together take `sums_bytes`.
[[nodiscard]] inline std::size_t split_bytes(const kernels::schedule::Split& split, int teams,
                                             std::size_t sums_bytes) {
  if (split.tiles == 0) return 0;
  return scratch_alignment + kernels::schedule::counter_bytes(split.tiles, teams) +
         (split.pieces() * sums_bytes);
}

/// With a reduction's partial results, scratch memory stays under 128 MB.
[[nodiscard]] constexpr std::size_t most_split_bytes(bool reduces) {
  return reduces ? 18'000'000 : 100'000'000;
}

/// A split has at most a slice and a tail for each worker.
[[nodiscard]] inline kernels::schedule::Split largest_split(std::uint32_t workers) {
  return {.tiles = workers, .slices = 1, .tail = 1, .stages = 0};
}

}  // namespace tilewright::detail
