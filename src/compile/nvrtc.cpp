// CUDA to a cubin, through NVRTC.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "compile/embedded.hpp"
#include "compile/package_folders.hpp"
#include "compile/variable_list.hpp"
#include "compile/workspace.hpp"
#include "support/interrupt.hpp"
#include "support/settings.hpp"
#include "support/shared_library.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

/// The part of nvrtc.h that is used. A result of 0 is success.
struct Nvrtc {
  using Program = struct OpaqueProgram*;
  using GetSize = int(Program, std::size_t*);
  using GetBytes = int(Program, char*);

  int major = 0;
  int minor = 0;
  const char* (*error_string)(int) = nullptr;
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  GetSize* cubin_size = nullptr;
  GetBytes* cubin = nullptr;
  GetSize* ptx_size = nullptr;
  GetBytes* ptx = nullptr;
  GetSize* log_size = nullptr;
  GetBytes* log = nullptr;
  int (*set_flow_callback)(Program, int (*)(void*, void*), void*) = nullptr;

  [[nodiscard]] bool at_least(int wanted_major, int wanted_minor) const {
    return std::pair{major, minor} >= std::pair{wanted_major, wanted_minor};
  }
};

std::vector<std::string> sonames() { return {"libnvrtc.so.13", "libnvrtc.so.12"}; }

Nvrtc open_nvrtc(const fs::path& path) try {
  std::string failure;
  const auto library = SharedLibrary::open(std::vector{path.native()}, failure);
  if (!library) throw DeviceError(failure);
  Nvrtc nvrtc;
  int (*version)(int*, int*) = nullptr;
  library->bind(version, "nvrtcVersion");
  version(&nvrtc.major, &nvrtc.minor);
  library->bind(nvrtc.error_string, "nvrtcGetErrorString");
  library->bind(nvrtc.create, "nvrtcCreateProgram");
  library->bind(nvrtc.destroy, "nvrtcDestroyProgram");
  library->bind(nvrtc.compile, "nvrtcCompileProgram");
  library->bind(nvrtc.cubin_size, "nvrtcGetCUBINSize");
  library->bind(nvrtc.cubin, "nvrtcGetCUBIN");
  library->bind(nvrtc.ptx_size, "nvrtcGetPTXSize");
  library->bind(nvrtc.ptx, "nvrtcGetPTX");
  library->bind(nvrtc.log_size, "nvrtcGetProgramLogSize");
  library->bind(nvrtc.log, "nvrtcGetProgramLog");
  if (nvrtc.at_least(12, 8)) library->bind(nvrtc.set_flow_callback, "nvrtcSetFlowCallback");
  // NVRTC opens this by name alone, which finds it off the loader's path only if it is already loaded.
  const fs::path builtins =
      path.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", nvrtc.major, nvrtc.minor);
  SharedLibrary::open(std::vector{builtins.native()}, failure);
  return nvrtc;
} catch (const DeviceError& error) {
  throw CompileError(fmt::format("cannot load NVRTC: {}", error.what()));
}

std::optional<fs::path> library_in(const fs::path& folder) {
  std::error_code error;
  for (const std::string& soname : sonames())
    if (fs::exists(folder / soname, error)) return folder / soname;
  return std::nullopt;
}

/// The toolkit's own headers, such as <cuda_fp16.h> and <cuda/std/cstdint>, in the layouts of pip and NVIDIA.
SearchPath toolkit_headers(const fs::path& library) {
  const fs::path root = real_path(library).parent_path().parent_path();
  SearchPath folders;
  std::error_code error;
  for (const char* folder : {"include", "include/cccl", "../cuda_runtime/include", "../cuda_cccl/include"})
    if (fs::is_directory(root / folder, error)) folders.push_back({real_path(root / folder), Search::system});
  return folders;
}

/// NVRTC cannot list the files that it read.
std::vector<fs::path> scan_toolkit(const Job& job, const SearchPath& folders) {
  IncludeScan scan{folders};
  for (const auto& [name, state] : job.includes.headers())
    if (state.empty()) scan.add_name(name);
  return {scan.files().begin(), scan.files().end()};
}

