#pragma once

#include <memory>
#include <string>

#include "runtime/driver.hpp"
#include "target/row.hpp"

namespace tilewright::detail {

/// The kernel `name` of a module that was loaded from `binary`, whatever language that was written in.
/// Throws DeviceError for an unknown name.
[[nodiscard]] std::unique_ptr<LoadedKernel> find_kernel(const LoadedModule& module, const std::string& binary,
                                                        BinaryFormat format, const std::string& name);

}  // namespace tilewright::detail
