// The scheduler of sm90: which pieces of which tiles a persistent block computes, and in what order.
#pragma once

#include <tilewright/gemm/schedule/group_table.hpp>
#include <tilewright/gemm/schedule/order.hpp>
#include <tilewright/gemm/sm90/shape.hpp>

namespace tilewright::kernels::sm90 {

using operand::Corner;
using schedule::Piece;

/// A job is the number of a piece in the launch: first the pieces that stream-K cut, then the whole units.
/// The producer and the consumers each step through their block's jobs, from `first` by `after` up to `end`.
template <class Config>
class Scheduler {
  static constexpr Shape shape = Config::shape;

 public:
  using Groups = schedule::GroupTable<shape.group_slots, shape.tile_rows * shape.cluster_rows>;

  TW_INLINE Scheduler(const Schedule& launch, const Groups& groups)
      : launch_(launch), groups_(groups), units_(launch.units), split_(launch.split) {}

  /// Once the table of groups is filled. Only the offsets say how full the last wave is, so it is evened out
  /// here: by stream-K, or else by cutting its units in two along the rows if it would leave half the device
  /// idle.
  TW_INLINE void count_units_of_groups() {
    units_ = ptx::shfl_idx(groups_.units_before(shape.group_slots), 0) * launch_.column_units;
    const u32 last_wave = units_ % workers_;
    if constexpr (shape.stream_k)
      split_ = schedule::even_out(last_wave, workers_, launch_.k_blocks, launch_.tolls);
    const u32 halved = shape.halves_last_wave && 2 * last_wave <= workers_ ? last_wave : 0;
    first_halved_ = units_ - halved;
    units_ += halved;
  }

  TW_INLINE const schedule::Split& split() const { return split_; }
  TW_INLINE u32 rank() const { return rank_; }
  TW_INLINE u32 row_rank() const { return rank_ % shape.cluster_rows; }
  TW_INLINE u32 column_rank() const { return rank_ / shape.cluster_rows % shape.cluster_columns; }
  TW_INLINE u32 tile_columns() const { return shape.elastic ? launch_.tile_columns : shape.tile_columns; }

  TW_INLINE bool is_cut(u32 job) const { return job < cut_pieces(); }
  TW_INLINE u32 first() const { return is_cut(worker_) ? worker_ : cut_pieces() + worker_; }
  TW_INLINE u32 end() const { return cut_pieces() + whole_units(); }
  TW_INLINE u32 after(u32 job) const {
    if (!is_cut(job)) return job + workers_;
    job = split_.after(job, workers_);
    return is_cut(job) ? job : job + worker_;
  }

  /// For a piece that was cut, `tile` counts among the units that were.
  TW_INLINE Piece piece(u32 job) const {
    if (is_cut(job)) return split_.piece(job, launch_.k_blocks);
    const u32 slice = rank_ % shape.split_k;
    return {job - cut_pieces(), slice * launch_.k_blocks / shape.split_k,
            (slice + 1) * launch_.k_blocks / shape.split_k, slice};
  }

  TW_INLINE u32 stages(u32 job) const { return piece(job).k_end - piece(job).k_begin; }

  TW_INLINE Corner corner(u32 job) const {
    const u32 unit = piece(job).tile + (is_cut(job) ? whole_units() : 0);
    if constexpr (shape.grouped) {
      if (job >= end()) return {};
      const bool halved = shape.halves_last_wave && unit >= first_halved_;
      Corner found = corner_in_groups(halved ? (first_halved_ + unit) / 2 : unit);
      if (halved) {
        constexpr i32 half = shape.tile_rows / 2;
        found.row += static_cast<i32>((unit - first_halved_) % 2) * half;
        if (found.m_end - found.row > half) found.m_end = found.row + half;
      }
      return found;
    }
    const u32 per_batch = launch_.row_units * launch_.column_units;
    const u32 batch = unit / per_batch;
    return corner_in_matrix(unit - (batch * per_batch), launch_.row_units, batch);
  }

 private:
  TW_INLINE u32 cut_pieces() const { return shape.stream_k ? split_.pieces() : 0; }
  TW_INLINE u32 whole_units() const { return units_ - (shape.stream_k ? split_.tiles : 0); }

  TW_INLINE Corner corner_in_groups(u32 unit) const {
    const u32 group = groups_.find(unit / launch_.column_units);
    const u32 before = groups_.units_before(group);
    Corner found = corner_in_matrix(unit - (before * launch_.column_units),
                                    groups_.units_before(group + 1) - before, group);
    found.row += static_cast<i32>(groups_.first_row(group));
    found.m_end = static_cast<i32>(groups_.first_row(group + 1));
    return found;
  }

  TW_INLINE Corner corner_in_matrix(u32 unit, u32 row_units, u32 batch) const {
    const auto place = schedule::place_in_bands(unit, row_units, launch_.column_units, launch_.band);
    const auto column =
        static_cast<i32>(((place.column * shape.cluster_columns) + column_rank()) * tile_columns());
    return {static_cast<i32>(((place.row * shape.cluster_rows) + row_rank()) * shape.tile_rows), column,
            static_cast<i32>(batch), column + static_cast<i32>(tile_columns())};
  }

  const Schedule& launch_;
  Groups groups_;
  u32 units_;
  schedule::Split split_;
  u32 first_halved_ = 0;
  u32 rank_ = ptx::block_x() % shape.cluster_size;
  u32 worker_ = ptx::block_x() / shape.cluster_size;
  u32 workers_ = ptx::grid_x() / shape.cluster_size;
};

}  // namespace tilewright::kernels::sm90
