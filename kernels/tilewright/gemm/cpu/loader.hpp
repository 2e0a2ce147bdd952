// How the `cpu` family reaches its operands: where they lie, or through copies in the thread's buffers.
#pragma once

#include <tilewright/gemm/cpu/gather.hpp>
#include <tilewright/gemm/cpu/lookahead.hpp>
#include <tilewright/gemm/cpu/matrices.hpp>
#include <tilewright/gemm/cpu/patch.hpp>
#include <tilewright/gemm/cpu/scheduler.hpp>

namespace tilewright::kernels::cpu {

template <class Config, class Epilogue>
class Loader {
  using W = Words<Config>;
  using Word = typename W::Word;
  using A = typename Config::A;
  using B = typename Config::B;

 public:
  static constexpr bool convolves = Config::a_rows == RowSource::im2col;

  TW_INLINE Loader(const Matrices<Epilogue>& matrices, const Schedule& schedule, Word* buffers)
      : matrices_(matrices), schedule_(schedule), buffers_(buffers) {}

  TW_INLINE Block<B, Config::b_major> weight_block(int weight, const Region& region, i64 k, i64 depth) const {
    const Array& b = matrices_.params.arrays[first_weight + weight];
    return {matrices_.template at<B>(first_weight + weight, k, region.column), b.column_stride, b.row_stride,
            region.columns, depth};
  }

  TW_INLINE Panels<Config> panels(int weight) const {
    return {buffers_ + (weight * schedule_.block_words * schedule_.tile_columns), schedule_.block_words};
  }

  TW_INLINE auto read_a(const Region& region, i64 k, i64 depth) const {
    if constexpr (convolves) {
      const auto block = gathered<A>(region.rows, depth);
      gather_pixels<Config>(matrices_.params.convolution, matrices_.params.arrays[0], pixel(region.row), k,
                            block);
      return block;
    } else {
      return a_block(region, k, depth);
    }
  }

  TW_INLINE Patch<Config> patch(i64 k, i64 depth) const {
    return {matrices_.params.convolution, matrices_.params.arrays[0], k, depth, has_taps_last()};
  }

  TW_INLINE i64 pixel(i64 row) const { return matrices_.offsets[0] + row; }

  TW_INLINE void pack_weight(int weight, const Region& tile, i64 k, i64 depth) const {
    if constexpr (Config::patches) {
      pack_filters(weight, tile, k, depth);
    } else if constexpr (convolves && Config::b_major == Major::strided) {
      for (i64 column = 0; column < tile.columns; column += W::lanes) {
        const auto block = gathered<B>(least(W::lanes, tile.columns - column), depth);
        gather_filters<Config>(matrices_.params.convolution, matrices_.params.arrays[first_weight + weight],
                               weight, tile.column + column, k, block);
        pack<Config>(block, Panels<Config>{panels(weight).at(column, 0), schedule_.block_words});
      }
    } else {
      pack<Config>(weight_block(weight, tile, k, depth), panels(weight));
    }
  }

  TW_INLINE void look_at_a(const Region& strip, i64 k, i64 depth, Lookahead& lookahead) const {
    if constexpr (!convolves) look_at(a_block(strip, k, depth), 0, 1, lookahead);
  }

  /// At one of `parts` parts of a block.
  template <class Element, Major Axis>
  static TW_INLINE void look_at(const Block<Element, Axis>& block, i64 part, i64 parts,
                                Lookahead& lookahead) {
    if constexpr (Axis != Major::strided) {
      const i64 runs = Axis == Major::k ? block.lines : block.depth;
      const i64 stride = Axis == Major::k ? block.line_stride() : block.k_stride();
      const i64 each = divide_up(runs, parts);
      lookahead.add(block.first + (part * each * stride), stride, least(each, runs - (part * each)),
                    Axis == Major::k ? block.depth : block.lines);
    }
  }

 private:
  /// Whether each filter is contiguous, in the order channel, row, column.
  TW_INLINE bool has_taps_last() const {
    const Convolution& convolution = matrices_.params.convolution;
    bool all = Config::b_major == Major::strided;
    for (int weight = 0; weight < Epilogue::products; ++weight) {
      all = all && (convolution.x.taps == 1 || convolution.x.tap_strides[weight] == 1) &&
            (convolution.y.taps == 1 || convolution.y.tap_strides[weight] == convolution.x.taps) &&
            matrices_.params.arrays[first_weight + weight].row_stride ==
                convolution.x.taps * convolution.y.taps;
    }
    return all;
  }

  /// All the taps of some channels, in the order of `Patch::write_offsets`.
  TW_INLINE void pack_filters(int weight, const Region& tile, i64 k, i64 depth) const {
    const Convolution& convolution = matrices_.params.convolution;
    const i64 taps = convolution.x.taps * convolution.y.taps;
    auto block = weight_block(weight, tile, k / taps, depth);
    Panels<Config> to = panels(weight);
    if (has_taps_last()) {
      block.any_k_stride = 1;
      return pack<Config>(block, to);
    }
    if (Config::b_major != Major::strided && depth == taps * convolution.channels)
      return pack<Config>(block, to);
    const B* const first = block.first;
    block.depth /= taps;
    // What a tap writes past its last word, the next one overwrites.
    for (Convolution::Tap tap{}; tap.y < convolution.y.taps; convolution.next_tap(tap)) {
      block.first = first + convolution.weight_offset(weight, tap);
      pack<Config>(block, to);
      to.first += block.depth * to.stride;
    }
  }

  TW_INLINE Block<A, Config::a_major> a_block(const Region& region, i64 k, i64 depth) const {
    const Array& a = matrices_.params.arrays[0];
    return {matrices_.template at<A>(0, region.row, k), a.row_stride, a.column_stride, region.rows, depth};
  }

  template <class Element>
  TW_INLINE Block<Element, Major::k> gathered(i64 lines, i64 depth) const {
    constexpr i64 per_word = sizeof(Word) / sizeof(Element);
    return {reinterpret_cast<const Element*>(buffers_ + schedule_.gathered_offset),
            schedule_.a_stride * per_word, 1, lines, depth};
  }

  const Matrices<Epilogue>& matrices_;
  const Schedule& schedule_;
  Word* buffers_;
};

}  // namespace tilewright::kernels::cpu
