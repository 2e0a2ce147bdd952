// Products on a processor: the host's, or the SYCL CPU device. The kernel is
// <tilewright/gemm/cpu/kernel.hpp>.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "gemm/families/cpu/scheduler.hpp"
#include "gemm/families/family.hpp"
#include "runtime/cpu/threads.hpp"
#include "support/settings.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

constexpr std::string_view host_entry = "TW_HOST_KERNEL(gemm, cpu::gemm<Config, Epilogue>)\n";
constexpr std::string_view sycl_entry =
    "TW_SYCL_KERNEL void gemm(ParamsOf<Epilogue> params, cpu::Schedule schedule, char* workspace) {\n"
    "  cpu::gemm<Config, Epilogue>(params, schedule, workspace);\n"
    "}\n";

/// More groups than threads let a free thread take over from a slow one.
constexpr std::int64_t groups_per_thread = 8;

int widest_vector_bytes(const Target& target) {
  if (target.has("avx512")) return 64;
  return target.has("avx2") ? 32 : 16;
}

/// Six rows of sums this many vectors wide take three quarters of the registers.
int panel_vectors(const Target& target) { return target.has("avx512") || target.has("neon") ? 4 : 2; }

/// How many elements along K one lane multiplies at once.
std::vector<int> word_sizes(const KernelRequest& request) {
  const auto both_are = [&](DType type) {
    return request.traits.a.dtype == type && request.traits.b.dtype == type;
  };
  if (request.language == Language::sycl)
    return {1};  // The CPU device's SPIR-V cannot name these instructions.
  if (both_are(DType::bf16) && request.target.has("avx512_bf16")) return {2, 1};
  if (both_are(DType::i8) && request.target.has("avx512_vnni")) return {4, 1};
  if (both_are(DType::i8) && request.target.has("avx2")) return {2, 1};
  return {1};
}

/// The kernel assumes none, and they would make its source depend on N.
KernelTraits without_alignments(KernelTraits traits) {
  for (ArrayAccess& input : traits.epilogue.inputs) input.alignment = 1;
  for (ArrayAccess& output : traits.outputs) output.alignment = 1;
  return traits;
}

/// Whether it takes more than an instruction or two. AVX2 comes with one for f16, which serves e5m2 too.
bool is_slow_to_widen(DType type, const KernelRequest& request) {
  const bool converts_f16 = request.language == Language::cpp && request.target.has("avx2");
  return type == DType::e4m3 || ((type == DType::f16 || type == DType::e5m2) && !converts_f16);
}

/// A patch holds widened elements. Its buffers stay small if a block of 16 channels has few words, and if
/// windows are not mostly gaps.
bool uses_patches(const KernelTraits& traits, const Config& config) {
  const Filter& filter = traits.filter;
  return traits.a_rows == RowSource::im2col && config.at("word_elements") == 1 && filter.taps <= 256 &&
         std::min(16 * filter.taps, traits.k) <= 1024 &&
         std::max(filter.stride_across, filter.reach + 1) <= 4 * filter.taps_across;
}

/// Dot products end in a sum across lanes, which only a long K repays.
bool has_one_column(const KernelTraits& traits, const Config& config) {
  return traits.n == 1 && traits.k >= 64 && traits.a_rows == RowSource::dense &&
         traits.a.major != Major::strided && !traits.batch_invariant && config.at("word_elements") == 1;
}

/// The spans of a reduction are counted within each matrix.
bool joins_images(const KernelTraits& traits) {
  return traits.a_rows == RowSource::im2col && !traits.reduces();
}

