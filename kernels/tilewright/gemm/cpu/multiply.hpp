// The inner loops of the `cpu` family. Each multiplies a strip of `a` by a block of one weight.
#pragma once

#include <tilewright/gemm/cpu/lookahead.hpp>
#include <tilewright/gemm/cpu/words.hpp>

namespace tilewright::kernels::cpu {

/// Some rows of `a` as words, over one block of K, and the sums that they go into.
template <class Word>
struct Strip {
  const Word* a;
  i64 a_stride;
  i64 rows;
  i64 words;
  Word* sums;
  i64 sums_stride;
  bool continues;       // The sums hold those of earlier blocks.
  i64 word_stride = 1;  // Other than 1 only for a column-major `a` that is read in place.
  // Only of a patch, whose rows and words are not evenly spaced.
  const i32* row_starts = nullptr;
  const i32* word_offsets = nullptr;

  /// Past the last row, it repeats: the sums have room for the extra results, and nothing reads them.
  TW_INLINE const Word* row(i64 index) const { return a + (least(index, rows - 1) * a_stride); }

  template <class V>
  TW_INLINE void add(i64 row, i64 column, V part) const {
    Word* to = sums + (row * sums_stride) + column;
    store(to, continues ? load<V>(to) + part : part);
  }

  /// Adds a square whose vectors are columns, as far as the strip has rows for it.
  template <class V>
  TW_INLINE void add_transposed(i64 row, i64 column, const V* square) const {
    constexpr int side = lane_count<V>;
    V parts[side];
    store_transposed(reinterpret_cast<Word*>(parts), side, square);
    for (i64 i = 0; i < least(side, rows - row); ++i) add(row + i, column, parts[i]);
  }
};

/// A panel lies in L2. Where each vector is a whole line, a Xeon's own fetching falls behind the multiplies.
/// Dot products go without, as no gain has been measured for them.
template <class Config, class Word>
TW_INLINE auto read_panel(const Word* words) {
  using W = Words<Config>;
  constexpr int ahead_bytes = 1536;
  if constexpr (Config::vector_bytes == Lookahead::line_bytes && W::elements == 1)
    prefetch_to_l1(reinterpret_cast<u64>(words) + ahead_bytes);
  return load<typename W::V>(words);
}

/// Stands for a weight that is in its panels already.
struct Packed {};

/// The micro-kernel: `Height` rows by `Width` vectors of a panel, summed in registers. Given a weight that
/// lies along N, it fills the panel as it goes.
template <class Config, int Height, int Width, class Word, class Weight>
TW_INLINE void multiply_panel(const Strip<Word>& strip, const Word* const (&a)[Height], i64 row, i64 column,
                              Word* panel, Lookahead& lookahead, const Weight& weight) {
  using W = Words<Config>;
  using V = typename W::V;
  // A step of a narrow panel is so short that the loop's own instructions count, most on a core that is
  // shared with another thread.
  constexpr int unrolled = W::has_few_registers && Width == 2 && is_same<Weight, Packed> ? 4 : 1;
  V sum[Height][Width];
  TW_UNROLL
  for (int i = 0; i < Height * Width; ++i) sum[i / Width][i % Width] = V{};
  constexpr bool strides = Config::a_major == Major::mn && W::elements == 1;
  i64 strided_place = 0;
  const auto step = [&](i64 word) __attribute__((always_inline)) {
    V b[Width];
    TW_UNROLL
    for (int j = 0; j < Width; ++j) {
      if constexpr (is_same<Weight, Packed>) {
        b[j] = read_panel<Config>(panel + (j * W::lanes));
      } else {
        constexpr int ahead_words = 6;
        const auto* from = weight.at(column + (j * W::lanes), word);
        prefetch_to_l1(reinterpret_cast<u64>(from) + (ahead_words * weight.k_stride() * sizeof(*from)));
        b[j] = W::along_line(from, 1, W::lanes);
        store(panel + (j * W::lanes), b[j]);
      }
    }
    const i64 place = Config::patches ? strip.word_offsets[word] : (strides ? strided_place : word);
    TW_UNROLL
    for (int i = 0; i < Height; ++i) {
      const V x = W::broadcast(a[i] + place);
      TW_UNROLL
      for (int j = 0; j < Width; ++j) W::accumulate_in_place(sum[i][j], x, b[j]);
    }
    panel += W::panel_columns;
    if constexpr (strides) strided_place = opaque(strided_place + strip.word_stride);
  };
  i64 word = 0;
  if constexpr (unrolled > 1) {
    for (; word + unrolled <= strip.words; word += unrolled) {
      if (word % 8 == 0) lookahead.fetch_span();
      TW_UNROLL
      for (int i = 0; i < unrolled; ++i) step(word + i);
    }
  }
  for (; word < strip.words; ++word) {
    if (word % 8 == 0) lookahead.fetch_span();
    step(word);
  }
  Word* to = strip.sums + (row * strip.sums_stride) + column;
  if (strip.continues) {
    TW_UNROLL
    for (int i = 0; i < Height * Width; ++i)
      sum[i / Width][i % Width] += load<V>(to + (i / Width * strip.sums_stride) + (i % Width * W::lanes));
  }
  TW_UNROLL
  for (int i = 0; i < Height * Width; ++i)
    store(to + (i / Width * strip.sums_stride) + (i % Width * W::lanes), sum[i / Width][i % Width]);
}

/// The rows from `row` on, with each `Width` vectors that start before the column `end`.
template <class Config, int Width, class Word, class Weight = Packed>
TW_OUTLINED void multiply_panels(const Strip<Word>& given, i64 row, i64 begin, i64 end,
                                 const Panels<Config> panels, Lookahead& lookahead,
                                 const Weight weight = {}) {
  const Strip<Word> strip = given;
  const Word* a[panel_rows];
  TW_UNROLL
  for (int i = 0; i < panel_rows; ++i)
    a[i] = Config::patches ? strip.a + strip.row_starts[least(row + i, strip.rows - 1)] : strip.row(row + i);
  TW_ROLLED
  for (i64 column = begin; column < end; column += Width * Words<Config>::lanes)
    multiply_panel<Config, panel_rows, Width>(strip, a, row, column, panels.at(column, 0), lookahead, weight);
}

template <class Config, class Word>
TW_INLINE void multiply_packed(const Strip<Word>& strip, const Panels<Config>& panels, i64 columns,
                               Lookahead& lookahead) {
  using W = Words<Config>;
  // A panel whose last vector is begun counts as whole.
  const i64 whole = (columns + W::lanes - 1) / W::panel_columns * W::panel_columns;
  for (i64 row = 0; row < strip.rows; row += panel_rows) {
    multiply_panels<Config, Config::panel_vectors>(strip, row, 0, whole, panels, lookahead);
    if (whole < columns) multiply_panels<Config, 1>(strip, row, whole, columns, panels, lookahead);
  }
}

/// Dot products of `Height` rows of whole vectors with `Width` columns, `spacing` apart, that lie along K.
template <class Config, int Height, int Width, class Word, class Element>
TW_OUTLINED void multiply_lines(const Strip<Word>& given, i64 row, const Block<Element, Major::k>& weight,
                                i64 column, i64 spacing, const Element* upcoming) {
  using W = Words<Config>;
  using V = typename W::V;
  constexpr int step = W::lanes * W::elements;
  const Strip<Word> strip = given;
  const i64 depth = weight.depth;
  const Word* a[Height];
  const Element* b[Width];
  V sum[Height][Width];
  TW_UNROLL
  for (int j = 0; j < Width; ++j) b[j] = weight.at(least(column + (j * spacing), weight.lines - 1), 0);
  TW_UNROLL
  for (int i = 0; i < Height; ++i) {
    a[i] = strip.row(row + i);
    TW_UNROLL
    for (int j = 0; j < Width; ++j) sum[i][j] = V{};
  }
  const auto take = [&](i64 word, const V* y) __attribute__((always_inline)) {
    TW_UNROLL
    for (int i = 0; i < Height; ++i) {
      const V x = load<V>(a[i] + word);
      TW_UNROLL
      for (int j = 0; j < Width; ++j) sum[i][j] = W::accumulate(sum[i][j], x, W::as_weight(y[j]));
    }
  };

  // The ragged end is fetched first, while no sums are in registers.
  const i64 whole = depth / step * step;
  if (whole < depth) {
    V y[Width];
    TW_ROLLED
    for (int j = 0; j < Width; ++j)
      y[j] =
          W::along_line(weight.at(least(column + (j * spacing), weight.lines - 1), whole), 1, depth - whole);
    take(whole / W::elements, y);
  }
  for (i64 word = 0; word < whole / W::elements; word += W::lanes) {
    V y[Width];
    TW_UNROLL
    for (int j = 0; j < Width; ++j) y[j] = W::along_line(b[j] + (word * W::elements), 1, step);
    if (strip.rows > Config::panel_vectors) {
      prefetch(reinterpret_cast<u64>(upcoming + (word * W::elements)));
    } else {
      // The only pass over these columns. The processor's own fetching stops at the end of each page.
      constexpr int ahead_bytes = 3072;
      TW_UNROLL
      for (int j = 0; j < Width; ++j)
        prefetch(reinterpret_cast<u64>(b[j] + (word * W::elements)) + ahead_bytes);
    }
    take(word, y);
  }

  TW_UNROLL
  for (int i = 0; i < Height; ++i) {
    V totals = add_pairs(sum[i][0], sum[i][1]);
    if constexpr (Width == 4) totals = add_pairs(totals, add_pairs(sum[i][2], sum[i][3]));
    TW_UNROLL
    for (int spread = W::lanes / Width; spread > 1; spread /= 2) totals = add_pairs(totals, totals);
    Word each[W::lanes];
    store(each, totals);
    for (int j = 0; j < Width; ++j) strip.add(row + i, column + (j * spacing), each[j]);
  }
}

template <class Config, class Word, class Element>
TW_INLINE void multiply_streamed(const Strip<Word>& strip, const Block<Element, Major::k>& weight) {
  constexpr int width = least(4, Words<Config>::lanes);
  constexpr int height = Config::panel_vectors;
  // Columns that are far apart make long runs of memory, which the processor fetches ahead by itself.
  const i64 spacing = divide_up(weight.lines, width);
  for (i64 column = 0; column < spacing; ++column) {
    // Only the first pass over these columns waits for memory, so each pass asks for one of the next.
    for (i64 row = 0; row < strip.rows; row += height) {
      const Element* upcoming = weight.at(column + 1 + (row / height % width * spacing), 0);
      if (!Config::one_column && strip.rows - row > 1) {
        multiply_lines<Config, height, width>(strip, row, weight, column, spacing, upcoming);
      } else {
        multiply_lines<Config, 1, width>(strip, row, weight, column, spacing, upcoming);
      }
    }
  }
}

/// For weights that lie along N: a few of their rows are read side by side, and added to the sums in memory.
template <class Config, class Word, class Element>
TW_OUTLINED void multiply_streamed(Strip<Word> strip, const Block<Element, Major::mn> weight) {
  using W = Words<Config>;
  using V = typename W::V;
  constexpr int height = least(8, W::lanes);  // Packed rows of `a` are padded to whole vectors.
  for (i64 word = 0; word < strip.words; word += height, strip.continues = true) {
    const i64 count = least(height, strip.words - word);
    for (i64 column = 0; column < weight.lines; column += W::lanes) {
      V b[height];
      for (int i = 0; i < height; ++i) b[i] = i < count ? W::across_lines(weight, column, word + i) : V{};
      for (i64 row = 0; row < strip.rows; ++row) {
        const Word* a = strip.a + (row * strip.a_stride) + word;
        V sum{};
        TW_UNROLL
        for (int i = 0; i < height; ++i) sum = W::accumulate(sum, W::broadcast(a + i), W::as_weight(b[i]));
        strip.add(row, column, sum);
      }
    }
  }
}

/// See `Words::offsets_weights`.
template <class Config, class Word>
TW_OUTLINED void remove_offset(const Strip<Word> strip, i64 columns) {
  using W = Words<Config>;
  using V = typename W::V;
  for (i64 row = 0; row < strip.rows; ++row) {
    V excess{};
    for (i64 word = 0; word < strip.words; word += W::lanes) {
      const V a = load_lanes<W::lanes>(strip.row(row) + word, 1, strip.words - word);
      excess = W::accumulate(excess, a, W::as_weight(V{}));
    }
    for (int spread = W::lanes; spread > 1; spread /= 2) excess = add_pairs(excess, excess);
    Word* sums = strip.sums + (row * strip.sums_stride);
    for (i64 column = 0; column < columns; column += W::lanes)
      store(sums + column, load<V>(sums + column) - excess);
  }
}

}  // namespace tilewright::kernels::cpu
