#include "gemm/families/cutlass/shapes.hpp"

#include <algorithm>
#include <array>

#include "gemm/families/tiled.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail::cutlass {
namespace {

struct XeShape {
  int tile_m;
  int tile_n;
  int sub_groups_m;
  int sub_groups_n;
};

/// Only shapes that sycl-tla's own library of kernels has, and few: each takes long to compile.
constexpr std::array<XeShape, 6> xe_shapes{{
    {256, 256, 8, 4},
    {256, 128, 8, 4},
    {128, 256, 4, 8},
    {128, 128, 4, 4},
    {64, 128, 2, 4},
    {16, 64, 2, 4},
}};

constexpr std::array<std::pair<int, int>, 5> sm90_tiles{
    {{128, 256}, {128, 128}, {128, 64}, {64, 128}, {64, 64}}};

constexpr int sub_group_size = 16;
constexpr int warpgroup_size = 128;
constexpr int most_sums = 128;

std::vector<Config> all_shapes(Loads loads) {
  std::vector<Config> all;
  if (loads == Loads::blocks) {
    for (const XeShape& shape : xe_shapes) {
      all.push_back({{"tile_m", shape.tile_m},
                     {"tile_n", shape.tile_n},
                     {"tile_k", 32},
                     {"sub_groups_m", shape.sub_groups_m},
                     {"sub_groups_n", shape.sub_groups_n},
                     {"threads", shape.sub_groups_m * shape.sub_groups_n * sub_group_size}});
    }
  } else {
    for (const auto& [tile_m, tile_n] : sm90_tiles) {
      all.push_back({{"tile_m", tile_m},
                     {"tile_n", tile_n},
                     {"tile_k", 64},
                     {"stages", 4},
                     {"threads", (1 + (tile_m / 64)) * warpgroup_size}});
    }
  }
  return all;
}

int sums_per_thread(const KernelTraits& traits, const Config& config, Loads loads) {
  const int multipliers = config.at("threads") - (loads == Loads::runs ? warpgroup_size : 0);
  return config.at("tile_m") * config.at("tile_n") * traits.weights() / multipliers;
}

/// From the makers' peak rates; nothing here was measured.
WorkGroupCost work_group_cost(const KernelTraits& traits, const Config& config, Loads loads) {
  constexpr double products_per_cycle = 2048;
  constexpr double bytes_per_cycle = 32;
  constexpr double shortest_lap = 150;
  const double rows = config.at("tile_m");
  const double columns = config.at("tile_n");
  const int depth = config.at("tile_k");
  const double lap = depth * std::max(rows * columns / products_per_cycle,
                                      (rows + columns) * element_bytes / bytes_per_cycle);
  const auto laps = static_cast<double>(ceil_div(traits.k, depth) * traits.weights());
  const double finishing = rows * columns * (traits.epilogue.cost + 16.0) / 128;
  return {.busy = (laps * lap) + finishing,
          .latency = (laps * std::max(lap, shortest_lap)) + (2 * finishing) + 2000,
          .resident = loads == Loads::blocks ? 512 / config.at("threads") : 1};
}

}  // namespace

TileGrid grid_of(const KernelRequest& request, const Config& config, Loads loads) {
  return {request, config, work_group_cost(request.traits, config, loads)};
}

std::vector<Candidate> legal_shapes(const KernelRequest& request, Loads loads) {
  std::vector<Candidate> legal;
  for (const Config& config : all_shapes(loads)) {
    if (sums_per_thread(request.traits, config, loads) > most_sums ||
        config.at("threads") > request.target.max_work_group_size() ||
        constants_of(request.traits, config, loads).at("local_bytes") > request.target.local_memory_bytes()) {
      continue;
    }
    // Each kernel takes half a minute to compile, so a class gets one: the best for its largest M.
    const double time = grid_of(request, config, loads)({request.traits.m, request.traits.batches});
    legal.push_back({config, [time](Extent /*extent*/) { return time; }});
  }
  return legal;
}

Config constants_of(const KernelTraits& traits, Config config, Loads loads) {
  const int tile_m = config.at("tile_m");
  const int tile_n = config.at("tile_n");
  // Intel's work-group memory is taken from the cache that the loop prefetches into. NVIDIA's band lies over
  // the stages, and its threads write down columns, which would meet in the same banks.
  const int rows = loads == Loads::blocks ? std::min(tile_m, 32) : tile_m;
  const int padding = loads == Loads::blocks ? 0 : 8;
  int bytes = traits.weights() * rows * (tile_n + padding) * static_cast<int>(sizeof(float));
  if (loads == Loads::blocks) {
    config["registers"] = sums_per_thread(traits, config, loads) > 32 ? 256 : 128;
  } else {
    constexpr int barrier_bytes = 128;
    const int stage_bytes = (tile_m + tile_n) * config.at("tile_k") * element_bytes;
    bytes = std::max(bytes, config.at("stages") * stage_bytes) + barrier_bytes;
  }
  config.insert({{"band_rows", rows}, {"band_padding", padding}, {"local_bytes", bytes}});
  return config;
}

}  // namespace tilewright::detail::cutlass
