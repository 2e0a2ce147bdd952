#pragma once

#include <tilewright/plan.hpp>

#include "gemm/plan/planner.hpp"

namespace tilewright::detail {

/// The axis whose extent a plan leaves free: the rows, or a convolution's images. It is counted from the end,
/// where 0 is the last, and is negative if there is none.
struct FreeAxis {
  int in_a;
  int in_outputs;
  std::int64_t planned;

  [[nodiscard]] std::int64_t extent_in(const Dims& a) const {
    return in_a >= 0 && in_a < a.size() ? a[a.size() - 1 - in_a] : 1;
  }
};

struct PlanState {
  std::uint64_t id;
  GemmSpec spec;
  CallSignature signature;
  Dims shape;  ///< Of the product, before any reduction.
  bool channels_last;
  FreeAxis free;
  KernelPlan kernel;
  std::string source;
};

/// A call that brings no outputs is planned with dense ones.
[[nodiscard]] std::shared_ptr<const PlanState> make_plan(BoundCall call);

/// Runs the planned kernel, once it has checked the call against the plan.
void call_plan(const PlanState& plan, const Operands<TensorView>& operands,
               std::span<const TensorView> outputs, const CallOptions& values, const LaunchContext& context);

}  // namespace tilewright::detail
