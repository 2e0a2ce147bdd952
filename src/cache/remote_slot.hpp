#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <tilewright/settings.hpp>

#include "cache/entry.hpp"

namespace tilewright::detail {

class RemoteSession;

/// Throws CacheError if the settings name a remote cache but no secret.
void check_remote_settings(const Settings& settings);

/// One request's place in the remote cache: its variants, and the lease on compiling it. Without a remote
/// cache, or with one that does not answer, it is empty and nobody is waited for.
class RemoteSlot {
 public:
  /// The settings must have passed `check_remote_settings`.
  RemoteSlot(const Settings& settings, std::string key);
  RemoteSlot(const RemoteSlot&) = delete;
  RemoteSlot& operator=(const RemoteSlot&) = delete;
  ~RemoteSlot();

  /// Newest first. None if the value fails its check.
  [[nodiscard]] std::vector<Entry> read();
  /// Replaces them, leaving out the oldest if there are many. Does nothing if the last `read` failed, as
  /// other machines' variants would be lost.
  void write(const std::vector<Entry>& variants) const;

  /// Whether the lease is ours, or is no longer worth waiting for.
  [[nodiscard]] bool may_compile() const;
  /// Takes the lease, and keeps it until this object ends. If it is another's, pauses instead.
  void seek_lease();

 private:
  void renew_lease(const std::stop_token& stop) const;
  [[nodiscard]] std::string signature(std::string_view bytes) const;

  const Settings& settings_;
  std::string key_;
  std::shared_ptr<RemoteSession> session_;
  bool reachable_ = false;  ///< Whether the last request succeeded.
  std::string name_;
  std::string holder_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::milliseconds pause_{20};
  std::jthread renewal_;
};

}  // namespace tilewright::detail