CpuScheduler scheduler_for(const KernelRequest& request, const Config& config) {
  const KernelTraits& traits = request.traits;
  const int word_bytes = size_of(traits.accumulator);
  const int word_elements = config.at("word_elements");
  const int lanes = config.at("vector_bytes") / word_bytes;
  const bool amx = config.at("amx") != 0;
  const int step_rows = amx ? kernels::cpu::amx_block : kernels::cpu::panel_rows;
  const int step_columns = amx ? kernels::cpu::amx_block : lanes * config.at("panel_vectors");
  const Filter& filter = traits.filter;
  const bool patches = uses_patches(traits, config);
  return CpuScheduler{
      {.word_bytes = word_bytes,
       .word_elements = word_elements,
       .lanes = lanes,
       .panel_vectors = config.at("panel_vectors"),
       .amx = amx,
       .weights = traits.weights(),
       .a_needs_widening = size_of(traits.a.dtype) * word_elements < word_bytes,
       .b_is_slow_to_widen = is_slow_to_widen(traits.b.dtype, request),
       .can_prefetch = request.language == Language::cpp,
       .a_major = traits.a_rows == RowSource::im2col ? Major::k : traits.a.major,
       .b_major = traits.b.major,
       .l1_bytes = request.target.row().l1_bytes,
       .l2_bytes = request.target.row().l2_bytes,
       .a_rows = traits.a_rows,
       .ragged = traits.ragged,
       .batch_invariant = traits.batch_invariant,
       .tile_row_unit = traits.reduces(Varies::by_column) ? kernels::cpu::span_rows : step_rows,
       .tile_column_unit = traits.reduces(Varies::by_row) ? kernels::cpu::span_columns : step_columns,
       .sums_are_exact = !is_float(traits.accumulator),
       .one_column = has_one_column(traits, config),
       .joins_images = joins_images(traits),
       .patch_taps = patches ? filter.taps : 0,
       .patch_words = patches ? filter.taps / filter.taps_across *
                                    kernels::cpu::patch_columns(filter.stride_across, filter.reach + 1, 1)
                              : 0}};
}

class HostLauncher final : public Launcher {
 public:
  HostLauncher(const KernelRequest& request, const Config& config, Kernel kernel)
      : scheduler_(scheduler_for(request, config)),
        params_bytes_(params_bytes(request.traits)),
        kernel_(std::move(kernel)) {}

  void launch(const CallParams& params, std::byte* /*workspace*/, Stream stream) const override {
    const int useful = scheduler_.useful_threads(params.sizes);
    std::optional<CpuTeam> fixed;
    if (useful > 1) fixed.emplace();
    const int team = useful > 1 ? cpu_thread_count() : 1;
    const CpuLaunch plan = scheduler_.schedule(params.sizes, params.arrays[0], std::min(useful, team));
    // Each thread that gets a group has buffers, so spare groups are only for a team that is all at work.
    const std::int64_t groups =
        team > 1 && plan.threads == team ? std::min(plan.tiles, team * groups_per_thread) : plan.threads;
    const std::array<KernelArgument, 2> arguments{
        {{&params, params_bytes_}, {&plan.schedule, sizeof(plan.schedule)}}};
    kernel_.launch({.grid = {static_cast<std::uint32_t>(groups)},
                    .local_bytes = static_cast<std::uint32_t>(plan.schedule.buffer_bytes),
                    .stream = stream},
                   arguments);
  }

 private:
  CpuScheduler scheduler_;
  std::size_t params_bytes_;
  Kernel kernel_;
};

std::size_t buffer_bytes(int compute_units) {
  return static_cast<std::size_t>(CpuScheduler::most_buffer_bytes(compute_units) + cache_line_bytes);
}

class SyclLauncher final : public Launcher {
 public:
  SyclLauncher(const KernelRequest& request, const Config& config, Kernel kernel)
      : scheduler_(scheduler_for(request, config)),
        params_bytes_(params_bytes(request.traits)),
        compute_units_(request.target.compute_units()),
        kernel_(std::move(kernel)) {}

  [[nodiscard]] std::size_t workspace_bytes(const CallParams& /*params*/) const override {
    return buffer_bytes(compute_units_);
  }

  void launch(const CallParams& params, std::byte* workspace, Stream stream) const override {
    int threads = std::min(scheduler_.useful_threads(params.sizes), compute_units_);
    if (const int chosen = current_settings().cpu.threads; chosen > 0) threads = std::min(threads, chosen);
    const CpuLaunch plan = scheduler_.schedule(params.sizes, params.arrays[0], threads);
    // The caller's workspace may start anywhere.
    workspace += -reinterpret_cast<std::uintptr_t>(workspace) % cache_line_bytes;
    const std::array<KernelArgument, 3> arguments{
        {{&params, params_bytes_},
         {&plan.schedule, sizeof(plan.schedule)},
         {static_cast<const void*>(&workspace), sizeof(workspace)}}};
    kernel_.launch({.grid = {static_cast<std::uint32_t>(plan.threads)}, .stream = stream}, arguments);
  }

