// The launch of a family with one work-group for each piece. Compiled into both the library and the kernels.
#pragma once

#include <tilewright/gemm/schedule/stream_k.hpp>

namespace tilewright::kernels::tiled {

/// Work-groups are numbered: first those of the whole tiles, then those of the pieces that stream-K cut.
struct Launch {
  u64 first;  // The number of this launch's first work-group: a huge product takes several launches.
  u64 count;  // In all of them.

  // Of stream-K. With groups, the kernel counts the tiles and works out the split itself.
  u64 tiles;
  u32 workers;
  schedule::Split split;
  schedule::Tolls tolls;
  u8* scratch;
};

}  // namespace tilewright::kernels::tiled
