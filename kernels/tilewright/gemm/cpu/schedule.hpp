// How one call of the `cpu` family is cut up. Compiled into both the library and the kernels.
//
// K is counted in words. A word is what one lane multiplies in one step: a widened element, or several
// neighbours along K where the processor has a dot-product instruction.
#pragma once

#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels::cpu {

/// The rows of the output that the micro-kernel keeps in registers.
inline constexpr int panel_rows = 6;
/// The rows of `a` that are packed at once: whole panels, and whole vectors of any width.
inline constexpr int packed_rows = 48;
/// The most rows that the swapped method takes at once.
inline constexpr int swapped_rows = 3 * packed_rows;
/// An AMX register holds a square of words, and its micro-kernel has two by two of them.
inline constexpr int amx_side = 16;
inline constexpr int amx_block = 2 * amx_side;
/// What a reduction folds into one partial result. Tiles are whole spans, so threads never share one.
inline constexpr int span_rows = packed_rows;
inline constexpr int span_columns = 64;

enum class Method : i32 {
  packed,    // The weights are copied into panels, which many rows then use.
  streamed,  // The weights are read where they lie: too few rows would share a copy.
  swapped,   // The rows are copied into panels, and the weights pass over them as strips.
  vector,    // The one column is copied, and the rows stream past it. Its kernel has no other method.
};

/// A few rows fill panels this narrow, and with so few registers streaming waits for its loads. The rows of a
/// group are not known when the method is chosen.
TW_INLINE constexpr bool can_swap(int panel_vectors, Major b_major, RowSource a_rows, Ragged ragged) {
  return panel_vectors == 2 && b_major == Major::k && a_rows == RowSource::dense && ragged == Ragged::none;
}

struct Schedule {
  Method method;
  bool packs_a;      // With AMX, only those strips that cannot be read in place.
  bool looks_ahead;  // The matrices are too large to be in L2 already.
  // A tile is the part of one output matrix that a thread computes over all of K.
  i64 tile_rows;
  i64 tile_columns;  // Whole panels.
  i64 row_tiles;
  i64 column_tiles;
  i64 run_words;    // The part of K that is summed in `Word`s; whole vectors. Several runs are added in f64.
  i64 block_words;  // The part of a run taken at once; whole vectors.
  i64 strip_rows;   // The rows taken at once.

  // A thread's buffers, in words.
  i64 a_stride;
  i64 sums_stride;
  i64 sums_rows;  // For each weight: a tile's if K has several blocks, else a strip's.
  i64 a_offset;
  i64 gathered_offset;  // A patch; or lines `a_stride` apart, of an unfolded image or a swapped weight.
  i64 sums_offset;
  i64 totals_offset;  // Only if K has several runs: an f64 for each of the sums.
  i64 buffer_bytes;

  /// From one weight's sums to the next one's.
  TW_INLINE i64 sums_words() const { return sums_rows * sums_stride; }
};

TW_INLINE constexpr i64 least(i64 x, i64 y) { return x < y ? x : y; }
TW_INLINE constexpr i64 divide_up(i64 x, i64 y) { return (x + y - 1) / y; }

/// The width of a patch, for windows `stride` apart in lines of `outputs` pixels. It is an odd number of
/// cache lines, which keeps a patch's lines out of each other's sets.
TW_INLINE constexpr i64 patch_columns(i64 stride, i64 window, i64 outputs) {
  const i64 stretches = least(packed_rows, divide_up(packed_rows - 1, outputs) + 1);
  const i64 columns = (packed_rows * stride) + (stretches * (window - least(stride, window)));
  return (divide_up(columns, 16) | 1) * 16;
}

}  // namespace tilewright::kernels::cpu
