#include <fmt/format.h>

#include "cache/code_cache.hpp"
#include "compile/toolkits.hpp"
#include "gemm/families/cutlass/probe.hpp"
#include "gemm/families/cutlass/shapes.hpp"
#include "gemm/families/tiled.hpp"
#include "gemm/plan/planner.hpp"
#include "support/log.hpp"
#include "support/once.hpp"

namespace tilewright::detail {
namespace {

using cutlass::Loads;

constexpr std::string_view xe_entry_point = R"(TW_XE_KERNEL({0}) void
tilewright_gemm_cutlass(const ParamsOf<Epilogue> params, u64 first_tile,
                        LocalMemory memory) {{
  collective::gemm<Config, Epilogue>(params, first_tile, memory);
}}

TW_XE_KERNEL({0}) void
tilewright_cutlass_probe(const ParamsOf<collective::BareSums> params, LocalMemory memory) {{
  collective::gemm<Config, collective::BareSums>(params, 0, memory);
}}
)";

constexpr std::string_view sm90_entry_point =
    R"(extern "C" __global__ void __launch_bounds__(Config::threads, 1)
tilewright_gemm_cutlass(const __grid_constant__ ParamsOf<Epilogue> params, u64 first_tile) {
  collective::gemm<Config, Epilogue>(params, first_tile);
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

/// The kernel that would have been chosen without this family.
std::unique_ptr<Launcher> other_launcher(const KernelRequest& request, Device device) {
  const KernelPlan choice =
      choose(request, {.family = loads_of(request.target) == Loads::blocks ? "simt" : "sm80"});
  log_info("{} stands in for cutlass: {}", choice.family->name(), describe(request.traits));
  return choice.family->launcher(request, choice.config, choice.compile(), device);
}

/// Whether a call can be read depends on its addresses and its M, which plans leave open. One that cannot
/// goes to another family, whose kernel is compiled when first needed.
class CheckedLauncher final : public Launcher {
 public:
  CheckedLauncher(std::unique_ptr<Launcher> usual, KernelRequest request, Device device)
      : usual_(std::move(usual)),
        request_(std::move(request)),
        loads_(loads_of(request_.target)),
        device_(device) {}

  void launch(const CallParams& params, std::byte* workspace, Stream stream) const override {
    const bool readable = cutlass::can_read(request_.traits, params, loads_);
    const auto& chosen = readable ? usual_ : other_.get([&] { return other_launcher(request_, device_); });
    chosen->launch(params, workspace, stream);
  }

 private:
  std::unique_ptr<Launcher> usual_;
  KernelRequest request_;
  Loads loads_;
  Device device_;
  mutable Once<std::unique_ptr<Launcher>> other_;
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
    const std::vector<Candidate> legal = ranked_candidates(request, *this, {});
    if (legal.empty()) return "no tile fits the target's work-groups";
    // A machine that was given a bundle of kernels needs no headers.
    std::optional<std::string> missing = missing_headers(request);
    if (missing && is_cached(request, legal.front().config)) return std::nullopt;
    return missing;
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
        return other_launcher(request, device);
      }
    }
    return std::make_unique<CheckedLauncher>(
        tiled_launcher(name(), request, config, program, device, constants.at("local_bytes")), request,
        device);
  }

 private:
  [[nodiscard]] bool is_cached(const KernelRequest& request, const Config& config) const {
    KernelSource kernel = source(request, config);
    return is_on_disk({.source = std::move(kernel.text),
                       .language = request.language,
                       .target = request.target,
                       .options = std::move(kernel.options)});
  }
};

}  // namespace

const Family& cutlass_family() {
  static const Cutlass family;
  return family;
}

}  // namespace tilewright::detail
