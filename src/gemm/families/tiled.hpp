// What the families with one work-group for each piece of a tile share. Their configurations have `tile_m`,
// `tile_n`, `tile_k` and `threads`, and maybe `stream_k`.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <tilewright/gemm/tiled/launch.hpp>

#include "gemm/families/family.hpp"

namespace tilewright::detail {

/// What a work-group does to a compute unit over a whole tile, in clock cycles.
struct WorkGroupCost {
  double busy;                  ///< Of the unit's scarcest resource, which resident work-groups share.
  double latency;               ///< From start to end, with the unit to itself.
  int resident;                 ///< Work-groups that fit on a unit at once.
  bool has_room_to_cut = true;  ///< Whether it has the few registers that stream-K takes.
};

/// How a configuration covers the calls of a request, and what that costs.
class TileGrid {
 public:
  TileGrid(const KernelRequest& request, const Config& config, const WorkGroupCost& cost);

  [[nodiscard]] kernels::tiled::Launch launch_for(const kernels::Sizes& sizes) const;
  [[nodiscard]] std::size_t scratch_bytes(const kernels::tiled::Launch& launch) const;
  [[nodiscard]] std::size_t most_scratch_bytes() const;
  /// Whether the kernel waits for its predecessor itself.
  [[nodiscard]] bool starts_early() const { return starts_early_; }

  /// As a CostModel.
  double operator()(Extent extent) const;

 private:
  [[nodiscard]] kernels::schedule::Split split_of(std::int64_t tiles) const;

  ProductSize size_;
  WorkGroupCost cost_;
  int tile_m_;
  int tile_n_;
  int units_;
  bool stream_k_;
  bool starts_early_;
  std::uint32_t stages_;
  std::uint32_t workers_;
  std::size_t sums_bytes_;
  kernels::schedule::Tolls tolls_;
};

/// Adds the configuration to `candidates`: as it is, and with stream-K where the request allows that.
void add_tiled_candidates(const KernelRequest& request, Config config, const WorkGroupCost& cost,
                          std::vector<Candidate>& candidates);

/// A source whose entry point calls `family::gemm`. `constants` are the configuration and all that follows
/// from it. The compiler is asked to leave registers for `resident` work-groups on a compute unit.
[[nodiscard]] KernelSource tiled_source(std::string_view family, const KernelRequest& request,
                                        Config constants, int resident);

struct TiledKernel {
  std::string_view family;
  TileGrid grid;
  int threads;
  int dynamic_local_bytes;
};

[[nodiscard]] std::unique_ptr<Launcher> tiled_launcher(const TiledKernel& kernel, const KernelTraits& traits,
                                                       const Program& program, Device device);

}  // namespace tilewright::detail
