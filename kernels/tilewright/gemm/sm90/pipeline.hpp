// What the producer and the consumers agree on: the order of tiles, and the ring of stages between them.
#pragma once

#include <tilewright/gemm/sm90/groups.hpp>
#include <tilewright/ptx/sync.hpp>

namespace tilewright::kernels::sm90 {

/// The first element of a block's tile.
struct Tile {
  i32 row;
  i32 column;
  i32 batch;
  i32 group_end;  // In a grouped product, the row after those that it computes.
};

/// This block's part of the launch.
template <class Config>
struct Work {
  static constexpr Shape shape = Config::shape;

  const Schedule& schedule;
  u32 rank;  // In its cluster.
  u32 first_unit;
  u32 unit_step;
  GroupTable<Config> groups;
  u32 group_units = 0;  // These two are known once the table is filled.
  u32 first_halved = 0;
  u32 first_block = rank % shape.split_k * schedule.k_blocks / shape.split_k;
  u32 blocks = ((rank % shape.split_k + 1) * schedule.k_blocks / shape.split_k) - first_block;

  TW_INLINE u32 row_rank() const { return rank % shape.cluster_rows; }
  TW_INLINE u32 column_rank() const { return rank / shape.cluster_rows % shape.cluster_columns; }

  /// Of the whole launch.
  TW_INLINE u32 units() const { return shape.ragged == Ragged::m ? group_units : schedule.units; }

  /// The planner cannot choose a tile that fills the last wave, since only the offsets say how many there
  /// are. So if that wave would leave half the device idle, each of its units is cut in two along the rows.
  TW_INLINE void count_group_units() {
    const u32 whole = ptx::shfl_idx(groups.units_before(shape.group_slots), 0) * schedule.column_units;
    const u32 last_wave = whole % unit_step;
    const u32 halved = shape.rests_consumers && 2 * last_wave <= unit_step ? last_wave : 0;
    first_halved = whole - halved;
    group_units = whole + halved;
  }

  TW_INLINE Tile tile(u32 unit) const {
    if constexpr (shape.ragged == Ragged::m) {
      if (unit >= units()) return {};
      const bool halved = shape.rests_consumers && unit >= first_halved;
      Tile found = tile_of_groups(halved ? (first_halved + unit) / 2 : unit);
      if (halved) {
        constexpr i32 half = shape.tile_rows / 2;
        found.row += static_cast<i32>((unit - first_halved) % 2) * half;
        if (found.group_end - found.row > half) found.group_end = found.row + half;
      }
      return found;
    }
    const u32 per_batch = schedule.row_units * schedule.column_units;
    const u32 batch = unit / per_batch;
    return tile_of_matrix(unit - (batch * per_batch), schedule.row_units, batch);
  }

  TW_INLINE Tile tile_of_groups(u32 unit) const {
    const u32 group = groups.find(unit / schedule.column_units);
    const u32 before = groups.units_before(group);
    Tile found = tile_of_matrix(unit - (before * schedule.column_units),
                                groups.units_before(group + 1) - before, group);
    found.row += static_cast<i32>(groups.first_row(group));
    found.group_end = static_cast<i32>(groups.first_row(group + 1));
    return found;
  }

  /// Bands are walked rows first, and every other one backwards, to start on the columns still in L2.
  TW_INLINE Tile tile_of_matrix(u32 unit, u32 row_units, u32 batch) const {
    const u32 band = unit / (schedule.band * schedule.column_units);
    const u32 top = band * schedule.band;
    unit -= top * schedule.column_units;
    const u32 height = row_units - top < schedule.band ? row_units - top : schedule.band;
    const u32 step = unit / height;
    const u32 row = top + unit - (step * height);
    const u32 column = band % 2 == 0 ? step : schedule.column_units - 1 - step;
    return {static_cast<i32>(((row * shape.cluster_rows) + row_rank()) * shape.tile_rows),
            static_cast<i32>(((column * shape.cluster_columns) + column_rank()) * shape.tile_columns),
            static_cast<i32>(batch)};
  }
};

/// A position in the ring. Each stage has a barrier that says it is full, and one that says it is empty.
template <class Config>
class Ring {
  static constexpr Shape shape = Config::shape;

 public:
  TW_INLINE explicit Ring(u32 shared) : shared_(shared) {}

  TW_INLINE void initialise() {
    TW_UNROLL
    for (int stage = 0; stage < shape.stages; ++stage) {
      ptx::mbarrier_init(full(), 1);
      // A multicast overwrites the stage in every block, so each waits for the warps of all.
      ptx::mbarrier_init(empty(), shape.groups_per_tile * group_warps * shape.multicast);
      advance();
    }
    ptx::fence_mbarrier_init();
  }

  TW_INLINE u32 data() const { return shared_ + (stage_ * shape.stage_bytes); }
  TW_INLINE u32 full() const { return shared_ + shape.barriers_offset + (stage_ * 16); }
  TW_INLINE u32 empty() const { return full() + 8; }

  TW_INLINE void wait_until_full() const { ptx::mbarrier_wait(full(), phase_); }
  /// Passes at once on the first lap.
  TW_INLINE void wait_until_empty() const { ptx::mbarrier_wait(empty(), phase_ ^ 1); }

  /// Called by a whole warp that has finished reading the stage before this one.
  TW_INLINE void release_previous() const {
    const u32 barrier = stage_ == 0 ? empty() + ((shape.stages - 1) * 16) : empty() - 16;
    const u32 lane = ptx::thread_x() % warp_threads;
    if constexpr (shape.multicast == 1) {
      if (lane == 0) ptx::mbarrier_arrive(barrier);
    } else {
      if (lane < shape.multicast) ptx::mbarrier_arrive_cluster(ptx::mapa(barrier, lane));
    }
  }

  TW_INLINE void advance() {
    if (++stage_ == shape.stages) {
      stage_ = 0;
      phase_ ^= 1;
    }
  }

  /// Called by a whole warp that has no use for its next stages.
  TW_INLINE void release_unread(u32 stages) {
    _Pragma("unroll 1") for (; stages > 0; --stages) {
      wait_until_full();
      advance();
      release_previous();
    }
  }

  TW_INLINE void skip(u32 stages) {
    stage_ += stages;
    phase_ ^= stage_ / shape.stages % 2;
    stage_ %= shape.stages;
  }

 private:
  u32 shared_;
  u32 stage_ = 0;
  u32 phase_ = 0;
};

}  // namespace tilewright::kernels::sm90
