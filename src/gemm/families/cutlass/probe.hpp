#pragma once

#include <optional>
#include <string>

#include "gemm/families/family.hpp"

namespace tilewright::detail::cutlass {

/// Runs the program's probe, its main loop with no epilogue, on a small product with an exact answer, and
/// says as a clause what went wrong. sycl-tla's instructions are inline assembly, and an old driver whose
/// compiler does not know their operand constraints leaves them out and reports success. Waits only for its
/// own work.
[[nodiscard]] std::optional<std::string> probe_failure(const KernelTraits& traits, const Config& constants,
                                                       const Program& program, Device device);

}  // namespace tilewright::detail::cutlass
