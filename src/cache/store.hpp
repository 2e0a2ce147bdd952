#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <tilewright/library.hpp>
#include <tilewright/settings.hpp>

#include "cache/entry.hpp"
#include "cache/file_lock.hpp"

namespace tilewright::detail {

/// The cache folder: named entries under each key, one file each. Trouble with the disk is never an error. It
/// is a miss, or an entry not kept, and one warning.
class Store {
 public:
  /// Starts the name of an entry that came in a bundle. Those are never evicted.
  static constexpr std::string_view imported_prefix = "imported-";

  struct File {
    std::filesystem::path path;
    std::uint64_t bytes;  ///< With those of its unpacked binary.
    std::filesystem::file_time_type used;

    [[nodiscard]] std::string key() const { return path.parent_path().filename(); }
    [[nodiscard]] std::string name() const { return path.stem(); }
    [[nodiscard]] bool imported() const { return name().starts_with(imported_prefix); }
  };

  /// Throws CacheError if others can write to the folder and the settings do not allow that.
  explicit Store(const Settings& settings);

  [[nodiscard]] const std::filesystem::path& folder() const { return settings_.cache_dir; }

  /// In sorted order.
  [[nodiscard]] std::vector<std::string> names(const std::string& key) const;
  /// Nothing if it is absent or damaged.
  [[nodiscard]] std::optional<Entry> read(const std::string& key, const std::string& name) const;
  /// Puts the entry last in line for eviction.
  void mark_used(const std::string& key, const std::string& name) const;
  /// Publishes an entry, evicting others to make room. Returns whether it was kept.
  bool write(const std::string& key, const std::string& name, Entry entry) const;  // NOLINT(*-nodiscard)

  [[nodiscard]] static std::string_view extension_of(BuildKind kind);
  /// Makes sure that a file beside the entry holds `bytes`. It counts with the entry, and is removed with it.
  /// Nothing if there is no such entry, or no room.
  [[nodiscard]] std::optional<std::filesystem::path> unpack(const std::string& key, const std::string& name,
                                                            std::string_view extension,
                                                            std::string_view bytes) const;

  /// Waits while another thread or process builds `key`.
  [[nodiscard]] FileLock lock(const std::string& key) const;

  /// Every entry, that used longest ago first. Removes what killed writers left behind. Calls
  /// `on_unreadable` for each folder or entry that cannot be looked at.
  [[nodiscard]] std::vector<File> files(
      const std::function<void(const std::filesystem::path&)>& on_unreadable = {}) const;
  /// Throws CacheError if the entry stays.
  void remove(const std::string& key, const std::string& name) const;
  static void remove(const File& file);

  /// The entries used last, under any key. Walks the whole folder.
  [[nodiscard]] std::vector<Entry> recent(std::size_t count) const;

 private:
  [[nodiscard]] std::filesystem::path key_folder(const std::string& key) const;
  [[nodiscard]] std::filesystem::path entry_path(const std::string& key, const std::string& name) const;
  [[nodiscard]] unsigned file_mode() const { return settings_.cache_shared ? 0666 : 0644; }
  [[nodiscard]] std::optional<Entry> read_path(const std::filesystem::path& path) const;
  void make_folders(const std::filesystem::path& path) const;
  void publish(const std::filesystem::path& path, std::string_view bytes, unsigned more_mode = 0) const;
  /// Returns false if imported entries leave none.
  [[nodiscard]] bool make_room(std::uint64_t bytes) const;
  void warn(const std::error_code& error) const;

  const Settings& settings_;
};

}  // namespace tilewright::detail
