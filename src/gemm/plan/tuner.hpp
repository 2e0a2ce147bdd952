#pragma once

#include <cstdint>

#include "gemm/plan/planner.hpp"

namespace tilewright::detail {

/// Gives `choice` the configuration that won on this model of device, if the cache has one that is still
/// legal. `wanted` is the caller's partial configuration: each has its own winner.
[[nodiscard]] bool adopt_tuned(Choice& choice, const Config& wanted, Device device);

/// Times the most promising configurations on the call's operands, gives `choice` the fastest one whose
/// result is right, and keeps that in the cache. Trial runs write to memory of their own. Waits for the
/// device.
void tune(Choice& choice, Call& call, Device device);

/// Changes whenever this process finds a winner, so that earlier choices can be made again.
[[nodiscard]] std::uint32_t tunings_finished();

}  // namespace tilewright::detail
