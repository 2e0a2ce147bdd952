// A consumer warpgroup's part of a tile: its accumulators, and the multiplies that fill them.
#pragma once

#include <tilewright/gemm/params.hpp>
#include <tilewright/gemm/sm90/pipeline.hpp>
#include <tilewright/lanes.hpp>
#include <tilewright/ptx/memory.hpp>
#include <tilewright/ptx/wgmma.hpp>

namespace tilewright::kernels::sm90 {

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

  TW_INLINE Mainloop() {
    if constexpr (shape.promotes) for_each([](Accumulator& sum) { sum = 0; });
  }

  /// Adds the stages from `begin` to `end`, at least one, for the rows of the tile from `first_row`.
  /// `meanwhile(block)` runs while the tensor cores are busy with each.
  template <class Meanwhile>
  TW_INLINE void add_stages(Ring<Config>& ring, u32 first_row, u32 begin, u32 end, Meanwhile meanwhile) {
    u32 block = begin;
    _Pragma("unroll 1") do {
      add_stage(ring, first_row, block == 0, [&] { meanwhile(block); });
    }
    while (++block < end);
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
  TW_INLINE bool sum_across_cluster(u32 shared, u32 thread, u32 rank) {
    constexpr int threads = shape.consumers * group_threads;
    const auto place = [&](int mma, int first) {
      return shared + ((((mma * width) + first) * threads) + (thread * 4)) * 4;
    };

    ptx::bar_sync(1, threads);  // The partial sums overwrite stages, which other warps may still be reading.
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

 private:
  /// Each instruction takes 32 bytes of K.
  static constexpr int steps = line_bytes / 32;

  TW_INLINE static u64 descriptor(u32 stage, u32 offset, Major major, int step) {
    const u32 along_k = major == Major::k ? 32 : box_bytes / steps;
    return ptx::wgmma_descriptor(((stage & 0x3FFFF) >> 4) + ((offset + (step * along_k)) >> 4), box_bytes);
  }

  TW_INLINE static void start(Accumulator (&sums)[width], u32 stage, u32 first_row, int mma, int step,
                              bool accumulate) {
    const u32 row = first_row + (mma / shape.repeats * shape.tile_rows) + (mma % shape.repeats * mma_rows);
    Config::multiply(
        sums, descriptor(stage, row * line_bytes, shape.transposed ? Config::b_major : Config::a_major, step),
        descriptor(stage, shape.row_bytes, shape.transposed ? Config::a_major : Config::b_major, step),
        accumulate);
  }

  template <class Aside>
  TW_INLINE void add_stage(Ring<Config>& ring, u32 first_row, bool first, Aside aside) {
    ring.wait_until_full();
    const u32 stage = ring.data();
    if constexpr (shape.promotes) {
      ring.advance();
      add_promoting(ring, stage, first_row, aside);
    } else {
      ptx::wgmma_fence();
      TW_UNROLL
      for (int step = 0; step < steps; ++step) {
        TW_UNROLL
        for (int mma = 0; mma < shape.mma_count; ++mma)
          start(sums_[mma], stage, first_row, mma, step, step > 0 || !first);
      }
      ptx::wgmma_commit_group();
      // This stage stays in flight, so the tensor cores never wait for the warp.
      ptx::wgmma_wait_group<1>();
      if (!first) ring.release_previous();
      ring.advance();
      aside();
    }
  }

  /// The tensor cores keep about 14 bits of an 8-bit product's sum, so they are given one stage at a time.
  /// While this warpgroup adds, the other multiplies.
  template <class Aside>
  TW_INLINE void add_promoting(const Ring<Config>& ring, u32 stage, u32 first_row, Aside aside) {
    TW_UNROLL
    for (int mma = 0; mma < shape.mma_count; ++mma) {
      Accumulator part[width];
      ptx::wgmma_fence();
      TW_UNROLL
      for (int step = 0; step < steps; ++step) start(part, stage, first_row, mma, step, step > 0);
      ptx::wgmma_commit_group();
      if (mma == 0) aside();
      ptx::wgmma_wait_group<0>();
      if (mma == shape.mma_count - 1) ring.release_previous();
      TW_UNROLL
      for (int i = 0; i < width; ++i) ptx::pin(part[i]);
      TW_UNROLL
      for (int i = 0; i < width; ++i) sums_[mma][i] += part[i];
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
};

}  // namespace tilewright::kernels::sm90