/// NVRTC has only `-I`. The folders of `-iquote` come first, unless they would then hide a header that is
/// included with angle brackets.
SearchPath in_search_order(const Job& job, const SearchPath& toolkit) {
  std::string quoted;
  std::string angled;
  for (const auto& [name, state] : job.includes.headers()) {
    if (!state.starts_with('q')) continue;
    const auto is_elsewhere = [](const std::string& match) { return !match.starts_with('q'); };
    if (std::ranges::none_of(split(state, " "), is_elsewhere) && header_state(name, toolkit).empty())
      continue;
    if (job.includes.is_spelled('"', name)) quoted = name;
    if (job.includes.is_spelled('<', name)) angled = name;
  }
  if (!quoted.empty() && !angled.empty()) {
    throw OptionError(
        fmt::format("NVRTC has no -iquote, so it cannot take \"{}\" from such a folder and <{}> from "
                    "another; expected headers with different names",
                    quoted, angled));
  }
  SearchPath folders = job.search_path;
  folders.insert(folders.end(), toolkit.begin(), toolkit.end());
  std::erase_if(folders, [](const HeaderFolder& folder) { return folder.search == Search::forwarded; });
  std::ranges::stable_sort(folders, {}, [&](const HeaderFolder& folder) {
    return folder.search == Search::quoted && !angled.empty() ? Search::last : folder.search;
  });
  return folders;
}

std::vector<std::string> options_for(const Job& job, const Nvrtc& nvrtc, const SearchPath& toolkit) {
  std::vector<std::string> options;
  const bool own_standard = std::ranges::count_if(job.flags, [](const std::string& flag) {
                              return flag.starts_with("-std") || flag.starts_with("--std");
                            }) > 1;
  // NVRTC has no -O of its own, and warns of an option that is given twice.
  std::string level;
  for (const std::string& flag : job.flags) {
    if (flag.size() == 3 && flag.starts_with("-O")) {
      level = flag;
    } else if (!own_standard || &flag != job.flags.data()) {
      options.push_back(flag);
    }
  }
  if (level != "-O3") options.push_back("--ptxas-options=" + level);
  for (const HeaderFolder& folder : in_search_order(job, toolkit))
    options.push_back("-I" + folder.path.native());
  // Its own cache starts the driver, which a later fork would not survive, and drops ptxas's report.
  if (nvrtc.at_least(12, 9)) options.emplace_back("--no-cache");
  return options;
}

std::string fetch(Nvrtc::Program program, Nvrtc::GetSize* get_size, Nvrtc::GetBytes* get_bytes) {
  std::size_t size = 0;
  if (get_size(program, &size) != 0 || size == 0) return "";
  std::string bytes(size, '\0');
  return get_bytes(program, bytes.data()) == 0 ? bytes : "";
}

struct Watch {
  using Time = std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>;

  Time deadline;
  std::atomic<Time> last_asked{};
  std::atomic<bool> interrupted = false;
};

/// NVRTC calls this often, on any thread, and an answer of 1 must stand.
int should_stop(void* payload, void* /*reserved*/) {
  auto& watch = *static_cast<Watch*>(payload);
  const Watch::Time now = std::chrono::steady_clock::now();
  try {
    if (!watch.interrupted && now - watch.last_asked.load() > std::chrono::milliseconds{50}) {
      watch.last_asked = now;
      check_interrupt();
    }
  } catch (const Interrupted&) {
    watch.interrupted = true;
  }
  return watch.interrupted || now > watch.deadline ? 1 : 0;
}

