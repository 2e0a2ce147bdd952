// The `cpu` family's swapped method. It multiplies the transposes with the packed method's micro-kernel, so
// weights that lie along K are read once and never transposed: only the few rows of `a`, and the sums, are.
#pragma once

#include <tilewright/gemm/cpu/multiply.hpp>

namespace tilewright::kernels::cpu {

/// Adds to the strip's sums, from `first_column` on, those that `transposed` holds a column to a line.
template <class Config, class Word>
TW_INLINE void add_columns(const Strip<Word>& strip, i64 first_column, i64 columns,
                           const Word (*transposed)[swapped_rows]) {
  using V = typename Words<Config>::V;
  constexpr int lanes = Words<Config>::lanes;
  for (i64 row = 0; row < strip.rows; row += lanes) {
    for (i64 column = 0; column < columns; column += lanes) {
      V square[lanes];
      TW_ROLLED
      for (i64 i = 0; i < lanes; ++i) square[i] = load<V>(transposed[least(column + i, columns - 1)] + row);
      strip.add_transposed(row, first_column + column, square);
    }
  }
}

/// `widened` has room for `panel_rows` lines of the weight.
template <class Config, class Word, class Element>
TW_OUTLINED void multiply_swapped(const Strip<Word> strip, const Panels<Config> a,
                                  const Block<Element, Major::k> weight, const Rows<Config> widened,
                                  Lookahead& lookahead) {
  constexpr int run = 4 * panel_rows;
  static_assert(run % Words<Config>::lanes == 0 && !Words<Config>::offsets_weights);
  alignas(Lookahead::line_bytes) Word transposed[run][swapped_rows];
  for (i64 first = 0; first < weight.lines; first += run) {
    const i64 columns = least(run, weight.lines - first);
    for (i64 column = 0; column < columns; column += panel_rows) {
      Block<Element, Major::k> lines = weight;
      lines.first = weight.at(first + column, 0);
      lines.lines = least(panel_rows, columns - column);
      Strip<Word> swapped{.a = widened.first,
                          .a_stride = widened.stride,
                          .rows = lines.lines,
                          .words = strip.words,
                          .sums = transposed[column],
                          .sums_stride = swapped_rows,
                          .continues = false};
      if constexpr (is_same<Element, Word>) {
        swapped.a = lines.first;
        swapped.a_stride = lines.line_stride();
      } else {
        pack<Config>(lines, widened);
      }
      lookahead.clear();
      if (const i64 next = first + column + panel_rows; can_prefetch && next < weight.lines)
        lookahead.add(weight.at(next, 0), weight.line_stride(), least(panel_rows, weight.lines - next),
                      weight.depth);
      multiply_packed(swapped, a, strip.rows, lookahead);
    }
    add_columns<Config>(strip, first, columns, transposed);
  }
}

}  // namespace tilewright::kernels::cpu
