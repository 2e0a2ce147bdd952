// SYCL through DPC++: kernels to SPIR-V, and host code, with or without kernels, linked to libsycl.
#include <fmt/format.h>

#include "compile/compiler.hpp"
#include "compile/workspace.hpp"
#include "support/digest.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

bool has_host_code(const CompileRequest& request) {
  return request.kind || request.target.row().format == BinaryFormat::shared_object;
}

std::optional<fs::path> find_under(const fs::path& root) {
  for (const char* program :
       {"bin/icpx", "icpx", "compiler/latest/bin/icpx", "compiler/latest/linux/bin/icpx"})
    if (auto path = root.empty() ? std::nullopt : find_program(root / program)) return path;
  return std::nullopt;
}

class Dpcpp final : public Compiler {
 public:
  [[nodiscard]] std::string_view name() const override { return "dpcpp"; }
  [[nodiscard]] Language language() const override { return Language::sycl; }

  [[nodiscard]] bool builds_for(const Target& target, bool /*with_host_code*/) const override {
    return target.row().format == BinaryFormat::spirv || target == host_target();
  }

  [[nodiscard]] std::string how_to_get() const override {
    return "install DPC++ with `conda install -c conda-forge dpcpp_linux-64` or from Intel's oneAPI, then "
           "put icpx on PATH or set TILEWRIGHT_DPCPP to its path" +
           unusable_setting("TILEWRIGHT_DPCPP", current_settings().sycl.compiler);
  }

  [[nodiscard]] std::vector<std::string> flags(const CompileRequest& request,
                                               const Settings& settings) const override {
    // icpx defaults to fast math, and would drop a kernel's unused arguments, moving the rest.
    std::string text = fmt::format("-std=c++20 -O{} -ffp-model={}", settings.optimization_level,
                                   settings.fast_math && !has_host_code(request) ? "fast" : "precise");
    if (!has_host_code(request)) {
      text +=
          " -fsycl -fsycl-device-only -fsycl-device-obj=spirv -fsycl-rtc-mode"
          " -fno-sycl-dead-args-optimization -fno-sycl-instrument-device-code";
    } else {
      text += kind_flags(request.kind.value_or(BuildKind::shared));
    }
    if (request.kind) {
      text += " -fsycl -fno-sycl-instrument-device-code";
      if (settings.fast_math) text += host_fast_math;
    }
    // What Intel's matrix units need, and the translator refuses unless it is told.
    if (request.target.vendor() == "intel" && request.kind != BuildKind::object) {
      text +=
          " -Xspirv-translator -spirv-ext=+SPV_INTEL_split_barrier,+SPV_INTEL_2d_block_io,"
          "+SPV_INTEL_subgroup_matrix_multiply_accumulate";
    }
    if (settings.debug_info) text += " -g";
    return split(text, " ");
  }

  [[nodiscard]] std::optional<fs::path> find() const override {
    if (const fs::path& chosen = current_settings().sycl.compiler; !chosen.empty()) {
      const std::optional<fs::path> program = find_program(chosen);
      return program ? program : find_under(chosen);
    }
    if (auto program = find_program("icpx")) return program;
    for (const std::string& root :
         {environment("CONDA_PREFIX"), environment("CMPLR_ROOT"), environment("ONEAPI_ROOT"),
          std::string{"/opt/intel/oneapi"}, environment("HOME") + "/intel/oneapi"})
      if (auto program = find_under(root)) return program;
    return std::nullopt;
  }

  [[nodiscard]] std::string identity(const fs::path& path, const CompileRequest& request) const override {
    // icpx only starts Clang. Host code holds the folder of libsycl.
    const fs::path root = dpcpp_installation(path);
    return digest(fingerprint(path) + fingerprint(root / "bin/compiler/clang") +
                  fingerprint(root / "bin/icpx.cfg") + (has_host_code(request) ? root.native() : ""));
  }

  [[nodiscard]] std::string variables(const CompileRequest& request) const override {
    return fmt::format("ICPXCFG __INTEL_*_CFLAGS GXX_ROOT GXX_INCLUDE {}",
                       has_host_code(request) ? driver_variables : "CCC_OVERRIDE_OPTIONS");
  }

  [[nodiscard]] CompilerOutput compile(const Job& job, const fs::path& path) const override {
    if (!has_host_code(job.request) || job.request.kind == BuildKind::object)
      return run_driver(job, path, /*links=*/false, {});
    // DT_RPATH, unlike DT_RUNPATH, also serves the libraries that libsycl needs.
    const fs::path root = dpcpp_installation(path);
    std::vector<std::string> extra{"-Wl,--disable-new-dtags", "-Xlinker", "-rpath", "-Xlinker", root / "lib"};
    // Without -fsycl there is no device pass, which halves the time.
    if (!job.request.kind) {
      extra.insert(extra.end(), {"-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING", "-idirafter", root / "include", "-L",
                                 root / "lib", "-lsycl"});
    }
    return run_driver(job, path, /*links=*/true, extra);
  }
};

}  // namespace

fs::path dpcpp_installation(const fs::path& program) {
  return real_path(program).parent_path().parent_path();
}

const Compiler& dpcpp_compiler() {
  static const Dpcpp compiler;
  return compiler;
}

}  // namespace tilewright::detail
