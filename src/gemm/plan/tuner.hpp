#pragma once

#include <cstdint>

#include "gemm/plan/planner.hpp"

namespace tilewright::detail {

/// Gives `plan` the configuration that won on this model of device, if the cache has one that is still
/// legal. `wanted` is the caller's partial configuration: each has its own winner.
[[nodiscard]] bool adopt_tuned(KernelPlan& plan, const Config& wanted, Device device);

/// Times the most promising configurations on the call's operands, gives `plan` the fastest one whose
/// result is right, and keeps that in the cache. Trial runs write to memory of their own. Waits for the
/// device.
void tune(KernelPlan& plan, ResolvedCall& call, Device device);

/// Changes whenever this process finds a winner, so that earlier choices can be made again.
[[nodiscard]] std::uint32_t tunings_finished();

}  // namespace tilewright::detail
