#include "compile/compiler.hpp"

#include <unistd.h>

#include <array>

#include <fmt/format.h>

#include <tilewright/errors.hpp>
#include <tilewright/toolchains.hpp>

#include "compile/process.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

auto compilers() {
  return std::array{&host_compiler(),  &nvrtc_compiler(),        &nvcc_compiler(),     &hiprtc_compiler(),
                    &dpcpp_compiler(), &dpcpp_nvidia_compiler(), &dpcpp_amd_compiler()};
}

bool is_program(const fs::path& path) {
  std::error_code error;
  return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path, error);
}

}  // namespace

std::string Compiler::identity(const fs::path& path, const CompileRequest& /*request*/) const {
  return fingerprint(path);
}

std::string Compiler::version(const fs::path& path) const {
  const ProcessResult result = run_process({path, "--version"}, std::chrono::seconds{30});
  return result.failure.empty() ? result.output.substr(0, result.output.find('\n')) : "";
}

const Compiler& compiler_for(Language language, const Target& target, bool with_host_code) {
  std::vector<std::string> others;
  for (const Compiler* compiler : compilers()) {
    if (!compiler->builds_for(target, with_host_code)) continue;
    if (compiler->language() == language) return *compiler;
    others.emplace_back(to_string(compiler->language()));
  }
  throw TargetError(fmt::format("language '{}' cannot be {} for target {}; {}", to_string(language),
                                with_host_code ? "built with its host code" : "compiled", target.arch(),
                                others.empty() ? "no supported toolchain builds for it on this machine"
                                               : "expected " + join(others, " or ")));
}

std::string_view kind_flags(BuildKind kind) {
  if (kind == BuildKind::executable) return "";
  return kind == BuildKind::object ? " -c -fPIC" : " -shared -fPIC -Wl,-Bsymbolic";
}

std::string optimization_flag(const Job& job) {
  std::string level;
  for (const std::string& flag : job.flags)
    if (flag.size() == 3 && flag >= "-O0" && flag <= "-O3") level = flag;
  return level;
}

std::optional<fs::path> find_program(const fs::path& name) {
  if (name.has_parent_path()) return is_program(name) ? std::optional{name} : std::nullopt;
  for (const std::string& folder : split(environment("PATH"), ":")) {
    fs::path candidate = folder / name;
    // A compiler cache that poses as the compiler would hide the real one's identity.
    if (is_program(candidate) && !real_path(candidate).native().ends_with("ccache")) return candidate;
  }
  return std::nullopt;
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real;
}

std::string unusable_setting(std::string_view variable, const fs::path& value) {
  return value.empty() ? "" : fmt::format(" ({} is now '{}')", variable, value.native());
}

}  // namespace tilewright::detail

std::vector<tilewright::Toolchain> tilewright::toolchains() {
  std::vector<Toolchain> list;
  for (const detail::Compiler* compiler : detail::compilers()) {
    const std::optional<std::filesystem::path> path = compiler->find();
    list.push_back({.name = std::string{compiler->name()},
                    .language = compiler->language(),
                    .found = path.has_value(),
                    .path = path.value_or(""),
                    .version = path ? compiler->version(*path) : "",
                    .how_to_get = compiler->how_to_get()});
  }
  return list;
}
