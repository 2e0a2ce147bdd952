// The geometry of an sm90 kernel, and its launch. Compiled into both the library and the kernels.
#pragma once

#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels::sm90 {

/// K in one stage, and the width of the swizzle.
inline constexpr int line_bytes = 128;
/// Rows of one wgmma, and the side of an MN-major box.
inline constexpr int mma_rows = 64;
inline constexpr int box_bytes = mma_rows * line_bytes;
inline constexpr int warp_rows = 16;
inline constexpr int warp_threads = 32;
inline constexpr int group_warps = 4;
inline constexpr int group_threads = group_warps * warp_threads;
/// A tile in which a group's rows end fetches them this many at a time.
inline constexpr int group_edge_lines = 32;

/// "Rows" and "columns" are wgmma's: M and N, or N and M in a transposed kernel, which puts the weights on
/// the 64-row side so that a few tokens need not be padded to it.
struct Shape {
  int tile_m;
  int tile_n;  // Of each weight.
  int stages;
  int consumers;  // Warpgroups that multiply.
  int pingpong;   // They take whole tiles in turn, in place of a share of each.
  int transposed;
  int cluster_m;
  int cluster_n;
  int split_k;
  int deferred;  // A tile's results wait in registers, and are stored during the next tile's multiplies.
  int weights;
  int promotes;       // Each stage is summed apart and added in f32, as 8-bit floats need.
  int stages_output;  // Some output passes through shared memory.
  RowSource a_rows;
  Ragged ragged;
  int group_slots;  // A power of two, and at least a warp, that the groups do not exceed. 0 without groups.

  // All else follows.
  int tile_rows = transposed ? tile_n : tile_m;
  int tile_columns = transposed ? tile_m : tile_n;
  int cluster_rows = transposed ? cluster_n : cluster_m;
  int cluster_columns = transposed ? cluster_m : cluster_n;
  int multicast = cluster_m * cluster_n;
  int cluster_size = multicast * split_k;
  int row_operands = transposed ? weights : 1;
  int column_operands = transposed ? 1 : weights;

  int groups_per_tile = pingpong ? 1 : consumers;
  int repeats = tile_rows / mma_rows / groups_per_tile;  // Blocks of 64 rows for each warpgroup.
  // A warpgroup whose share of a tile lies past the end of a group leaves the tensor cores to the other.
  bool rests_consumers = ragged == Ragged::m && groups_per_tile == 2;
  int mma_columns = tile_columns * column_operands;
  int mma_count = repeats * row_operands;
  int accumulators = mma_count * mma_columns / 2;  // In each thread.

  // A lone consumer needs no registers from the producer, which can then be a single warp.
  int threads = (consumers * group_threads) + (consumers == 1 ? warp_threads : group_threads);
  int main_loop_registers =
      accumulators + (promotes ? mma_columns / 2 : 0) + (deferred ? repeats * tile_columns / 4 : 0);
  int producer_registers =
      main_loop_registers >= 176 && a_rows == RowSource::dense && ragged == Ragged::none ? 24 : 40;
  int consumer_registers = 252 - (producer_registers / 2);

  // The epilogue works in slabs of one warp's 16 rows.
  int slab_columns = tile_columns % 64 == 0 ? 64 : (tile_columns % 32 == 0 ? 32 : 16);
  int slabs = repeats * tile_columns / slab_columns;
  int slab_bytes = warp_rows * slab_columns * 2;
  int slab_buffers = stages_output ? (deferred ? 1 : 2) : 0;

  int row_bytes = tile_rows * row_operands * line_bytes;
  int stage_bytes = row_bytes + (mma_columns * line_bytes);
  int slabs_offset = stages * stage_bytes;
  int barriers_offset = slabs_offset + (consumers * group_warps * slab_buffers * slab_bytes);
  int groups_offset = barriers_offset + (stages * 16);
  int shared_bytes = groups_offset + (group_slots > 0 ? (group_slots + 1) * 8 : 0);
};

template <class Config>
inline constexpr Shape shape_of{
    Config::tile_m,        Config::tile_n,     Config::stages,    Config::consumers,
    Config::pingpong,      Config::transposed, Config::cluster_m, Config::cluster_n,
    Config::split_k,       Config::deferred,   Config::weights,   Config::promotes,
    Config::stages_output, Config::a_rows,     Config::ragged,    Config::group_slots};

/// How one launch covers its problem. A unit is the tiles of one cluster.
struct Schedule {
  u32 units;  // With groups, these two are only bounds.
  u32 row_units;
  u32 column_units;
  u32 band;  // Units along the rows that are walked together, so that their operands meet in L2.
  u32 k_blocks;
  u32 tma_outputs;      // A bit for each output that has a tensor map.
  u32 streams_weights;  // Each is read by one cluster only.
};

}  // namespace tilewright::kernels::sm90
