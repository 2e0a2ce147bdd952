// SYCL kernels to NVIDIA cubins and AMD code objects. DPC++'s driver gives these only inside a host binary,
// and cannot make that with CUDA 13, so the steps after its front end are taken here.
#include <algorithm>

#include <fmt/format.h>

#include "compile/compiler.hpp"
#include "compile/toolkits.hpp"
#include "compile/variable_list.hpp"
#include "compile/workspace.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

bool has_flag(const Job& job, std::string_view flag) {
  return std::ranges::find(job.flags, flag) != job.flags.end();
}

std::string upper_case(std::string text) {
  for (char& letter : text) letter = letter >= 'a' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return text;
}

/// What the two vendors share. Each has a folder of its own tools and bitcode.
class DpcppGpu : public Compiler {
 public:
  [[nodiscard]] Language language() const final { return Language::sycl; }

  [[nodiscard]] std::optional<fs::path> find() const final {
    return vendor_folder() ? dpcpp_compiler().find() : std::nullopt;
  }

  [[nodiscard]] std::string identity(const fs::path& path, const CompileRequest& request) const final {
    std::string parts = dpcpp_compiler().identity(path, request);
    for (const fs::path& file : vendor_files()) parts += fingerprint(vendor_folder().value_or("") / file);
    return digest(parts);
  }

  [[nodiscard]] std::string variables(const CompileRequest& request) const final {
    return dpcpp_compiler().variables(request);
  }

 protected:
  ~DpcppGpu() = default;

  [[nodiscard]] virtual std::string_view triple() const = 0;
  [[nodiscard]] virtual std::optional<fs::path> vendor_folder() const = 0;
  [[nodiscard]] virtual std::vector<fs::path> vendor_files() const = 0;

  /// The triple takes architectures that DPC++ has no alias for. The macro is the one that an alias defines.
  [[nodiscard]] Words front_end_flags(const Target& target, const Settings& settings) const {
    return split(
        fmt::format("-std=c++20 -O{} {} -fsycl -fsycl-device-only -fsycl-rtc-mode -fsycl-targets={} "
                    "-Xsycl-target-backend --offload-arch={} -D__SYCL_TARGET_{}_GPU_{}__ -nogpulib",
                    settings.optimization_level, settings.fast_math ? fast_math : "-ffp-model=precise",
                    triple(), target.arch(), upper_case(target.vendor()), upper_case(target.arch())),
        " ");
  }

  /// Runs the front end, and gives the start of the command that generates code.
  [[nodiscard]] Words lower(Workspace& workspace, const Job& job, const fs::path& icpx,
                            const std::vector<fs::path>& vendor_bitcode) const {
    const fs::path root = dpcpp_installation(icpx);
    const fs::path bitcode = workspace.run_driver({icpx}, {workspace.prefix_map()});
    const fs::path kernels = workspace.folder() / "kernels.bc";
    workspace.run({tool(icpx, "sycl-post-link"), "-ir-output-only", "-split=auto", "-spec-const=emulation",
                   "-emit-only-kernels-as-entry-points", bitcode, "-o", kernels});
    // Only a run that writes a table of modules also describes the device globals.
    workspace.run({tool(icpx, "sycl-post-link"), "-device-globals", "-properties", kernels, "-o",
                   workspace.folder() / "globals.table"});
    // A global offset would add a twin of each kernel, with one more argument.
    Words command = Words{tool(icpx, "clang"), "-cc1", "-x", "ir", kernels} +
                    split(fmt::format("-triple {} -target-cpu {} {} -fsycl-is-device -mllvm "
                                      "-enable-global-offset=false",
                                      triple(), job.request.target.arch(), optimization_flag(job)),
                          " ");
    std::vector<fs::path> libraries{
        root / fmt::format("lib/devicelib-{}.bc", triple()),
        root / fmt::format("lib/clc/remangled-l64-signed_char.libspirv-{}.bc", triple())};
    libraries.insert(libraries.end(), vendor_bitcode.begin(), vendor_bitcode.end());
    for (const fs::path& library : libraries)
      command.insert(command.end(), {"-mlink-builtin-bitcode", library});
    return command;
  }

  [[nodiscard]] static CompilerOutput result_of(Workspace& workspace, const fs::path& code) {
    CompilerOutput output = workspace.result(code);
    output.binary.bytes += list_device_globals(read_file(workspace.folder() / "globals_0.prop").value_or(""));
    return output;
  }

  /// oneAPI keeps LLVM's programs in a folder of their own; a build from source does not.
  static std::string tool(const fs::path& icpx, std::string_view name) {
    const fs::path programs = dpcpp_installation(icpx) / "bin";
    return is_present(programs / "compiler") ? programs / "compiler" / name : programs / name;
  }

  static constexpr std::string_view fast_math = "-ffp-model=fast";
};

class DpcppNvidia final : public DpcppGpu {
 public:
  [[nodiscard]] std::string_view name() const override { return "dpcpp-nvidia"; }
  [[nodiscard]] bool builds_for(const Target& target, bool with_host_code) const override {
    return !with_host_code && target.row().format == BinaryFormat::cubin;
  }

  [[nodiscard]] std::string how_to_get() const override {
    return dpcpp_compiler().how_to_get() +
           "; and get ptxas and libdevice with `pip install 'cuda-toolkit[nvcc]'`, or set CUDA_HOME";
  }

