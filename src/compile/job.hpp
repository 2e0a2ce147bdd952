#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/includes.hpp"
#include "compile/options.hpp"
#include "compile/request.hpp"

namespace tilewright::detail {

class Compiler;

/// A request, resolved against the settings and the search path as they are now.
struct Job {
  const CompileRequest& request;
  const Compiler& compiler;
  /// Ours and then the caller's, without those that name folders of headers.
  std::vector<std::string> flags;
  SearchPath search_path;
  NamedInputs named;      ///< By the caller's options.
  std::string variables;  ///< The compiler's environment variables that are set, a line each.
  NamedInputs named_by_variables;
  IncludeScan includes;
  /// The embedded files that the source reaches with no header of the caller's.
  Digests embedded;
  std::string_view advice;  ///< Ends the message of a failure.
};

/// Runs no compiler, and needs none. Throws TargetError if the language cannot be built for the target.
[[nodiscard]] Job resolve(const CompileRequest& request);

/// Whether text has an assembler directive that reads a file.
[[nodiscard]] bool has_assembler_include(std::string_view text);

/// What a binary was built from, besides its request and its compiler. inputs.hpp describes the names.
struct UsedInputs {
  Digests headers;         ///< Each name that was sought, with its `header_state`.
  Digests system_headers;  ///< What the compiler found in its own folders.
  Digests inputs;          ///< The caller's objects, archives and data.
  Digests system_inputs;   ///< The machine's tools and libraries.
  Digests stamps;          ///< For the last three.
  Digests folders;         ///< Those of the search path whose names are in the binary, as by `__FILE__`.
};

struct Compiled {
  Binary binary;
  UsedInputs used;
  /// Why `used` may not be all. The binary is kept only if this is empty.
  std::string doubt;
};

/// Throws CompileError.
[[nodiscard]] Compiled run(const Job& job, const std::filesystem::path& compiler_path);

}  // namespace tilewright::detail
