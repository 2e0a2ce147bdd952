// What TMA puts in one stage of the ring. Compiled into both the library and the kernels.
#pragma once

#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels::operand {

/// K in one stage, and the width of the swizzle.
inline constexpr int line_bytes = 128;
/// The side of an MN-major box.
inline constexpr int box_extent = 64;
inline constexpr int box_bytes = box_extent * line_bytes;
/// A tile in which a group's rows end fetches them this many at a time.
inline constexpr int group_edge_lines = 32;

/// A stage holds the lines of a tile's rows, then those of its columns. The rows are `a`'s and the columns
/// the weights', unless the stage is transposed.
struct StageLayout {
  int rows;     // Of each operand.
  int columns;  // Likewise, at most.
  int cluster_rows;
  int cluster_columns;
  int weights;
  bool transposed;

  int row_bytes = rows * (transposed ? weights : 1) * line_bytes;
  int bytes = row_bytes + (columns * (transposed ? 1 : weights) * line_bytes);
};

/// The first element of a block's tile, in the stage's rows and columns.
struct Corner {
  i32 row;
  i32 column;
  i32 batch;
  /// Where the tile's part of M ends, if M does not: at the end of a group, or of a tile narrower than its
  /// kernel.
  i32 m_end;
};

}  // namespace tilewright::kernels::operand
