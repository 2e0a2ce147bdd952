#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tilewright::detail {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(const Descriptor&) = delete;
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// `open`, closed on `exec`. On failure the result is false and `errno` says why.
[[nodiscard]] Descriptor open_file(const std::filesystem::path& path, int flags, unsigned mode = 0);

/// Up to `count` bytes from `offset`; nothing if reading fails.
[[nodiscard]] std::optional<std::string> read_at(const Descriptor& file, std::int64_t offset,
                                                 std::int64_t count);

/// The contents of a plain file. Otherwise nothing.
[[nodiscard]] std::optional<std::string> read_file(const std::filesystem::path& path);

/// Why this thread's last `read_file` gave nothing, for a message.
[[nodiscard]] std::string read_failure();

/// Writes in place, and through a link. Throws std::system_error.
void write_file(const std::filesystem::path& path, std::string_view bytes, unsigned mode = 0644);

/// A file that appears whole, by rename, or not at all. Throws std::system_error.
class NewFile {
 public:
  static constexpr std::string_view extension = ".partial";  ///< Of its name until it is published.

  /// For a file that can be made again. Nothing is flushed.
  NewFile(std::filesystem::path path, unsigned mode);
  /// For a file that the user names. A link is followed, an old file keeps its permissions, and the bytes are
  /// flushed before they replace it.
  explicit NewFile(const std::filesystem::path& path);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  void append(std::string_view bytes);
  void publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  Descriptor file_;
  bool flushes_ = false;
};

/// Throws the std::system_error that `errno` stands for.
[[noreturn]] void throw_errno(const std::filesystem::path& path);

}  // namespace tilewright::detail
