// Copies operands into a layout that TMA can address. CUDA only.
#pragma once

#include <tilewright/gemm/operand/repack_job.hpp>
#include <tilewright/ptx/sync.hpp>

namespace tilewright::kernels::operand {

template <class Bits>
struct alignas(16) Chunk {
  static constexpr int size = 16 / sizeof(Bits);
  Bits items[size];
};

template <class Bits, bool Unfolds>
TW_INLINE Chunk<Bits> gather_chunk(const Repack& repack, const Convolution::Corner& corner, u32 first) {
  const Convolution& source = repack.source;
  Convolution::Tap tap = Unfolds ? source.tap(first) : Convolution::Tap{0, 0, static_cast<i32>(first)};
  i64 pixel;
  bool inside = source.find(corner, tap, pixel);
  Chunk<Bits> chunk;
  TW_UNROLL
  for (int i = 0; i < chunk.size; ++i) {
    const Bits* const element =
        static_cast<const Bits*>(repack.from) + pixel + (tap.channel * repack.channel_stride);
    chunk.items[i] = inside && first + i < repack.depth ? *element : 0;
    if (++tap.channel == source.channels && Unfolds) {
      source.next_tap(tap);
      inside = source.find(corner, tap, pixel);
    }
  }
  return chunk;
}

/// `Bits` is an unsigned type of the elements' size. Unless it `Unfolds`, every window is one pixel.
template <class Bits, bool Unfolds>
TW_INLINE void repack(const RepackJob& job) {
  const Repack* repack = job.operands;
  u32 block = blockIdx.x;
  for (; block >= repack->blocks; ++repack) block -= repack->blocks;
  const u32 warp = (block * repack_warps) + (threadIdx.x / 32);
  const u32 lane = threadIdx.x % 32;
  const u32 down = warp / repack->warps_across;
  const u32 across = warp - (down * repack->warps_across);
  const u32 line = repack->down_lines ? (down * 32) + lane : down;
  const u32 first = repack->down_lines ? across * 2 : (across * 32) + lane;
  const Convolution::Corner corner = repack->source.corner(line);

  ptx::griddepcontrol_wait();
  ptx::griddepcontrol_launch_dependents();
  if (line >= repack->lines || first >= repack->chunks) return;
  auto* const to = static_cast<Chunk<Bits>*>(repack->to) + (u64{line} * repack->chunks) + first;
  const Chunk<Bits> chunk = gather_chunk<Bits, Unfolds>(*repack, corner, first * chunk.size);
  if (repack->down_lines && first + 1 < repack->chunks)
    to[1] = gather_chunk<Bits, Unfolds>(*repack, corner, (first + 1) * chunk.size);
  to[0] = chunk;
}

}  // namespace tilewright::kernels::operand
