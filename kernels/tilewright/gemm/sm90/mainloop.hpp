// A consumer warpgroup's part of a tile: its accumulators, and the multiplies that fill them.
#pragma once

#include <tilewright/gemm/operand/ring.hpp>
#include <tilewright/gemm/schedule/slice_sums.hpp>
#include <tilewright/gemm/sm90/shape.hpp>
#include <tilewright/ptx/wgmma.hpp>

namespace tilewright::kernels::sm90 {

using operand::box_bytes;
using operand::Corner;

template <class Config>
using Ring = operand::Ring<Config::shape.multicast>;

/// The first of the named barriers for taking turns, and of those that each join one warpgroup.
inline constexpr u32 turn_barrier = 1;
inline constexpr u32 warpgroup_barrier = 3;

template <class Config>
class Mainloop {
  static constexpr Shape shape = Config::shape;
  static constexpr int width = shape.mma_columns / 2;
  using Accumulator = typename Config::Accumulator;

 public:
  /// Of weight `weight`: row `8 * half` on from the thread's first in block `repeat`, and column `8 * group +
  /// side`.
  TW_INLINE Accumulator at(int weight, int repeat, int half, int group, int side) const {
    const int mma = repeat + (shape.transposed ? weight * shape.repeats : 0);
    group += shape.transposed ? 0 : weight * shape.tile_columns / 8;
    return sums_[mma][(4 * group) + (2 * half) + side];
  }

  /// Only the tile's first `columns` columns are wanted.
  TW_INLINE explicit Mainloop(i32 columns) : columns_(columns) {
    if constexpr (shape.promotes) for_each([](Accumulator& sum) { sum = 0; });
  }

  /// Adds the stages from `begin` to `end`, at least one, for the rows of the tile from `first_row`.
  /// `meanwhile(stage)` runs while the tensor cores are busy with each.
  template <class Meanwhile>
  TW_INLINE void add_stages(Ring<Config>& ring, u32 first_row, u32 begin, u32 end, Meanwhile meanwhile) {
    u32 stage = begin;
    _Pragma("unroll 1") do {
      add_stage(ring, first_row, stage == 0, [&] { meanwhile(stage); });
    }
    while (++stage < end);
  }

  /// Waits for the last stage.
  TW_INLINE void complete(const Ring<Config>& ring) {
    if constexpr (!shape.promotes) {
      ptx::wgmma_wait_group<0>();
      ring.release_previous();
      for_each([](Accumulator& sum) { ptx::pin(sum); });
    }
  }

  /// Adds up the cluster's slices of K, in the order of their ranks. Each warp's rows are summed by one
  /// block, and the result says whether it is this one. The block must pass `ptx::cluster_wait` again before
  /// it exits.
  TW_INLINE bool add_across_cluster(u32 shared, u32 thread, u32 rank) {
    constexpr int threads = shape.consumers * warpgroup_threads;
    const auto place = [&](int mma, int first) {
      return shared + ((((mma * width) + first) * threads) + (thread * 4)) * 4;
    };

    // The partial sums overwrite stages, which other warps may still be reading.
    ptx::bar_sync(turn_barrier, threads);
    for_each_four([&](int mma, int first) {
      u32 words[4];
      TW_UNROLL
      for (int i = 0; i < 4; ++i) words[i] = bit_cast<u32>(sums_[mma][first + i]);
      ptx::st_shared_v4(place(mma, first), words);
    });
    ptx::cluster_arrive();
    ptx::cluster_wait();

    const bool owns = thread / warp_threads % shape.split_k == rank;
    if (owns) {
      for_each([](Accumulator& sum) { sum = 0; });
      constexpr int slices_at_once = shape.accumulators * shape.split_k <= 64 ? shape.split_k : 1;
      _Pragma("unroll slices_at_once") for (int slice = 0; slice < shape.split_k; ++slice) {
        for_each_four([&](int mma, int first) {
          u32 words[4];
          ptx::ld_shared_cluster_v4(ptx::mapa(place(0, 0), slice) + place(mma, first) - place(0, 0), words);
          TW_UNROLL
          for (int i = 0; i < 4; ++i) sums_[mma][first + i] += bit_cast<Accumulator>(words[i]);
        });
      }
    }
    ptx::cluster_arrive();
    return owns;
  }

