#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace tilewright::detail {

struct ProcessResult {
  std::string output;   ///< Standard output and standard error together.
  std::string failure;  ///< Such as "exited with status 1"; empty on success.
};

/// A small process that outlives this one. If this one ends during a compile, by any signal, the watchdog
/// kills the compiler and removes its folder. So the library needs no signal handler.
class Watchdog {
 public:
  /// If it cannot be started, the compile goes on without it.
  explicit Watchdog(const std::filesystem::path& folder);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Names the process that is running; 0 for none.
  void watch(pid_t process) const;

 private:
  Descriptor socket_;
  pid_t id_ = 0;
};

/// Runs a program, with no shell. It stays in this process group, so that Ctrl-C reaches it. When `limit` has
/// passed since `start` it is killed, with all that it started; so too before Interrupted is thrown.
/// `variables`, each "NAME=value", override the environment.
[[nodiscard]] ProcessResult run_process(
    std::vector<std::string> arguments, std::chrono::duration<double> limit,
    std::vector<std::string> variables = {},
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now(),
    const Watchdog* watchdog = nullptr);

/// The arguments as one would type them to a shell.
[[nodiscard]] std::string command_text(const std::vector<std::string>& arguments);

}  // namespace tilewright::detail
