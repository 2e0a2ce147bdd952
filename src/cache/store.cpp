#include "cache/store.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <map>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "support/log.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view entry_extension = ".entry";
/// In the order of `BuildKind`.
constexpr std::array<std::string_view, 3> unpacked_extensions{".o", ".so", ".exe"};

/// Many systems give each user a group of their own, and a umask that lets it write.
bool is_private_group(gid_t id) {
  std::array<char, 4096> user_text{};
  std::array<char, 4096> group_text{};
  passwd user{};
  group owners{};
  passwd* found_user = nullptr;
  group* found_group = nullptr;
  getpwuid_r(geteuid(), &user, user_text.data(), user_text.size(), &found_user);
  getgrgid_r(id, &owners, group_text.data(), group_text.size(), &found_group);
  return id != 0 && found_user != nullptr && found_group != nullptr && user.pw_gid == id &&
         std::string_view{user.pw_name} == owners.gr_name && *owners.gr_mem == nullptr;
}

bool others_can_write(const struct stat& status) {
  return (status.st_uid != geteuid() && status.st_uid != 0) || (status.st_mode & S_IWOTH) != 0 ||
         ((status.st_mode & S_IWGRP) != 0 && !is_private_group(status.st_gid));
}

std::vector<fs::path> list(const fs::path& folder, std::error_code& error) {
  std::vector<fs::path> paths;
  for (fs::directory_iterator item{folder, error}, end; !error && item != end; item.increment(error))
    paths.push_back(item->path());
  return paths;
}

bool is_absence(const std::error_code& error) { return error == std::errc::no_such_file_or_directory; }

/// Returns whether it is gone; `errno` says why not.
bool unlink_entry(const fs::path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return false;
  for (const std::string_view extension : unpacked_extensions)
    unlink(fs::path{path}.replace_extension(extension).c_str());
  rmdir(path.parent_path().c_str());  // Only if it is now empty.
  return true;
}

void remove_entry(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(fs::symlink_status(path, error)) || unlink_entry(path)) return;
  throw CacheError(
      fmt::format("cannot remove {}: {}", path.native(), std::generic_category().message(errno)));
}

}  // namespace

