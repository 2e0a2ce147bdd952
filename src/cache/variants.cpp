#include "cache/variants.hpp"

#include <algorithm>
#include <iterator>
#include <limits>

#include <fmt/format.h>

#include "cache/keys.hpp"
#include "compile/embedded.hpp"
#include "compile/inputs.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

void compare_input(std::string_view kind, const std::string& name, const std::string& then,
                   const std::string& now, Verdict& verdict) {
  if (now == then) return;
  if (now.empty()) {
    verdict.unchecked.push_back(fmt::format("the {} {} is gone", kind, name));
  } else {
    verdict.differences.push_back(
        fmt::format("the {} {} {}", kind, name, then.empty() ? "is new" : "has changed"));
  }
}

void compare_inputs(std::string_view kind, const Digests& inputs, const Digests& stamps, Verdict& verdict) {
  for (const auto& [name, then] : inputs) {
    if (const auto stamp = stamps.find(name); stamp == stamps.end() || stamp->second != input_stamp(name))
      compare_input(kind, name, then, input_state(name), verdict);
  }
}

/// Whether the variant lists everything that this job reads. Those of release 0.1.0 list only headers.
bool is_complete(const Entry& variant, const Job& job) {
  return !variant.value("lists-inputs").empty() ||
         (job.named.files.empty() && !job.named.links_libraries && job.named.unlisted.empty() &&
          !has_assembler_include(job.request.source));
}

bool is_carried(const std::string& name, const std::string& state) {
  const std::span<const EmbeddedFile> carried = embedded_files();
  const auto file = std::ranges::find(carried, name, &EmbeddedFile::name);
  return file != carried.end() && file->digest == state;
}

/// The first file that two lists see differently, if there is one.
std::optional<std::string> first_unlike(Digests ours, Digests theirs) {
  for (const auto& [name, state] : theirs) ours.try_emplace(name);
  for (const auto& [name, state] : ours)
    if (theirs[name] != state) return name;
  return std::nullopt;
}

/// The items of `left` that `right` lacks.
std::vector<std::string> only_in(std::vector<std::string> left, std::vector<std::string> right) {
  std::ranges::sort(left);
  std::ranges::sort(right);
  std::vector<std::string> items;
  std::ranges::set_difference(left, right, std::back_inserter(items));
  return items;
}

struct Distance {
  std::size_t size = 0;
  std::vector<std::string> phrases;

  /// Notes how two lists differ, quoting the first few items.
  void compare(std::string_view what, const std::vector<std::string>& ours,
               const std::vector<std::string>& theirs) {
    if (ours == theirs) return;
    const auto quote = [&](std::vector<std::string> items) {
      constexpr std::size_t most_items = 4;
      size += items.size();
      const bool cut = items.size() > most_items;
      items.resize(std::min(items.size(), most_items));
      for (std::string& item : items) item = fmt::format("'{}'", trim(item).substr(0, 100));
      return items.empty() ? "nothing" : join(items, " ") + (cut ? " ..." : "");
    };
    phrases.push_back(std::ranges::is_permutation(ours, theirs)
                          ? fmt::format("the {} are in another order", what)
                          : fmt::format("the {} differ: {} here, {} in the nearest entry", what,
                                        quote(only_in(ours, theirs)), quote(only_in(theirs, ours))));
  }
};

/// Between two variants of one request, which is nearer than any other request.
Distance variant_distance(const Entry& variant, const Entry& other) {
  Distance found;
  if (const std::optional<std::string> input = conflicting_input(variant, other))
    found.phrases.push_back(*input + " differs");
  if (variant.value("compiler") != other.value("compiler")) {
    found.phrases.push_back(
        fmt::format("the compiler is not the one that built the nearest entry, then at {}",
                    other.value("compiler-path")));
  } else if (const auto header = first_unlike(variant.files("system-header"), other.files("system-header"))) {
    found.phrases.push_back(fmt::format("the header {} differs", *header));
  } else if (const auto input = first_unlike(variant.files("system-input"), other.files("system-input"))) {
    found.phrases.push_back(fmt::format("the input {} differs", *input));
  }
  if (const auto header = first_unlike(variant.files("reached-embedded"), other.files("reached-embedded")))
    found.phrases.push_back(fmt::format("the library's header {} differs", *header));
  if (found.phrases.empty()) found.phrases.emplace_back("no input differs");
  return found;
}