/// Returns how it failed, if it did.
std::string build(const Nvrtc& nvrtc, const Job& job, const std::vector<std::string>& options,
                  Binary& binary) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!job.includes.embedded().contains(std::string{file.name})) continue;
    names.push_back(file.name.data());  // NOLINT(*-stringview-data-usage): these end in a null character
    texts.push_back(file.text.data());  // NOLINT(*-stringview-data-usage)
  }
  std::vector<const char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), &std::string::c_str);

  // NVRTC alone refuses a byte-order mark.
  const std::string source{without_byte_order_mark(job.request.source)};
  // The folder in the source's name is searched for quoted includes: it must not be the working one.
  Nvrtc::Program program = nullptr;
  int result = nvrtc.create(&program, source.c_str(), "/tilewright-source/kernel.cu",
                            static_cast<int>(names.size()), texts.data(), names.data());
  if (result != 0) return fmt::format("gave {}", nvrtc.error_string(result));
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner{&program, nvrtc.destroy};

  const double limit = current_settings().compile_timeout_seconds;
  Watch watch{.deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>{limit}};
  if (nvrtc.set_flow_callback != nullptr) nvrtc.set_flow_callback(program, should_stop, &watch);
  result = nvrtc.compile(program, static_cast<int>(arguments.size()), arguments.data());
  if (watch.interrupted) throw Interrupted{};
  binary.log = fetch(program, nvrtc.log_size, nvrtc.log);
  if (binary.log.ends_with('\0')) binary.log.pop_back();
  if (result != 0 && std::chrono::steady_clock::now() > watch.deadline)
    return fmt::format("passed its time limit of {} s (compile_timeout_seconds)", limit);
  if (result != 0) return fmt::format("gave {}", nvrtc.error_string(result));
  binary.bytes = fetch(program, nvrtc.cubin_size, nvrtc.cubin);
  if (binary.bytes.empty()) return "made no cubin";
  binary.bytes += list_ptx_variables(fetch(program, nvrtc.ptx_size, nvrtc.ptx));
  return "";
}

class NvrtcCompiler final : public Compiler {
 public:
  [[nodiscard]] std::string_view name() const override { return "nvrtc"; }
  [[nodiscard]] Language language() const override { return Language::cuda; }
  [[nodiscard]] bool builds_for(const Target& target, bool with_host_code) const override {
    return !with_host_code && target.row().format == BinaryFormat::cubin;
  }

  [[nodiscard]] std::string how_to_get() const override {
    return "install NVRTC with `pip install nvidia-cuda-nvrtc`, or set CUDA_HOME to a CUDA 12 or 13 toolkit";
  }

  [[nodiscard]] std::vector<std::string> flags(const CompileRequest& request,
                                               const Settings& settings) const override {
    std::string text = fmt::format("-std=c++20 -O{} -arch={} -default-device --ptxas-options=-v",
                                   settings.optimization_level, request.target.arch());
    if (settings.debug_info) text += " -lineinfo";
    if (settings.fast_math) text += " --use_fast_math";
    return split(text, " ");
  }

  [[nodiscard]] std::optional<fs::path> find() const override {
    std::vector<fs::path> folders;
    if (const fs::path& home = current_settings().cuda.home; !home.empty())
      folders = {home / "lib64", home / "lib"};
    for (const fs::path& packages : package_folders())
      folders.insert(folders.end(), {packages / "nvidia/cu13/lib", packages / "nvidia/cuda_nvrtc/lib"});
    if (const fs::path conda = environment("CONDA_PREFIX"); !conda.empty()) folders.push_back(conda / "lib");
    for (const fs::path& folder : folders)
      if (auto library = library_in(folder)) return library;
    std::string failure;
    if (const auto library = SharedLibrary::open(sonames(), failure)) return library->path();
    return library_in("/usr/local/cuda/lib64");
  }

  [[nodiscard]] std::string version(const fs::path& path) const override try {
    const Nvrtc nvrtc = open_nvrtc(path);
    return fmt::format("{}.{}", nvrtc.major, nvrtc.minor);
  } catch (const CompileError&) {
    return "";
  }

  [[nodiscard]] std::string variables(const CompileRequest& /*request*/) const override {
    return "NVRTC_APPEND_FLAGS";
  }

  [[nodiscard]] CompilerOutput compile(const Job& job, const fs::path& path) const override {
    const Nvrtc nvrtc = open_nvrtc(path);
    const SearchPath toolkit = toolkit_headers(path);
    std::vector<std::string> options = options_for(job, nvrtc, toolkit);
    Binary binary;
    if (const std::string failure = build(nvrtc, job, options, binary); !failure.empty()) {
      options.insert(options.begin(), path);
      Workspace{job, "kernel.cu"}.fail(options, failure, binary.log);
    }
    return {.binary = std::move(binary), .headers = scan_toolkit(job, toolkit), .lists_every_header = false};
  }
};

}  // namespace

const Compiler& nvrtc_compiler() {
  static const NvrtcCompiler compiler;
  return compiler;
}

}  // namespace tilewright::detail
