// How the `cpu` family turns elements into words, multiplies them, and packs them.
#pragma once

#include <tilewright/gemm/cpu/schedule.hpp>
#include <tilewright/gemm/cpu/vector.hpp>
#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels::cpu {

/// Part of an operand. Its lines are rows of `a` or columns of a weight; each runs along K.
template <class Element, Major Axis>
struct Block {
  const Element* first;
  i64 any_line_stride;
  i64 any_k_stride;
  i64 lines;
  i64 depth;  // In elements.

  TW_INLINE i64 line_stride() const { return Axis == Major::mn ? 1 : any_line_stride; }
  TW_INLINE i64 k_stride() const { return Axis == Major::k ? 1 : any_k_stride; }
  TW_INLINE const Element* at(i64 line, i64 k) const {
    return first + (line * line_stride()) + (k * k_stride());
  }
};

template <class Config>
struct Words {
  using Word = typename Config::Accumulator;  // Only its bits count where it holds several elements.
  static constexpr int elements = Config::word_elements;
  static constexpr int lanes = Config::vector_bytes / sizeof(Word);
  static constexpr int panel_columns = Config::panel_vectors * lanes;
  using V = Vector<Word, lanes>;

  /// Except by AMX, four bytes are multiplied at once only as signed by unsigned. So 128 is added to the
  /// weights, and what that adds to each row's sums is taken off afterwards.
  static constexpr bool offsets_weights = elements == 4;
  /// Without that instruction, bytes are widened to 16 bits and multiplied in pairs.
  static constexpr bool widens_pairs = elements == 2 && is_integer<Word>;

  static TW_INLINE V as_weight(V words) {
    if constexpr (offsets_weights) words ^= static_cast<i32>(0x80808080U);
    return words;
  }

  static TW_INLINE V accumulate(V sum, V a, V weight) {
    if constexpr (elements == 1) {
      return sum + (a * weight);
    } else {
#if defined(__AVX2__) && !defined(__SYCL_DEVICE_ONLY__)
      if constexpr (widens_pairs) {
        V pairs;
        asm("vpmaddwd %2, %1, %0" : "=v"(pairs) : "v"(a), "v"(weight));
        sum += pairs;
        // Keeps the compiler from putting off the additions, for which there are no registers.
        asm volatile("" : "+v"(sum));
      } else if constexpr (elements == 2) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(weight));
      } else {
        asm("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(weight));
      }
#else
      static_assert(elements == 1, "the target has no dot-product instruction");
#endif
      return sum;
    }
  }

#if defined(__FMA__) && !defined(__SYCL_DEVICE_ONLY__)
  static constexpr bool has_few_registers = Config::panel_vectors == 2;
#else
  static constexpr bool has_few_registers = false;
#endif

  /// With few registers the instruction is written out. Left to choose, GCC moves sums about and spills some.
  static TW_INLINE void accumulate_in_place(V& sum, V a, V weight) {
#if defined(__FMA__) && !defined(__SYCL_DEVICE_ONLY__)
    if constexpr (has_few_registers && elements == 1 && !is_integer<Word>) {
      if constexpr (is_same<Word, f32>)
        asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(weight));
      if constexpr (is_same<Word, f64>)
        asm volatile("vfmadd231pd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(weight));
      return;
    }
#endif
    sum = accumulate(sum, a, weight);
  }

  /// The same word in every lane.
  static TW_INLINE V broadcast(const Word* word) {
    if constexpr (elements == 1) {
      return splat<V>(load<Word>(word));
    } else {
      return bit_cast<V>(splat<Vector<u32, lanes>>(load<u32>(word)));
    }
  }

  /// Consecutive words of one line, from `count` elements at most.
  template <class Element>
  static TW_INLINE V along_line(const Element* first, i64 stride, i64 count) {
    const auto raw = load_lanes<lanes * elements>(first, stride, count);
    if constexpr (elements == 1) {
      return widen_lanes<Word, Element>(raw);
    } else if constexpr (widens_pairs) {
      return bit_cast<V>(lane_cast<short>(raw));
    } else {
      return bit_cast<V>(raw);
    }
  }

  /// The same word of consecutive lines.
  template <class Element>
  static TW_INLINE V across_lines(const Block<Element, Major::mn>& block, i64 line, i64 word) {
    const auto element = [&](i64 k) __attribute__((always_inline)) {
      return load_lanes<lanes>(block.at(line, k), 1, block.lines - line);
    };
    if constexpr (elements == 1) {
      return widen_lanes<Word, Element>(element(word));
    } else {
      constexpr int bits = 32 / elements;
      Vector<u32, lanes> joined{};
      TW_UNROLL
      for (int i = 0; i < elements; ++i) {
        const i64 k = (word * elements) + i;
        if (i == 0 || k < block.depth)
          joined |= (lane_cast<u32>(element(k)) & ((1U << bits) - 1)) << (i * bits);
      }
      return bit_cast<V>(joined);
    }
  }
};

/// Where `a` is packed to: row after row.
template <class Config>
struct Rows {
  static constexpr bool holds_weights = false;
  typename Config::Accumulator* first;
  i64 stride;

  TW_INLINE auto* at(i64 line, i64 word) const { return first + (line * stride) + word; }
};

/// Where a weight is packed to: panel after panel, each holding one word of all its columns after another.
template <class Config>
struct Panels {
  static constexpr bool holds_weights = true;
  static constexpr i64 stride = Words<Config>::panel_columns;
  typename Config::Accumulator* first;
  i64 words;

  TW_INLINE auto* at(i64 line, i64 word) const {
    const i64 within = line & (stride - 1);
    return first + ((line - within) * words) + (word * stride) + within;
  }
};

/// Copies a block as words, reading it in the order of memory. Partial vectors are filled with zeros.
template <class Config, class Element, Major Axis, class Packed>
TW_OUTLINED void pack(const Block<Element, Axis> from, const Packed to) {
  using W = Words<Config>;
  using V = typename W::V;
  constexpr bool along_k = Axis != Major::mn;
  const i64 words = divide_up(from.depth, W::elements);
  const i64 outer_size = along_k ? from.lines : words;
  const i64 inner_size = along_k ? words : from.lines;
  const auto read = [&](i64 outer, i64 inner) __attribute__((always_inline)) {
    V words_read;
    if constexpr (along_k) {
      const i64 k = inner * W::elements;
      words_read = W::along_line(from.at(outer, k), from.k_stride(), from.depth - k);
    } else {
      words_read = W::across_lines(from, inner, outer);
    }
    return Packed::holds_weights && !Config::amx ? W::as_weight(words_read) : words_read;
  };

  // Taking several runs of memory side by side keeps more loads in flight.
  for (i64 outer = 0; outer < outer_size; outer += W::lanes) {
    const i64 count = least(W::lanes, outer_size - outer);
    for (i64 inner = 0; inner < inner_size; inner += W::lanes) {
      auto* corner = along_k ? to.at(outer, inner) : to.at(inner, outer);
      if constexpr (along_k != Packed::holds_weights) {
        for (i64 i = 0; i < count; ++i) store(corner + (i * to.stride), read(outer + i, inner));
        // AMX takes whole squares of words along K.
        if constexpr (Config::amx && !along_k) {
          for (i64 i = count; i < W::lanes; ++i) store(corner + (i * to.stride), V{});
        }
      } else {
        V square[W::lanes];
        TW_ROLLED
        for (i64 i = 0; i < W::lanes; ++i) square[i] = i < count ? read(outer + i, inner) : V{};
        store_transposed(corner, to.stride, square);
      }
    }
  }
}

}  // namespace tilewright::kernels::cpu
