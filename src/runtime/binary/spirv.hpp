#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/bridge/sycl.hpp>

namespace tilewright::detail::sycl {

struct Parameter {
  bridge::ArgumentKind kind;
  std::size_t bytes;  ///< 0 if unknown.
};

using Signature = std::vector<Parameter>;

/// The entry points of a SPIR-V module by name, with what each parameter takes: the runtime must be told
/// which are pointers. Throws DeviceError for a malformed module.
[[nodiscard]] std::map<std::string, Signature> entry_points(std::string_view spirv);

}  // namespace tilewright::detail::sycl
