// The groups of a grouped product, as a table in shared memory. Entry `g` has the first row of group `g`, and
// how many units lie down the groups before it.
#pragma once

#include <tilewright/gemm/params.hpp>
#include <tilewright/ptx/launch.hpp>
#include <tilewright/ptx/memory.hpp>

namespace tilewright::kernels::schedule {

/// `Slots` is a power of two, and a unit has `UnitRows` rows.
template <u32 Slots, u32 UnitRows>
class GroupTable {
  static constexpr u32 warp_threads = 32;

 public:
  TW_INLINE explicit GroupTable(u32 address) : first_(address) {}

  /// Called by one whole warp. Slots past the last group are empty groups.
  TW_INLINE void fill(const Groups& groups, const Sizes& sizes) const {
    const u32 lane = ptx::thread_x() % warp_threads;
    u32 rows = 0;
    u32 units = 0;
    if (lane == 0) store(0, rows, units);
    _Pragma("unroll 1") for (u32 group = lane; group < Slots; group += warp_threads) {
      const auto given = static_cast<u32>(group < sizes.batches ? groups.end(group, rows, sizes.m) : rows);
      const u32 end = scan(given, lane, [](u32 x, u32 y) { return x < y ? y : x; });
      const u32 previous = ptx::shfl_up(end, 1);
      const u32 own = (end - (lane == 0 ? rows : previous) + UnitRows - 1) / UnitRows;
      const u32 so_far = units + scan(own, lane, [](u32 x, u32 y) { return x + y; });
      store(group + 1, end, so_far);
      rows = ptx::shfl_idx(end, warp_threads - 1);
      units = ptx::shfl_idx(so_far, warp_threads - 1);
    }
  }

  TW_INLINE u32 first_row(u32 group) const { return ptx::ld_shared_u32(first_ + (group * 8)); }
  TW_INLINE u32 units_before(u32 group) const { return ptx::ld_shared_u32(first_ + (group * 8) + 4); }

  /// The group in which that unit lies, counting down all groups.
  TW_INLINE u32 find(u32 row_unit) const {
    u32 group = 0;
    TW_UNROLL
    for (u32 step = Slots / 2; step > 0; step /= 2)
      group += units_before(group + step) <= row_unit ? step : 0;
    return group;
  }

 private:
  template <class Combine>
  TW_INLINE static u32 scan(u32 value, u32 lane, Combine combine) {
    TW_UNROLL
    for (u32 distance = 1; distance < warp_threads; distance *= 2) {
      const u32 earlier = ptx::shfl_up(value, static_cast<int>(distance));
      if (lane >= distance) value = combine(earlier, value);
    }
    return value;
  }

  TW_INLINE void store(u32 group, u32 row, u32 units) const {
    ptx::st_shared_u32(first_ + (group * 8), row);
    ptx::st_shared_u32(first_ + (group * 8) + 4, units);
  }

  u32 first_;
};

}  // namespace tilewright::kernels::schedule
