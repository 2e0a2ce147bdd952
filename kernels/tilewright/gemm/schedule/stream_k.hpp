// Stream-K: the tiles of a launch's last, short wave are cut along K, so that every worker gets a share.
// Compiled into both the library and the kernels.
#pragma once

#include <tilewright/platform.hpp>

namespace tilewright::kernels::schedule {

/// What a scheduler yields: a range of K, in stages, of one tile.
struct Piece {
  u32 tile;
  u32 k_begin;
  u32 k_end;
  u32 slice;  // Its place in the tile's sum.
};

/// What a cut costs, in stages.
struct Tolls {
  u32 write;     // For handing on one slice's sums.
  u32 read;      // For adding them.
  u32 shortest;  // No slice may be shorter.
};

/// The last `tiles` tiles are each cut into `slices` slices of equal length, one for a worker, and maybe a
/// shorter tail. The workers that are left over take several tails each.
///
/// Every tile is cut at the same places. Neighbouring workers then read the same part of K at the same time,
/// as they do with whole tiles. Cutting the wave into equal runs instead would multiply the reads from
/// memory.
struct Split {
  /// An arrival counter has 8 bits.
  static constexpr u32 most_slices = 254;

  u32 tiles;
  u32 slices;
  u32 tail;    // Its stages.
  u32 stages;  // The time of the last wave, tolls included.

  TW_INLINE constexpr u32 slices_with_tail() const { return slices + (tail > 0 ? 1 : 0); }
  TW_INLINE constexpr u32 pieces() const { return tiles * slices_with_tail(); }

  /// Pieces are numbered slice after slice, and `tile` counts from the first tile that is cut.
  TW_INLINE constexpr Piece piece(u32 number, u32 k_blocks) const {
    const u32 slice = number / tiles;
    const u32 head = k_blocks - tail;
    const u32 length = head / slices;
    const u32 longer = head - (length * slices);  // The first slices take the remainder, a stage each.
    const u32 begin = (slice * length) + (slice < longer ? slice : longer);
    return {number - (slice * tiles), begin,
            slice == slices ? k_blocks : begin + length + (slice < longer ? 1 : 0), slice};
  }

  /// The piece that follows `number` for its worker, or `pieces()` if none does.
  TW_INLINE constexpr u32 after(u32 number, u32 workers) const {
    const u32 busy = tiles * slices;
    return number >= busy && number + workers - busy < pieces() ? number + workers - busy : pieces();
  }
};

/// The quickest way through a last wave of `tiles` tiles, which are fewer than `workers`. It may be to cut
/// none.
TW_INLINE constexpr Split even_out(u32 tiles, u32 workers, u32 k_blocks, Tolls tolls) {
  Split best{.tiles = 0, .slices = 1, .tail = 0, .stages = tiles > 0 ? k_blocks : 0};
  if (tiles == 0) return best;
  const u32 room = workers / tiles;
  u32 slices = 1;
  // One more slice must save more time than reading it takes.
  while (slices < room && slices < Split::most_slices && k_blocks >= (slices + 1) * tolls.shortest &&
         k_blocks > slices * (slices + 1) * tolls.read) {
    ++slices;
  }
  const auto consider = [&](u32 tail) {
    const u32 handed_on = slices - 1 + (tail > 0 ? 1 : 0);
    const u32 stages =
        ((k_blocks - tail + slices - 1) / slices) + (slices > 1 ? tolls.write : 0) + (handed_on * tolls.read);
    if (stages < best.stages) best = {tiles, slices, tail, stages};
  };
  consider(0);

  if (const u32 spare = workers - (tiles * slices); spare > 0) {
    // A spare worker's tails must all be done by the time that the slices are.
    const u32 rounds = (tiles + spare - 1) / spare * slices;
    const u32 tail = k_blocks > rounds * tolls.write ? (k_blocks - (rounds * tolls.write)) / (rounds + 1) : 0;
    if (tail >= tolls.shortest) consider(tail);
  }
  return best;
}

/// The scratch memory of a split starts with a counter for each team of each tile. Their sums follow.
TW_INLINE constexpr u64 counter_bytes(u32 tiles, u32 teams) {
  return ((u64{tiles} * teams * 8) + 127) / 128 * 128;
}

}  // namespace tilewright::kernels::schedule
