// Takes a slab of a 16-bit output through shared memory, so that it leaves in whole lines.
#pragma once

#include <tilewright/gemm/operand/tma_loader.hpp>
#include <tilewright/gemm/sm90/mainloop.hpp>

namespace tilewright::kernels::sm90 {

/// A buffer holds lines of the output. Usually each warp has buffers of its own, and needs no barrier. But
/// where lines run down the accumulators' rows, a warp has only 32 bytes of each, so its warpgroup fills a
/// buffer together.
template <class Config>
class Stager {
  static constexpr Shape shape = Config::shape;
  static constexpr bool downwards = shape.transposed || shape.column_major;
  static constexpr int warps = downwards ? warpgroup_warps : 1;
  static constexpr int length = downwards ? mma_rows : shape.slab_columns;
  static constexpr int lines = downwards ? shape.slab_columns : warp_rows;
  static constexpr int buffer_bytes = warps * shape.slab_bytes;
  static constexpr int buffers = shape.slab_buffers > 0 ? shape.slab_buffers : 1;

 public:
  TW_INLINE Stager(u32 shared, u32 warp)
      : first_buffer_(shared + shape.ring_bytes + (warp / warps * buffers * buffer_bytes)), warp_(warp) {}

  /// Waits for a buffer that the copy engine has read.
  TW_INLINE u32 take_buffer() {
    if (leads()) ptx::bulk_wait_group_read<buffers - 1>();
    meet();
    return first_buffer_ + (next_buffer_++ % buffers * buffer_bytes);
  }

  TW_INLINE void fill(u32 buffer, const u32* words) const {
    const i32 lane = ptx::laneid();
    TW_UNROLL
    for (int column = 0; column < shape.slab_columns; column += 16) {
      // The swizzle is an exclusive or, so one address serves every column.
      if constexpr (downwards) {
        const u32 first = swizzled(((lane >> 4) * 8) + (lane & 7), (member() * warp_rows) + (lane & 8));
        ptx::stmatrix_x4<true>(buffer + first + (column * length * 2), words + (column / 4));
      } else {
        ptx::stmatrix_x4<false>(buffer + (swizzled(lane & 15, (lane >> 4) * 8) ^ (column * 2)),
                                words + (column / 4));
      }
    }
  }

  /// `corner` is the warp's first element of the slab. Unless `mapped`, the copy engine cannot address
  /// `output`.
  TW_INLINE void send(u32 buffer, const Corner& corner, bool mapped, const operand::Maps& maps,
                      const Array& output, const Sizes& sizes) const {
    ptx::fence_proxy_async();
    meet();
    const i32 line = downwards ? corner.column : corner.row;
    const i32 place = downwards ? corner.row - (member() * warp_rows) : corner.column;
    const auto all_lines = static_cast<i32>(shape.column_major ? sizes.n : sizes.m);
    const i32 line_end = shape.grouped || shape.elastic ? corner.m_end : all_lines;

    // The engine knows where the array ends, but not where a group or an elastic tile does. The last lines of
    // such a tile have a map with a smaller box.
    const bool whole = line + lines <= line_end;
    if (mapped && (!shape.grouped || whole)) {
      const ptx::TensorMap& map = shape.elastic && !whole && line_end < all_lines ? maps.edge : maps.whole;
      if (leads()) ptx::tma_store<3>(map, {place, line, shape.grouped ? 0 : corner.batch}, buffer);
    } else {
      const i64 stride = shape.column_major ? output.column_stride : output.row_stride;
      const i64 step = shape.column_major ? output.row_stride : 1;
      u16* const first = static_cast<u16*>(output.data) + (corner.batch * output.batch_strides[0]) +
                         (line * stride) + (place * step);
      copy_out(buffer, first, stride, step, whole ? lines : line_end - line,
               static_cast<i32>(shape.column_major ? sizes.m : sizes.n) - place);
    }
    if (leads()) ptx::bulk_commit_group();
  }

 private:
  TW_INLINE i32 member() const { return static_cast<i32>(warp_ % warps); }
  TW_INLINE bool leads() const { return member() == 0 && ptx::elect_sync(); }

  TW_INLINE void meet() const {
    if constexpr (downwards) {
      ptx::bar_sync(warpgroup_barrier + (warp_ / warps), warpgroup_threads);
    } else {
      ptx::bar_warp_sync();
    }
  }

  /// Where the swizzle that spans one line puts an element.
  TW_INLINE static u32 swizzled(u32 line, u32 place) {
    const u32 offset = ((line * length) + place) * 2;
    return offset ^ (((offset >> 7) % (length / 8)) << 4);
  }

  /// Each access of a warp still covers one run of memory.
  TW_INLINE void copy_out(u32 buffer, u16* first, i64 stride, i64 step, i32 line_count, i32 places) const {
    constexpr int run = length < warp_threads ? length : warp_threads;
    constexpr int abreast = warps * warp_threads / run;
    const i32 lane = ptx::laneid();
    const i32 place = lane % run;
    i32 line = member() + (lane / run);
    u16* to = first + (line * stride) + (place * step);
    _Pragma("unroll 1") for (; line < line_count; line += abreast, to += stride * abreast) {
      u32 bits[length / run];
      TW_UNROLL
      for (int part = 0; part < length / run; ++part)
        bits[part] = ptx::ld_shared_u16(buffer + swizzled(line, place + (part * run)));
      TW_UNROLL
      for (int part = 0; part < length / run; ++part)
        ptx::st_global_if<2>(part * run < places - place, to + (part * run * step), bits[part]);
    }
    ptx::bar_warp_sync();
  }

  u32 first_buffer_;
  u32 warp_;
  u32 next_buffer_ = 0;
};

}  // namespace tilewright::kernels::sm90
