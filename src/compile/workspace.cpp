#include "compile/workspace.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iterator>
#include <system_error>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "compile/embedded.hpp"
#include "compile/toolkits.hpp"
#include "support/files.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

/// The lines of a log from its first error on, as many as suit a message.
std::string excerpt(std::string_view log) {
  constexpr std::ptrdiff_t most_lines = 20;
  const std::vector<std::string> lines = split(log, "\n");
  auto first = std::ranges::find_if(lines, [](const std::string& line) {
    return line.find("error") != std::string::npos || line.find("undefined reference") != std::string::npos;
  });
  if (first == lines.end()) first = lines.begin();
  return join({first, first + std::min(most_lines, lines.end() - first)}, "\n");
}

/// The prerequisites of the Make rule that `-MD` writes.
std::vector<fs::path> prerequisites(std::string_view rule) {
  std::vector<fs::path> files;
  std::string name;
  for (std::size_t at = rule.find(':') + 1; at < rule.size(); ++at) {
    const std::string_view pair = rule.substr(at, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") {
      name += rule[++at];
    } else if (pair != "\\\n" && rule[at] != ' ' && rule[at] != '\n') {
      name += rule[at];
    } else if (!name.empty()) {
      files.emplace_back(std::exchange(name, {}));
    }
  }
  return files;
}

/// A linker's list ends with a rule for each file, a line each. GNU's linkers escape nothing, and others do.
std::vector<fs::path> linker_inputs(std::string_view rules) {
  std::vector<fs::path> files;
  for (const std::string& line : split(rules, "\n")) {
    if (!line.ends_with(':')) continue;
    const std::string name = line.substr(0, line.size() - 1);
    const std::vector<fs::path> unescaped = prerequisites(":" + name + "\n");
    files.push_back(unescaped.size() == 1 && !is_present(name) ? unescaped.front() : fs::path{name});
  }
  return files;
}

std::vector<std::string> folder_options(const Job& job) {
  constexpr std::array options{"-iquote", "-I", "-isystem", "-idirafter"};
  std::vector<std::string> words;
  for (const auto& [folder, search] : job.search_path) {
    if (search == Search::forwarded) continue;
    const std::string option = options.at(static_cast<std::size_t>(search));
    if (search == Search::system) {
      words.insert(words.end(), {option, folder});
    } else if (search != Search::plain && job.request.language == Language::cuda) {  // nvcc lacks these two.
      words.push_back(fmt::format("-Xcompiler=\"{}{}\"", option, folder.native()));
    } else {
      words.push_back(option + folder.native());
    }
  }
  return words;
}

}  // namespace

/// Shared memory comes last, for a disk that is full or read-only.
fs::path make_temporary_folder() {
  constexpr std::uintmax_t room_wanted = std::uintmax_t{16} << 20U;
  for (const std::string& parent : {environment("TMPDIR"), std::string{"/tmp"}, std::string{"/dev/shm"}}) {
    std::error_code error;
    if (fs::space(parent, error).available < room_wanted || error) continue;
    std::string pattern = parent + "/tilewright-XXXXXX";
    if (mkdtemp(pattern.data()) != nullptr) return real_path(pattern);
  }
  throw CompileError(
      "neither /tmp nor /dev/shm can take the compiler's files; set TMPDIR to a folder with room");
}

Workspace::Workspace(const Job& job, std::string_view source_name) : job_(&job) {
  try {
    folder_ = make_temporary_folder();
    watchdog_.emplace(folder_);
    source_ = folder_ / source_name;
    write_file(source_, job.request.source);
    for (const EmbeddedFile& file : embedded_files()) {
      if (!job.includes.embedded().contains(std::string{file.name})) continue;
      fs::create_directories((folder_ / file.name).parent_path());
      // GCC copies a header's path, unescaped, into the assembly beside each `asm` statement. A quote in the
      // folder's name would then reach the assembler as code.
      const std::string name =
          job.request.language == Language::cpp ? fmt::format("#line 1 \"{}\"\n", file.name) : "";
      write_file(folder_ / file.name, name + std::string{file.text});
    }
  } catch (const std::system_error& error) {
    std::error_code ignored;
    if (!folder_.empty()) fs::remove_all(folder_, ignored);
    throw CompileError(fmt::format("cannot write the compiler's input ({}); set TMPDIR to a folder with room",
                                   error.what()));
  }
}

