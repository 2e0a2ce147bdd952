#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "compile/includes.hpp"

// An input is something that a build read, other than a header on its search path. Its name says what it is:
// "/usr/lib/libm.a" and "./g.o" are files, "PATH:as" is the program that PATH leads to, and "$CXX" is an
// environment variable.

namespace tilewright::detail {

[[nodiscard]] std::string input_name(const std::filesystem::path& file);

/// A digest of the input as it is now; empty if it is absent. Programs, shared libraries and GCC's own
/// archives are known by their `fingerprint`.
[[nodiscard]] std::string input_state(const std::string& name);

/// A file's size, inode and times, which cannot stay the same when it is written to. Comparing it spares
/// reading the file. Empty if the input is no file, or changed so lately that its times could hide a write.
[[nodiscard]] std::string input_stamp(const std::string& name);

/// A digest of a file's size and of its two ends, which hold a program's build ID and its table of sections.
/// Compilers are too large to read whole on every hit. Empty if there is no such file.
[[nodiscard]] std::string fingerprint(const std::filesystem::path& file);

[[nodiscard]] bool changed_since(const std::filesystem::path& file,
                                 std::chrono::system_clock::time_point time);

/// The files that a thin archive refers to, which GNU ld leaves out of its list. None for any other file.
[[nodiscard]] std::vector<std::filesystem::path> thin_archive_members(const std::filesystem::path& archive);

/// Smaller files cost little to read, so they need no stamp.
inline constexpr std::int64_t small_file_bytes = std::int64_t{128} << 10U;

/// If `program` is a script or a compiler cache, adds the programs, files and variables that it names.
void add_wrapped_inputs(const std::filesystem::path& program, Digests& inputs);

}  // namespace tilewright::detail
