// C++ for this machine, through GCC or Clang.
#include <array>
#include <utility>

#include <fmt/format.h>

#include "compile/compiler.hpp"
#include "compile/workspace.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

/// Never `-march=native`: the key must say which instructions the code may hold.
constexpr auto aspect_flags = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"x86_64", "-march=x86-64"},
    {"sse4_2", "-msse4.2 -mpopcnt"},
    {"avx2", "-mavx2 -mfma -mf16c -mbmi -mbmi2"},
    {"avx512", "-mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl -mprefer-vector-width=512"},
    {"avx512_vnni", "-mavx512vnni"},
    {"avx512_bf16", "-mavx512bf16"},
    {"amx", "-mamx-tile -mamx-bf16 -mamx-int8"},
    {"aarch64", "-march=armv8-a"},
});

class HostCompiler final : public Compiler {
 public:
  [[nodiscard]] std::string_view name() const override { return "host"; }
  [[nodiscard]] Language language() const override { return Language::cpp; }

  [[nodiscard]] bool builds_for(const Target& target, bool /*with_host_code*/) const override {
    return target.row().format == BinaryFormat::shared_object &&
           target.has("x86_64") == host_target().has("x86_64");
  }

  [[nodiscard]] std::string how_to_get() const override {
    return "install g++ 11 or clang++ 14, or a later one, or set TILEWRIGHT_CXX to its path" +
           unusable_setting("TILEWRIGHT_CXX", current_settings().cpu.compiler);
  }

  [[nodiscard]] std::vector<std::string> flags(const CompileRequest& request,
                                               const Settings& settings) const override {
    // Multiplies and adds fuse, as on a GPU. The two flags after that change no value, and let loops
    // vectorise.
    std::string text = fmt::format(
        "-std=c++20 -O{}{} -pipe -ffp-contract=fast -fno-math-errno -fno-trapping-math -Wno-psabi",
        settings.optimization_level, kind_flags(request.kind.value_or(BuildKind::shared)));
    if (request.kind != BuildKind::object) text += " -Wl,--as-needed";
    for (const auto& [aspect, enabling] : aspect_flags)
      if (request.target.has(aspect)) text += fmt::format(" {}", enabling);
    if (settings.debug_info) text += " -g";
    if (settings.fast_math) text += host_fast_math;
    return split(text, " ");
  }

  [[nodiscard]] std::optional<fs::path> find() const override {
    if (const fs::path& chosen = current_settings().cpu.compiler; !chosen.empty())
      return find_program(chosen);
    for (const char* program : {"g++", "clang++", "c++"})
      if (auto path = find_program(program)) return path;
    return std::nullopt;
  }

  [[nodiscard]] std::string variables(const CompileRequest& /*request*/) const override {
    return std::string{driver_variables};
  }

  [[nodiscard]] CompilerOutput compile(const Job& job, const fs::path& path) const override {
    return run_driver(job, path, job.request.kind != BuildKind::object, unloading_flags(path));
  }
};

}  // namespace

bool is_clang(const fs::path& program) {
  const std::string name = real_path(program).filename();
  return name.find("clang") != std::string::npos || name.starts_with("icp");
}

std::vector<std::string> unloading_flags(const fs::path& program) {
  // GCC would make inline variables unique in the process, so that two kernels shared one. Clang does not,
  // and refuses the flag.
  if (is_clang(program)) return {};
  return {"-fno-gnu-unique"};
}

const Compiler& host_compiler() {
  static const HostCompiler compiler;
  return compiler;
}

}  // namespace tilewright::detail