  [[nodiscard]] Words flags(const CompileRequest& request, const Settings& settings) const override {
    // ptxas takes full debug information only with no optimisation.
    return front_end_flags(request.target, settings) +
           Words{"-fno-sycl-dead-args-optimization", "-Xclang", "-target-feature", "-Xclang",
                 ptx_version(request.target)} +
           (settings.debug_info ? Words{"-gline-directives-only"} : Words{});
  }

  [[nodiscard]] CompilerOutput compile(const Job& job, const fs::path& path) const override {
    const fs::path toolkit = vendor_folder().value_or("");
    const Target& target = job.request.target;
    Workspace workspace{job, "kernel.cpp"};
    const fs::path ptx = workspace.folder() / "kernel.ptx";
    const fs::path cubin = workspace.folder() / "kernel.cubin";
    workspace.run(lower(workspace, job, path, {toolkit / libdevice}) +
                  Words{"-target-feature", ptx_version(target), "-fno-dwarf-directory-asm", "-S", "-o", ptx});
    workspace.run(
        Words{toolkit / ptxas, "-v", optimization_flag(job), "-arch", target.arch(), ptx, "-o", cubin} +
        (has_flag(job, "-gline-directives-only") ? Words{"-lineinfo"} : Words{}));
    return result_of(workspace, cubin);
  }

 protected:
  [[nodiscard]] std::string_view triple() const override { return "nvptx64-nvidia-cuda"; }
  [[nodiscard]] std::vector<fs::path> vendor_files() const override { return {ptxas, libdevice}; }
  [[nodiscard]] std::optional<fs::path> vendor_folder() const override {
    return find_cuda_toolkit(vendor_files());
  }

 private:
  static constexpr const char* ptxas = "bin/ptxas";
  static constexpr const char* libdevice = "nvvm/libdevice/libdevice.10.bc";

  /// That of CUDA 12.8, or of 12.9 for Blackwell.
  static std::string ptx_version(const Target& target) {
    return std::stoi(target.arch().substr(3)) < 100 ? "+ptx87" : "+ptx88";
  }
};

class DpcppAmd final : public DpcppGpu {
 public:
  [[nodiscard]] std::string_view name() const override { return "dpcpp-amd"; }
  [[nodiscard]] bool builds_for(const Target& target, bool with_host_code) const override {
    return !with_host_code && target.row().format == BinaryFormat::amd_code_object;
  }

  [[nodiscard]] std::string how_to_get() const override {
    return dpcpp_compiler().how_to_get() +
           "; and get AMD's device libraries with `conda install -c conda-forge rocm-device-libs`, or set "
           "ROCM_PATH";
  }

  [[nodiscard]] Words flags(const CompileRequest& request, const Settings& settings) const override {
    // ROCm before 6.3 cannot load the default version.
    return front_end_flags(request.target, settings) + Words{"-mcode-object-version=5"} +
           (settings.debug_info ? Words{"-g"} : Words{});
  }

  [[nodiscard]] CompilerOutput compile(const Job& job, const fs::path& path) const override {
    const TargetRow& target = job.request.target.row();
    const auto state = [](bool on) { return on ? "on" : "off"; };
    std::vector<fs::path> bitcode;
    for (const std::string& library :
         split(fmt::format("ocml ockl oclc_daz_opt_off oclc_finite_only_off oclc_correctly_rounded_sqrt_on "
                           "oclc_abi_version_500 oclc_unsafe_math_{} oclc_wavefrontsize64_{} "
                           "oclc_isa_version_{}",
                           state(has_flag(job, fast_math)),
                           state(!job.request.target.arch().starts_with("gfx1")), target.arch.substr(3)),
               " ")) {
      // Later releases have fewer switches. The linker notices one that was needed.
      if (fs::path file = vendor_folder().value_or("") / (library + ".bc"); is_present(file))
        bitcode.push_back(std::move(file));
    }

    Workspace workspace{job, "kernel.cpp"};
    const fs::path object = workspace.folder() / "kernel.o";
    const fs::path code = workspace.folder() / "kernel.hsaco";
    Words command = lower(workspace, job, path, bitcode);
    for (const std::string& feature : split(target.features, ":"))  // "xnack+"
      command.insert(command.end(),
                     {"-target-feature", feature.back() + feature.substr(0, feature.size() - 1)});
    workspace.run(command + Words{"-Rpass-analysis=kernel-resource-usage", "-emit-obj", "-o", object});
    workspace.run({tool(path, "ld.lld"), "--no-undefined", "-shared", object, "-o", code});
    return result_of(workspace, code);
  }

 protected:
  [[nodiscard]] std::string_view triple() const override { return "amdgcn-amd-amdhsa"; }
  [[nodiscard]] std::vector<fs::path> vendor_files() const override { return {"ocml.bc", "ockl.bc"}; }
  [[nodiscard]] std::optional<fs::path> vendor_folder() const override {
    for (const fs::path& root : rocm_folders())
      for (const char* folder : {"amdgcn/bitcode", "lib/amdgcn/bitcode"})
        if (is_present(root / folder / "ocml.bc")) return root / folder;
    return std::nullopt;
  }
};

}  // namespace

const Compiler& dpcpp_nvidia_compiler() {
  static const DpcppNvidia compiler;
  return compiler;
}

const Compiler& dpcpp_amd_compiler() {
  static const DpcppAmd compiler;
  return compiler;
}

}  // namespace tilewright::detail
