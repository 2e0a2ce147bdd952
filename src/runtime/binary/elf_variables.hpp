#pragma once

#include <string_view>
#include <vector>

#include "runtime/driver.hpp"

namespace tilewright::detail {

/// The writable globals that a shared object exports.
[[nodiscard]] std::vector<ModuleVariable> exported_globals(std::string_view image);

/// The variables of a cubin or an AMD code object, whatever language it was written in.
[[nodiscard]] std::vector<ModuleVariable> gpu_globals(std::string_view image);

}  // namespace tilewright::detail
