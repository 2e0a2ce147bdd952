#pragma once

#include <string>
#include <vector>

#include "gemm/families/family.hpp"
#include "gemm/resolve/resolved_call.hpp"

namespace tilewright::detail {

/// A family and one of its configurations, for a request.
struct KernelPlan {
  KernelRequest request;
  const Family* family;
  Config config;
  bool tuned = false;

  [[nodiscard]] KernelSource source() const;
  [[nodiscard]] Program compile() const;
};

/// The call, which has its outputs, as a request for `target`.
[[nodiscard]] KernelRequest make_request(const ResolvedCall& call, const Target& target);

/// The first family that takes the request, unless `options` names one, and its cheapest configuration among
/// those that agree with `options.config`. Throws OptionError if the overrides cannot be met.
[[nodiscard]] KernelPlan choose(KernelRequest request, const GemmOptions& options);

/// The family's configurations that agree with `wanted`, the cheapest first.
[[nodiscard]] std::vector<Candidate> ranked_candidates(const KernelRequest& request, const Family& family,
                                                       const Config& wanted);

/// "tile_m=128 tile_n=256".
[[nodiscard]] std::string describe(const Config& config);
/// One line with everything that the choice of a kernel depends on, but the epilogue's body.
[[nodiscard]] std::string describe(const KernelTraits& traits);
/// Several lines on what was chosen and why.
[[nodiscard]] std::string explain(const KernelPlan& plan);

}  // namespace tilewright::detail
