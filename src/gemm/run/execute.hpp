#pragma once

#include <functional>

#include "gemm/run/loaded_plan.hpp"

namespace tilewright::detail {

using KernelFinder = std::function<const LoadedPlan&(ResolvedCall&, Device)>;

/// Checks a call that has its outputs, finds its device, and runs the kernel that `find` gives. Nothing is
/// written before all checks pass.
void execute(BoundCall& bound, const CallSignature& signature, const KernelFinder& find = kernel_for);

}  // namespace tilewright::detail
