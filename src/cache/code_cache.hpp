#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "compile/request.hpp"

namespace tilewright::detail {

class Entry;

struct CachedBinary {
  std::string key;
  Binary binary;
  bool compiled = false;  ///< By this call: no cache had it.
  /// The start of its cache entry, which says what it was built from. Null if that is not known.
  std::shared_ptr<const Entry> inputs{};
  bool imported = false;
};

/// A request, resolved once against the settings and the files as they are now. It must outlive this.
struct Lookup {
  std::string key;  ///< `request_key`, with the compiler.
  /// Whether a binary that was fetched earlier under `key` would still be a hit.
  std::function<bool(const CachedBinary&)> is_current;
  std::function<CachedBinary()> fetch;  ///< As `fetch_or_compile`.
};

[[nodiscard]] Lookup look_up(const CompileRequest& request);

/// The digest of a request with the settings that shape code, and the headers that it reaches among the
/// embedded files and on its search path. Runs no compiler.
[[nodiscard]] std::string request_key(const CompileRequest& request);

/// The binary for `request`: from disk, from the remote cache, or compiled and stored in both. Counts each.
/// Throws CompileError, TargetError, or CacheError for an untrusted folder or a miss with compiling off.
[[nodiscard]] CachedBinary fetch_or_compile(const CompileRequest& request);

/// As `fetch_or_compile`, for a request with a kind, and gives a file that holds the binary. It lies beside
/// its entry. If the cache cannot take it, it lies in a temporary folder until the process ends.
[[nodiscard]] std::filesystem::path fetch_or_build(const CompileRequest& request);

/// Whether `fetch_or_compile` would be a hit on disk.
[[nodiscard]] bool is_on_disk(const CompileRequest& request);

/// Bytes other than a compiler's output, such as a driver's native build or a tuning result.
/// `identity` is text that holds everything they depend on.
[[nodiscard]] std::optional<std::string> find_record(std::string_view kind, std::string_view identity);
void store_record(std::string_view kind, std::string_view identity, std::string_view bytes);

}  // namespace tilewright::detail
