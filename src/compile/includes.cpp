#include "compile/includes.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include <fmt/format.h>

#include "compile/embedded.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

bool is_in_word(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

std::string with_word_replaced(std::string_view text, std::string_view word, std::string_view by) {
  std::string result;
  while (!text.empty()) {
    const std::string_view piece{text.begin(),
                                 std::max(std::ranges::find_if_not(text, is_in_word), text.begin() + 1)};
    result += piece == word ? by : piece;
    text.remove_prefix(piece.size());
  }
  return result;
}

/// Reads the pieces of one directive.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  std::string_view word() {
    skip_blanks();
    const std::string_view found{rest_.begin(), std::ranges::find_if_not(rest_, is_in_word)};
    rest_.remove_prefix(found.size());
    return found;
  }

  bool skip(char letter) {
    skip_blanks();
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// Nothing if no bracket opens here. Empty if the brackets hold anything but one word.
  std::optional<std::string_view> word_in_brackets() {
    if (!skip('(')) return std::nullopt;
    const std::string_view found = word();
    return skip(')') ? found : "";
  }

  /// A header's name after its opening quote or bracket, or nothing.
  std::string_view opened_name() {
    skip_blanks();
    if (!rest_.starts_with('"') && !rest_.starts_with('<')) return {};
    const std::size_t end = rest_.find_first_of("\">\n", 1);
    return end == std::string_view::npos || end == 1 || rest_[end] == '\n' ? "" : rest_.substr(0, end);
  }

 private:
  void skip_blanks() {
    for (std::size_t before = 0; before != rest_.size();) {
      before = rest_.size();
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
      for (const std::string_view continuation : {"\\\n", "\\\r\n"})
        if (rest_.starts_with(continuation)) rest_.remove_prefix(continuation.size());
      if (const std::size_t end = rest_.starts_with("/*") ? rest_.find("*/", 2) : std::string_view::npos;
          end != std::string_view::npos)
        rest_.remove_prefix(end + 2);
    }
  }

  std::string_view rest_;
};

/// Calls `visit(cursor, text before the mark)`.
template <class Visit>
void after_each(std::string_view text, std::string_view mark, Visit visit) {
  for (std::size_t at = text.find(mark); at != std::string_view::npos; at = text.find(mark, at + 1))
    visit(Cursor{text.substr(at + mark.size())}, text.substr(0, at));
}

/// Calls `visit(file, text)` for each match.
template <class Visit>
std::string look_up(const std::string& name, std::span<const HeaderFolder> search_path, Visit visit) {
  constexpr std::array marks{"q", "", "s", "a", "f"};  // For each Search.
  const HeaderFolder root{"/"};
  if (name.starts_with('/')) search_path = {&root, 1};
  std::string state;
  for (std::size_t position = 0; position < search_path.size(); ++position) {
    const auto& [folder, search] = search_path[position];
    const fs::path file = folder / name;
    if (const std::optional<std::string> text = read_file(file)) {
      state += fmt::format("{}{}{}:{}", state.empty() ? "" : " ", marks.at(static_cast<std::size_t>(search)),
                           position, digest(*text));
      visit(file, *text);
    }
  }
  return state;
}

}  // namespace

void IncludeScan::add_text(std::string_view text) {
  note_includes(text, {});
  follow();
}

void IncludeScan::add_name(const std::string& name) {
  pending_.push_back(name);
  follow();
}

bool IncludeScan::has_computed_include() const {
  const auto is_not_itself = [&](const std::string& argument) {
    return argument.empty() || name_macros_.contains(argument) || other_macros_.contains(argument);
  };
  return std::ranges::any_of(included_macros_, [&](const auto& included) {
    const auto& [macro, arguments] = included;
    return other_macros_.contains(macro) || !name_macros_.contains(macro) ||
           std::ranges::any_of(arguments, is_not_itself);
  });
}

void IncludeScan::note_built_names(const std::string& macro) {
  if (!included_macros_.contains(macro)) return;
  for (const NamePattern& pattern : patterns_[macro]) {
    for (const std::string& argument : included_macros_.at(macro))
      pending_.push_back(with_word_replaced(pattern.name, pattern.parameter, argument));
  }
}

void IncludeScan::note_includes(std::string_view text, const fs::path& folder) {
  const auto note = [&](std::string_view opened) {
    if (opened.empty()) return false;
    pending_.emplace_back(opened.substr(1));
    spellings_.emplace(opened);
    if (opened.front() == '"' && !folder.empty()) pending_.push_back(folder / opened.substr(1));
    return true;
  };
  after_each(text, "#", [&](Cursor cursor, std::string_view before) {
    const std::string_view directive = cursor.word();
    if (directive == "include" || directive == "include_next" || directive == "embed") {
      if (note(cursor.opened_name())) return;
      if (before.substr(before.rfind('\n') + 1).find("//") != std::string_view::npos) return;  // Mere prose.
      const std::string macro{cursor.word()};
      if (macro.empty()) return;
      std::set<std::string>& arguments = included_macros_[macro];
      if (const auto argument = cursor.word_in_brackets()) {
        arguments.emplace(*argument);
        note_built_names(macro);
      }
    } else if (directive == "define") {
      const std::string macro{cursor.word()};
      const auto parameter = cursor.word_in_brackets();
      const std::string_view value = cursor.opened_name();
      const bool is_pattern = parameter && !parameter->empty() && value.starts_with('<');
      if (is_pattern) {
        patterns_[macro].push_back({std::string{*parameter}, std::string{value.substr(1)}});
        note_built_names(macro);
      }
      // A string that is an absolute path is more likely data than a header.
      const bool is_name = !parameter && value.size() > 1 && value[1] != '/' && note(value);
      (is_name || is_pattern ? name_macros_ : other_macros_).insert(macro);
    }
  });
  after_each(text, "__has_", [&](Cursor cursor, std::string_view /*before*/) {
    cursor.word();  // "include", "include_next" or "embed": no other takes a name.
    cursor.skip('(');
    note(cursor.opened_name());
  });
}

void IncludeScan::follow() {
  const std::span<const EmbeddedFile> carried = embedded_files();
  while (!pending_.empty()) {
    const std::string name = std::move(pending_.back());
    pending_.pop_back();
    const fs::path normal = fs::path{name}.lexically_normal();
    if (const auto file = std::ranges::find(carried, normal.native(), &EmbeddedFile::name);
        file != carried.end()) {
      if (embedded_.contains(normal)) continue;
      embedded_[normal] = file->digest;
      note_includes(file->text, normal.parent_path());
    } else if (!headers_.contains(name)) {
      headers_[name] = look_up(name, search_path_, [&](const fs::path& found, std::string_view text) {
        // One file can have endless names, through ".." or links.
        std::error_code error;
        if (files_.insert(fs::canonical(found.parent_path(), error) / found.filename()).second)
          note_includes(text, fs::path{name}.parent_path());
      });
    }
  }
}

std::string header_state(const std::string& name, std::span<const HeaderFolder> search_path) {
  return look_up(name, search_path, [](const fs::path&, std::string_view) {});
}

}  // namespace tilewright::detail
