// Many entries in one file. docs/deployment.md describes the format.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <map>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <tilewright/cache.hpp>
#include <tilewright/errors.hpp>

#include "cache/keys.hpp"
#include "cache/store.hpp"
#include "cache/variants.hpp"
#include "support/interrupt.hpp"
#include "support/log.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view magic = "tilewright-bundle";
constexpr std::uint64_t bundle_version = 1;
/// An entry is checked in memory, so a bundle must not be able to ask for any amount.
constexpr std::uint64_t max_entry_bytes = std::uint64_t{256} << 20U;
/// Nor may its outline take long to check.
constexpr std::size_t max_entries = 250'000;

/// The same for entries that differ only in their result, so that a later import replaces an earlier.
std::string imported_name(const Entry& entry) {
  if (is_record(entry)) return std::string{Store::imported_prefix} + record_name;
  Entry inputs = Entry{}.add("compiler", entry.value("compiler"));
  for (const char* label : {"header", "system-header", "reached-embedded", "input"})
    inputs.add(label, entry.files(label));
  return std::string{Store::imported_prefix} + inputs.digest().substr(0, 16);
}

void add(cache::BundleReport& report, const Entry& entry, std::uint64_t bytes) {
  ++report.contents.entries;
  report.contents.bytes += bytes;
  if (is_outdated(entry)) ++report.outdated;
}

class BundleReader {
 public:
  struct Place {
    std::size_t number;
    std::int64_t offset;
    std::uint64_t bytes;
  };

  /// Checks the outline of the whole file, which reads none of its entries.
  BundleReader(const fs::path& path, std::uint64_t max_bytes)
      : path_(path), file_(open_file(path, O_RDONLY | O_NONBLOCK)) {
    struct stat status{};
    if (!file_ || fstat(file_.get(), &status) != 0) refuse(std::generic_category().message(errno));
    if (!S_ISREG(status.st_mode)) refuse("it is not a plain file");
    const std::optional<std::uint64_t> version = take_line(magic);
    if (!version) refuse("it is not a bundle; expected a file that `tilewright cache export` wrote");
    if (*version != bundle_version)
      refuse(fmt::format("it is of version {}; expected {}", *version, bundle_version));
    if (std::cmp_greater(status.st_size, max_bytes)) {
      refuse(
          fmt::format("it has {} bytes; expected at most {}, the cache's limit (TILEWRIGHT_CACHE_MAX_SIZE)",
                      status.st_size, max_bytes));
    }
    while (const std::optional<std::uint64_t> bytes = take_line("entry")) {
      if (places_.size() == max_entries)
        refuse(fmt::format("it has too many entries; expected at most {}", max_entries));
      places_.push_back({.number = places_.size() + 1, .offset = offset_, .bytes = *bytes});
      if (*bytes > max_entry_bytes)
        refuse(fmt::format("entry {} has {} bytes; expected at most {}", places_.size(), *bytes,
                           max_entry_bytes));
      if (!read_at(file_, offset_, 32).value_or("").starts_with("tilewright-entry "))
        refuse_entry(places_.back());
      offset_ += static_cast<std::int64_t>(*bytes);
    }
    if (take_line("end") != places_.size() || offset_ != status.st_size) refuse("it is cut short or damaged");
  }

  [[nodiscard]] std::span<const Place> places() const { return places_; }

  /// Its key is the digest of its own inputs, so it can name no file but its own.
  [[nodiscard]] Entry read(const Place& place) const {
    check_interrupt();
    std::optional<Entry> entry =
        Entry::decode(read_at(file_, place.offset, static_cast<std::int64_t>(place.bytes)).value_or(""));
    if (!entry || entry->value("key") != key_of(*entry) ||
        entry->values(is_record(*entry) ? "bytes" : "binary").size() != 1)
      refuse_entry(place);
    return std::move(*entry);
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw CacheError(fmt::format("cannot import {}: {}", path_.native(), cause));
  }

 private:
  [[noreturn]] void refuse_entry(const Place& place) const {
    refuse(fmt::format("entry {} is damaged, or of another version", place.number));
  }

  /// If the next line is `word` and a number, moves past it.
  std::optional<std::uint64_t> take_line(std::string_view word) {
    const std::string text = read_at(file_, offset_, 64).value_or("");
    if (!text.starts_with(std::string{word} + " ")) return std::nullopt;
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(&text[word.size() + 1], text.data() + text.size(), number);
    if (error != std::errc{} || *end != '\n') return std::nullopt;
    offset_ += end + 1 - text.data();
    return number;
  }

  fs::path path_;
  Descriptor file_;
  std::int64_t offset_ = 0;
  std::vector<Place> places_;
};

