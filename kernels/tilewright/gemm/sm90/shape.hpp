// The geometry of an sm90 kernel, and its launch. Compiled into both the library and the kernels.
#pragma once

#include <tilewright/gemm/operand/stage.hpp>
#include <tilewright/gemm/schedule/stream_k.hpp>

/// The parameters of a configuration, with their defaults. docs/architecture.md says what each means.
#define TW_SM90_PARAMETERS(X) \
  X(tile_m, 0)                \
  X(tile_n, 0)                \
  X(consumers, 1)             \
  X(pingpong, 0)              \
  X(transposed, 0)            \
  X(elastic, 0)               \
  X(cluster_m, 1)             \
  X(cluster_n, 1)             \
  X(split_k, 1)               \
  X(stream_k, 0)              \
  X(deferred, 0)              \
  X(stages, 0)

/// What else a kernel's shape depends on. The product decides these.
#define TW_SM90_FACTS(X)                                                                        \
  X(weights, 1)                                                                                 \
  X(promotes, 0)      /* Each stage is summed apart, and then added in f32. */                  \
  X(stages_output, 0) /* Some output passes through shared memory. */                           \
  X(column_major, 0)  /* Those outputs are contiguous along M, as an NCHW convolution's is. */  \
  X(convolves, 0)                                                                               \
  X(group_slots, 0) /* A power of two, at least a warp, that the groups do not exceed; or 0. */ \
  X(spare_bytes, 0) /* What an elastic ring has beyond `stages` stages of the full width. */

namespace tilewright::kernels::sm90 {

using operand::line_bytes;

inline constexpr int mma_rows = 64;
inline constexpr int warp_rows = 16;
inline constexpr int warp_threads = 32;
inline constexpr int warpgroup_warps = 4;
inline constexpr int warpgroup_threads = warpgroup_warps * warp_threads;
inline constexpr int most_stages = 16;
/// An elastic kernel has an instruction for each multiple of this many columns, from half its width on.
inline constexpr int elastic_step = 16;

#define TW_FIELD(name, usual) int name = usual;
struct Parameters {
  TW_SM90_PARAMETERS(TW_FIELD)
};
struct Facts {
  TW_SM90_FACTS(TW_FIELD)
};
#undef TW_FIELD

/// "Rows" and "columns" are wgmma's: M and N, or N and M in a transposed kernel. An instruction has 64 rows
/// but any multiple of 8 columns, so a transposed kernel need not pad the tokens.
struct Shape : Parameters, Facts {
  bool grouped = group_slots > 0;
  int tile_rows = transposed ? tile_n : tile_m;
  int tile_columns = transposed ? tile_m : tile_n;
  int cluster_rows = transposed ? cluster_n : cluster_m;
  int cluster_columns = transposed ? cluster_m : cluster_n;
  int multicast = cluster_m * cluster_n;
  int cluster_size = multicast * split_k;
  operand::StageLayout stage{tile_rows,       tile_columns, cluster_rows,
                             cluster_columns, weights,      transposed != 0};

  int warpgroups_per_tile = pingpong ? 1 : consumers;
  int repeats = tile_rows / mma_rows / warpgroups_per_tile;  // Blocks of 64 rows for each warpgroup.
  // A warpgroup whose share of a tile lies past the end of a group leaves the tensor cores to the others.
  bool rests_consumers = grouped && warpgroups_per_tile > 1;
  bool halves_last_wave = rests_consumers && consumers == 2 && !stream_k;
  int mma_columns = tile_columns * (transposed ? 1 : weights);
  int mma_count = repeats * (transposed ? weights : 1);
  int accumulators = mma_count * mma_columns / 2;  // In each thread.
  int least_columns = elastic ? mma_columns / 2 : mma_columns;

  // A lone consumer needs no registers from the producer, which can then be a single warp.
  int threads = (consumers * warpgroup_threads) + (consumers == 1 ? warp_threads : warpgroup_threads);
  int main_loop_registers =
      accumulators + (promotes ? mma_columns / 2 : 0) + (deferred ? repeats * tile_columns / 4 : 0);
  bool lean_producer = main_loop_registers >= 176 && !grouped && !convolves && !elastic && !stream_k;
  int producer_registers = consumers == 3 ? 32 : (lean_producer ? 24 : 40);
  int consumer_registers = consumers == 3 ? 160 : 252 - (producer_registers / 2);

  // The epilogue works in slabs of one warp's 16 rows.
  int slab_columns = tile_columns % 64 == 0 ? 64 : (tile_columns % 32 == 0 ? 32 : 16);
  int slabs = repeats * tile_columns / slab_columns;
  int slab_bytes = warp_rows * slab_columns * 2;
  int slab_buffers = stages_output ? (deferred ? 1 : 2) : 0;

  int ring_bytes = (stages * stage.bytes) + spare_bytes;
  int barriers_offset = ring_bytes + (consumers * warpgroup_warps * slab_buffers * slab_bytes);
  int groups_offset = barriers_offset + ((elastic ? most_stages : stages) * 16);
  int shared_bytes = groups_offset + (grouped ? (group_slots + 1) * 8 : 0);
};

#define TW_VALUE(name, usual) Config::name,
template <class Config>
inline constexpr Shape shape_of{{TW_SM90_PARAMETERS(TW_VALUE)}, {TW_SM90_FACTS(TW_VALUE)}};
#undef TW_VALUE

/// How one launch covers its product. A unit is the tiles of one cluster.
struct Schedule {
  u32 units;  // With groups, these two are only bounds.
  u32 row_units;
  u32 column_units;
  u32 band;  // Units along the rows that are walked together, so that their operands meet in L2.
  u32 k_blocks;
  u32 tma_outputs;      // A bit for each output that has a tensor map.
  u32 streams_weights;  // Each is read by one cluster only.

  // Of an elastic kernel.
  u32 tile_columns;
  u32 stages;
  u32 stage_bytes;

  // Of stream-K. With groups, the kernel works out the split itself.
  schedule::Split split;
  schedule::Tolls tolls;
  u8* scratch;
};

}  // namespace tilewright::kernels::sm90
