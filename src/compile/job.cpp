#include "compile/job.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "compile/compiler.hpp"
#include "compile/toolkits.hpp"
#include "support/files.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "target/aspects.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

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
std::string name_on_path(const fs::path& file, const SearchPath& search_path) {
  for (const HeaderFolder& folder : search_path)
    if (const std::string prefix = folder.path / ""; file.native().starts_with(prefix))
      return file.native().substr(prefix.size());
  return "";
}

bool mentions_any(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != text.npos; });
}

/// Works out, from the tools' lists, everything that a finished build depends on.
class Audit {
 public:
  Audit(const Job& job, const CompilerOutput& output, std::chrono::system_clock::time_point start)
      : job_(job), output_(output), start_(start), scan_(job.includes) {}

  [[nodiscard]] std::pair<UsedInputs, std::string> run() && {
    add_headers();
    add_assembled();
    add_linked();
    add_named(job_.named, used_.inputs);
    add_named(job_.named_by_variables, used_.system_inputs);
    add_tools();
    used_.headers = scan_.headers();
    for (const HeaderFolder& folder : job_.search_path)
      if (mentions_any(output_.binary.bytes, {folder.path.native()})) used_.folders.try_emplace(folder.path);
    // The compiler may have read either version of a header that changed while it ran.
    for (const auto& [name, state] : job_.includes.headers())
      if (header_state(name, job_.search_path) != state) doubt_ = name + " changed meanwhile";
    return {std::move(used_), std::move(doubt_)};
  }

 private:
  void add_file(const fs::path& file, Digests& list) {
    const std::string name = input_name(file);
    if (list.contains(name)) return;
    std::error_code error;
    // Times can miss a write through a memory map, so the caller's small files are read on every hit.
    if (&list != &used_.inputs || std::cmp_greater(fs::file_size(file, error), small_file_bytes))
      add_stamp(name);
    list[name] = input_state(name);
    if (list[name].empty()) doubt_ = name + " is no plain file";
    check_unchanged(file);
  }

  void add_stamp(const std::string& name) {
    if (std::string stamp = input_stamp(name); !stamp.empty()) used_.stamps[name] = std::move(stamp);
  }

  void check_unchanged(const fs::path& file) {
    if (changed_since(file, start_)) doubt_ = file.native() + " changed meanwhile";
  }

  /// A file that would be read in place of another, if it appeared.
  static void add_if_absent(const fs::path& file, Digests& list) {
    if (!is_present(file)) list.try_emplace(input_name(file));
  }

  void inspect_own_text(std::string_view text) {
    assembles_files_ |= has_assembler_include(text);
    if (mentions_any(text, {"__DATE__", "__TIME__", "__TIMESTAMP__"}))
      doubt_ = "it uses the date or the time";
  }

  void add_headers() {
    if (!output_.lists_every_header && job_.includes.has_computed_include())
      doubt_ = "macros build the name of a header";
    for (const fs::path& file : output_.headers) {
      if (const std::string name = name_on_path(file, job_.search_path); !name.empty()) {
        scan_.add_name(name);
        check_unchanged(file);
      } else if (!scan_.files().contains(real_path(file.parent_path()) / file.filename())) {
        add_file(file, used_.system_headers);
        const std::string text = read_file(file).value_or("");
        scan_.add_text(text);  // A header of the caller's can shadow what it includes.
        assembles_files_ |= mentions_any(text, {".incbin"});
      }
    }
    inspect_own_text(job_.request.source);
    for (const std::string& flag : job_.flags) inspect_own_text(flag);
    for (const fs::path& file : scan_.files()) {
      inspect_own_text(read_file(file).value_or(""));
      for (const char* suffix :
           {".gch", ".pch"})  // The compiler takes these in its place, and lists neither.
        if (const fs::path precompiled = file.native() + suffix; is_present(precompiled))
          add_file(precompiled, used_.inputs);
    }
  }

  /// The assembler looks in the working folder, and then on the search path.
  void add_assembled() {
    if (!output_.assembled) {
      if (assembles_files_) doubt_ = "its assembler does not list the files that it includes";
      return;
    }
    for (const fs::path& file : *output_.assembled) {
      if (const std::string name = name_on_path(file, job_.search_path); !name.empty()) {
        scan_.add_name(name);
        check_unchanged(file);
        add_if_absent(name, used_.inputs);
      } else {
        add_file(file, used_.inputs);
      }
    }
  }

