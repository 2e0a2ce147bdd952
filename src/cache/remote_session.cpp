#include "cache/remote_session.hpp"

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "support/log.hpp"
#include "support/once.hpp"

namespace tilewright::detail {
namespace {

constexpr std::chrono::seconds shortest_back_off{5};
constexpr std::chrono::seconds longest_back_off{60};

/// Guarded by `lock_tables`.
struct Current {
  std::shared_ptr<const cache::RemoteConnector> connector;
  std::shared_ptr<RemoteSession> session;
};

Current& current_state() {
  static auto* const state = new Current;  // Never destroyed: a thread may be compiling as the process ends.
  return *state;
}

auto remote_part(const Settings& settings) {
  return std::tie(settings.remote_cache, settings.remote_timeout_seconds);
}

}  // namespace

std::shared_ptr<RemoteSession> RemoteSession::current(const Settings& settings) {
  std::shared_ptr<RemoteSession> earlier;  // Destroyed after the lock is freed.
  const auto lock = lock_tables();
  auto& [connector, session] = current_state();
  const bool same_server =
      session && session->connector_ == connector && remote_part(session->settings_) == remote_part(settings);
  if (same_server && session->process_ == getpid()) return session;
  earlier = std::exchange(session, std::make_shared<RemoteSession>(settings, connector));
  // A forked child needs its own connection, but need not find out again that the server is gone.
  if (same_server) {
    session->back_off_ = earlier->back_off_.load();
    session->next_try_ = earlier->next_try_.load();
  }
  return session;
}

RemoteSession::~RemoteSession() {
  if (process_ != getpid()) std::ignore = remote_.release();  // The parent's is still in use.
}

bool RemoteSession::use(const std::function<void(cache::Remote&)>& request) {
  const std::scoped_lock lock{mutex_};
  if (Clock::now() < next_try_.load()) return false;
  try {
    if (!remote_ && connector_ && *connector_) {
      remote_ = (*connector_)(settings_.remote_cache,
                              std::chrono::duration<double>{settings_.remote_timeout_seconds});
    }
    if (!remote_) throw std::runtime_error("this program has no client for it; see set_remote_connector");
    request(*remote_);
    back_off_ = Clock::duration::zero();
    return true;
  } catch (const std::exception& error) {
    remote_.reset();
    // Never the URL, which may hold a password.
    if (back_off_.load() == Clock::duration::zero()) {
      log_warning(
          "cannot use the remote cache that TILEWRIGHT_REMOTE_CACHE names ({}); going on without it, and "
          "trying again later",
          error.what());
    }
    back_off_ = std::clamp<Clock::duration>(2 * back_off_.load(), shortest_back_off, longest_back_off);
    next_try_ = Clock::now() + back_off_.load();
    return false;
  }
}

void RemoteSession::report_forgery() {
  if (!reported_forgery_.exchange(true))
    log_warning("ignoring a value in the remote cache: it is damaged, or was not signed with the secret");
}

}  // namespace tilewright::detail

void tilewright::cache::set_remote_connector(RemoteConnector connector) {
  auto next = std::make_shared<const RemoteConnector>(std::move(connector));
  const auto lock = detail::lock_tables();
  detail::current_state().connector.swap(next);
}
