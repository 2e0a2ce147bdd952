#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/compiler.hpp"
#include "compile/process.hpp"

namespace tilewright::detail {

/// A private temporary folder with a job's source and embedded headers. It is removed unless the job fails.
class Workspace {
 public:
  /// Throws CompileError.
  Workspace(const Job& job, std::string_view source_name);
  Workspace(const Workspace&) = delete;
  Workspace(Workspace&&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  Workspace& operator=(Workspace&&) = delete;
  ~Workspace();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] const std::filesystem::path& source() const { return source_; }

  /// GCC's option that keeps the folder's name out of the binary.
  [[nodiscard]] std::string prefix_map() const { return "-ffile-prefix-map=" + folder_.native() + "=."; }

  /// Where the assembler and the linker are to list the files that they read.
  [[nodiscard]] std::string assembler_list() const { return folder_ / "assembler.d"; }
  [[nodiscard]] std::string linker_list() const { return folder_ / "linker.d"; }

  /// Runs one step of the job. The steps share its time limit and its log. Throws CompileError.
  void run(const std::vector<std::string>& command);
  /// Runs a program that takes GCC's options on the source, and returns its output. `extra` follows the job's
  /// flags.
  [[nodiscard]] std::filesystem::path run_driver(std::vector<std::string> command,
                                                 const std::vector<std::string>& extra);
  /// The last step's `output`, with the log and the files that the tools listed.
  [[nodiscard]] CompilerOutput result(const std::filesystem::path& output);

  /// Keeps the folder and throws CompileError. `failure` reads as in "exited with status 1".
  [[noreturn]] void fail(const std::vector<std::string>& command, std::string_view failure,
                         const std::string& log);

 private:
  const Job* job_;
  std::filesystem::path folder_;
  std::filesystem::path source_;
  std::optional<Watchdog> watchdog_;
  bool keep_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<std::string> last_command_;
  std::string log_;
};

/// Compiles in one step, with GCC or Clang. `links` says whether the job's flags run the linker.
[[nodiscard]] CompilerOutput run_driver(const Job& job, const std::filesystem::path& program, bool links,
                                        std::vector<std::string> extra);

/// A new folder that only this user can enter. Throws CompileError.
[[nodiscard]] std::filesystem::path make_temporary_folder();

}  // namespace tilewright::detail
