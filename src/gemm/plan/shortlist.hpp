#pragma once

#include <span>
#include <vector>

#include "gemm/plan/planner.hpp"

namespace tilewright::detail {

/// The kernels that the calls of one class choose among. They follow from the class alone, and a call's
/// choice from its sizes alone, so no result depends on the order of calls.
struct Shortlist {
  KernelRequest request;
  const Family* family;
  std::vector<Candidate> kernels;
  bool tuned = false;

  /// The index of the cheapest kernel for those sizes.
  [[nodiscard]] std::size_t pick(Extent extent) const;
  [[nodiscard]] KernelPlan plan(std::size_t index) const;
  /// For the call that the request was made of.
  [[nodiscard]] KernelPlan plan() const { return plan(pick(request.extent)); }
};

/// Of the families that take the request, unless `options` names one, the one with the cheapest kernels among
/// those that agree with `options.config`. Throws OptionError if the overrides cannot be met.
[[nodiscard]] Shortlist shortlist_for(KernelRequest request, const GemmOptions& options);

}  // namespace tilewright::detail
