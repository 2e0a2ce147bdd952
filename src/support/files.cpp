#include "support/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <tuple>

namespace tilewright::detail {
namespace {

Descriptor create(const std::filesystem::path& path, int if_present, unsigned mode) {
  Descriptor file = open_file(path, O_WRONLY | O_CREAT | if_present, mode);
  if (!file) throw_errno(path);
  return file;
}

void write_all(const Descriptor& file, std::string_view bytes, const std::filesystem::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_errno(path);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void finish(Descriptor& file, const std::filesystem::path& path) {
  if (close(file.release()) != 0) throw_errno(path);  // NFS reports a full disk only now.
}

/// Unlike `canonical`, it follows a link to a file that does not exist yet.
std::filesystem::path behind_links(std::filesystem::path path) {
  std::ignore = exists(path);  // Throws for a loop.
  while (is_symlink(path)) path = path.parent_path() / read_symlink(path);
  return path;
}

}  // namespace

Descriptor::~Descriptor() {
  const int earlier_error = errno;
  if (number_ >= 0) close(number_);
  errno = earlier_error;
}

Descriptor open_file(const std::filesystem::path& path, int flags, unsigned mode) {
  return Descriptor{open(path.c_str(), flags | O_CLOEXEC, mode)};  // NOLINT(*-vararg)
}

std::optional<std::string> read_at(const Descriptor& file, std::int64_t offset, std::int64_t count) {
  std::string bytes(static_cast<std::size_t>(count), '\0');
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t got =
        pread(file.get(), &bytes[filled], bytes.size() - filled, offset + static_cast<off_t>(filled));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return std::nullopt;
    if (got > 0) filled += static_cast<std::size_t>(got);
  }
  bytes.resize(filled);
  return bytes;
}

std::optional<std::string> read_file(const std::filesystem::path& path) {
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe would wait.
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  if (S_ISREG(status.st_mode)) return read_at(file, 0, status.st_size);
  errno = EINVAL;
  return std::nullopt;
}

std::string read_failure() {
  return errno == EINVAL ? "it is not a plain file" : std::generic_category().message(errno);
}

void write_file(const std::filesystem::path& path, std::string_view bytes, unsigned mode) {
  Descriptor file = create(path, O_TRUNC, mode);
  write_all(file, bytes, path);
  finish(file, path);
}

NewFile::NewFile(std::filesystem::path path, unsigned mode) : path_(std::move(path)) {
  std::random_device random;  // Process numbers repeat among machines and containers.
  partial_ =
      path_.native() + "." + std::to_string(random()) + std::to_string(random()) + std::string{extension};
  file_ = create(partial_, O_EXCL, mode);
}

NewFile::NewFile(const std::filesystem::path& path) : NewFile(behind_links(path), 0666) {
  flushes_ = true;
  if (struct stat old{}; stat(path_.c_str(), &old) == 0) fchmod(file_.get(), old.st_mode & 0777U);
}

NewFile::~NewFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void NewFile::append(std::string_view bytes) { write_all(file_, bytes, path_); }

void NewFile::publish() {
  if (flushes_ && fsync(file_.get()) != 0 && errno != EINVAL) throw_errno(path_);
  finish(file_, path_);
  std::filesystem::rename(partial_, path_);
  partial_.clear();
}

void throw_errno(const std::filesystem::path& path) {
  throw std::system_error(errno, std::generic_category(), path.string());
}

}  // namespace tilewright::detail
