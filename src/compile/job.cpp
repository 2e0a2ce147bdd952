#include "compile/job.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "compile/toolkits.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "target/aspects.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

/// If `options` starts with one of `names` and its value, joined or apart, takes them off and gives the
/// value.
std::optional<std::string> take_value(std::span<const std::string>& options,
                                      std::initializer_list<std::string_view> names) {
  const std::string& option = options.front();
  for (const std::string_view name : names) {
    if (!option.starts_with(name)) continue;
    if (option == name && options.size() == 1)
      throw OptionError(fmt::format("options end with '{}'; expected a value after it", name));
    const std::string value{trim(option == name ? options[1] : option.substr(name.size()))};
    options = options.subspan(option == name ? 2 : 1);
    return value.starts_with('=') ? value.substr(1) : value;
  }
  return std::nullopt;
}

fs::path anchored(const fs::path& path) {
  std::error_code error;
  return real_path(fs::absolute(path.empty() ? "." : path, error));
}

/// The caller's options, divided by what they do.
struct Options {
  std::vector<std::string> flags;
  std::vector<fs::path> search_path;
  std::string directives;  ///< What `-D` and `-include` stand for.
};

Options sort_options(const CompileRequest& request) {
  Options sorted{.flags = {}, .search_path = request.include_dirs, .directives = {}};
  std::vector<fs::path> later;
  for (std::span<const std::string> rest = request.options; !rest.empty();) {
    if (const auto folder = take_value(rest, {"-I", "--include-path", "-iquote"})) {
      sorted.search_path.emplace_back(*folder);
    } else if (const auto system = take_value(rest, {"-isystem", "-idirafter"})) {
      later.emplace_back(*system);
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
      const std::size_t words = forwards && rest.size() > 1 ? 2 : 1;
      std::ranges::copy(rest.first(words), std::back_inserter(sorted.flags));
      rest = rest.subspan(words);
    }
  }
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"})
    if (request.language != Language::cuda || request.kind)
      for (const std::string& folder : split(environment(variable), ":")) later.emplace_back(folder);
  sorted.search_path.insert(sorted.search_path.end(), later.begin(), later.end());
  for (fs::path& folder : sorted.search_path) folder = anchored(folder);
  return sorted;
}

struct CutlassUse {
  bool sought = false;
  bool found = false;
};

CutlassUse cutlass_use(const IncludeScan& includes) {
  CutlassUse use;
  for (const auto& [name, state] : includes.headers()) {
    if (!name.starts_with("cutlass/") && !name.starts_with("cute/")) continue;
    use = {.sought = true, .found = use.found || !state.empty()};
  }
  return use;
}

/// The name by which the search path leads to `file`; empty if it lies elsewhere.
std::string name_on_path(const fs::path& file, std::span<const fs::path> search_path) {
  for (const fs::path& folder : search_path)
    if (const std::string prefix = folder / ""; file.native().starts_with(prefix))
      return file.native().substr(prefix.size());
  return "";
}

std::optional<UsedHeaders> used_headers(const Job& job, const CompilerOutput& output) {
  if (!output.lists_every_file && job.includes.has_computed_include()) return std::nullopt;
  UsedHeaders used;
  IncludeScan scan = job.includes;
  for (const fs::path& file : output.files_read) {
    if (const std::string name = name_on_path(file, job.search_path); !name.empty()) {
      scan.add_name(name);
    } else if (!scan.files().contains(real_path(file.parent_path()) / file.filename())) {
      const std::optional<std::string> text = read_file(file);
      if (!text) return std::nullopt;
      used.system[file] = digest(*text);
      scan.add_text(*text);  // A header of the caller's can shadow what it includes.
    }
  }
  used.sought = scan.headers();
  // The compiler may have read either version of a header that changed while it ran.
  for (const auto& [name, state] : job.includes.headers())
    if (header_state(name, job.search_path) != state) return std::nullopt;
  return used;
}

}  // namespace

Job resolve(const CompileRequest& request) {
  const Compiler& compiler = compiler_for(request.language, request.target, request.kind.has_value());
  Options options = sort_options(request);
  std::vector<std::string> flags = compiler.flags(request, current_settings());
  std::ranges::move(aspect_macros(request.target), std::back_inserter(flags));
  std::ranges::move(options.flags, std::back_inserter(flags));

  const auto scan = [&](const std::vector<fs::path>& search_path) {
    IncludeScan includes{search_path};
    includes.add_text(options.directives);
    includes.add_text(request.source);
    return includes;
  };
  IncludeScan includes = scan(options.search_path);
  const CutlassUse cutlass = cutlass_use(includes);
  std::string_view advice;
  if (cutlass.sought && !cutlass.found) {
    const std::vector<fs::path> folders = cutlass_headers(request.language);
    options.search_path.insert(options.search_path.end(), folders.begin(), folders.end());
    includes = scan(options.search_path);
    if (folders.empty()) {
      advice =
          "\nfor CUTLASS's headers, `pip install nvidia-cutlass` (for SYCL, `pip install sycl-tla`) or set "
          "TILEWRIGHT_CUTLASS_DIR";
    }
  }
  if (cutlass.sought && request.language == Language::sycl) {
    flags.emplace_back("-DCUTLASS_ENABLE_SYCL");
    if (request.target.vendor() == "intel") flags.emplace_back("-DSYCL_INTEL_TARGET");
  }
  Digests embedded = includes.files().empty() ? includes.embedded() : scan({}).embedded();
  return {.request = request,
          .compiler = compiler,
          .flags = std::move(flags),
          .search_path = std::move(options.search_path),
          .includes = std::move(includes),
          .embedded = std::move(embedded),
          .advice = advice};
}

Compiled run(const Job& job, const fs::path& compiler_path) {
  CompilerOutput output = job.compiler.compile(job, compiler_path);
  std::optional<UsedHeaders> headers = used_headers(job, output);
  return {.binary = std::move(output.binary), .headers = std::move(headers)};
}

}  // namespace tilewright::detail