 private:
  CpuScheduler scheduler_;
  std::size_t params_bytes_;
  int compute_units_;
  Kernel kernel_;
};

class CpuFamily final : public Family {
 public:
  [[nodiscard]] std::string_view name() const override { return "cpu"; }

  [[nodiscard]] std::optional<std::string> refusal(const KernelRequest& request) const override {
    if (!request.target.has("cpu")) return "the target is not a processor";
    const bool is_host = request.target.row().format == BinaryFormat::shared_object;
    if (const Language language = is_host ? Language::cpp : Language::sycl; request.language != language)
      return fmt::format("its kernel for this target is written in {}", to_string(language));
    return std::nullopt;
  }

  [[nodiscard]] Standing standing(const Target& /*target*/) const override { return Standing::preferred; }

  /// Nothing here depends on a size, so one kernel serves them all. Narrower vectors are for processors that
  /// slow down on wide ones; words of one element are for bf16 whose subnormal numbers must not count as
  /// zero.
  [[nodiscard]] std::vector<Candidate> candidates(const KernelRequest& request) const override {
    const KernelTraits& traits = request.traits;
    constexpr int amx_gain = 8;
    std::vector<Candidate> all;
    const auto add = [&](int bytes, int vectors, int elements, bool amx) {
      const int each_step = bytes / size_of(traits.accumulator) * elements * (amx ? amx_gain : 1);
      all.push_back({.config = {{"vector_bytes", bytes},
                                {"panel_vectors", vectors},
                                {"word_elements", elements},
                                {"amx", static_cast<int>(amx)}},
                     .microseconds = [each_step](Extent /*extent*/) { return 1.0 / each_step; }});
    };
    const std::vector<int> sizes = word_sizes(request);
    if (sizes.front() > 1 && request.target.has("amx")) add(64, 1, sizes.front(), true);
    for (int bytes = widest_vector_bytes(request.target); bytes >= 16; bytes /= 2) {
      for (const int elements : sizes) add(bytes, panel_vectors(request.target), elements, false);
    }
    return all;
  }

  [[nodiscard]] KernelSource source(const KernelRequest& request, const Config& config) const override {
    const KernelTraits& traits = request.traits;
    Config constants = config;
    constants["patches"] = static_cast<int>(uses_patches(traits, config));
    constants["one_column"] = static_cast<int>(has_one_column(traits, config));
    constants["joins_images"] = static_cast<int>(joins_images(traits));
    std::string text = source_preamble("gemm/cpu/kernel.hpp", without_alignments(traits), constants);
    if (request.language == Language::sycl) return {.text = text.append(sycl_entry)};
    // The loops that matter are vectors already; vectorising the rest only lengthens the compile.
    return {.text = text.append(host_entry), .options = {"-fno-tree-vectorize"}};
  }

  /// The host's buffers are the launch's local memory.
  [[nodiscard]] std::size_t workspace_bytes(const KernelRequest& request, const Config& /*config*/,
                                            const LargestCall& /*call*/) const override {
    return request.language == Language::sycl ? buffer_bytes(request.target.compute_units()) : 0;
  }

  [[nodiscard]] PartialSpan partial_span(const KernelRequest& /*request*/,
                                         const Config& /*config*/) const override {
    return {.rows = kernels::cpu::span_rows, .columns = kernels::cpu::span_columns};
  }

  [[nodiscard]] std::unique_ptr<Launcher> launcher(const KernelRequest& request, const Config& config,
                                                   const Program& program, Device device) const override {
    Kernel kernel = program.kernel("gemm", device);
    if (request.language == Language::sycl)
      return std::make_unique<SyclLauncher>(request, config, std::move(kernel));
    return std::make_unique<HostLauncher>(request, config, std::move(kernel));
  }
};

}  // namespace

const Family& cpu_family() {
  static const CpuFamily family;
  return family;
}

}  // namespace tilewright::detail