Distance distance(const Entry& request, const Entry& other) {
  if (request.value("key") == other.value("key")) return variant_distance(request, other);
  Distance found;
  found.compare("inputs", split(request.value("identity"), "\n"), split(other.value("identity"), "\n"));
  found.compare("targets", request.values("target"), other.values("target"));
  found.compare("options", request.values("flag"), other.values("flag"));
  // Another source weighs more than any options.
  const std::size_t of_options = std::exchange(found.size, 0);
  found.compare("source lines", split(request.value("source"), "\n"), split(other.value("source"), "\n"));
  found.size = (100 * found.size) + of_options + 1;
  const Digests theirs = other.files("embedded");
  for (const auto& [name, state] : request.files("embedded"))
    if (theirs.contains(name) && theirs.at(name) != state)
      found.phrases.push_back(fmt::format("{} is from another release of the library", name));
  if (found.phrases.empty()) found.phrases.emplace_back("the source differs in its blank lines");
  return found;
}

}  // namespace

Entry describe_variant(Entry request, std::string_view program_key, const Job& job,
                       const Installation& compiler, const UsedInputs& used, const Binary& binary) {
  request.add("compiler", compiler.identity).add("compiler-path", compiler.path.native());
  request.add("program", program_key);
  request.add("header", used.headers).add("system-header", used.system_headers);
  request.add("lists-inputs", "1").add("input", used.inputs).add("system-input", used.system_inputs);
  request.add("stamp", used.stamps).add("folder", used.folders);
  request.add("reached-embedded", job.includes.embedded());
  request.add("log", binary.log).add("binary", binary.bytes);
  return request;
}

Verdict assess(const Entry& variant, const Job& job, const std::optional<Installation>& compiler,
               bool imported) {
  Verdict verdict;
  const Digests& scanned = job.includes.headers();
  for (const auto& [name, then] : variant.files("header")) {
    const auto known = scanned.find(name);
    compare_input("header", name, then,
                  known != scanned.end() ? known->second : header_state(name, job.search_path), verdict);
  }
  for (const auto& [folder, unused] : variant.files("folder")) {
    if (std::ranges::count(job.search_path, std::filesystem::path{folder}, &HeaderFolder::path) == 0)
      verdict.unchecked.push_back(fmt::format("the binary names the folder {}", folder));
  }
  const Digests stamps = variant.files("stamp");
  compare_inputs("input", variant.files("input"), stamps, verdict);
  if (!is_complete(variant, job))
    verdict.unchecked.emplace_back("the entry does not list the files that were linked");
  for (const auto& [name, then] : variant.files("reached-embedded")) {
    if (!job.embedded.contains(name) && !is_carried(name, then))  // The key covers the others.
      verdict.differences.push_back(fmt::format("{} is from another release of the library", name));
  }
  // With no compiler, there are no system headers that a compile would use.
  if (!compiler) return verdict;
  if (variant.value("compiler") != compiler->identity) {
    verdict.differences.push_back(
        fmt::format("the compiler {} is not the one that built the entry, then at {}, or its environment "
                    "variables differ",
                    compiler->path.native(), variant.value("compiler-path")));
  } else {
    compare_inputs("header", variant.files("system-header"), stamps, verdict);
    if (!imported) compare_inputs("input", variant.files("system-input"), stamps, verdict);
  }
  return verdict;
}

std::optional<std::string> conflicting_input(const Entry& first, const Entry& second) {
  for (const char* label : {"header", "input"})
    if (const auto name = first_unlike(first.files(label), second.files(label)))
      return fmt::format("the {} {}", label, *name);
  return std::nullopt;
}

bool is_outdated(const Entry& entry) {
  for (const char* label : {"embedded", "reached-embedded"})
    for (const auto& [name, state] : entry.files(label))
      if (!is_carried(name, state)) return true;
  return false;
}

std::string nearest_difference(const Entry& request, std::span<const Entry> others) {
  const std::string_view kind = is_record(request) ? "record" : "toolchain";
  Distance nearest{.size = std::numeric_limits<std::size_t>::max(), .phrases = {}};
  std::string_view key;
  for (const Entry& other : others) {
    if (other.value(kind) != request.value(kind)) continue;
    if (Distance found = distance(request, other); found.size < nearest.size) {
      nearest = std::move(found);
      key = public_key(other);
    }
  }
  if (key.empty()) return fmt::format("there is no {} entry to compare it with", request.value(kind));
  return fmt::format("{} (the nearest is {})", join(nearest.phrases, "; "), key.substr(0, 12));
}

}  // namespace tilewright::detail
