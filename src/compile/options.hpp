#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compile/includes.hpp"
#include "compile/request.hpp"

namespace tilewright::detail {

/// What options tell a compiler, or a tool behind it, to read.
struct NamedInputs {
  std::set<std::filesystem::path> files;  ///< Those that exist, as they are spelled.
  std::vector<std::filesystem::path> header_folders;
  std::vector<std::filesystem::path> library_folders;
  std::string linker = "ld";
  bool links_libraries = false;
  bool defers_code = false;  ///< `-flto`: the assembler runs only at the link.
  std::string unlisted;      ///< An option that reads files of which no tool gives a list.
};

/// Looks into options that are passed on, such as `-Wl,-L,lib`, and into files of options.
[[nodiscard]] NamedInputs named_inputs(std::span<const std::string> options);

/// The caller's options, divided by what they do.
struct SortedOptions {
  std::vector<std::string> flags;  ///< With each `@file` replaced by its words.
  SearchPath search_path;          ///< From `include_dirs`, the options and the environment.
  std::string directives;          ///< What `-D` and `-include` stand for.
};

/// Throws OptionError.
[[nodiscard]] SortedOptions sort_options(const CompileRequest& request);

/// `path` made absolute, with its links resolved.
[[nodiscard]] std::filesystem::path anchored(const std::filesystem::path& path);

}  // namespace tilewright::detail
