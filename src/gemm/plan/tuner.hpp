#pragma once

#include <cstdint>

#include "gemm/plan/shortlist.hpp"

namespace tilewright::detail {

/// Leaves in `shortlist` only the configuration that won on this model of device, if the cache has one that
/// is still legal. `wanted` is the caller's partial configuration: each has its own winner.
[[nodiscard]] bool adopt_tuned(Shortlist& shortlist, const Config& wanted, Device device);

/// Times the most promising configurations on the call's operands, leaves in `shortlist` the fastest one
/// whose result is right, and keeps that in the cache. Trial runs write to memory of their own. Waits for the
/// device.
void tune(Shortlist& shortlist, ResolvedCall& call, Device device);

/// Changes whenever this process finds a winner, so that earlier choices can be made again.
[[nodiscard]] std::uint32_t tunings_finished();

}  // namespace tilewright::detail
