#include "compile/options.hpp"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "support/files.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

using Names = std::initializer_list<std::string_view>;

/// A file of options has white space between its words. Quotes and backslashes keep a word together.
std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words{""};
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (quote != 0 ? letter == quote : letter == '"' || letter == '\'') {
      quote = quote != 0 ? '\0' : letter;
    } else if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  std::erase(words, "");
  return words;
}

/// Puts the words of a file in place of `words[at]`. Returns false if it cannot be read.
bool splice_file(std::vector<std::string>& words, std::size_t at, const fs::path& file, int& files_read) {
  constexpr int most_files = 100;
  const std::optional<std::string> text = read_file(file);
  if (!text) return false;
  if (++files_read > most_files) {
    throw OptionError(fmt::format("options lead to more than {} files of options; does {} name itself?",
                                  most_files, file.native()));
  }
  const std::vector<std::string> inner = words_in(*text);
  words.insert(words.erase(words.begin() + static_cast<std::ptrdiff_t>(at)), inner.begin(), inner.end());
  return true;
}

/// If `options` starts with one of `names` and its value, joined or apart, takes them off and gives the
/// value.
std::optional<std::string> take_value(std::span<const std::string>& options, Names names) {
  const std::string& option = options.front();
  for (const std::string_view name : names) {
    // `-include-pch` is not `-include`.
    if (!option.starts_with(name) || (name.size() > 2 && option[name.size()] == '-')) continue;
    if (option == name && options.size() == 1)
      throw OptionError(fmt::format("options end with '{}'; expected a value after it", name));
    const std::string value{trim(option == name ? options[1] : option.substr(name.size()))};
    options = options.subspan(option == name ? 2 : 1);
    return value.starts_with('=') ? value.substr(1) : value;
  }
  return std::nullopt;
}

std::optional<HeaderFolder> take_folder(std::span<const std::string>& options) {
  if (auto path = take_value(options, {"-iquote"})) return {{*path, Search::quoted}};
  if (auto path = take_value(options, {"-I", "--include-path", "--include-directory"})) return {{*path}};
  if (auto path = take_value(options, {"-isystem", "--system-include"})) return {{*path, Search::system}};
  if (auto path = take_value(options, {"-idirafter"})) return {{*path, Search::last}};
  return std::nullopt;
}

/// The words that the tools get: `-Wl,-T,script` and `-Xlinker=-T,script` both hold `-T` and `script`.
std::vector<std::string> tool_words(std::span<const std::string> options, std::set<fs::path>& option_files) {
  std::vector<std::string> words{options.begin(), options.end()};
  std::erase(words, "");
  int files_read = 0;
  for (std::size_t at = 0; at < words.size();) {
    const std::string word = words[at];
    const std::string_view before = at > 0 ? std::string_view{words[at - 1]} : "";
    const bool holds_options = before == "-optf" || before == "--options-file" || before == "--config";
    const fs::path file = word.substr(word.starts_with('@') ? 1 : 0);
    if ((holds_options || word.starts_with('@')) && splice_file(words, at, file, files_read)) {
      option_files.insert(file);
      continue;
    }
    const bool divides = (word.starts_with('-') || before.starts_with("-X")) && !word.starts_with("-D");
    const std::vector<std::string> pieces = split(word, before.starts_with("-X") ? ",= " : ",=");
    std::error_code error;
    if (!divides || pieces.size() < 2 || fs::exists(word, error)) {
      ++at;
      continue;
    }
    words.insert(words.erase(words.begin() + static_cast<std::ptrdiff_t>(at)), pieces.begin(), pieces.end());
  }
  return words;
}

/// These read folders of programs, profiles or modules, or keep headers out of the compiler's list.
bool reads_unlisted_files(std::string_view word) {
  if (word.starts_with("-B") && !word.starts_with("-Bsymbolic") && !word.starts_with("-Bno-") &&
      word != "-Bstatic" && word != "-Bdynamic")
    return true;
  const Names prefixes{"-MM",
                       "-fprofile-use",
                       "-fprofile-instr-use",
                       "-fauto-profile",
                       "-fbranch-probabilities",
                       "-fmodule",
                       "-fprebuilt-module",
                       "-wrapper"};
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return word.starts_with(prefix); });
}

