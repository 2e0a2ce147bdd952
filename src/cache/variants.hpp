#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "compile/job.hpp"

namespace tilewright::detail {

/// The compiler that a compile would use now.
struct Installation {
  std::filesystem::path path;
  std::string identity;
};

/// A request's entry, with what was built for it and from what.
[[nodiscard]] Entry describe_variant(Entry request, std::string_view program_key, const Job& job,
                                     const Installation& compiler, const UsedInputs& used,
                                     const Binary& binary);

/// How a variant stands against what a compile would use now. Each item is a phrase for a message.
struct Verdict {
  std::vector<std::string> differences;
  std::vector<std::string> unchecked;  ///< Files that this machine lacks.

  [[nodiscard]] bool exact() const { return differences.empty() && unchecked.empty(); }
};

/// Without a compiler, only the caller's files and the library's count. The machine's tools and libraries do
/// not count for a variant that was `imported`.
[[nodiscard]] Verdict assess(const Entry& variant, const Job& job,
                             const std::optional<Installation>& compiler, bool imported = false);

/// The first file of the caller's that two variants saw differently, as a phrase such as "the header a.h".
[[nodiscard]] std::optional<std::string> conflicting_input(const Entry& first, const Entry& second);

/// Whether it was built from library headers that this release does not have.
[[nodiscard]] bool is_outdated(const Entry& entry);

/// How a request, or a whole entry, differs from the nearest of `others`.
[[nodiscard]] std::string nearest_difference(const Entry& request, std::span<const Entry> others);

}  // namespace tilewright::detail
