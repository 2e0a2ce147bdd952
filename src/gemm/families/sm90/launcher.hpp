#pragma once

#include <memory>

#include "gemm/families/sm90/shapes.hpp"

namespace tilewright::detail::sm90 {

/// The largest M, N or K: the copy engine's coordinates have 32 bits, and tiles reach a little past the end.
inline constexpr std::int64_t largest_extent = (std::int64_t{1} << 31) - 1024;

[[nodiscard]] std::size_t most_scratch_bytes(const Shape& shape, const Target& target);

[[nodiscard]] std::unique_ptr<Launcher> make_launcher(const KernelRequest& request, const Shape& shape,
                                                      Kernel kernel, Device device);

}  // namespace tilewright::detail::sm90