/// The compiler's list of what it read is overwritten for each source.
bool is_source(const fs::path& file) {
  const Names suffixes{".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".i", ".ii", ".s", ".sx"};
  return std::ranges::count(suffixes, lower_case(file.extension().native())) > 0;
}

/// As for the compiler, an empty item stands for the working folder.
void add_from_variable(const char* variable, Search search, SearchPath& search_path) {
  const std::string list = environment(variable);
  for (std::size_t start = 0; !list.empty() && start <= list.size();) {
    const std::size_t end = std::min(list.find(':', start), list.size());
    search_path.push_back({list.substr(start, end - start), search});
    start = end + 1;
  }
}

}  // namespace

fs::path anchored(const fs::path& path) {
  std::error_code error;
  return real_path(fs::absolute(path.empty() ? "." : path, error));
}

NamedInputs named_inputs(std::span<const std::string> options) {
  NamedInputs named;
  std::vector<std::string> words = tool_words(options, named.files);
  words.emplace_back();  // Every option then has a value. The tool reports one that is missing.
  for (std::span<const std::string> rest = words; rest.size() > 1;) {
    const std::string& word = rest.front();
    if (const auto headers = take_folder(rest)) {
      named.header_folders.push_back(headers->path);
    } else if (const auto data = take_value(rest, {"--embed-dir"})) {
      named.header_folders.emplace_back(*data);
    } else if (const auto libraries = take_value(rest, {"-L", "--library-path"})) {
      named.library_folders.emplace_back(*libraries);
    } else if (const auto linker = take_value(rest, {"-fuse-ld"})) {
      named.linker = linker->starts_with('/') ? *linker : "ld." + *linker;
    } else if (!take_value(rest, {"-D", "-include"})) {  // The scan of headers follows these two.
      named.links_libraries |= word.starts_with("-l") || word == "--library";
      named.defers_code |= word.starts_with("-flto");
      const fs::path file = word.substr(word.starts_with("-T") ? 2 : 0);
      std::error_code error;
      const bool is_file = !file.native().starts_with('-') && fs::is_regular_file(file, error);
      if (is_file) named.files.insert(file);
      if (is_file ? is_source(file) : reads_unlisted_files(word)) named.unlisted = word;
      rest = rest.subspan(1);
    }
  }
  return named;
}

SortedOptions sort_options(const CompileRequest& request) {
  std::vector<std::string> words = request.options;
  int files_read = 0;
  for (std::size_t at = 0; at < words.size();) {
    const bool is_own = words[at].starts_with('@') && (at == 0 || !words[at - 1].starts_with("-X"));
    if (!is_own || !splice_file(words, at, words[at].substr(1), files_read)) ++at;
  }

  SortedOptions sorted;
  for (const fs::path& folder : request.include_dirs) sorted.search_path.push_back({folder});
  for (std::span<const std::string> rest = words; !rest.empty();) {
    if (const auto folder = take_folder(rest)) {
      sorted.search_path.push_back(*folder);
    } else if (auto macro = take_value(rest, {"-D", "--define-macro"})) {
      sorted.flags.push_back("-D" + *macro);
      std::ranges::replace(*macro, '=', ' ');
      sorted.directives += fmt::format("#define {}\n", *macro);
    } else if (const auto file = take_value(rest, {"-include", "--pre-include"})) {
      const std::string name = read_file(*file) ? anchored(*file).native() : *file;
      sorted.flags.insert(sorted.flags.end(), {"-include", name});
      sorted.directives += fmt::format("#include <{}>\n", name);
    } else {
      // The word after -Xcompiler and its like belongs to it, even if that is an -I or a -D.
      const bool forwards = (rest[0].starts_with("-X") && rest[0].find('=') == std::string::npos) ||
                            rest[0] == "--compiler-options";
      const std::size_t count = forwards && rest.size() > 1 ? 2 : 1;
      std::ranges::copy(rest.first(count), std::back_inserter(sorted.flags));
      rest = rest.subspan(count);
    }
  }
  if (request.language != Language::cuda || request.kind) {  // NVRTC reads neither.
    add_from_variable("CPATH", Search::plain, sorted.search_path);
    add_from_variable("CPLUS_INCLUDE_PATH", Search::system, sorted.search_path);
  }
  std::ranges::stable_sort(sorted.search_path, {}, &HeaderFolder::search);
  for (HeaderFolder& folder : sorted.search_path) folder.path = anchored(folder.path);
  return sorted;
}

}  // namespace tilewright::detail
