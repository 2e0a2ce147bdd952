#pragma once

#include <functional>

#include "gemm/spec/record.hpp"

namespace tilewright::detail {

/// Makes the call with `tune` on, over random arrays that lie on `device` as the product's do.
void tune_on_random_arrays(const Product& product, Device device,
                           std::function<void(TuneProgress)> on_progress);

}  // namespace tilewright::detail
