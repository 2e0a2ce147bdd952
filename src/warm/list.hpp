#pragma once

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "gemm/spec/record.hpp"

namespace tilewright::detail {

/// The products in a table or a record. An error names the line and the cause.
[[nodiscard]] std::vector<Product> read_list(const std::filesystem::path& path);

/// Runs `action`, and puts `origin` before the message of an error in what it was given.
void blaming(std::string_view origin, const std::function<void()>& action);

}  // namespace tilewright::detail
