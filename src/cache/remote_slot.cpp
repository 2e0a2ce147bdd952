// docs/remote-cache.md describes the names and the format.
#include "cache/remote_slot.hpp"

#include <algorithm>
#include <condition_variable>
#include <random>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "cache/keys.hpp"
#include "cache/remote_session.hpp"
#include "support/digest.hpp"
#include "support/interrupt.hpp"
#include "support/log.hpp"

namespace tilewright::detail {
namespace {

using namespace std::chrono_literals;

/// How long a killed holder is waited for. A living one renews it several times within that.
constexpr std::chrono::milliseconds lease_term = 5s;
constexpr std::chrono::milliseconds renewal_period = 1s;
constexpr std::chrono::milliseconds longest_pause = 250ms;
/// A value is fetched whole, within the time-out.
constexpr std::size_t most_variants = 8;
constexpr std::size_t most_bytes = std::size_t{32} << 20U;

std::string lease_name(const std::string& name) { return name + ":lease"; }

}  // namespace

void check_remote_settings(const Settings& settings) {
  if (settings.remote_cache.empty() || !settings.remote_secret.empty()) return;
  throw CacheError(
      "a remote cache is set (TILEWRIGHT_REMOTE_CACHE), but no secret; its entries are code, and are signed: "
      "set TILEWRIGHT_REMOTE_SECRET or settings.remote_secret to the same long random text on every machine");
}

RemoteSlot::RemoteSlot(const Settings& settings, std::string key)
    : settings_(settings), key_(std::move(key)) {
  if (settings.remote_cache.empty()) return;
  session_ = RemoteSession::current(settings);
  // Those with different secrets can then share a server, and never replace each other's values.
  name_ = "tilewright:1:" + keyed_digest(settings.remote_secret, "name\n" + key_);
  std::random_device random;  // Process numbers repeat among machines.
  holder_ = fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

RemoteSlot::~RemoteSlot() {
  if (!renewal_.joinable()) return;
  renewal_ = {};
  session_->use([&](cache::Remote& remote) { remote.release(lease_name(name_), holder_); });
}

std::string RemoteSlot::signature(std::string_view bytes) const {
  return keyed_digest(settings_.remote_secret, fmt::format("value\n{}\n{}", key_, bytes)) + "\n";
}

std::vector<Entry> RemoteSlot::read() {
  std::optional<std::string> value;
  reachable_ = session_ && session_->use([&](cache::Remote& remote) { value = remote.get(name_); });
  if (!value) return {};
  const std::string_view signed_value = *value;
  const std::size_t start = signed_value.find('\n') + 1;
  const std::string_view bytes = signed_value.substr(start);
  // Through digests, so that the time taken says nothing of how much of a guess was right.
  if (digest(signed_value.substr(0, start)) != digest(signature(bytes))) {
    session_->report_forgery();
    return {};
  }
  std::vector<Entry> variants;
  for (const std::string& field : Entry::decode(bytes).value_or(Entry{}).values("variant")) {
    if (std::optional<Entry> variant = Entry::decode(field); variant && key_of(*variant) == key_)
      variants.push_back(std::move(*variant));
  }
  return variants;
}

void RemoteSlot::write(const std::vector<Entry>& variants) const {
  if (!reachable_) return;
  Entry kept;
  std::size_t total = 0;
  for (std::size_t i = 0; i < std::min(variants.size(), most_variants); ++i) {
    const std::string bytes = variants[i].encode();
    total += bytes.size();
    if (total > most_bytes) break;
    kept.add("variant", bytes);
  }
  if (kept == Entry{}) return log_info("not sharing {}: it has more than {} bytes", key_, most_bytes);
  const std::string bytes = kept.encode();
  const std::string value = signature(bytes) + bytes;
  session_->use([&](cache::Remote& remote) { remote.put(name_, value); });
}

bool RemoteSlot::may_compile() const {
  // A holder that is stuck is not waited for beyond the time that its compiler may take.
  return !reachable_ || renewal_.joinable() ||
         std::chrono::steady_clock::now() - start_ >
             std::chrono::duration<double>{settings_.compile_timeout_seconds};
}

void RemoteSlot::seek_lease() {
  reachable_ = session_->use([&](cache::Remote& remote) {
    if (remote.lease(lease_name(name_), holder_, lease_term))
      renewal_ = std::jthread{[this](const std::stop_token& stop) { renew_lease(stop); }};
  });
  if (may_compile()) return;
  std::this_thread::sleep_for(pause_);
  pause_ = std::min(2 * pause_, longest_pause);
  check_interrupt();
}

void RemoteSlot::renew_lease(const std::stop_token& stop) const {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock{mutex};
  while (!never.wait_for(lock, stop, renewal_period, [&] { return stop.stop_requested(); })) {
    session_->use(
        [&](cache::Remote& remote) { std::ignore = remote.lease(lease_name(name_), holder_, lease_term); });
  }
}

}  // namespace tilewright::detail
