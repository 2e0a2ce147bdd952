#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/settings.hpp>

#include "compile/inputs.hpp"
#include "compile/job.hpp"

namespace tilewright::detail {

/// A binary, and the files that the tools say they read. A list is absent if its tool gave none.
struct CompilerOutput {
  using Files = std::vector<std::filesystem::path>;

  Binary binary;
  Files headers;
  bool lists_every_header = true;  ///< False if `headers` came from a scan, and not from the compiler.
  std::optional<Files> assembled{};
  std::optional<Files> linked{};
  Files programs{};  ///< The compilers that ran, any of which may be a wrapper.
};

/// The environment variables that change what GCC, Clang and their linkers make. Those that name folders of
/// headers are part of the search path instead.
inline constexpr std::string_view driver_variables =
    "GCC_EXEC_PREFIX COMPILER_PATH LIBRARY_PATH LD_RUN_PATH GNUTARGET LDEMULATION CCC_OVERRIDE_OPTIONS "
    "CLANG_NO_DEFAULT_CONFIG";

/// One toolchain. It holds no state, and is used from many threads at once.
class Compiler {
 public:
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual Language language() const = 0;
  /// `with_host_code`: for a request with a kind.
  [[nodiscard]] virtual bool builds_for(const Target& target, bool with_host_code) const = 0;
  [[nodiscard]] virtual std::string how_to_get() const = 0;

  /// The flags that shape code. They are part of the key, so they may not depend on the installation.
  [[nodiscard]] virtual std::vector<std::string> flags(const CompileRequest& request,
                                                       const Settings& settings) const = 0;

  /// The program or library. Neither this nor `identity` starts a process.
  [[nodiscard]] virtual std::optional<std::filesystem::path> find() const = 0;
  /// Equal for installations that give the same code.
  [[nodiscard]] virtual std::string identity(const std::filesystem::path& path,
                                             const CompileRequest& request) const;
  /// The environment variables that change its code, as `environment_like` takes them.
  [[nodiscard]] virtual std::string variables(const CompileRequest& request) const = 0;
  /// Empty if the compiler does not answer.
  [[nodiscard]] virtual std::string version(const std::filesystem::path& path) const;

  /// Throws CompileError.
  [[nodiscard]] virtual CompilerOutput compile(const Job& job, const std::filesystem::path& path) const = 0;

 protected:
  ~Compiler() = default;  ///< Trivial, so that a thread can still compile as the process ends.
};

[[nodiscard]] const Compiler& host_compiler();
[[nodiscard]] const Compiler& nvrtc_compiler();
[[nodiscard]] const Compiler& dpcpp_compiler();
[[nodiscard]] const Compiler& dpcpp_nvidia_compiler();
[[nodiscard]] const Compiler& dpcpp_amd_compiler();
[[nodiscard]] const Compiler& nvcc_compiler();
[[nodiscard]] const Compiler& hiprtc_compiler();

/// Throws TargetError.
[[nodiscard]] const Compiler& compiler_for(Language language, const Target& target,
                                           bool with_host_code = false);

/// The folder that holds DPC++'s `bin`, `include` and `lib`.
[[nodiscard]] std::filesystem::path dpcpp_installation(const std::filesystem::path& program);

/// Whether a host compiler is Clang or is built on it. Any other is taken for GCC.
[[nodiscard]] bool is_clang(const std::filesystem::path& program);

/// What a host compiler needs for its shared objects to be private and to be unloaded.
[[nodiscard]] std::vector<std::string> unloading_flags(const std::filesystem::path& program);

/// Fast math for GCC and Clang. Not -ffast-math, which links in code that makes the whole process flush
/// subnormal numbers to zero.
inline constexpr std::string_view host_fast_math = " -fassociative-math -freciprocal-math -fno-signed-zeros";

/// GCC's and Clang's flags for a kind of file, after a space.
[[nodiscard]] std::string_view kind_flags(BuildKind kind);

/// The job's last flag from `-O0` to `-O3`.
[[nodiscard]] std::string optimization_flag(const Job& job);

/// `name` if it has a folder and can be run; otherwise the first program so called on PATH.
[[nodiscard]] std::optional<std::filesystem::path> find_program(const std::filesystem::path& name);

/// `path` with its links resolved, or as it is if that fails.
[[nodiscard]] std::filesystem::path real_path(const std::filesystem::path& path);

/// Says, for a message, that a setting names something that is not there; empty if the setting is.
[[nodiscard]] std::string unusable_setting(std::string_view variable, const std::filesystem::path& value);

}  // namespace tilewright::detail
