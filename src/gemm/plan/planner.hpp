#pragma once

#include <string>
#include <vector>

#include "compile/request.hpp"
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
  [[nodiscard]] CompileRequest compile_request() const;
  [[nodiscard]] Program compile() const;
};

/// The call, which has its outputs, as a request for `target`.
[[nodiscard]] KernelRequest make_request(const ResolvedCall& call, const Target& target);

/// The family's configurations that agree with `wanted`.
[[nodiscard]] std::vector<Candidate> candidates_within(const KernelRequest& request, const Family& family,
                                                       const Config& wanted);

/// The same for the plan's family: its own configuration first, then the cheapest for its call.
[[nodiscard]] std::vector<Config> promising_configs(const KernelPlan& plan, const Config& wanted);

/// "tile_m=128 tile_n=256".
[[nodiscard]] std::string describe(const Config& config);
/// One line with everything that the choice of a kernel depends on, but the epilogue's body.
[[nodiscard]] std::string describe(const KernelTraits& traits);
/// Several lines on what was chosen and why.
[[nodiscard]] std::string explain(const KernelPlan& plan);

}  // namespace tilewright::detail
