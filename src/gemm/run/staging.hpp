#pragma once

#include <deque>
#include <vector>

#include "gemm/spec/bound_call.hpp"
#include "runtime/driver.hpp"

namespace tilewright::detail {

/// Copies of a call's host arrays on a device that cannot reach them.
class Staging {
 public:
  /// Moves the host inputs to `device`, and puts the copies in their place in `call`.
  Staging(BoundCall& call, Device device);

  /// Brings the outputs back, and waits for them.
  void finish();

 private:
  struct Copy {
    BoundArray original;
    Dims strides;
    /// The elements side by side, for an array with gaps: those must be neither moved nor overwritten.
    std::vector<std::byte> packed;
    std::byte* host;
    std::size_t bytes;
    DeviceBuffer memory;
  };

  /// Returns the copy, which has the array's contents only if it `is_read`.
  [[nodiscard]] BoundArray stage(BoundArray array, bool is_read);

  Device device_;
  Stream stream_;
  std::deque<Copy> copies_;  // The call points into its entries.
};

}  // namespace tilewright::detail
