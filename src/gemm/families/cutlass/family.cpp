#include <fmt/format.h>

#include "cache/code_cache.hpp"
#include "compile/toolkits.hpp"
#include "gemm/families/cutlass/probe.hpp"
#include "gemm/families/cutlass/shapes.hpp"
#include "gemm/families/tiled.hpp"
#include "support/log.hpp"

namespace tilewright::detail {
namespace {

using cutlass::Loads;

constexpr std::string_view xe_entry_point = R"(TW_XE_KERNEL({0}) void
tilewright_gemm_cutlass(const ParamsOf<Epilogue> params, const tiled::Launch launch,
                        LocalMemory memory) {{
  collective::gemm<Config, Epilogue>(params, launch, memory);
}}

TW_XE_KERNEL({0}) void
tilewright_cutlass_probe(const ParamsOf<collective::BareSums> params, LocalMemory memory) {{
  collective::gemm<Config, collective::BareSums>(params, {{}}, memory);
}}
)";

constexpr std::string_view sm90_entry_point =
    R"(extern "C" __global__ void __launch_bounds__(Config::threads, 1)
tilewright_gemm_cutlass(const __grid_constant__ ParamsOf<Epilogue> params, const tiled::Launch launch) {
  collective::gemm<Config, Epilogue>(params, launch);
}
)";

Loads loads_of(const Target& target) { return target.has("wgmma") ? Loads::runs : Loads::blocks; }

/// Why the headers cannot be used, as a clause.
std::optional<std::string> missing_headers(const KernelRequest& request) {
  const bool intel = loads_of(request.target) == Loads::blocks;
  const std::vector<std::filesystem::path> folders = cutlass_headers(request.language);
  if (folders.empty()) {
    return fmt::format("its headers are missing: `pip install {}`, or set TILEWRIGHT_CUTLASS_DIR",
                       intel ? "sycl-tla" : "nvidia-cutlass");
  }
  if (intel && !is_present(folders.front() / "cute/arch/copy_xe_2d.hpp"))
    return fmt::format("the headers in {} are not those of a recent sycl-tla", folders.front().native());
  return std::nullopt;
}

/// Whether a call can be read depends on its addresses and its M, which plans leave open.
class CheckedLauncher final : public Launcher {
 public:
  /// `usual` is null on a device that failed the probe.
  CheckedLauncher(std::unique_ptr<Launcher> usual, const KernelRequest& request)
      : usual_(std::move(usual)), traits_(request.traits), loads_(loads_of(request.target)) {}

  [[nodiscard]] bool takes(const CallParams& params) const override {
    return usual_ != nullptr && cutlass::can_read(traits_, params, loads_);
  }

  void launch(const CallParams& params, std::byte* workspace, Stream stream) const override {
    usual_->launch(params, workspace, stream);
  }

 private:
  std::unique_ptr<Launcher> usual_;
  KernelTraits traits_;
  Loads loads_;
};

class Cutlass final : public Family {
 public:
  [[nodiscard]] std::string_view name() const override { return "cutlass"; }

  [[nodiscard]] std::optional<std::string> refusal(const KernelRequest& request) const override {
    const KernelTraits& traits = request.traits;
    const Target& target = request.target;
    if (!target.has("wgmma") && !(target.has("xmx_bf16") && target.has("block_2d")))
      return "the target has no XMX units with 2-D block loads, and no wgmma";
    if (target.has("wgmma") && request.language != Language::cuda) return "for NVIDIA it is written in CUDA";
    if (traits.a.dtype != DType::bf16 && traits.a.dtype != DType::f16) return "it takes only bf16 and f16";
    if (traits.a_rows != RowSource::dense || traits.ragged != Ragged::none || traits.reduces())
      return "it has no groups, convolutions or reductions";
    if (traits.batch_invariant) return "it leaves some values of M to another family";
    if (auto reason = cutlass::layout_refusal(traits, loads_of(target))) return reason;
    if (candidates(request).empty()) return "no tile fits the target's work-groups";
    return std::nullopt;
  }

  /// On Hopper our own kernels are as fast, and compile in a thirtieth of the time.
  [[nodiscard]] Standing standing(const Target& target) const override {
    return loads_of(target) == Loads::blocks ? Standing::preferred : Standing::if_asked;
  }

  [[nodiscard]] std::optional<std::string> missing_tools(const KernelRequest& request) const override {
    return missing_headers(request);
  }

  [[nodiscard]] std::string_view stand_in(const Target& target) const override {
    return loads_of(target) == Loads::blocks ? "simt" : "sm80";
  }

  [[nodiscard]] std::vector<Candidate> candidates(const KernelRequest& request) const override {
    return cutlass::legal_shapes(request, loads_of(request.target));
  }

  [[nodiscard]] KernelSource source(const KernelRequest& request, const Config& config) const override {
    const Loads loads = loads_of(request.target);
    Config constants = cutlass::constants_of(request.traits, config, loads);
    constants.insert({{"a_alignment", request.traits.a.alignment},
                      {"b_alignment", request.traits.b.alignment},
                      {"batch_rank", request.traits.batch_rank}});
    // An assertion would need a library that kernels are not linked to.
    KernelSource kernel{.text = {}, .options = {"-DNDEBUG"}};
    if (loads == Loads::runs) {
      kernel.text =
          source_preamble("gemm/cutlass/sm90.hpp", request.traits, constants).append(sm90_entry_point);
    } else {
      kernel.text = source_preamble("gemm/cutlass/xe.hpp", request.traits, constants) +
                    fmt::format(xe_entry_point, constants.at("registers"));
    }
    return kernel;
  }

  [[nodiscard]] std::unique_ptr<Launcher> launcher(const KernelRequest& request, const Config& config,
                                                   const Program& program, Device device) const override {
    const Loads loads = loads_of(request.target);
    const Config constants = cutlass::constants_of(request.traits, config, loads);
    if (loads == Loads::blocks) {
      if (const auto failure = cutlass::probe_failure(request.traits, constants, program, device)) {
        log_warning(
            "{} uses the slower simt family. sycl-tla needs a driver with IGC 2.27.10 or later, and {}",
            device.name(), *failure);
        return std::make_unique<CheckedLauncher>(nullptr, request);
      }
    }
    return std::make_unique<CheckedLauncher>(
        tiled_launcher({name(), cutlass::grid_of(request, config, loads), config.at("threads"),
                        constants.at("local_bytes")},
                       request.traits, program, device),
        request);
  }
};

}  // namespace

const Family& cutlass_family() {
  static const Cutlass family;
  return family;
}

}  // namespace tilewright::detail
