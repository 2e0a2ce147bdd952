#pragma once

#include <string_view>

#include "gemm/spec/product.hpp"

namespace tilewright::detail {

/// Appends the call to the file that `Settings::record` names, if it names one. `device` may be empty.
void record(const Arguments& arguments, const Target& target, std::string_view device);

/// The product in one line of such a file. Throws OptionError.
[[nodiscard]] Product parse_record(std::string_view line);

}  // namespace tilewright::detail