Store::Store(const Settings& settings) : settings_(settings) {
  struct stat status{};
  if (settings.cache_shared || stat(folder().c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      !others_can_write(status))
    return;
  throw CacheError(
      fmt::format("the cache folder {} is writable by other users (owner {}, mode {:o}), and its entries are "
                  "code that would "
                  "run here; make it private with `chmod go-w`, choose another with TILEWRIGHT_CACHE_DIR, or "
                  "trust them with "
                  "TILEWRIGHT_CACHE_SHARED=1",
                  folder().native(), status.st_uid, status.st_mode & 0777U));
}

fs::path Store::key_folder(const std::string& key) const {
  return folder() / "entries" / key.substr(0, 2) / key;
}

fs::path Store::entry_path(const std::string& key, const std::string& name) const {
  return key_folder(key) / (name + std::string{entry_extension});
}

std::vector<std::string> Store::names(const std::string& key) const {
  std::vector<std::string> found;
  std::error_code error;
  for (const fs::path& path : list(key_folder(key), error))
    if (path.extension() == entry_extension) found.push_back(path.stem());
  if (error && !is_absence(error)) warn(error);
  std::ranges::sort(found);
  return found;
}

std::optional<Entry> Store::read_path(const fs::path& path) const {
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  std::optional<std::string> bytes;
  if (file && fstat(file.get(), &status) == 0) bytes = read_at(file, 0, status.st_size);
  if (!bytes) {
    if (errno != ENOENT) warn({errno, std::generic_category()});
    return std::nullopt;
  }
  // The folder's own check says nothing of the folders above and below it.
  if (!settings_.cache_shared && others_can_write(status)) {
    log_info("ignoring {}: other users can write to it", path.native());
    return std::nullopt;
  }
  std::optional<Entry> entry = Entry::decode(*bytes);
  if (!entry) log_info("ignoring {}: it is damaged, or of another version", path.native());
  return entry;
}

std::optional<Entry> Store::read(const std::string& key, const std::string& name) const {
  std::optional<Entry> entry = read_path(entry_path(key, name));
  return entry && entry->value("key") == key ? std::move(entry) : std::nullopt;
}

void Store::mark_used(const std::string& key, const std::string& name) const {
  utimensat(AT_FDCWD, entry_path(key, name).c_str(), nullptr, 0);  // Fails, harmlessly, on a read-only cache.
}

bool Store::write(const std::string& key, const std::string& name, Entry entry) const try {
  const std::string bytes = entry.add("key", key).encode();
  if (bytes.size() > settings_.cache_max_size) {
    log_info("not keeping {}: its {} bytes are more than the cache may hold", key, bytes.size());
    return false;
  }
  make_folders(folder());
  const FileLock counting{folder() / "usage.lock", file_mode(), 10s};
  if (!make_room(bytes.size())) {
    log_warning("not keeping {}: imported entries fill the cache; raise TILEWRIGHT_CACHE_MAX_SIZE", key);
    return false;
  }
  publish(entry_path(key, name), bytes);
  return true;
} catch (const std::system_error& error) {
  warn(error.code());
  return false;
}

std::string_view Store::extension_of(BuildKind kind) {
  return unpacked_extensions.at(static_cast<std::size_t>(kind));
}

std::optional<fs::path> Store::unpack(const std::string& key, const std::string& name,
                                      std::string_view extension, std::string_view bytes) const try {
  const fs::path entry = entry_path(key, name);
  fs::path path = fs::path{entry}.replace_extension(extension);
  const auto is_whole = [&] {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && (settings_.cache_shared || !others_can_write(status)) &&
           (status.st_mode & S_IXUSR) != 0 && read_file(path) == bytes;
  };
  if (is_whole()) return path;
  if (!fs::exists(entry) || fs::file_size(entry) + bytes.size() > settings_.cache_max_size)
    return std::nullopt;
  const FileLock counting{folder() / "usage.lock", file_mode(), 10s};
  if (is_whole()) return path;
  if (!make_room(bytes.size()) || !fs::exists(entry)) return std::nullopt;
  publish(path, bytes, 0111);
  return path;
} catch (const std::system_error& error) {
  warn(error.code());
  return std::nullopt;
}

void Store::remove(const std::string& key, const std::string& name) const {
  remove_entry(entry_path(key, name));
}

void Store::remove(const File& file) { remove_entry(file.path); }

FileLock Store::lock(const std::string& key) const {
  const fs::path locks = folder() / "locks";
  try {
    make_folders(locks);
  } catch (const std::system_error& error) {
    warn(error.code());
  }
  // A holder that is stopped or stuck is not waited for beyond the time that its compiler may take.
  return {locks / key, file_mode(), std::chrono::duration<double>{settings_.compile_timeout_seconds}};
}

std::vector<Entry> Store::recent(std::size_t count) const {
  std::vector<Entry> entries;
  for (std::vector<File> files = this->files(); !files.empty() && entries.size() < count; files.pop_back())
    if (std::optional<Entry> entry = read_path(files.back().path)) entries.push_back(std::move(*entry));
  return entries;
}

std::vector<Store::File> Store::files(const std::function<void(const fs::path&)>& on_unreadable) const {
  std::vector<File> files;
  std::error_code error;
  const auto abandoned = fs::file_time_type::clock::now() - 1h;
  std::map<fs::path, std::uint64_t> unpacked;  // By the path of the entry.
  const auto check = [&](const fs::path& path) {
    if (error && on_unreadable && !is_absence(error) && error != std::errc::not_a_directory)
      on_unreadable(path);
  };
  const auto items_of = [&](const fs::path& path) {
    std::vector<fs::path> items = list(path, error);
    check(path);
    return items;
  };
  const auto visit = [&](const fs::path& path) {
    const File file{
        .path = path, .bytes = fs::file_size(path, error), .used = fs::last_write_time(path, error)};
    check(path);
    if (error || file.bytes == static_cast<std::uintmax_t>(-1)) return;
    if (path.extension() == entry_extension) files.push_back(file);
    if (std::ranges::count(unpacked_extensions, path.extension().native()) != 0)
      unpacked[fs::path{path}.replace_extension(entry_extension)] += file.bytes;
    if (path.extension() == NewFile::extension && file.used < abandoned) fs::remove(path, error);
  };
  for (const fs::path& shard : items_of(folder() / "entries"))
    for (const fs::path& key : items_of(shard)) std::ranges::for_each(items_of(key), visit);
  for (const fs::path& path : list(folder(), error))
    if (path.filename().native().starts_with("usage.")) visit(path);
  for (File& file : files)
    if (const auto node = unpacked.extract(file.path)) file.bytes += node.mapped();
  for (const auto& [entry, bytes] : unpacked)
    if (!fs::exists(entry, error) && !error) unlink_entry(entry);
  std::ranges::sort(files, {}, &File::used);
  return files;
}

void Store::make_folders(const fs::path& path) const {
  std::error_code error;
  if (fs::exists(path, error) || !path.has_relative_path()) return;
  make_folders(path.parent_path());
  if (mkdir(path.c_str(), settings_.cache_shared ? 0777 : 0755) != 0 && errno != EEXIST) throw_errno(path);
}

/// Nothing is flushed: if the machine fails, the checksum catches what was half written.
void Store::publish(const fs::path& path, std::string_view bytes, unsigned more_mode) const {
  make_folders(path.parent_path());
  NewFile file{path, file_mode() | more_mode};
  file.append(bytes);
  file.publish();
}

/// The running total spares most writes a walk. It is raised before the entry appears, so it errs upward.
bool Store::make_room(std::uint64_t bytes) const {
  const fs::path usage = folder() / "usage";
  const std::uint64_t limit = settings_.cache_max_size;
  std::uint64_t total = limit;
  if (const std::optional<Entry> counted = read_path(usage)) {
    const std::string_view number = counted->value("bytes");
    std::from_chars(number.data(), number.data() + number.size(), total);
  }
  if (total > limit - bytes) {
    const std::vector<File> files = this->files();
    total = 0;
    std::uint64_t imported = 0;
    for (const File& file : files) (file.imported() ? imported : total) += file.bytes;
    if (imported > limit - bytes) return false;
    total += imported;
    // Evicting a little more than is needed keeps a full cache from being walked on every write.
    const std::uint64_t goal = total > limit - bytes ? limit - std::max(bytes, limit / 10) : total;
    for (const File& file : files)
      if (total > goal && !file.imported() && unlink_entry(file.path)) total -= file.bytes;
  }
  publish(usage, Entry{}.add("bytes", std::to_string(total + bytes)).encode());
  return true;
}

void Store::warn(const std::error_code& error) const {
  static std::atomic<std::size_t> last_warned_of;
  const std::size_t id = fs::hash_value(folder());
  if (last_warned_of.exchange(id) == id) return;
  log_warning("cannot use the cache folder {} ({}); what is compiled now is kept in memory only",
              folder().native(), error.message());
}

}  // namespace tilewright::detail
