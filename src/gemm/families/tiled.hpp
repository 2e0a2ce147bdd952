// What the families with one work-group for each output tile share. Their configurations have `tile_m`,
// `tile_n` and `threads`.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "gemm/families/family.hpp"

namespace tilewright::detail {

/// What a work-group does to a compute unit, in clock cycles.
struct GroupCost {
  double busy;     ///< Of the unit's scarcest resource, which resident groups share.
  double latency;  ///< From start to end, with the unit to itself.
  int resident;    ///< Groups that fit on a unit at once.
};

[[nodiscard]] double tiled_microseconds(const KernelRequest& request, const Config& config,
                                        const GroupCost& cost);

/// A source whose entry point calls `family::gemm`. `constants` are the configuration and all that follows
/// from it. The compiler is asked to leave registers for `resident` groups on a compute unit.
[[nodiscard]] KernelSource tiled_source(std::string_view family, const KernelRequest& request,
                                        Config constants, int resident);

[[nodiscard]] std::unique_ptr<Launcher> tiled_launcher(std::string_view family, const KernelRequest& request,
                                                       const Config& config, const Program& program,
                                                       Device device, int dynamic_local_bytes);

}  // namespace tilewright::detail
