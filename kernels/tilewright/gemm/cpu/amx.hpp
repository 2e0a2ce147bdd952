// The inner loops of the `cpu` family on AMX, whose eight registers each hold a square of 16 by 16 words.
//
// One instruction adds the product of two squares to a third. Its left factor lies along K, as `Rows` do, and
// its right factor is part of a panel. Registers 0 to 3 hold two by two squares of sums, 4 and 5 the left
// factors, and 6 and 7 the right ones.
#pragma once

#include <tilewright/gemm/cpu/multiply.hpp>

namespace tilewright::kernels::cpu::amx {

inline constexpr int side = amx_side;

/// Other libraries shape the registers otherwise, so this is done for every work-group.
inline void claim_registers() {
  struct alignas(64) Shapes {
    u8 palette = 1;
    u8 reserved[15] = {};
    u16 row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    u8 rows[16] = {side, side, side, side, side, side, side, side};
  };
  static constexpr Shapes shapes;
  asm volatile("ldtilecfg %0" : : "m"(shapes));
}

/// Until then, every switch of threads would save their 8 kB.
inline void release_registers() { asm volatile("tilerelease"); }

template <int Register>
TW_INLINE void load_square(const void* from, i64 stride_bytes) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride_bytes), "i"(Register) : "memory");
}

/// Leaves the L1 cache to the other factor.
template <int Register>
TW_INLINE void load_square_once(const void* from, i64 stride_bytes) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride_bytes), "i"(Register) : "memory");
}

template <int Register>
TW_INLINE void store_square(void* to, i64 stride_bytes) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride_bytes), "i"(Register) : "memory");
}

template <int Register>
TW_INLINE void clear_square() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Register));
}

template <class Config, int Sums, int Left, int Right>
TW_INLINE void accumulate() {
  if constexpr (Config::word_elements == 2) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  } else {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
}

/// Calls `visit(sums register, row, column)` for each of `Height` by `Width` squares.
template <int Height, int Width, class Visit>
TW_INLINE void for_each_square(Visit visit) {
  for_each_index<Height * Width>([&](auto i) __attribute__((always_inline)) {
    visit(i, i.value / Width * side, i.value % Width * side);
  });
}

/// The micro-kernel: `Height` squares of packed rows by `Width` panels.
template <class Config, int Height, int Width, class Word>
TW_OUTLINED void multiply_panels(const Strip<Word>& given, const Panels<Config> panels, i64 column,
                                 Lookahead& lookahead) {
  constexpr i64 word_bytes = sizeof(Word);
  const Strip<Word> strip = given;
  const i64 a_bytes = strip.a_stride * word_bytes;
  const i64 sums_bytes = strip.sums_stride * word_bytes;
  Word* const sums = strip.sums + column;
  for_each_square<Height, Width>([&](auto i, int row, int within) __attribute__((always_inline)) {
    if (strip.continues) {
      load_square<i.value>(sums + (row * strip.sums_stride) + within, sums_bytes);
    } else {
      clear_square<i.value>();
    }
  });
  const Word* panel = panels.at(column, 0);
  for (i64 word = 0; word < strip.words; word += side, panel += side * side) {
    for_each_square<Height, Width>([&](auto i, int row, int within) __attribute__((always_inline)) {
      constexpr int left = 4 + (i.value / Width);
      constexpr int right = 6 + (i.value % Width);
      if (within == 0) load_square<left>(strip.a + (row * strip.a_stride) + word, a_bytes);
      if (row == 0) load_square_once<right>(panel + (within * panels.words), side * word_bytes);
      accumulate<Config, i.value, left, right>();
      if (i.value == 1) lookahead.fetch_span();
    });
  }
  for_each_square<Height, Width>([&](auto i, int row, int within) __attribute__((always_inline)) {
    store_square<i.value>(sums + (row * strip.sums_stride) + within, sums_bytes);
  });
}