  /// Returns whether this warpgroup now has the sums of all of K.
  TW_INLINE bool add_slices(const schedule::Split& split, const schedule::Piece& piece,
                            const schedule::Team& team, u8* scratch) {
    return schedule::add_slices<warpgroup_threads>(sums_, (columns_ + 7) / 8 * 4, split, piece, team,
                                                   scratch);
  }

 private:
  TW_INLINE void start(Accumulator (&sums)[width], u32 stage, u32 first_row, int mma, bool accumulate) const {
    const u32 row = first_row + (mma / shape.repeats * shape.tile_rows) + (mma % shape.repeats * mma_rows);
    const auto descriptor = [&](u32 offset) {
      return ptx::wgmma_descriptor(((stage & 0x3FFFF) >> 4) + (offset >> 4), box_bytes);
    };
    Config::multiply(sums, descriptor(row * line_bytes), descriptor(shape.stage.row_bytes), accumulate,
                     columns_);
  }

  template <class Aside>
  TW_INLINE void add_stage(Ring<Config>& ring, u32 first_row, bool first, Aside aside) {
    ring.wait_until_full();
    const u32 stage = ring.data();
    if constexpr (shape.promotes) {
      ring.advance();
      add_promoting(ring, stage, first_row, aside);
    } else {
      TW_UNROLL
      for (int mma = 0; mma < shape.mma_count; ++mma) start(sums_[mma], stage, first_row, mma, !first);
      // This stage stays in flight, so the tensor cores never wait for the warp.
      ptx::wgmma_wait_group<shape.mma_count>();
      if (!first) ring.release_previous();
      ring.advance();
      aside();
    }
  }

  /// The tensor cores truncate their sums, to about 14 bits for 8-bit floats, so they are given one stage at
  /// a time. While this warpgroup adds, another multiplies.
  template <class Aside>
  TW_INLINE void add_promoting(const Ring<Config>& ring, u32 stage, u32 first_row, Aside aside) {
    TW_UNROLL
    for (int mma = 0; mma < shape.mma_count; ++mma) {
      // Always false. If ptxas knew that, it would give each width other registers, and serialise the
      // instructions.
      start(part_, stage, first_row, mma, shape.elastic && columns_ > shape.mma_columns);
      if (mma == 0) aside();
      ptx::wgmma_wait_group<0>();
      if (mma == shape.mma_count - 1) ring.release_previous();
      TW_UNROLL
      for (int i = 0; i < width; ++i) ptx::pin(part_[i]);
      TW_UNROLL
      for (int i = 0; i < width; ++i) sums_[mma][i] += part_[i];
      // DPC++ would sink the additions below the next multiplies, and hold both parts.
      if constexpr (ptx::from_sycl) {
        TW_UNROLL
        for (int i = 0; i < width; ++i) ptx::pin(sums_[mma][i]);
      }
    }
  }

  template <class Visit>
  TW_INLINE void for_each_four(Visit visit) {
    TW_UNROLL
    for (int mma = 0; mma < shape.mma_count; ++mma) {
      TW_UNROLL
      for (int first = 0; first < width; first += 4) visit(mma, first);
    }
  }

  template <class Visit>
  TW_INLINE void for_each(Visit visit) {
    for_each_four([&](int mma, int first) {
      TW_UNROLL
      for (int i = 0; i < 4; ++i) visit(sums_[mma][first + i]);
    });
  }

  Accumulator sums_[shape.mma_count][width];
  Accumulator part_[shape.promotes ? width : 1];
  i32 columns_;
};

}  // namespace tilewright::kernels::sm90
