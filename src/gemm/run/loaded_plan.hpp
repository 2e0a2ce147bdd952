#pragma once

#include <memory>
#include <optional>

#include "gemm/plan/planner.hpp"
#include "gemm/run/reducer.hpp"

namespace tilewright::detail {

/// A kernel plan, compiled and loaded on a device. It belongs to one thread.
class LoadedPlan {
 public:
  LoadedPlan(KernelPlan plan, Device device);

  [[nodiscard]] const KernelPlan& plan() const { return plan_; }
  /// Whether a launch may have a K of zero, whatever K the kernel was chosen for.
  [[nodiscard]] bool takes_empty_k() const { return takes_empty_k_; }

  void launch(ResolvedCall& call) const;
  void launch(const CallParams& params, const LaunchContext& context) const;

 private:
  [[nodiscard]] const LoadedPlan& stand_in() const;

  KernelPlan plan_;
  Device device_;
  std::unique_ptr<Launcher> launcher_;
  std::optional<Reducer> reducer_;
  bool takes_empty_k_;
  mutable std::unique_ptr<LoadedPlan> stand_in_;  // Compiled when a call first needs it.
};

/// The kernel for a call on a device: planned, tuned if asked, and compiled on first use, then one look-up.
/// The reference lasts until this thread's next call.
[[nodiscard]] const LoadedPlan& kernel_for(ResolvedCall& call, Device device);

}  // namespace tilewright::detail
