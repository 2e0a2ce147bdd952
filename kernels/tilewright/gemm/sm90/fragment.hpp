// One thread's elements of an epilogue array within a slab, laid out as the accumulators are: two rows, 8
// apart, and in every 8 columns two neighbours.
#pragma once

#include <tilewright/gemm/epilogue/fold.hpp>
#include <tilewright/gemm/sm90/mainloop.hpp>
#include <tilewright/ptx/memory.hpp>

namespace tilewright::kernels::sm90 {

/// An array of the epilogue, with its axes named as the kernel's are.
template <class Config, class Access>
struct Matrix {
  using Element = typename Access::Type;
  static constexpr bool transposed = Config::shape.transposed != 0;
  static constexpr bool everywhere = Access::varies == Varies::by_element;
  static constexpr bool along_rows =
      everywhere || Access::varies == (transposed ? Varies::by_column : Varies::by_row);
  static constexpr bool along_columns =
      everywhere || Access::varies == (transposed ? Varies::by_row : Varies::by_column);
  static constexpr bool contiguous = !transposed && Access::unit_stride;

  const Array& array;
  const Sizes& sizes;

  TW_INLINE i32 rows(const Corner& tile) const {
    return Config::ragged == Ragged::m ? tile.m_end : static_cast<i32>(transposed ? sizes.n : sizes.m);
  }
  TW_INLINE i32 columns(const Corner& tile) const {
    return Config::shape.elastic ? tile.m_end : static_cast<i32>(transposed ? sizes.m : sizes.n);
  }
  TW_INLINE i64 row_step() const {
    return along_rows ? (transposed ? array.column_stride : array.row_stride) : 0;
  }
  TW_INLINE i64 column_step() const {
    return along_columns ? (contiguous ? 1 : (transposed ? array.row_stride : array.column_stride)) : 0;
  }

  TW_INLINE Element* at(i32 batch, i32 row, i32 column) const {
    return static_cast<Element*>(array.data) + (batch * array.batch_strides[0]) + (row * row_step()) +
           (column * column_step());
  }
};

template <class Config, class Access>
class Fragment {
  using Source = Matrix<Config, Access>;
  using Element = typename Access::Type;
  static constexpr int bytes = sizeof(Element);
  /// Neighbours share a register where one access can move both. A staged output is moved later.
  static constexpr bool paired =
      Access::staged || (Source::contiguous && Source::along_columns && bytes <= 4 && Config::even_n &&
                         Access::alignment >= 2 * bytes);
  static constexpr int word_bytes = paired ? 2 * bytes : bytes;
  static constexpr int halves = Source::along_rows ? 2 : 1;
  static constexpr int groups = Source::along_columns ? Config::shape.slab_columns / 8 : 1;
  static constexpr int sides = Source::along_columns && !paired ? 2 : 1;
  using Word = ptx::Register<word_bytes>;

 public:
  static constexpr int registers = groups * halves * sides * sizeof(Word) / 4;

  /// `first` is the thread's first element.
  TW_INLINE void load(const Source& source, const Corner& first) {
    for_each_word(source, first, [](Word& word, bool inside, Element* place) {
      word = ptx::ld_global_if<word_bytes>(inside, place);
    });
  }

  TW_INLINE void store(const Source& source, const Corner& first) {
    for_each_word(source, first, [](Word& word, bool inside, Element* place) {
      ptx::st_global_if<word_bytes>(inside, place, word);
    });
  }

  template <class Real>
  TW_INLINE Real get(int half, int group, int side) const {
    const Word word = words[index(half % halves, group % groups, side % sides)];
    if constexpr (is_same<Element, bf16> && paired && is_same<Real, f32>) {
      return bit_cast<f32>(side == 0 ? word << 16 : word & 0xffff0000U);
    } else {
      const Word bits = paired && side == 1 ? word >> (4 * word_bytes) : word;
      if constexpr (bytes == 1) return widen<Real>(bit_cast<Element>(static_cast<u8>(bits)));
      if constexpr (bytes == 2) return widen<Real>(bit_cast<Element>(static_cast<u16>(bits)));
      if constexpr (bytes >= 4)
        return widen<Real>(bit_cast<Element>(static_cast<ptx::Register<bytes>>(bits)));
    }
  }

  template <class Real>
  TW_INLINE void set(int half, int group, Real low, Real high) {
    if constexpr (!paired) {
      words[index(half, group, 0)] = bits_of(low);
      words[index(half, group, 1)] = bits_of(high);
    } else if constexpr (is_small_float<Element> && is_same<Real, f32>) {
      words[index(half, group, 0)] = pack_pair<Element>(low, high);
    } else {
      words[index(half, group, 0)] = bits_of(low) | (bits_of(high) << (8 * bytes));
    }
  }

  /// In the order that `stmatrix` takes them.
  Word words[groups * halves * sides];

 private:
  TW_INLINE static constexpr int index(int half, int group, int side) {
    return (((group * halves) + half) * sides) + side;
  }

  template <class Real>
  TW_INLINE static Word bits_of(Real value) {
    if constexpr (bytes == 1) return bit_cast<u8>(narrow<Element>(value));
    if constexpr (bytes == 2) return bit_cast<u16>(narrow<Element>(value));
    if constexpr (bytes >= 4) return bit_cast<ptx::Register<bytes>>(narrow<Element>(value));
  }