Workspace::~Workspace() {
  std::error_code ignored;
  if (!keep_) fs::remove_all(folder_, ignored);
}

void Workspace::fail(const std::vector<std::string>& command, std::string_view failure,
                     const std::string& log) {
  keep_ = true;
  throw CompileError(fmt::format("compiling {} for {}: {} {}; the source is kept in {}\n{}{}",
                                 to_string(job_->request.language), job_->request.target.arch(),
                                 fs::path{command.front()}.filename().native(), failure, source_.native(),
                                 excerpt(log), job_->advice),
                     log, command_text(command), source_);
}

void Workspace::run(const std::vector<std::string>& command) {
  last_command_ = command;
  const ProcessResult result =
      run_process(command, std::chrono::duration<double>{current_settings().compile_timeout_seconds},
                  {"TMPDIR=" + folder_.native()}, start_, &*watchdog_);
  log_ += result.output;
  if (!result.failure.empty()) fail(command, result.failure, log_);
}

fs::path Workspace::run_driver(std::vector<std::string> command, const std::vector<std::string>& extra) {
  fs::path output = folder_ / "kernel.out";
  // The source comes before the flags, which may name libraries.
  command.insert(command.end(), {source_, "-I" + folder_.native()});
  std::ranges::move(folder_options(*job_), std::back_inserter(command));
  command.insert(command.end(), job_->flags.begin(), job_->flags.end());
  command.insert(command.end(), extra.begin(), extra.end());
  command.insert(command.end(), {"-MD", "-MT", "kernel", "-MF", folder_ / "kernel.d", "-o", output});
  run(command);
  return output;
}

CompilerOutput Workspace::result(const fs::path& output) {
  std::string bytes = read_file(output).value_or("");
  if (bytes.empty()) fail(last_command_, "wrote no output", log_);
  const auto listed = [&](const fs::path& list, auto parse) -> std::optional<CompilerOutput::Files> {
    const std::optional<std::string> text = read_file(list);
    if (!text || text->empty()) return std::nullopt;
    CompilerOutput::Files files = parse(*text);
    for (fs::path& file : files)  // `#include "../x.h"` leaves the folder.
      if (file.native().starts_with(folder_.native())) file = file.lexically_normal();
    // The assembler lists the source by its bare name.
    std::erase_if(files, [&](const fs::path& file) {
      return file.native().starts_with(folder_.native()) || file == source_.filename();
    });
    return files;
  };
  const std::optional<CompilerOutput::Files> headers = listed(folder_ / "kernel.d", prerequisites);
  return {.binary = {.bytes = std::move(bytes), .log = std::move(log_)},
          .headers = headers.value_or(CompilerOutput::Files{}),
          .lists_every_header = headers.has_value(),
          .assembled = listed(assembler_list(), prerequisites),
          .linked = listed(linker_list(), linker_inputs)};
}

CompilerOutput run_driver(const Job& job, const fs::path& program, bool links,
                          std::vector<std::string> extra) {
  Workspace workspace{job, "kernel.cpp"};
  extra.push_back(workspace.prefix_map());
  if (links) extra.insert(extra.end(), {"-Xlinker", "--dependency-file=" + workspace.linker_list()});
  // Clang's own assembler has no such list.
  if (job.request.language == Language::cpp && !is_clang(program) && !job.named.defers_code)
    extra.insert(extra.end(), {"-Xassembler", "--MD=" + workspace.assembler_list()});
  return workspace.result(workspace.run_driver({program}, extra));
}

}  // namespace tilewright::detail
