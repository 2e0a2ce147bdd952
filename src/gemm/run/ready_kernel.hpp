#pragma once

#include <memory>
#include <optional>

#include "gemm/plan/planner.hpp"
#include "gemm/run/reducer.hpp"

namespace tilewright::detail {

/// A choice, compiled and loaded on a device.
class ReadyKernel {
 public:
  ReadyKernel(Choice choice, Device device);

  [[nodiscard]] const Choice& choice() const { return choice_; }

  /// Takes the stream and scratch memory from the call's options.
  void launch(Call& call) const;
  void launch(const CallParams& params, Stream stream, std::span<std::byte> workspace = {},
              const Allocator& allocator = {}) const;

 private:
  Choice choice_;
  Device device_;
  std::unique_ptr<Launcher> launcher_;
  std::optional<Reducer> reducer_;
};

/// The kernel for a call on a device: planned, tuned if asked, and compiled on first use, then one look-up.
/// The reference lasts until this thread's next call.
[[nodiscard]] const ReadyKernel& kernel_for(Call& call, Device device);

/// The types of a call's outputs, remembered in the same way.
[[nodiscard]] const std::vector<DType>& output_types_for(const Call& call);

}  // namespace tilewright::detail
