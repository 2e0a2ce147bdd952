// One launch of the kernel that copies operands into a layout that TMA can address. Compiled into both the
// library and the kernels.
#pragma once

#include <tilewright/gemm/operand/convolution.hpp>

namespace tilewright::kernels::operand {

inline constexpr int repack_warps = 8;

/// Every operand is described as a convolution's input, and each line of the copy is one window. A batch of
/// matrices is the simplest case: images one pixel high, a window of one pixel, and K channels.
struct Repack {
  const void* from;
  void* to;
  Convolution source;
  i64 channel_stride;
  i64 lines;
  u32 depth;   // The elements of a line. Zeros follow, up to its last chunk's end.
  u32 chunks;  // Of 16 bytes, in a line.
  /// Neighbouring threads take neighbouring lines, and two chunks each. Otherwise they take neighbouring
  /// chunks.
  bool down_lines;
  u32 warps_across;
  u32 blocks;
};

struct RepackJob {
  Repack operands[3];
};

}  // namespace tilewright::kernels::operand
