// Memory that the `cpu` family will soon need. The micro-kernel asks for a little of it every few steps, so
// that it arrives behind the arithmetic; asking for it all at once would only move the wait.
#pragma once

#include <tilewright/gemm/cpu/vector.hpp>

namespace tilewright::kernels::cpu {

class Lookahead {
 public:
  static constexpr int line_bytes = 64;
  static constexpr int span_bytes = 4 * line_bytes;

  TW_INLINE void clear() { taken_ = added_ = 0; }

  /// Adds `runs` runs of `count` neighbouring elements, `stride` elements apart, as far as there is room.
  template <class Element>
  TW_INLINE void add(const Element* first, i64 stride, i64 runs, i64 count) {
    constexpr i64 size = sizeof(Element);
    if (count > 0) add_bytes(reinterpret_cast<u64>(first), stride * size, runs, count * size);
  }

  TW_INLINE void fetch_span() {
    if (!can_prefetch || taken_ == added_) return;
    const u64 span = spans_[taken_++];
    TW_UNROLL
    for (int offset = 0; offset < span_bytes; offset += line_bytes) prefetch(span + offset);
  }

 private:
  static constexpr int capacity = 1024;

  TW_OUTLINED void add_bytes(u64 first, i64 stride, i64 runs, i64 bytes) {
    i64 added = added_;
    for (i64 run = 0; run < runs; ++run, first += stride) {
      for (u64 span = first - (first % line_bytes); span < first + bytes && added < capacity;
           span += span_bytes)
        spans_[added++] = span;
    }
    added_ = added;
  }

  i64 taken_ = 0;
  i64 added_ = 0;
  u64 spans_[capacity];
};

}  // namespace tilewright::kernels::cpu
