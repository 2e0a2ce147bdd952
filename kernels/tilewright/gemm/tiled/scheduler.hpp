// The scheduler of the families with one work-group for each piece of a tile.
#pragma once

#include <tilewright/gemm/epilogue/tail.hpp>
#include <tilewright/gemm/schedule/group_walk.hpp>
#include <tilewright/gemm/tiled/launch.hpp>
#include <tilewright/gemm/tiled/tile.hpp>

#ifdef __CUDACC__
#include <tilewright/gemm/schedule/slice_sums.hpp>
#endif

namespace tilewright::kernels::tiled {

// From Hopper on, a launch in CUDA may start while its predecessor is finishing. It must touch no memory
// until that has ended.
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 900
TW_INLINE void await_predecessor() { ptx::griddepcontrol_wait(); }
TW_INLINE void admit_successor() { ptx::griddepcontrol_launch_dependents(); }
#else
TW_INLINE void await_predecessor() {}
TW_INLINE void admit_successor() {}
#endif

/// A work-group's tile, and its range of K in elements.
template <class Config>
struct Job {
  Tile<Config> tile;
  i64 k_begin;
  i64 k_end;
  schedule::Split split;  // It has no tiles unless this job's is cut.
  schedule::Piece piece;

  /// Only the offsets say how many tiles groups have, so a launch has work-groups to spare. Those clear the
  /// rows past the last group, and get false.
  template <class Epilogue>
  TW_INLINE bool find(const ParamsOf<Epilogue>& params, const Launch& launch, u32 work_group, u32 thread) {
    constexpr bool grouped = Config::ragged == Ragged::m;
    const Sizes& sizes = params.sizes;
    const i64 across = (sizes.n + Config::tile_n - 1) / Config::tile_n;
    u64 number = launch.first + work_group;
    k_begin = 0;
    k_end = sizes.k;
    split = {};

    if constexpr (Config::stream_k) {
      const auto stages = static_cast<u32>((sizes.k + Config::tile_k - 1) / Config::tile_k);
      u64 tiles = launch.tiles;
      schedule::Split of_launch = launch.split;
      if constexpr (grouped) {
        GroupWalk walk;
        walk.seek(static_cast<i64>(launch.count), params.groups, sizes, Config::tile_m, across);
        tiles = walk.end_tile;
        of_launch = schedule::even_out(tiles % launch.workers, launch.workers, stages, launch.tolls);
      }
      const u64 whole = tiles - of_launch.tiles;
      if (number >= whole + of_launch.pieces()) {
        number -= of_launch.pieces() - of_launch.tiles;
      } else if (number >= whole) {
        split = of_launch;
        piece = split.piece(static_cast<u32>(number - whole), stages);
        number = whole + piece.tile;
        k_begin = i64{piece.k_begin} * Config::tile_k;
        if (piece.k_end < stages) k_end = i64{piece.k_end} * Config::tile_k;
      }
    }

    if constexpr (grouped) {
      GroupWalk walk;
      if (!walk.seek(static_cast<i64>(number), params.groups, sizes, Config::tile_m, across)) {
        const i64 spare = static_cast<i64>(number) - walk.end_tile;
        const auto spares = spare + static_cast<i64>(launch.count - launch.first - work_group);
        zero_tail<Epilogue>(params, walk.end, spare, spares, static_cast<int>(thread), Config::threads);
        return false;
      }
      tile = {Sizes{walk.end - walk.begin, sizes.n}, number - walk.first_tile};
      tile.batch = walk.group;
      tile.row += walk.begin;
    } else {
      tile = {sizes, number};
    }
    return true;
  }

  /// Called by the whole work-group. Returns whether `sums` then covers all of K.
  template <class Sums>
  TW_INLINE bool add_slices(Sums& sums, const Launch& launch) const {
#ifdef __CUDACC__
    if constexpr (Config::stream_k) {
      constexpr int count = sizeof(Sums) / sizeof(typename Config::Accumulator);
      return split.tiles == 0 || schedule::add_slices<Config::threads>(
                                     reinterpret_cast<typename Config::Accumulator(&)[1][count]>(sums), count,
                                     split, piece, {0, 1, threadIdx.x, 0}, launch.scratch);
    }
#endif
    return true;
  }
};

}  // namespace tilewright::kernels::tiled
