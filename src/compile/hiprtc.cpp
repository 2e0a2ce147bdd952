// HIP to an AMD code object, through hipRTC in a process of its own (runner/hiprtc.cpp).
#include <system_error>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "compile/embedded.hpp"
#include "compile/toolkits.hpp"
#include "compile/workspace.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> library_in(const fs::path& folder, std::initializer_list<const char*> sonames) {
  for (const char* soname : sonames)
    if (is_present(folder / soname)) return folder / soname;
  return std::nullopt;
}

/// Returns the program that starts hipRTC.
fs::path furnish(const fs::path& folder) try {
  // hipRTC has what these declare built in, but no files of the names.
  fs::create_directories(folder / "hip");
  for (const char* header : {"hip/hip_runtime.h", "hip/hip_fp16.h"}) write_file(folder / header, "");
  write_file(folder / "hiprtc", hiprtc_runner(), 0700);
  return folder / "hiprtc";
} catch (const std::system_error& error) {
  throw CompileError(
      fmt::format("cannot write the compiler's input ({}); set TMPDIR to a folder with room", error.what()));
}

class Hiprtc final : public Compiler {
 public:
  [[nodiscard]] std::string_view name() const override { return "hiprtc"; }
  [[nodiscard]] Language language() const override { return Language::hip; }
  [[nodiscard]] bool builds_for(const Target& target, bool with_host_code) const override {
    return !with_host_code && target.row().format == BinaryFormat::amd_code_object;
  }

  [[nodiscard]] std::string how_to_get() const override {
    return "install hipRTC with `conda install -c conda-forge hip-runtime-amd`, or set ROCM_PATH to ROCm 6 "
           "or 7" +
           unusable_setting("ROCM_PATH", current_settings().hip.home);
  }

  [[nodiscard]] std::vector<std::string> flags(const CompileRequest& request,
                                               const Settings& settings) const override {
    const TargetRow& target = request.target.row();
    std::string text =
        fmt::format("-std=c++20 -O{} --offload-arch={}{} -Rpass-analysis=kernel-resource-usage",
                    settings.optimization_level, target.arch, target.features);
    if (settings.debug_info) text += " -g";
    if (settings.fast_math) text += " -ffast-math";
    return split(text, " ");
  }

  [[nodiscard]] std::optional<fs::path> find() const override {
    for (const fs::path& root : rocm_folders())
      if (auto library = library_in(root / "lib", {"libhiprtc.so.7", "libhiprtc.so.6"})) return library;
    return std::nullopt;
  }

  [[nodiscard]] std::string identity(const fs::path& path, const CompileRequest& /*request*/) const override {
    // Clang is in comgr, and the built-in headers in a library of their own.
    std::string parts = fingerprint(path);
    for (const auto& part :
         {library_in(path.parent_path(), {"libamd_comgr.so.3", "libamd_comgr.so.2"}),
          library_in(path.parent_path(), {"libhiprtc-builtins.so.7", "libhiprtc-builtins.so.6"})})
      parts += part ? fingerprint(*part) : "";
    return digest(parts);
  }

  /// `hiprtcVersion` gives a number that no release has.
  [[nodiscard]] std::string version(const fs::path& path) const override {
    const std::string file = real_path(path).filename();
    const std::size_t at = file.rfind(".so.");
    return at == std::string::npos ? "" : file.substr(at + 4);
  }

  [[nodiscard]] std::string variables(const CompileRequest& /*request*/) const override {
    return "HIPRTC_*_OPTIONS_APPEND AMD_COMGR_DRIVER_OPTIONS_APPEND";
  }

  [[nodiscard]] CompilerOutput compile(const Job& job, const fs::path& path) const override {
    Workspace workspace{job, "kernel.hip"};
    std::vector<std::string> extra;
    if (const fs::path headers = path.parent_path().parent_path() / "include"; is_present(headers / "hip"))
      extra.push_back("-idirafter" + headers.native());
    try {
      return workspace.result(workspace.run_driver({furnish(workspace.folder()), path}, extra));
    } catch (const CompileError& error) {
      if (!error.log().empty() || std::string_view{error.what()}.find("signal 11") == std::string_view::npos)
        throw;
      throw CompileError(
          fmt::format("{}hipRTC {} crashes on processors that it does not know: {} may need a newer ROCm",
                      error.what(), version(path), job.request.target.arch()),
          error.log(), error.command(), error.source_path());
    }
  }
};

}  // namespace

const Compiler& hiprtc_compiler() {
  static const Hiprtc compiler;
  return compiler;
}

}  // namespace tilewright::detail
