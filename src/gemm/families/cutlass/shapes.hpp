#pragma once

#include <vector>

#include "gemm/families/cutlass/rules.hpp"
#include "gemm/families/tiled.hpp"

namespace tilewright::detail::cutlass {

[[nodiscard]] TileGrid grid_of(const KernelRequest& request, const Config& config, Loads loads);

[[nodiscard]] std::vector<Candidate> legal_shapes(const KernelRequest& request, Loads loads);

/// The configuration, and what follows from it: `band_rows`, `band_padding`, `local_bytes`, and for Intel
/// `registers`.
[[nodiscard]] Config constants_of(const KernelTraits& traits, Config config, Loads loads);

}  // namespace tilewright::detail::cutlass
