#pragma once

#include <functional>

#include "gemm/spec/gemm_spec.hpp"

namespace tilewright::detail {

/// Makes the call with `tune` on, over random arrays that lie on `device` as `spec` says.
void tune_on_random_arrays(GemmSpec spec, Device device, std::function<void(TuneProgress)> on_progress);

}  // namespace tilewright::detail
