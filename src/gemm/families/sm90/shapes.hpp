#pragma once

#include <vector>

#include <tilewright/gemm/sm90/shape.hpp>

#include "gemm/families/family.hpp"

namespace tilewright::detail::sm90 {

using kernels::sm90::Shape;

inline constexpr int most_groups = 1024;

/// Every shape that computes the request within the target's registers and shared memory, and suits some M of
/// its band.
[[nodiscard]] std::vector<Shape> legal_shapes(const KernelRequest& request);
/// Whether there is any, in less time.
[[nodiscard]] bool has_legal_shape(const KernelRequest& request);

[[nodiscard]] Config config_of(const Shape& shape);
/// The configuration and the facts, as `kernels::sm90::shape_of` reads them.
[[nodiscard]] Config constants_of(const Shape& shape);
[[nodiscard]] Shape shape_of(const KernelRequest& request, const Config& config);

/// Whether the output leaves through shared memory, in a kernel that stages any.
[[nodiscard]] bool can_stage(const ArrayAccess& output, bool column_major);

/// As far as shared memory decides it.
[[nodiscard]] int blocks_per_multiprocessor(const Shape& shape, const Target& target);

/// Stages that cover K. In a convolution, each tap starts a new one.
[[nodiscard]] std::int64_t k_blocks(const KernelTraits& traits);

}  // namespace tilewright::detail::sm90
