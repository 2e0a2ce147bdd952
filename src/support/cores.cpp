#include "support/cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "support/text.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

constexpr int no_quota = std::numeric_limits<int>::max();

/// Version 2 has "<quota or max> <period>" in one file. Version 1 has two files, and -1 for no quota.
int quota_of_group(const fs::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream{group / "cpu.max"} >> quota >> period;
  std::ifstream{group / "cpu.cfs_quota_us"} >> quota;
  std::ifstream{group / "cpu.cfs_period_us"} >> period;
  if (quota <= 0 || period <= 0) return no_quota;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), no_quota));
}

bool lists_cpu(std::string_view controllers) {
  return std::ranges::count(split(controllers, ","), "cpu") > 0;
}

/// The process's group in the hierarchy of version 2, or in version 1's for the CPU. Each line of the file is
/// "<number>:<controllers>:<path>".
fs::path own_group(const fs::path& process, bool version_2) {
  std::ifstream file{process / "cgroup"};
  for (std::string number, controllers, path;
       std::getline(file, number, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return {};
}

}  // namespace

int read_quota_cores(const fs::path& process) {
  int cores = no_quota;
  std::ifstream mounts{process / "mountinfo"};
  for (std::string line; std::getline(mounts, line);) {
    // "<id> <parent> <device> <root> <mount point> <options> ... - <type> <source> <options>"
    const std::size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    const std::vector<std::string> fields = split(line, " ");
    const bool version_2 = line.substr(dash).starts_with(" - cgroup2 ");
    if (fields.size() < 5 || (!version_2 && !lists_cpu(fields.back()))) continue;
    // A container sees only the groups below the mount's root. The quota of each group on the way applies.
    fs::path group = fields[4];
    cores = std::min(cores, quota_of_group(group));
    for (const fs::path& step : own_group(process, version_2).lexically_relative(fields[3])) {
      if (step == "..") break;
      cores = std::min(cores, quota_of_group(group /= step));
    }
  }
  return cores;
}

int quota_cores() {
  static const int cores = read_quota_cores("/proc/self");
  return cores;
}

int usable_cores() {
  cpu_set_t allowed;
  const bool has_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::min(quota_cores(),
                  has_mask ? CPU_COUNT(&allowed) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)));
}

}  // namespace tilewright::detail