/// Whether rows need no packing. They must be whole squares; and unless each is used only a few times, whole
/// lines of the cache.
template <class Element, Major Axis>
TW_INLINE bool reads_in_place(const Block<Element, Axis>& a, i64 columns) {
  constexpr i64 size = sizeof(Element);
  const i64 unit = columns > amx_block ? 64 : 4;
  return Axis == Major::k && a.lines % side == 0 && a.depth * size % 64 == 0 &&
         (reinterpret_cast<i64>(a.first) | (a.line_stride() * size)) % unit == 0;
}

/// A strip has at most two squares of rows. Rows and columns past the end give sums that nothing reads.
template <class Config, class Word>
TW_INLINE void multiply_packed(const Strip<Word>& strip, const Panels<Config>& panels, i64 columns,
                               Lookahead& lookahead) {
  for (i64 column = 0; column < columns; column += 2 * side) {
    if (strip.rows > side) {
      multiply_panels<Config, 2, 2>(strip, panels, column, lookahead);
    } else {
      multiply_panels<Config, 1, 2>(strip, panels, column, lookahead);
    }
  }
}

/// Multiplies up to a square of the weight's lines by one or two panels of `a`. Register 0 takes the sums of
/// the first, and 1 those of the second.
template <class Config, class Element>
TW_INLINE void multiply_lines(const Block<Element, Major::k>& lines, const Panels<Config>& a,
                              bool two_panels) {
  using W = Words<Config>;
  using V = typename W::V;
  constexpr i64 step = side * W::elements;
  clear_square<0>();
  clear_square<1>();
  const auto* panel = a.first;
  for (i64 k = 0; k < lines.depth; k += step, panel += side * side) {
    if (lines.lines == side && k + step <= lines.depth) {
      load_square<4>(lines.at(0, k), lines.line_stride() * static_cast<i64>(sizeof(Element)));
    } else {
      V square[side];
      TW_ROLLED
      for (i64 i = 0; i < lines.lines; ++i) square[i] = W::along_line(lines.at(i, k), 1, lines.depth - k);
      load_square<4>(square, sizeof(V));
    }
    load_square<6>(panel, sizeof(V));
    accumulate<Config, 0, 4, 6>();
    if (two_panels) {
      load_square<7>(panel + (side * a.words), sizeof(V));
      accumulate<Config, 1, 4, 7>();
    }
  }
}

/// For few rows. A weight that lies along K is a left factor as it is, so `a` is packed as the panels, and
/// the sums come out transposed.
template <class Config, class Word, class Element>
TW_OUTLINED void multiply_streamed(const Strip<Word> strip, const Panels<Config> a,
                                   const Block<Element, Major::k> weight) {
  using V = typename Words<Config>::V;
  // Lines that are far apart make long runs of memory, which the processor fetches ahead by itself. An odd
  // distance keeps them out of each other's cache sets.
  constexpr int most_spacing = 15;
  V transposed[2][most_spacing * side];
  for (i64 first = 0; first < weight.lines;) {
    const i64 lines = least(side, weight.lines - first);
    const i64 spacing = least(most_spacing, (weight.lines - first) / lines);
    for (i64 pass = 0; pass < spacing; ++pass) {
      multiply_lines(Block<Element, Major::k>{weight.at(first + pass, 0), spacing * weight.line_stride(), 1,
                                              lines, weight.depth},
                     a, strip.rows > side);
      store_square<0>(transposed[0] + pass, spacing * sizeof(V));
      if (strip.rows > side) store_square<1>(transposed[1] + pass, spacing * sizeof(V));
    }
    for (i64 row = 0; row < strip.rows; row += side) {
      for (i64 column = 0; column < spacing * side; column += side)
        strip.add_transposed(row, first + column, transposed[row / side] + column);
    }
    first += spacing * lines;
  }
}

}  // namespace tilewright::kernels::cpu::amx
