// The tiles that one work-group of the `cpu` family computes.
#pragma once

#include <tilewright/gemm/cpu/schedule.hpp>
#include <tilewright/gemm/schedule/group_walk.hpp>

namespace tilewright::kernels::cpu {

/// A rectangle of one output matrix.
struct Region {
  i64 row;
  i64 column;
  i64 rows;
  i64 columns;
};

/// A tile of the matrix number `batch`, and the part of K to sum.
struct Work {
  i64 batch;
  Region tile;
  i64 k_begin;
  i64 k_end;
};

/// Yields one of `shares` equal runs of tiles, each over all of K. A tile already fills a core's own cache,
/// so they are taken row by row. With `joins_images`, the rows of all matrices are counted through as one, so
/// that small images share a packed block of the weights.
template <class Config>
class Scheduler {
 public:
  template <class Params>
  TW_INLINE Scheduler(const Params& params, const Schedule& schedule, i64 share, i64 shares)
      : sizes_(params.sizes),
        groups_(params.groups),
        schedule_(schedule),
        rows_(params.sizes.m * (Config::joins_images ? params.sizes.batches : 1)) {
    i64 tiles = (Config::joins_images ? 1 : sizes_.batches) * schedule.row_tiles * schedule.column_tiles;
    if constexpr (Config::ragged == Ragged::m) {
      GroupWalk all;
      while (seek(all, all.end_tile)) continue;
      tiles = all.end_tile;
      rows_ = all.end;
    }
    next_ = share * tiles / shares;
    end_ = (share + 1) * tiles / shares;
  }

  /// With groups, the rows after these belong to none.
  TW_INLINE i64 rows() const { return rows_; }

  TW_INLINE bool next(Work& work) {
    if (next_ == end_) return false;
    const i64 tile = next_++;
    if constexpr (Config::ragged == Ragged::m) {
      if (!seek(matrix_, tile)) return false;
    } else {
      const i64 each = schedule_.row_tiles * schedule_.column_tiles;
      matrix_ = {.group = tile / each, .end = rows_, .first_tile = tile - (tile % each)};
    }
    const i64 within = tile - matrix_.first_tile;
    const i64 row = matrix_.begin + (within / schedule_.column_tiles * schedule_.tile_rows);
    const i64 column = within % schedule_.column_tiles * schedule_.tile_columns;
    work = {.batch = matrix_.group,
            .tile = {row, column, least(schedule_.tile_rows, matrix_.end - row),
                     least(schedule_.tile_columns, sizes_.n - column)},
            .k_begin = 0,
            .k_end = sizes_.k};
    return true;
  }

 private:
  TW_INLINE bool seek(GroupWalk& walk, i64 tile) const {
    return walk.seek(tile, groups_, sizes_, schedule_.tile_rows, schedule_.column_tiles);
  }

  const Sizes& sizes_;
  const Groups& groups_;
  const Schedule& schedule_;
  i64 rows_;
  i64 next_;
  i64 end_;
  GroupWalk matrix_;
};

}  // namespace tilewright::kernels::cpu
