#include "gemm/families/tiled.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "gemm/families/stream_k.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

std::string kernel_name(std::string_view family) { return fmt::format("tilewright_gemm_{}", family); }

class TiledLauncher final : public Launcher {
 public:
  TiledLauncher(Kernel kernel, const TiledKernel& tiled, const KernelTraits& traits)
      : kernel_(std::move(kernel)),
        grid_(tiled.grid),
        params_bytes_(params_bytes(traits)),
        threads_(static_cast<std::uint32_t>(tiled.threads)),
        local_bytes_(static_cast<std::uint32_t>(tiled.dynamic_local_bytes)),
        reduces_(traits.reduces()) {}

  [[nodiscard]] std::size_t workspace_bytes(const CallParams& params) const override {
    // A large reduction runs in slices, each with a split of its own.
    return reduces_ ? grid_.most_scratch_bytes() : grid_.scratch_bytes(grid_.launch_for(params.sizes));
  }

  void launch(const CallParams& params, std::byte* workspace, Stream stream) const override {
    // Some runtimes count a launch's work-items in an int.
    constexpr kernels::u64 most_work_groups = 1 << 22;
    kernels::tiled::Launch launch = grid_.launch_for(params.sizes);
    launch.scratch = aligned_scratch(workspace);
    for (; launch.first < launch.count; launch.first += most_work_groups) {
      const auto count = static_cast<std::uint32_t>(std::min(launch.count - launch.first, most_work_groups));
      const std::array<KernelArgument, 2> arguments{{{&params, params_bytes_}, {&launch, sizeof(launch)}}};
      kernel_.launch({.grid = {.x = count},
                      .block = {.x = threads_},
                      .local_bytes = local_bytes_,
                      .stream = stream,
                      .dependent_launch = grid_.starts_early()},
                     arguments);
    }
  }

 private:
  Kernel kernel_;
  TileGrid grid_;
  std::size_t params_bytes_;
  std::uint32_t threads_;
  std::uint32_t local_bytes_;
  bool reduces_;
};

}  // namespace

TileGrid::TileGrid(const KernelRequest& request, const Config& config, const WorkGroupCost& cost)
    : size_(request.traits),
      cost_(cost),
      tile_m_(config.at("tile_m")),
      tile_n_(config.at("tile_n")),
      units_(request.target.compute_units()),
      stream_k_(config.contains("stream_k") && config.at("stream_k") != 0),
      starts_early_(request.language == Language::cuda && request.target.has("dependent_launch")),
      stages_(static_cast<std::uint32_t>(ceil_div(request.traits.k, config.at("tile_k")))),
      workers_(static_cast<std::uint32_t>(units_ * cost.resident)),
      sums_bytes_(static_cast<std::size_t>(tile_m_ * tile_n_ * request.traits.weights() *
                                           size_of(request.traits.accumulator))),
      tolls_{} {
  if (!stream_k_) return;
  constexpr double bytes_per_cycle = 40;
  const double stage = std::max(cost.latency, cost.busy * cost.resident) / stages_;
  const auto toll = [&](double latency) {
    return static_cast<std::uint32_t>(
        std::ceil(((static_cast<double>(sums_bytes_) / bytes_per_cycle) + latency) / stage));
  };
  tolls_ = {.write = toll(3200), .read = toll(800), .shortest = 1};
}

kernels::schedule::Split TileGrid::split_of(std::int64_t tiles) const {
  if (!stream_k_) return {};
  return kernels::schedule::even_out(static_cast<std::uint32_t>(tiles % workers_), workers_, stages_, tolls_);
}

kernels::tiled::Launch TileGrid::launch_for(const kernels::Sizes& sizes) const {
  // One more row of tiles makes sure that some work-group is left to clear the rows past the last group.
  const std::int64_t down = size_.grouped ? most_group_tiles(sizes.m, sizes.batches, tile_m_) + 1
                                          : ceil_div(sizes.m, tile_m_) * sizes.batches;
  const std::int64_t tiles = down * ceil_div(sizes.n, tile_n_);
  const kernels::schedule::Split split =
      size_.grouped && stream_k_ ? largest_split(workers_) : split_of(sizes.k > 0 ? tiles : 0);
  return {.first = 0,
          .count = static_cast<kernels::u64>(tiles) + split.pieces() - split.tiles,
          .tiles = static_cast<kernels::u64>(tiles),
          .workers = workers_,
          .split = split,
          .tolls = tolls_,
          .scratch = nullptr};
}

std::size_t TileGrid::scratch_bytes(const kernels::tiled::Launch& launch) const {
  return split_bytes(launch.split, 1, sums_bytes_);
}

std::size_t TileGrid::most_scratch_bytes() const {
  return stream_k_ ? split_bytes(largest_split(workers_), 1, sums_bytes_) : 0;
}

double TileGrid::operator()(Extent extent) const {
  constexpr double cycles_per_microsecond = 1700;
  constexpr double launching = 4500;
  constexpr double memory_bytes_per_unit = 12;
  // Resident work-groups fill each other's idle cycles, though never all of them.
  const auto wave = [&](std::int64_t work_groups) {
    const auto count = static_cast<double>(ceil_div(work_groups, units_));
    const double idle = std::max(cost_.latency - cost_.busy, 0.0);
    return work_groups == 0 ? 0 : std::max(cost_.latency, (count * cost_.busy) + (idle / count));
  };
  const std::int64_t tiles = size_.row_tiles(extent.m, tile_m_) * extent.batches * ceil_div(size_.n, tile_n_);
  const std::int64_t full_waves = tiles / workers_;
  const kernels::schedule::Split split = split_of(tiles);
  const double last_wave = split.tiles == 0
                               ? wave(tiles % workers_)
                               : wave(std::min(split.pieces(), workers_)) * split.stages / stages_;
  // Where it cuts nothing, stream-K only has more code.
  const double computing =
      ((static_cast<double>(full_waves) * wave(workers_)) + last_wave) * (stream_k_ ? 1.03 : 1);
  const double moving = size_.bytes(extent) / (memory_bytes_per_unit * units_);
  return (launching + std::max(computing, moving) + (std::min(computing, moving) / 4)) /
         cycles_per_microsecond;
}

void add_tiled_candidates(const KernelRequest& request, Config config, const WorkGroupCost& cost,
                          std::vector<Candidate>& candidates) {
  // The slices of a tile meet through PTX.
  const bool can_cut =
      request.language == Language::cuda && request.traits.allows_stream_k() && cost.has_room_to_cut;
  for (int stream_k = 0; stream_k <= (can_cut ? 1 : 0); ++stream_k) {
    config["stream_k"] = stream_k;
    const TileGrid grid{request, config, cost};
    if (grid.most_scratch_bytes() > most_split_bytes(request.traits.reduces())) continue;
    CostModel model = grid;
    // Where bits must not change with M, neither may the configuration.
    if (request.traits.batch_invariant)
      model = [middling = model({512, 1})](Extent /*extent*/) { return middling; };
    candidates.push_back({config, std::move(model)});
  }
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
                  fmt::format("{}\n{}(const ParamsOf<Epilogue> params, const tiled::Launch launch) {{\n"
                              "  {}::gemm<Config, Epilogue>(params, launch);\n}}\n",
                              declaration, kernel_name(family), family)};
}

std::unique_ptr<Launcher> tiled_launcher(const TiledKernel& kernel, const KernelTraits& traits,
                                         const Program& program, Device device) {
  return std::make_unique<TiledLauncher>(program.kernel(kernel_name(kernel.family), device), kernel, traits);
}

}  // namespace tilewright::detail