  template <class Visit>
  TW_INLINE void for_each_word(const Source& source, const Corner& first, Visit visit) {
    TW_UNROLL
    for (int half = 0; half < halves; ++half) {
      const i32 row = first.row + (8 * half);
      const i32 room = Source::along_rows && row >= source.rows(first)
                           ? 0
                           : (Source::along_columns ? source.columns(first) - first.column : 1);
      Element* const line = source.at(first.batch, row, first.column);
      TW_UNROLL
      for (int word = 0; word < groups * sides; ++word) {
        const int column = (8 * (word / sides)) + (word % sides);
        visit(words[index(half, word / sides, word % sides)], column < room,
              line + (column * source.column_step()));
      }
    }
  }
};

/// The same for a reduction: a slab gives one partial result for each of its rows, or for each of its
/// columns.
template <class Config, class Access>
class FoldedFragment {
  using Source = Matrix<Config, Access>;
  using Real = typename Access::Type;
  static constexpr bool of_rows = Source::along_rows;
  static constexpr int count = of_rows ? 2 : Config::shape.slab_columns / 4;

 public:
  static constexpr int registers = count * sizeof(Real) / 4;

  /// Past the edges the accumulators hold anything, so the fragment must know where they are.
  TW_INLINE void start(const Source& source, const Corner& first) {
    room_ = of_rows ? source.columns(first) - first.column : source.rows(first) - first.row;
    TW_UNROLL
    for (Real& value : values_) value = fold_identity<Access::fold, Real>();
  }

  TW_INLINE void set(int half, int group, Real low, Real high) {
    TW_UNROLL
    for (int side = 0; side < 2; ++side) {
      Real& value = values_[of_rows ? half : (2 * group) + side];
      if ((of_rows ? (8 * group) + side : 8 * half) < room_)
        value = fold<Access::fold>(value, side == 0 ? low : high);
    }
  }

  TW_INLINE void store(const Source& source, const Corner& first) {
    // The four lanes of a row are neighbours, and the eight of a column four apart.
    constexpr int sharers = of_rows ? 3 : 28;
    const bool leads = (ptx::laneid() & sharers) == 0 && room_ > 0;
    const Array& array = source.array;
    const i64 span_step = of_rows == Source::transposed ? array.row_stride : array.column_stride;
    const i32 span = of_rows ? first.column / Config::shape.slab_columns : first.row / warp_rows;
    TW_UNROLL
    for (int i = 0; i < count; ++i) {
      Real value = values_[i];
      TW_UNROLL
      for (int bit = 1; bit < warp_threads; bit *= 2) {
        if ((bit & sharers) != 0) value = fold<Access::fold>(value, of_other_lane(value, bit));
      }
      const i32 row = first.row + (8 * i);
      const i32 column = first.column + (8 * (i / 2)) + (i % 2);
      const bool exists = of_rows ? row < source.rows(first) : column < source.columns(first);
      ptx::st_global_if<sizeof(Real)>(leads && exists,
                                      source.at(first.batch, row, column) + (span * span_step),
                                      bit_cast<ptx::Register<sizeof(Real)>>(value));
    }
  }

 private:
  TW_INLINE static Real of_other_lane(Real value, int bit) {
    if constexpr (sizeof(Real) == 4) {
      return bit_cast<Real>(ptx::shfl_bfly(bit_cast<u32>(value), bit));
    } else {
      const u64 bits = bit_cast<u64>(value);
      const u64 lower = ptx::shfl_bfly(static_cast<u32>(bits), bit);
      const u64 upper = ptx::shfl_bfly(static_cast<u32>(bits >> 32), bit);
      return bit_cast<Real>(lower | (upper << 32));
    }
  }

  Real values_[count];
  i32 room_;  // From the thread's first element to the edge, along the axis that is reduced.
};

template <class Config, class Access, bool Folds = Access::fold != Fold::none>
struct FragmentOf : Fragment<Config, Access> {};
template <class Config, class Access>
struct FragmentOf<Config, Access, true> : FoldedFragment<Config, Access> {};

/// A 16-bit output passes through shared memory, and leaves in whole lines.
template <class Config, class Access, bool IsOutput>
struct Routed : Access {
  static constexpr bool staged = IsOutput && Config::shape.stages_output &&
                                 sizeof(typename Access::Type) == 2 &&
                                 Access::unit_stride != (Config::shape.column_major != 0);
};

/// A fragment for each of the first `Count` arrays of a list.
template <class Config, class Accesses, bool AreOutputs, int Count = Accesses::size>
struct Fragments : Fragments<Config, Accesses, AreOutputs, Count - 1> {
  using Last = FragmentOf<Config, Routed<Config, Item<Count - 1, Accesses>, AreOutputs>>;
  static constexpr int registers =
      Fragments<Config, Accesses, AreOutputs, Count - 1>::registers + Last::registers;

  template <int I>
  TW_INLINE auto& operator[](Index<I> /*index*/) {
    return static_cast<Fragments<Config, Accesses, AreOutputs, I + 1>&>(*this).last;
  }

  Last last;
};

template <class Config, class Accesses, bool AreOutputs>
struct Fragments<Config, Accesses, AreOutputs, 0> {
  static constexpr int registers = 0;
};

}  // namespace tilewright::kernels::sm90
