#pragma once

#include <filesystem>

namespace tilewright::detail {

/// The CPU quota of the process's control groups (a container's `--cpus`), rounded up to whole cores. With no
/// quota it is the largest int. It is read once.
[[nodiscard]] int quota_cores();

/// The same, read now from `process`, a folder like /proc/self.
[[nodiscard]] int read_quota_cores(const std::filesystem::path& process);

/// How many threads the process can keep busy: the cores of its affinity mask, within its quota.
[[nodiscard]] int usable_cores();

}  // namespace tilewright::detail
