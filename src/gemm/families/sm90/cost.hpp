#pragma once

#include "gemm/families/sm90/shapes.hpp"

namespace tilewright::detail::sm90 {

/// An estimate of one launch, from the problem's sizes and the target's limits alone.
[[nodiscard]] double estimate_microseconds(const KernelRequest& request, const Shape& shape);

}  // namespace tilewright::detail::sm90
