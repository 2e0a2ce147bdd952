#pragma once

#include <deque>
#include <vector>

#include "gemm/spec/arguments.hpp"
#include "runtime/driver.hpp"

namespace tilewright::detail {

/// Copies of a call's host arrays on a device that cannot reach them.
class Staging {
 public:
  /// Moves the host inputs to `device`, and puts the copies in their place in `arguments`.
  Staging(Arguments& arguments, Device device);

  /// Brings the outputs back, and waits for them.
  void finish();

 private:
  struct Copy {
    NamedArray original;
    bool is_output;
    Dims strides;
    /// The elements side by side, for an array with gaps: those must be neither moved nor overwritten.
    std::vector<std::byte> packed;
    std::byte* host;
    std::size_t bytes;
    DeviceBuffer memory;
  };

  /// The copy. Only what `is_read` is moved there.
  [[nodiscard]] NamedArray stage(NamedArray array, bool is_output, bool is_read);

  Device device_;
  Stream stream_;
  std::deque<Copy> copies_;  // The arguments point into its entries.
};

}  // namespace tilewright::detail
