#pragma once

#include <functional>

#include "gemm/run/ready_kernel.hpp"

namespace tilewright::detail {

using KernelFinder = std::function<const ReadyKernel&(Call&, Device)>;

/// Checks a call, finds its device, and runs the kernel that `find` gives. Nothing is written before all
/// checks pass.
void execute(Arguments& arguments, const KernelFinder& find);

/// The dense outputs of a call that brings none.
[[nodiscard]] std::vector<Spec> output_specs_of(const Arguments& arguments);

}  // namespace tilewright::detail
