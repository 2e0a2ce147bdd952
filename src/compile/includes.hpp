#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::detail {

/// Digests by name.
using Digests = std::map<std::string, std::string>;

/// When a folder is searched for headers, in the order of GCC's `-iquote`, `-I`, `-isystem` and `-idirafter`.
/// A `forwarded` one is named by an option that reaches the compiler as it is, such as `-Wp,-I`.
enum class Search : std::uint8_t { quoted, plain, system, last, forwarded };

struct HeaderFolder {
  std::filesystem::path path;
  Search search = Search::plain;
};

using SearchPath = std::vector<HeaderFolder>;

/// Follows the includes of a source without a preprocessor. It takes every branch, so it finds too much
/// rather than too little.
class IncludeScan {
 public:
  explicit IncludeScan(SearchPath search_path) : search_path_(std::move(search_path)) {}

  /// Follows the includes in a text that lies in no folder of the search path.
  void add_text(std::string_view text);
  /// Looks a name up, as `#include <name>` would.
  void add_name(const std::string& name);

  /// The files of `kernels/` that are reached.
  [[nodiscard]] const Digests& embedded() const { return embedded_; }
  /// Every other name that is sought, with its `header_state`.
  [[nodiscard]] const Digests& headers() const { return headers_; }
  /// The files that those names led to.
  [[nodiscard]] const std::set<std::filesystem::path>& files() const { return files_; }
  /// Whether some directive has the name between `quote` and its counterpart.
  [[nodiscard]] bool is_spelled(char quote, const std::string& name) const {
    return spellings_.contains(quote + name);
  }
  /// Whether macros build the name of some include, in a way that the scan cannot follow.
  [[nodiscard]] bool has_computed_include() const;

 private:
  /// `#define MACRO(parameter) <name>`, as CUTLASS reaches the standard headers.
  struct NamePattern {
    std::string parameter;
    std::string name;
  };

  void note_includes(std::string_view text, const std::filesystem::path& folder);
  void note_built_names(const std::string& macro);
  void follow();

  SearchPath search_path_;
  std::vector<std::string> pending_;
  std::set<std::string> spellings_;
  Digests embedded_;
  Digests headers_;
  std::set<std::filesystem::path> files_;
  std::map<std::string, std::set<std::string>> included_macros_;  ///< With the arguments that each is given.
  std::set<std::string> name_macros_;   ///< Defined as a quoted or bracketed name, or as a pattern.
  std::set<std::string> other_macros_;  ///< Defined as anything else.
  std::map<std::string, std::vector<NamePattern>> patterns_;
};

/// The position and digest of each file called `name` on the search path; empty if there is none.
[[nodiscard]] std::string header_state(const std::string& name, std::span<const HeaderFolder> search_path);

}  // namespace tilewright::detail
