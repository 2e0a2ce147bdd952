#include "gemm/families/tiled.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

std::string kernel_name(std::string_view family) { return fmt::format("tilewright_gemm_{}", family); }

class TiledLauncher final : public Launcher {
 public:
  TiledLauncher(Kernel kernel, const KernelTraits& traits, const Config& config, int local_bytes)
      : kernel_(std::move(kernel)),
        params_bytes_(params_bytes(traits)),
        tile_m_(config.at("tile_m")),
        tile_n_(config.at("tile_n")),
        threads_(static_cast<std::uint32_t>(config.at("threads"))),
        local_bytes_(static_cast<std::uint32_t>(local_bytes)),
        grouped_(traits.ragged == Ragged::m) {}

  void launch(const CallParams& params, std::byte* /*workspace*/, Stream stream) const override {
    // Some runtimes count a launch's work-items in an int.
    constexpr std::int64_t most_groups = 1 << 22;
    const kernels::Sizes& sizes = params.sizes;
    const std::int64_t down = grouped_ ? most_group_tiles(sizes.m, sizes.batches, tile_m_)
                                       : ceil_div(sizes.m, tile_m_) * sizes.batches;
    const std::int64_t tiles = down * ceil_div(sizes.n, tile_n_);
    for (std::int64_t first = 0; first < tiles; first += most_groups) {
      const auto groups = static_cast<std::uint32_t>(std::min(tiles - first, most_groups));
      const std::array<KernelArgument, 2> arguments{
          {{.value = &params, .bytes = params_bytes_}, {.value = &first, .bytes = sizeof(first)}}};
      kernel_.launch(
          {.grid = {.x = groups}, .block = {.x = threads_}, .local_bytes = local_bytes_, .stream = stream},
          arguments);
    }
  }

 private:
  Kernel kernel_;
  std::size_t params_bytes_;
  int tile_m_;
  int tile_n_;
  std::uint32_t threads_;
  std::uint32_t local_bytes_;
  bool grouped_;
};

}  // namespace

double tiled_microseconds(const KernelRequest& request, const Config& config, const GroupCost& cost) {
  constexpr double cycles_per_microsecond = 1700;
  const KernelTraits& traits = request.traits;
  // Where bits must not change with M, neither may the configuration.
  constexpr std::int64_t middling_rows = 512;
  const int tile_m = config.at("tile_m");
  const std::int64_t down =
      traits.batch_invariant ? ceil_div(middling_rows, tile_m) : traits.row_tiles(tile_m) * traits.batches;
  const std::int64_t tiles = down * ceil_div(traits.n, config.at("tile_n"));
  const std::int64_t per_unit = ceil_div(tiles, request.target.compute_units());
  // Resident groups fill each other's idle cycles, though never all of them.
  const auto wave = [&](std::int64_t groups) {
    const auto count = static_cast<double>(groups);
    const double idle = std::max(cost.latency - cost.busy, 0.0);
    return groups == 0 ? 0 : std::max(cost.latency, (count * cost.busy) + (idle / count));
  };
  const std::int64_t full_waves = per_unit / cost.resident;
  return ((static_cast<double>(full_waves) * wave(cost.resident)) + wave(per_unit % cost.resident)) /
         cycles_per_microsecond;
}

KernelSource tiled_source(std::string_view family, const KernelRequest& request, Config constants,
                          int resident) {
  constants["a_alignment"] = request.traits.a.alignment;
  constants["b_alignment"] = request.traits.b.alignment;
  constants["batch_rank"] = request.traits.batch_rank;
  const std::string declaration =
      request.language == Language::sycl
          ? fmt::format("TW_SYCL_BOUNDED_KERNEL({}, {}) void", constants.at("threads"), resident)
          : fmt::format(R"(extern "C" __global__ void __launch_bounds__(Config::threads, {}))", resident);
  return {.text = source_preamble(fmt::format("gemm/{}/kernel.hpp", family), request.traits, constants) +
                  fmt::format("{}\n{}(const ParamsOf<Epilogue> params, u64 first_tile) {{\n"
                              "  {}::gemm<Config, Epilogue>(params, first_tile);\n}}\n",
                              declaration, kernel_name(family), family)};
}

std::unique_ptr<Launcher> tiled_launcher(std::string_view family, const KernelRequest& request,
                                         const Config& config, const Program& program, Device device,
                                         int dynamic_local_bytes) {
  return std::make_unique<TiledLauncher>(program.kernel(kernel_name(family), device), request.traits, config,
                                         dynamic_local_bytes);
}

}  // namespace tilewright::detail
