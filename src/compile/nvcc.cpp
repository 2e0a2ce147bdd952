// CUDA host and device code together, through nvcc.
#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "compile/process.hpp"
#include "compile/toolkits.hpp"
#include "compile/workspace.hpp"
#include "support/digest.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

fs::path toolkit_of(const fs::path& nvcc) { return nvcc.parent_path().parent_path(); }

// nvcc runs its steps through a shell. By `--dryrun`, it puts paths and macros in double quotes, escapes only
// a macro's own quotes, and passes the rest on bare.
constexpr std::string_view special_in_macro = "$`\\\n";
constexpr std::string_view special_in_path = "$`\\\n\"";
constexpr std::string_view special_when_bare = "$`\\\n\"';&|<>()";

void refuse_shell_syntax(std::string_view word, std::string_view special) {
  const std::size_t at = word.find_first_of(special);
  if (at == std::string_view::npos) return;
  throw OptionError(
      fmt::format("nvcc would give '{}' to a shell, which acts on {:?}; expected an option or path without "
                  "that character",
                  word, word[at]));
}

void refuse_shell_syntax(std::span<const std::string> flags) {
  std::string_view before;
  for (const std::string& flag : flags) {
    const bool is_passed_on = (before.starts_with("-X") && before.find('=') == std::string_view::npos) ||
                              before.ends_with("-options") || before == "-l" || before == "--library";
    std::string_view special = special_when_bare;
    if (!is_passed_on && flag.starts_with("-D")) special = special_in_macro;
    if (!is_passed_on && (flag.starts_with('/') || flag.starts_with("-L"))) special = special_in_path;
    refuse_shell_syntax(flag, special);
    // Of a program's path, only the folder is quoted.
    if (flag.starts_with('/')) refuse_shell_syntax(fs::path{flag}.filename().native(), special_when_bare);
    before = flag;
  }
}

class Nvcc final : public Compiler {
 public:
  [[nodiscard]] std::string_view name() const override { return "nvcc"; }
  [[nodiscard]] Language language() const override { return Language::cuda; }
  [[nodiscard]] bool builds_for(const Target& target, bool with_host_code) const override {
    return with_host_code && target.row().format == BinaryFormat::cubin;
  }

  [[nodiscard]] std::string how_to_get() const override {
    return "install nvcc with `pip install 'cuda-toolkit[nvcc,cccl]'`, or set CUDA_HOME to a CUDA 12 or 13 "
           "toolkit; it needs a host compiler too";
  }

  [[nodiscard]] std::vector<std::string> flags(const CompileRequest& request,
                                               const Settings& settings) const override {
    std::string text = fmt::format(
        "-std=c++20 -O{0} -Xptxas=-O{0} -gencode=arch=compute_{1},code=sm_{1} --expt-relaxed-constexpr "
        "-Xcompiler=-fPIC",
        settings.optimization_level, request.target.arch().substr(3));
    if (request.kind == BuildKind::object) text += " -c";
    if (request.kind == BuildKind::shared) text += " -shared -Xlinker=-Bsymbolic";
    if (settings.debug_info) text += " -g -lineinfo";
    if (settings.fast_math) text += " --use_fast_math";
    return split(text, " ");
  }

  [[nodiscard]] std::optional<fs::path> find() const override {
    const std::optional<fs::path> toolkit = find_cuda_toolkit({"bin/nvcc"});
    return toolkit && host_compiler().find() ? std::optional{*toolkit / "bin/nvcc"} : std::nullopt;
  }

  [[nodiscard]] std::string identity(const fs::path& path, const CompileRequest& /*request*/) const override {
    // pip installs these from several packages.
    std::string parts = fingerprint(host_compiler().find().value_or(""));
    for (const char* part : {"bin/nvcc", "bin/ptxas", "nvvm/bin/cicc", "nvvm/libdevice/libdevice.10.bc",
                             "bin/nvcc.profile", "lib/libcudart_static.a", "lib64/libcudart_static.a"})
      parts += fingerprint(toolkit_of(path) / part);
    return digest(parts);
  }

  [[nodiscard]] std::string version(const fs::path& path) const override {
    const ProcessResult result = run_process({path, "--version"}, std::chrono::seconds{30});
    for (const std::string& line : split(result.output, "\n"))
      if (const std::size_t at = line.rfind(", V"); at != std::string::npos) return line.substr(at + 3);
    return "";
  }

  [[nodiscard]] std::string variables(const CompileRequest& /*request*/) const override {
    // The second row is what nvcc.profile adds to.
    return fmt::format(
        "{} NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NV_NVVM_VERSION "
        "INCLUDES SYSTEM_INCLUDES LIBRARIES CUDAFE_FLAGS NVVM_FLAGS PTXAS_FLAGS OCG_FLAGS NVLINK_FLAGS",
        driver_variables);
  }

  [[nodiscard]] CompilerOutput compile(const Job& job, const fs::path& path) const override {
    const fs::path host = host_compiler().find().value_or("g++");
    // nvcc looks only in lib64, which pip's packages do not have.
    std::vector<std::string> extra{"-ccbin", host, "-L" + (toolkit_of(path) / "lib").native()};
    for (const std::string& flag : unloading_flags(host)) extra.push_back("-Xcompiler=" + flag);
    Workspace workspace{job, "kernel.cu"};
    extra.push_back("-Xcompiler=" + workspace.prefix_map());
    if (job.request.kind != BuildKind::object)
      extra.push_back("-Xlinker=--dependency-file=" + workspace.linker_list());
    refuse_shell_syntax(job.flags);
    refuse_shell_syntax(extra);
    for (const HeaderFolder& folder : job.search_path)
      refuse_shell_syntax(folder.path.native(), special_in_path);
    CompilerOutput output = workspace.result(workspace.run_driver({path}, extra));
    output.programs.push_back(host);
    return output;
  }
};

}  // namespace

const Compiler& nvcc_compiler() {
  static const Nvcc compiler;
  return compiler;
}

}  // namespace tilewright::detail
