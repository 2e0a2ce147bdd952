// The tiles of a product whose rows are ragged.
#pragma once

#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels {

/// Finds the groups of tiles, which are numbered group after group.
struct GroupWalk {
  i64 group = -1;
  i64 begin = 0;  // Its rows.
  i64 end = 0;
  i64 first_tile = 0;
  i64 end_tile = 0;

  /// Moves on to the group that has `tile`, unless none has. Tiles lie `across` abreast.
  TW_INLINE bool seek(i64 tile, const Groups& groups, const Sizes& sizes, i64 tile_rows, i64 across) {
    while (tile >= end_tile) {
      if (group + 1 >= sizes.batches) return false;
      begin = end;
      end = groups.end(++group, begin, sizes.m);
      first_tile = end_tile;
      end_tile += (end - begin + tile_rows - 1) / tile_rows * across;
    }
    return true;
  }
};

}  // namespace tilewright::kernels
