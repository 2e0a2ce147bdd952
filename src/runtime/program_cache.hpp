#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/code_cache.hpp"
#include "runtime/driver.hpp"
#include "support/once.hpp"

namespace tilewright::detail {

/// What a `Program` refers to: a binary, and what has been loaded from it on each device.
struct ProgramState {
  CachedBinary code;
  std::string common_key;
  Target target;
  /// With several targets, the program for each; only they are ever loaded.
  std::vector<std::shared_ptr<const ProgramState>> parts{};
  // In this order, so that kernels are destroyed before their modules.
  mutable OnceMap<const DeviceDriver*, std::unique_ptr<LoadedModule>> modules{};
  mutable OnceMap<std::pair<const DeviceDriver*, std::string>, std::unique_ptr<LoadedKernel>> kernels{};
  mutable Once<std::vector<ModuleVariable>> variable_list{};
  /// Whether the host has reached a variable whose value is in one of `modules`.
  mutable std::atomic<bool> shares_memory_with_host{false};

  /// Loads it there the first time.
  [[nodiscard]] const LoadedModule& module_on(Device device) const;
  /// From the binary alone.
  [[nodiscard]] const std::vector<ModuleVariable>& variables() const;
};

using SharedProgram = std::shared_ptr<const ProgramState>;

struct Caching {
  /// Whether the program that the key led to before is still right for it. If not set, it always is.
  std::function<bool(const CachedBinary&)> is_current{};
  /// Whether `builds_of` is to show it. Not so for a program that others are only made from.
  bool listed = true;
};

/// The programs in memory, by full key and by common key. Two with the same key and binary are one program.
///
/// Those that nothing else needs are kept within the setting `memory_cache_size`: each new program evicts the
/// least recently used.
class ProgramCache {
 public:
  /// What a program counts for besides its binary and log: a driver's build of it, and its bookkeeping.
  static constexpr std::size_t overhead_bytes = std::size_t{256} << 10U;

  /// Calls `build` unless the program is here or another thread is building it. Counts `memory_hits`.
  [[nodiscard]] SharedProgram get(const std::string& key, const std::function<SharedProgram()>& build,
                                  const Caching& caching = {});

  /// `program`, or the same one if that is here already.
  [[nodiscard]] SharedProgram adopt(SharedProgram program);

  /// Oldest first.
  [[nodiscard]] std::vector<SharedProgram> builds_of(std::string_view common_key);

 private:
  struct Build {
    SharedProgram program;
    std::vector<std::string> keys{};
    bool listed = false;
    std::uint64_t loans = 0;  ///< How often it has been handed out.
  };
  using Place = std::list<Build>::iterator;
  using Attempt = std::shared_ptr<Once<SharedProgram>>;

  struct Loan {
    Place place;
    SharedProgram program;
    std::uint64_t number;
  };

  [[nodiscard]] SharedProgram build_once(const std::string& key, const Attempt& attempt,
                                         const std::function<SharedProgram()>& build, bool listed);
  [[nodiscard]] SharedProgram insert(SharedProgram program, const std::string* key, bool listed);
  [[nodiscard]] std::vector<Loan> borrow_unheld(std::uint64_t unless_within_bytes);
  void evict();

  // These need `lock_tables`, which guards the members.
  [[nodiscard]] SharedProgram lend(Place place, bool listed);
  void erase(Place place);

  std::list<Build> builds_;  ///< The most recently used first.
  std::map<std::string, Place> by_key_;
  std::map<std::string, std::vector<Place>, std::less<>> by_common_key_;
  std::map<std::string, Attempt> under_way_;
};

/// The process's own.
[[nodiscard]] ProgramCache& program_cache();

/// The builds of one source that `device` can run, oldest first.
[[nodiscard]] std::vector<SharedProgram> builds_for(std::string_view common_key, Device device);

/// The one program that stands for all of `parts`, which are builds of one source.
[[nodiscard]] SharedProgram combine(std::vector<SharedProgram> parts);

}  // namespace tilewright::detail