/// A new bundle may lack an entry that cannot be read. One that `replaces` a file may not, as that file could
/// hold the only good copy.
cache::BundleReport write_bundle(const Store& store, NewFile& bundle, bool replaces) {
  const auto leave_out = [&](const fs::path& path) {
    const std::string fault = path.native() + " is damaged, unreadable, not trusted or too large";
    if (!replaces) return log_warning("{}; leaving it out", fault);
    throw CacheError(fmt::format(
        "the old file is kept, because {}; export to a new file, or run `tilewright cache prune` first",
        fault));
  };
  std::vector<Store::File> files = store.files(leave_out);
  // Sorted, so that equal caches give equal bundles. What was made here takes the place of its imported twin.
  std::ranges::sort(files, {}, [](const Store::File& file) { return std::pair{file.imported(), file.path}; });
  std::set<std::string> written;
  cache::BundleReport report;
  bundle.append(fmt::format("{} {}\n", magic, bundle_version));
  for (const Store::File& file : files) {
    check_interrupt();
    const std::optional<Entry> entry =
        file.bytes <= max_entry_bytes ? store.read(file.key(), file.name()) : std::nullopt;
    if (!entry && exists(file.path)) leave_out(file.path);  // Otherwise it has just been evicted.
    if (!entry || !written.insert(file.key() + imported_name(*entry)).second) continue;
    if (report.contents.entries == max_entries)
      throw CacheError(fmt::format("a bundle holds at most {} entries; prune the cache first", max_entries));
    const std::string bytes = entry->encode();
    bundle.append(fmt::format("entry {}\n{}", bytes.size(), bytes));
    add(report, *entry, bytes.size());
  }
  bundle.append(fmt::format("end {}\n", report.contents.entries));
  return report;
}

/// Reads and checks every entry, and that there is room for all.
cache::BundleReport survey(const BundleReader& bundle, const Store& store, std::uint64_t max_bytes) {
  std::map<std::string, std::uint64_t> imported;
  for (const Store::File& file : store.files())
    if (file.imported()) imported[file.key() + file.name()] = file.bytes;
  cache::BundleReport report;
  for (const BundleReader::Place& place : bundle.places()) {
    const Entry entry = bundle.read(place);
    imported[std::string{entry.value("key")} + imported_name(entry)] = place.bytes;
    add(report, entry, place.bytes);
  }
  std::uint64_t total = 0;
  for (const auto& [name, bytes] : imported) total += bytes;
  if (total > max_bytes) {
    bundle.refuse(
        fmt::format("with earlier imports it has {} bytes; expected at most {}. Raise "
                    "TILEWRIGHT_CACHE_MAX_SIZE, or clear the cache",
                    total, max_bytes));
  }
  return report;
}

}  // namespace
}  // namespace tilewright::detail

namespace tilewright::cache {

BundleReport export_bundle(const std::filesystem::path& file) try {
  const detail::Store store{detail::current_settings()};
  const bool replaces = exists(file);
  if (replaces && !is_regular_file(file))  // A rename would put a plain file in place of a device.
    throw CacheError(fmt::format("cannot export to {}: it is not a plain file", file.native()));
  detail::NewFile bundle{file};
  const BundleReport report = detail::write_bundle(store, bundle, replaces);
  if (report.contents.entries == 0) {
    throw CacheError(fmt::format("nothing to export: the cache {} {}; check TILEWRIGHT_CACHE_DIR",
                                 store.folder().native(),
                                 exists(store.folder()) ? "has no usable entry" : "does not exist"));
  }
  bundle.publish();
  return report;
} catch (const std::system_error& error) {
  throw CacheError(fmt::format("cannot export to {}: {}", file.native(), error.code().message()));
}

BundleReport import_bundle(const std::filesystem::path& file) {
  using namespace detail;
  const Settings& settings = current_settings();
  const Store store{settings};
  const BundleReader bundle{file, settings.cache_max_size};
  const BundleReport report = survey(bundle, store, settings.cache_max_size);
  for (const BundleReader::Place& place : bundle.places()) {
    const Entry entry = bundle.read(place);
    const std::string key{entry.value("key")};
    const std::string name = imported_name(entry);
    if (store.read(key, name) != entry && !store.write(key, name, entry.before("key"))) {
      bundle.refuse(
          fmt::format("the cache {} took only {} of its {} entries; expected a writable folder with room",
                      store.folder().native(), place.number - 1, report.contents.entries));
    }
    if (is_record(entry)) store.remove(key, record_name);  // It would hide the imported one.
  }
  return report;
}

}  // namespace tilewright::cache
