#pragma once

#include <span>
#include <string>
#include <vector>

#include "gemm/spec/gemm_spec.hpp"
#include "warm/table.hpp"

namespace tilewright::detail {

/// The columns that a list may have. The first three it must have.
[[nodiscard]] std::span<const std::string> list_columns();

/// One product for each kind of call that a row of a list stands for.
[[nodiscard]] std::vector<GemmSpec> products_of(const TableRow& row);

}  // namespace tilewright::detail
