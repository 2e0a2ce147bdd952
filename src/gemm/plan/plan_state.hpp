#pragma once

#include <tilewright/plan.hpp>

#include "gemm/plan/planner.hpp"
#include "gemm/spec/product.hpp"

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
  Product product;  // With a Spec for each array: a plan keeps none of the caller's memory.
  Dims shape;
  FreeAxis free;
  Choice choice;
  std::string source;
};

/// Runs the planned kernel, once it has checked the call against the plan. `offsets` is null unless it is
/// grouped.
void call_plan(const PlanState& plan, const TensorView& a, std::span<const TensorView> weights,
               const TensorView* offsets, std::span<const TensorView> outputs, const CallOptions& options);

}  // namespace tilewright::detail
