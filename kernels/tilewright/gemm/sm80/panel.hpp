// An operand's way from global memory, through a stage of shared memory, into fragments for `mma`.
#pragma once

#include <tilewright/gemm/tiled/walk.hpp>
#include <tilewright/ptx/mma.hpp>

namespace tilewright::kernels::sm80 {

using tiled::larger;
using tiled::smaller;

/// All of the block's shared memory.
extern __shared__ __align__(128) u8 shared[];

TW_INLINE u32 shared_address(u32 offset) {
  return static_cast<u32>(__cvta_generic_to_shared(shared)) + offset;
}

/// How an operand's tile lies in a stage: in the same lines as in global memory.
template <class Config, bool IsA>
struct Panel : tiled::Lines<Config, IsA> {
  using Lines = tiled::Lines<Config, IsA>;
  /// `ldmatrix` transposes 16-bit elements only, and moves no f64. The rest is gathered from padded lines.
  static constexpr bool gathered =
      Lines::element_bytes == 8 || (!Lines::along_k && Lines::element_bytes != 2);
  static constexpr u32 pitch =
      (Lines::length * Lines::element_bytes) + (gathered ? Config::padding_bytes : 0);
  static constexpr u32 bytes = Lines::count * pitch;
  static_assert(bytes % 128 == 0, "so that the swizzle is the same of an offset and of an address");

  /// The swizzle puts the same 16 bytes of eight successive lines in different banks.
  TW_INLINE static constexpr u32 offset(u32 line, u32 place) {
    const u32 swizzle = gathered ? 0 : line % 8 * smaller(pitch, 128) / 128 * 16;
    return (line * pitch) + ((place * Lines::element_bytes) ^ swizzle);
  }

  /// `offset(line + lines, place + places)` from `offset(line, place)`, when neither sum carries. Written so
  /// that most of a constant move becomes the instruction's immediate.
  TW_INLINE static u32 moved(u32 from, u32 lines, u32 places) {
    constexpr u32 swizzled_bits = gathered ? 0 : 0x70;
    const u32 move = offset(lines, places);
    return (from ^ (move & swizzled_bits)) + (move & ~swizzled_bits);
  }
};

/// Reads a warp's `Extent` rows or columns, in blocks of 16 by 32 bytes of K. A block's four words are its
/// quarters: for `a` the halves along M alternate, for a weight those along K, as `mma` takes them.
template <class Config, bool IsA, int Extent>
class Reader {
  using Layout = Panel<Config, IsA>;
  static constexpr int per_word = 4 / Layout::element_bytes;
  static constexpr int step_k = 32 / Layout::element_bytes;
  static constexpr bool doubles = Layout::element_bytes == 8;

  TW_INLINE static constexpr u32 mn_of(u32 quarter) { return 8 * (IsA ? quarter % 2 : quarter / 2); }
  TW_INLINE static constexpr u32 k_of(u32 quarter) { return step_k / 2 * (IsA ? quarter / 2 : quarter % 2); }

 public:
  static constexpr int blocks = Extent / 16;

  TW_INLINE Reader(u32 origin, u32 lane) {
    const u32 mn = origin + mn_of(lane / 8);
    if constexpr (doubles) {
      first_ = Layout::along_k ? Layout::offset(origin + (lane / 4), lane % 4)
                               : Layout::offset(lane % 4, origin + (lane / 4));
    } else if constexpr (Layout::gathered) {
      first_ = Layout::offset(lane % 4 * per_word, origin + (lane / 4));
    } else if constexpr (Layout::along_k) {
      first_ = shared_address(Layout::offset(mn + (lane % 8), k_of(lane / 8)));
    } else {
      first_ = shared_address(Layout::offset(k_of(lane / 8) + (lane % 8), mn));
    }
  }

  TW_INLINE void read(u32 panel, int step, u32 (&words)[blocks][4]) const {
    TW_UNROLL
    for (int block = 0; block < blocks; ++block) {
      const u32 from = panel + (Layout::along_k ? Layout::moved(first_, 16 * block, step * step_k)
                                                : Layout::moved(first_, step * step_k, 16 * block));
      if constexpr (doubles) {
        // Each half along M or N is one value, in two words.
        TW_UNROLL
        for (int half = 0; half < 2; ++half) {
          const u32 offset = Layout::along_k ? Layout::offset(8 * half, 0) : Layout::offset(0, 8 * half);
          const u64 bits = *reinterpret_cast<const u64*>(&shared[from + offset]);
          words[block][2 * half] = static_cast<u32>(bits);
          words[block][(2 * half) + 1] = static_cast<u32>(bits >> 32);
        }
      } else if constexpr (Layout::gathered) {
        TW_UNROLL
        for (int quarter = 0; quarter < 4; ++quarter) {
          words[block][quarter] = gather(&shared[from + Layout::offset(k_of(quarter), mn_of(quarter))]);
        }
      } else {
        ptx::ldmatrix_x4<!Layout::along_k>(from, words[block]);
      }
    }
  }

 private:
  TW_INLINE static u32 gather(const u8* first) {
    constexpr u32 pitch = Layout::pitch;
    if constexpr (per_word == 1) return *reinterpret_cast<const u32*>(first);
    return first[0] | (first[pitch] << 8) | (first[2 * pitch] << 16) | (u32{first[3 * pitch]} << 24);
  }

  u32 first_;  // An address for `ldmatrix`, or an offset to gather from.
};

}  // namespace tilewright::kernels::sm80
