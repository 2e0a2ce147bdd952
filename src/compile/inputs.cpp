#include "compile/inputs.hpp"

#include <ar.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdlib>
#include <map>

#include <fmt/format.h>

#include "compile/compiler.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "support/once.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using WallClock = std::chrono::system_clock;

constexpr std::string_view on_path = "PATH:";

fs::path file_of(const std::string& name) {
  if (name.starts_with(on_path)) return find_program(name.substr(on_path.size())).value_or("");
  return name.starts_with('$') ? "" : name;
}

WallClock::time_point change_time(const struct stat& status) {
  return WallClock::from_time_t(status.st_ctim.tv_sec) + std::chrono::nanoseconds{status.st_ctim.tv_nsec};
}

std::string stamp_of(const struct stat& status) {
  // A second write within one tick of the file system's clock would leave the times as they are. Reproducible
  // images give all their files a time near 1970.
  const auto tick = status.st_ctim.tv_nsec == 0 ? 2s : 20ms;
  if (WallClock::now() - change_time(status) < tick || status.st_ctim.tv_sec < 1'000'000'000) return "";
  return fmt::format("{} {} {}.{} {}.{}", status.st_size, status.st_ino, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// A process reads each large file once, while its stamp stays the same.
std::string digest_file(const fs::path& path, bool only_ends) {
  static auto* const known = new std::map<std::pair<std::string, bool>, std::string>;  // Under `lock_tables`.
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const std::int64_t size = status.st_size;
  const std::pair key{size > small_file_bytes ? stamp_of(status) : "", only_ends};
  if (const auto lock = lock_tables(); known->contains(key)) return known->at(key);

  constexpr std::int64_t end_bytes = std::int64_t{64} << 10U;
  const auto bytes = [&](std::int64_t offset, std::int64_t count) {
    return read_at(file, offset, count).value_or("");
  };
  std::string state = digest(only_ends ? std::to_string(size) + bytes(0, end_bytes) +
                                             bytes(std::max(end_bytes, size - end_bytes), end_bytes)
                                       : bytes(0, size));
  if (const auto lock = lock_tables(); !key.first.empty()) known->emplace(key, state);
  return state;
}

std::string first_bytes(const fs::path& file) {
  return read_at(open_file(file, O_RDONLY | O_NONBLOCK), 0, sizeof(Elf64_Ehdr)).value_or("");
}

/// A build copies no code from these, or they change only with the compiler.
bool is_tool_or_shared_library(const fs::path& file) {
  const std::string header = first_bytes(file);
  if (header.starts_with("!<arch>")) return file.native().find("/lib/gcc/") != std::string::npos;
  return header.starts_with(ELFMAG) && header.size() > EI_NIDENT && header[EI_NIDENT] != ET_REL;
}

/// Reads a wrapper without knowing its language: any word that could be a program counts as one.
class WrapperScan {
 public:
  WrapperScan(fs::path folder, Digests& inputs) : folder_(std::move(folder)), inputs_(&inputs) {}

  void add_text(std::string_view text) {  // NOLINT(misc-no-recursion): each input is followed once
    for (const std::string& line : split(text, "\n")) {
      if (trim(line).starts_with('#')) continue;
      for (std::size_t at = line.find('$'); at != std::string::npos; at = line.find('$', at + 1))
        add_variable(std::string_view{line}.substr(at + (line[at + 1] == '{' ? 2 : 1)));
      std::string before;
      for (const std::string& word : split(line, " \t\r;&|()[]{}<>,=\"'`")) {
        add_word(word, before == "cat" || before == "." || before == "source");
        before = word;
      }
    }
  }

 private:
  /// Returns whether it is new.
  bool add(const std::string& name) {
    return !inputs_->contains(name) && inputs_->emplace(name, input_state(name)).second;
  }

  void add_variable(std::string_view text) {  // NOLINT(misc-no-recursion)
    const auto is_in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    const std::string name{text.begin(), std::ranges::find_if_not(text, is_in_name)};
    // The shell and the library set these three themselves.
    if (name.empty() || name == "_" || name == "PWD" || name == "TMPDIR") return;
    if (add("$" + name)) add_text(environment(name.c_str()));
  }

  /// Other files than programs count only where they are read: a wrapper may also write a log.
  void add_word(std::string word, bool is_read) {  // NOLINT(misc-no-recursion)
    is_read |= word.starts_with('@');
    word.erase(0, word.find_first_not_of("@:-"));  // The last two as in `${CXX:-g++}`.
    const fs::path name = fs::path{word}.filename();
    if (name.empty()) return;
    if (const auto program = name == word ? find_program(name) : std::nullopt) {
      if (add(std::string{on_path} + word)) add_wrapped_inputs(*program, *inputs_);
    }
    if (name == word && !is_read) return;
    // A path may start with an expression for the script's own folder.
    for (const fs::path& file : {fs::path{word}, folder_ / fs::path{word}.relative_path(), folder_ / name}) {
      const std::optional<std::string> text = is_read ? read_file(file) : std::nullopt;
      if ((!text && !find_program(file)) || !add(input_name(file))) continue;
      text ? add_text(*text) : add_wrapped_inputs(file, *inputs_);
    }
  }

  fs::path folder_;
  Digests* inputs_;
};

}  // namespace

std::string input_name(const fs::path& file) {
  return file.is_absolute() || file.native().starts_with("./") ? file.native() : "./" + file.native();
}

std::string input_state(const std::string& name) {
  if (name.starts_with('$')) {
    const std::string value = environment(&name[1]);
    return value.empty() ? "" : digest(value);
  }
  const fs::path file = file_of(name);
  return digest_file(file, is_tool_or_shared_library(file));
}

std::string input_stamp(const std::string& name) {
  struct stat status{};
  return stat(file_of(name).c_str(), &status) == 0 ? stamp_of(status) : "";
}

std::string fingerprint(const fs::path& file) { return digest_file(file, /*only_ends=*/true); }

bool changed_since(const fs::path& file, WallClock::time_point time) {
  struct stat status{};
  // A time in the future says only that some clock is wrong.
  return stat(file.c_str(), &status) == 0 && change_time(status) > time &&
         change_time(status) <= WallClock::now();
}

std::vector<fs::path> thin_archive_members(const fs::path& archive) {
  if (!first_bytes(archive).starts_with("!<thin>")) return {};
  // The member called "//" is the table of names, each of which ends in "/\n".
  const std::string text = read_file(archive).value_or("");
  const std::size_t header = text.find("//              ");
  if (header == std::string::npos || header + sizeof(ar_hdr) > text.size()) return {};
  const std::size_t size = std::strtoul(&text[header + offsetof(ar_hdr, ar_size)], nullptr, 10);
  std::vector<fs::path> members;
  for (const std::string& line : split(text.substr(header + sizeof(ar_hdr), size), "\n"))
    members.push_back(archive.parent_path() / line.substr(0, line.size() - 1));
  return members;
}

void add_wrapped_inputs(const fs::path& program, Digests& inputs) {  // NOLINT(misc-no-recursion)
  const fs::path real = real_path(program);
  WrapperScan scan{real.parent_path(), inputs};
  if (first_bytes(real).starts_with("#!")) scan.add_text(read_file(real).value_or(""));
  // Behind a link such as g++, ccache runs the next program of that name.
  if (real.native().ends_with("ccache")) scan.add_text(program.filename().native());
}

}  // namespace tilewright::detail
