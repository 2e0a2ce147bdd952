// Adds up the slices of a tile that stream-K has cut. NVIDIA only.
//
// Whichever slice ends last adds them all, always in the order of K, and goes on to the epilogue. The others
// leave their sums in scratch memory. No block ever waits for another, so it does not matter which blocks the
// device runs together, or what else it is running.
#pragma once

#include <tilewright/gemm/schedule/stream_k.hpp>
#include <tilewright/lanes.hpp>
#include <tilewright/ptx/launch.hpp>
#include <tilewright/ptx/memory.hpp>
#include <tilewright/ptx/sync.hpp>

namespace tilewright::kernels::schedule {

/// Counts the slices that have left their sums. Scratch memory is not cleared, as that would take a launch of
/// its own. So a count has a mark in its upper 56 bits, anything else stands for zero, and the last slice
/// removes the mark.
class Arrivals {
 public:
  TW_INLINE explicit Arrivals(u64* word) : word_(word), seen_(ptx::ld_relaxed(word)) {}

  /// As the constructor found it.
  TW_INLINE u32 count() const { return (seen_ ^ mark) < 256 ? static_cast<u32>(seen_ ^ mark) : 0; }

  /// Returns the count before.
  TW_INLINE u32 arrive() const {
    if (count() == 0 && ptx::atom_cas(word_, seen_, mark + 1) == seen_) return 0;
    return static_cast<u32>(ptx::atom_add(word_, 1) ^ mark);
  }

  TW_INLINE static void clear(u64* word) { ptx::st_global_if<8>(true, word, 0); }

 private:
  static constexpr u64 mark = 0xFFF7'B5C3'7FA9'E100;

  u64* word_;
  u64 seen_;
};

/// Threads that hold the same part of a tile in every slice, and have a named barrier to themselves.
struct Team {
  u32 index;  // In the tile.
  u32 count;  // Of teams in a tile.
  u32 thread;
  u32 barrier;
};

/// Returns whether `sums` now holds the whole sum. Of each of its rows, only the first `used` matter.
template <int Threads, class Accumulator, int Rows, int Width>
TW_INLINE bool add_slices(Accumulator (&sums)[Rows][Width], int used, const Split& split, const Piece& piece,
                          const Team& team, u8* scratch) {
  constexpr int together = 16 / sizeof(Accumulator);
  constexpr u32 team_bytes = sizeof(sums) * Threads;
  // One test of `used` covers this many, whose loads are then in flight together.
  constexpr int batch = Width % 32 == 0 ? 32 : (Width % 16 == 0 ? 16 : (Width % 8 == 0 ? 8 : together));
  const auto for_each_packet = [&](auto visit) {
    TW_UNROLL
    for (int first = 0; first < Rows * Width; first += batch) {
      if (first % Width >= used) continue;
      TW_UNROLL
      for (int i = first; i < first + batch; i += together)
        visit(&sums[i / Width][i % Width], i / together * Threads * 16);
    }
  };

  const u32 slot = (piece.tile * team.count) + team.index;
  const u32 others = split.slices_with_tail() - 1;
  u64* const counter = reinterpret_cast<u64*>(scratch) + slot;
  u8* place = scratch + counter_bytes(split.tiles, team.count) + (u64{slot} * (others + 1) * team_bytes) +
              (team.thread * 16);
  const Arrivals arrivals{counter};

  // The shuffle tells the compiler that the threads of a warp go the same way.
  const auto any = [&](bool vote) {
    return ptx::shfl_idx(ptx::bar_any(team.barrier, Threads, vote), 0) != 0;
  };

  // The first slice usually ends last, and then its sums need not leave their registers.
  bool last = piece.slice == 0 && team.thread == 0 && arrivals.count() == others;
  if (last) ptx::fence_gpu();
  if (piece.slice != 0 || !any(last)) {
    u8* const own = place + (piece.slice * team_bytes);
    for_each_packet([&](Accumulator* packet, u32 offset) { ptx::st_global_cg(own + offset, packet); });
    ptx::bar_sync(team.barrier, Threads);
    if (!any(team.thread == 0 && arrivals.arrive() == others)) return false;
    if (piece.slice != 0) {
      // Unlike zero, a negative zero changes no sum's sign.
      for_each_packet([](Accumulator* packet, u32 /*offset*/) {
        TW_UNROLL
        for (int i = 0; i < together; ++i) packet[i] = -Accumulator{};
      });
    }
  }

  if (team.thread == 0) Arrivals::clear(counter);
  _Pragma("unroll 1") for (u32 slice = piece.slice == 0 ? 1 : 0; slice <= others; ++slice) {
    const u8* const from = place + (slice * team_bytes);
    for_each_packet([&](Accumulator* packet, u32 offset) {
      Accumulator values[together];
      ptx::ld_global_cg(from + offset, values);
      TW_UNROLL
      for (int i = 0; i < together; ++i) packet[i] += values[i];
    });
  }
  return true;
}

}  // namespace tilewright::kernels::schedule
