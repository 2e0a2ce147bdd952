#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gemm/spec/gemm_spec.hpp"

namespace tilewright::detail {

struct ListedProduct {
  GemmSpec spec;
  std::string origin;    ///< Its file and line, for messages.
  std::string device{};  ///< In a record, the one that it was planned for.
};

/// The products in a table or a record. An error names the line and the cause.
[[nodiscard]] std::vector<ListedProduct> read_list(const std::filesystem::path& path);

/// Runs `action`, and puts `origin` before the message of an error in what it was given.
void blaming(std::string_view origin, const std::function<void()>& action);

}  // namespace tilewright::detail
