#pragma once

#include <cstddef>
#include <functional>

namespace tilewright::detail {

/// Calls `work` with each index below `count`, on up to `threads` threads, while this one calls `report` with
/// the number finished. After an error or an interrupt no more is started, and the first error is thrown.
void run_in_parallel(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& work,
                     const std::function<void(std::size_t)>& report);

}  // namespace tilewright::detail