  void add_linked() {
    if (!output_.linked) return;
    std::vector<fs::path> folders = job_.named.library_folders;
    std::ranges::copy(job_.named_by_variables.library_folders, std::back_inserter(folders));
    std::ranges::copy(split(environment("LIBRARY_PATH"), ":"), std::back_inserter(folders));
    for (const fs::path& file : *output_.linked) {
      const auto holds_it = [&](const fs::path& folder) { return folder / file.filename() == file; };
      const bool is_archive = file.extension() == ".a";
      const bool is_callers = file.is_relative() || job_.named.files.contains(file) ||
                              (is_archive && std::ranges::any_of(job_.named.library_folders, holds_it));
      // A shared library is the machine's wherever it lies, as the build holds none of its code.
      Digests& list = is_callers && file.extension() != ".so" ? used_.inputs : used_.system_inputs;
      add_file(file, list);
      for (const fs::path& member : thin_archive_members(file)) add_file(member, list);
      if (is_archive) add_if_absent(fs::path{file}.replace_extension(".so"), used_.system_inputs);
      if (!is_archive && file.extension() != ".so") continue;
      for (const fs::path& folder : folders) {
        for (const char* suffix : {".so", ".a"})
          add_if_absent(folder / file.filename().replace_extension(suffix), used_.system_inputs);
      }
    }
  }

  void add_named(const NamedInputs& named, Digests& list) {
    for (const fs::path& file : named.files) add_file(file, list);
    if (!named.unlisted.empty()) doubt_ = "no tool lists what is read for " + named.unlisted;
  }

  void add_tools() {
    Digests tools;
    for (const fs::path& program : output_.programs) add_wrapped_inputs(program, tools);
    const auto add_from_path = [&](const std::string& name) { tools[name] = input_state(name); };
    if (output_.assembled) add_from_path("PATH:as");
    if (output_.linked) add_from_path("PATH:" + job_.named.linker);
    for (const auto& [name, state] : tools) add_stamp(name);
    used_.system_inputs.merge(tools);
  }

  const Job& job_;
  const CompilerOutput& output_;
  std::chrono::system_clock::time_point start_;
  IncludeScan scan_;
  UsedInputs used_;
  bool assembles_files_ = false;
  std::string doubt_;
};

}  // namespace

bool has_assembler_include(std::string_view text) {
  return mentions_any(text, {".incbin", ".INCBIN", ".include ", ".include\t", ".include\\", ".include\""});
}

Job resolve(const CompileRequest& request) {
  const Compiler& compiler = compiler_for(request.language, request.target, request.kind.has_value());
  SortedOptions options = sort_options(request);
  NamedInputs named = named_inputs(options.flags);
  std::string variables = environment_like(compiler.variables(request));
  NamedInputs named_by_variables = named_inputs(split(variables, "= \n"));
  for (const NamedInputs* inputs : {&named, &named_by_variables}) {
    for (const fs::path& folder : inputs->header_folders)
      options.search_path.push_back({anchored(folder), Search::forwarded});
  }
  std::vector<std::string> flags = compiler.flags(request, current_settings());
  std::ranges::move(aspect_macros(request.target), std::back_inserter(flags));
  std::ranges::move(options.flags, std::back_inserter(flags));

  const auto scan = [&](const SearchPath& search_path) {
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
    for (const fs::path& folder : folders) options.search_path.push_back({folder});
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
          .named = std::move(named),
          .variables = std::move(variables),
          .named_by_variables = std::move(named_by_variables),
          .includes = std::move(includes),
          .embedded = std::move(embedded),
          .advice = advice};
}

Compiled run(const Job& job, const fs::path& compiler_path) {
  const auto start = std::chrono::system_clock::now();
  CompilerOutput output = job.compiler.compile(job, compiler_path);
  output.programs.push_back(compiler_path);
  auto [used, doubt] = Audit{job, output, start}.run();
  return {.binary = std::move(output.binary), .used = std::move(used), .doubt = std::move(doubt)};
}

}  // namespace tilewright::detail
