#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>

#include <tilewright/remote_cache.hpp>
#include <tilewright/settings.hpp>

namespace tilewright::detail {

/// This process's connection to the remote cache. After a failure it leaves the server alone for a while, and
/// twice as long after each further one. An outage is one warning.
class RemoteSession {
 public:
  /// The same one until the connector or the remote settings change. Connects to nothing yet.
  [[nodiscard]] static std::shared_ptr<RemoteSession> current(const Settings& settings);

  RemoteSession(const Settings& settings, std::shared_ptr<const cache::RemoteConnector> connector)
      : settings_(settings), connector_(std::move(connector)) {}
  RemoteSession(const RemoteSession&) = delete;
  RemoteSession& operator=(const RemoteSession&) = delete;
  ~RemoteSession();

  /// Returns whether the request was made and succeeded.
  bool use(const std::function<void(cache::Remote&)>& request);

  /// Warns, once, that a value failed its check.
  void report_forgery();

 private:
  using Clock = std::chrono::steady_clock;

  const Settings& settings_;
  std::shared_ptr<const cache::RemoteConnector> connector_;
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::unique_ptr<cache::Remote> remote_;
  std::atomic<Clock::duration> back_off_{};  ///< Zero while the server answers.
  std::atomic<Clock::time_point> next_try_{};
  std::atomic<bool> reported_forgery_ = false;
};

}  // namespace tilewright::detail
