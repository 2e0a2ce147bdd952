#pragma once

#include <span>
#include <vector>

#include <tilewright/plan.hpp>

namespace tilewright {

/// Multiplies runs of the rows of `a`, (rows, K), each by its own matrix of `weights`, (G, K, N), in one
/// launch. `offsets` holds the G ends of the runs as i32; rows past the last end are not written. Offsets in
/// host memory must not decrease. On a device only the kernel reads them, and a group that would end before
/// it begins is empty. No group goes past the last row.
void grouped_gemm(const TensorView& a, const OneOrMore<TensorView>& weights, const TensorView& offsets,
                  const OneOrMore<TensorView>& out, const GemmOptions& options = {});

/// The contiguous arrays that `grouped_gemm` would fill.
[[nodiscard]] std::vector<Spec> grouped_output_specs(const Spec& a, const OneOrMore<Spec>& weights,
                                                     const Spec& offsets, const GemmOptions& options = {});

class GroupedPlan : public Plan {
 public:
  using Plan::Plan;
  explicit GroupedPlan(Plan plan) : Plan(std::move(plan)) {}

  void operator()(const TensorView& a, const OneOrMore<TensorView>& weights, const TensorView& offsets,
                  const OneOrMore<TensorView>& out, const CallOptions& options = {}) const;
};

/// As `plan`.
[[nodiscard]] GroupedPlan plan_grouped(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                                       const GemmOptions& options = {});
[[nodiscard]] GroupedPlan plan_grouped(const Spec& a, const OneOrMore<Spec>& weights, const Spec& offsets,
                                       std::span<const Spec> out, const GemmOptions& options);

}  // namespace tilewright
