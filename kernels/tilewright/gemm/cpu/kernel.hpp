// The `cpu` family: one serial function for the host's processor and for the SYCL CPU device.
//
// Threads share nothing. Each takes whole tiles of the output and, for each block of K, packs that block of
// the weights into its L2 cache and runs every strip of rows over it. Sums stay in the thread's own buffer
// until K is done, so an input of the epilogue may be the very memory of an output.
#pragma once

#include <tilewright/gemm/cpu/amx.hpp>
#include <tilewright/gemm/cpu/fold.hpp>
#include <tilewright/gemm/cpu/gather.hpp>
#include <tilewright/gemm/cpu/multiply.hpp>
#include <tilewright/gemm/cpu/swapped.hpp>
#include <tilewright/gemm/epilogue/tail.hpp>
#include <tilewright/gemm/epilogue/values.hpp>
#include <tilewright/gemm/schedule/group_walk.hpp>

#ifdef __SYCL_DEVICE_ONLY__
#include <tilewright/sycl.hpp>
#else
#include <tilewright/host.hpp>
#endif

namespace tilewright::kernels::cpu {

/// A rectangle of one output matrix.
struct Region {
  i64 row;
  i64 column;
  i64 rows;
  i64 columns;
};

template <class Config, class Epilogue>
class Gemm {
  using W = Words<Config>;
  using Word = typename W::Word;
  using Inputs = typename Epilogue::Inputs;
  using Outputs = typename Epilogue::Outputs;
  using A = typename Config::A;
  using B = typename Config::B;
  static constexpr int weights = Epilogue::products;
  static constexpr int array_count = first_output<Epilogue> + Outputs::size;
  static constexpr bool convolves = Config::a_rows == RowSource::im2col;
  /// Whether the first strip can pack weights that are in L2 already. That reads across their rows, which
  /// takes prefetching.
  static constexpr bool can_pack_late =
      can_prefetch && W::elements == 1 && !convolves && Config::b_major == Major::mn;

 public:
  TW_INLINE Gemm(const ParamsOf<Epilogue>& params, const Schedule& schedule, void* buffers)
      : params_(params), schedule_(schedule), buffers_(static_cast<Word*>(buffers)) {}

  /// Computes one of `shares` equal runs of tiles.
  TW_INLINE void run(i64 share, i64 shares) {
    const Sizes& sizes = params_.sizes;
    const i64 matrix_tiles = schedule_.row_tiles * schedule_.column_tiles;
    i64 tiles = sizes.batches * matrix_tiles;
    GroupWalk matrix;
    if constexpr (Config::ragged == Ragged::m) {
      GroupWalk all;
      while (seek(all, all.end_tile)) continue;
      tiles = all.end_tile;
      zero_tail<Epilogue>(params_, all.end, share, shares, 0, 1);
    }
    for (i64 tile = share * tiles / shares, end = (share + 1) * tiles / shares; tile < end; ++tile) {
      if constexpr (Config::ragged == Ragged::m) {
        if (!seek(matrix, tile)) return;
      } else {
        matrix = {.group = tile / matrix_tiles, .end = sizes.m, .first_tile = tile - (tile % matrix_tiles)};
      }
      const i64 row =
          matrix.begin + ((tile - matrix.first_tile) / schedule_.column_tiles * schedule_.tile_rows);
      const i64 column = (tile - matrix.first_tile) % schedule_.column_tiles * schedule_.tile_columns;
      find_matrices(matrix.group);
      compute({row, column, least(schedule_.tile_rows, matrix.end - row),
               least(schedule_.tile_columns, sizes.n - column)});
    }
  }

 private:
  TW_INLINE bool seek(GroupWalk& walk, i64 tile) const {
    return walk.seek(tile, params_.groups, params_.sizes, schedule_.tile_rows, schedule_.column_tiles);
  }

  TW_INLINE void find_matrices(i64 batch) {
    const Sizes& sizes = params_.sizes;
    for (int i = 0; i < array_count; ++i) offsets_[i] = 0;
    for (i64 axis = 0; batch > 0; ++axis) {
      const i64 index = batch % sizes.batch_shape[axis];
      batch /= sizes.batch_shape[axis];
      for (int i = 0; i < array_count; ++i) offsets_[i] += index * params_.arrays[i].batch_strides[axis];
    }
  }

  template <class Element>
  TW_INLINE Element* element(int index, i64 row, i64 column) const {
    const Array& array = params_.arrays[index];
    return static_cast<Element*>(array.data) + offsets_[index] + (row * array.row_stride) +
           (column * array.column_stride);
  }

  TW_INLINE Block<A, Config::a_major> a_block(const Region& region, i64 k, i64 depth) const {
    const Array& a = params_.arrays[0];
    return {element<A>(0, region.row, k), a.row_stride, a.column_stride, region.rows, depth};
  }

  TW_INLINE Block<B, Config::b_major> weight_block(int weight, const Region& region, i64 k, i64 depth) const {
    const Array& b = params_.arrays[first_weight + weight];
    return {element<B>(first_weight + weight, k, region.column), b.column_stride, b.row_stride,
            region.columns, depth};
  }

  TW_INLINE Panels<Config> panels(int weight) const {
    return {buffers_ + (weight * schedule_.block_words * schedule_.tile_columns), schedule_.block_words};
  }

  template <class Element>
  TW_INLINE Block<Element, Major::k> gathered(i64 lines, i64 depth) const {
    constexpr i64 per_word = sizeof(Word) / sizeof(Element);
    return {reinterpret_cast<const Element*>(buffers_ + schedule_.gathered_offset),
            schedule_.a_stride * per_word, 1, lines, depth};
  }

  TW_INLINE auto read_a(const Region& region, i64 k, i64 depth) const {
    if constexpr (convolves) {
      const auto block = gathered<A>(region.rows, depth);
      gather_pixels<Config>(params_.convolution, params_.arrays[0], offsets_[0] + region.row, k, block);
      return block;
    } else {
      return a_block(region, k, depth);
    }
  }

  TW_INLINE void pack_weight(int weight, const Region& tile, i64 k, i64 depth) const {
    if constexpr (convolves && Config::b_major == Major::strided) {
      for (i64 column = 0; column < tile.columns; column += W::lanes) {
        const auto block = gathered<B>(least(W::lanes, tile.columns - column), depth);
        gather_filters<Config>(params_.convolution, params_.arrays[first_weight + weight], weight,
                               tile.column + column, k, block);
        pack<Config>(block, Panels<Config>{panels(weight).at(column, 0), schedule_.block_words});
      }
    } else {
      pack<Config>(weight_block(weight, tile, k, depth), panels(weight));
    }
  }

  TW_INLINE i64 sums_words() const { return schedule_.sums_rows * schedule_.sums_stride; }

  TW_INLINE void compute(const Region& tile) {
    const i64 block_depth = schedule_.block_words * W::elements;
    const i64 total_depth = params_.sizes.k;
    const bool packs_late = can_pack_late && schedule_.strip_rows == panel_rows && !schedule_.looks_ahead &&
                            tile.columns % W::panel_columns == 0;
    i64 k = 0;
    do {
      const i64 depth = least(block_depth, total_depth - k);
      if (schedule_.method == Method::packed && !packs_late) {
        for (int weight = 0; weight < weights; ++weight) pack_weight(weight, tile, k, depth);
      }
      for (i64 row = 0; row < tile.rows; row += schedule_.strip_rows) {
        const Region region{tile.row + row, tile.column, least(schedule_.strip_rows, tile.rows - row),
                            tile.columns};
        Word* sums =
            buffers_ + schedule_.sums_offset + (total_depth > block_depth ? row * schedule_.sums_stride : 0);
        if (can_prefetch && schedule_.looks_ahead) look_ahead(tile, region, k, depth, sums);
        multiply(region, k, depth, sums, packs_late && row == 0);
        if (k + depth == total_depth) finish(region, tile.row, sums);
      }
      k += depth;
    } while (k < total_depth);
  }

  template <class Element, Major Axis>
  TW_INLINE void look_at(const Block<Element, Axis>& block, i64 part, i64 parts) {
    if constexpr (Axis != Major::strided) {
      const i64 runs = Axis == Major::k ? block.lines : block.depth;
      const i64 stride = Axis == Major::k ? block.line_stride() : block.k_stride();
      const i64 each = divide_up(runs, parts);
      lookahead_.add(block.first + (part * each * stride), stride, least(each, runs - (part * each)),
                     Axis == Major::k ? block.depth : block.lines);
    }
  }

  template <class Accesses, int First>
  TW_INLINE void look_at_arrays(const Region& region) {
    for_each_index<Accesses::size>([&](auto i) __attribute__((always_inline)) {
      using Access = Item<i.value, Accesses>;
      if constexpr (Access::varies == Varies::by_element && Access::unit_stride) {
        lookahead_.add(element<typename Access::Type>(First + i.value, region.row, region.column),
                       params_.arrays[First + i.value].row_stride, region.rows, region.columns);
      }
    });
  }

  /// What follows a strip: its epilogue, the next strip, and in the end the next block of the weights.
  TW_INLINE void look_ahead(const Region& tile, const Region& strip, i64 k, i64 depth, const Word* sums) {
    const Sizes& sizes = params_.sizes;
    const bool last_block = k + depth == sizes.k;
    lookahead_.clear();
    if (last_block) {
      look_at_arrays<Inputs, first_input<Epilogue>>(strip);
      look_at_arrays<Outputs, first_output<Epilogue>>(strip);
    }

    Region next = strip;
    next.row += strip.rows;
    next.rows = least(strip.rows, tile.row + tile.rows - next.row);
    if constexpr (!convolves) look_at(a_block(next, k, depth), 0, 1);
    if (depth < sizes.k) {
      for (int weight = 0; weight < weights; ++weight, sums += sums_words())
        lookahead_.add(sums + (strip.rows * schedule_.sums_stride), 0, 1, next.rows * schedule_.sums_stride);
    }

    // AMX leaves too little time to fetch the weights as well.
    if constexpr (Config::amx) return;
    next.column += last_block ? tile.columns : 0;
    next.columns = least(tile.columns, sizes.n - next.column);
    const i64 next_k = last_block ? 0 : k + depth;
    const i64 next_depth = least(schedule_.block_words * W::elements, sizes.k - next_k);
    for (int weight = 0; weight < weights; ++weight) {
      look_at(weight_block(weight, next, next_k, next_depth), (strip.row - tile.row) / schedule_.strip_rows,
              divide_up(tile.rows, schedule_.strip_rows));
    }
  }

  TW_INLINE void multiply(const Region& region, i64 k, i64 depth, Word* sums, bool packs_weights) {
    const auto a = read_a(region, k, depth);
    Strip<Word> strip{.a = reinterpret_cast<const Word*>(a.first),
                      .a_stride = a.line_stride() / W::elements,
                      .rows = region.rows,
                      .words = divide_up(depth, W::elements),
                      .sums = sums,
                      .sums_stride = schedule_.sums_stride,
                      .continues = k > 0};
    if constexpr (Config::amx && Config::b_major == Major::k && !convolves) {
      // For one row, vectors keep up with memory and start sooner.
      if (schedule_.method == Method::streamed && region.rows > 1) {
        const Panels<Config> a_panels{buffers_ + schedule_.a_offset, schedule_.a_stride};
        pack<Config>(a, a_panels);
        for (int weight = 0; weight < weights; ++weight, strip.sums += sums_words())
          amx::multiply_streamed(strip, a_panels, weight_block(weight, region, k, depth));
        return;
      }
    }
    if constexpr (can_swap(Config::panel_vectors, Config::b_major, Config::a_rows, Config::ragged)) {
      if (schedule_.method == Method::swapped) {
        const Panels<Config> a_panels{buffers_ + schedule_.a_offset, schedule_.a_stride};
        const Rows<Config> widened{buffers_ + schedule_.gathered_offset, schedule_.a_stride};
        pack<Config>(a, a_panels);
        for (int weight = 0; weight < weights; ++weight, strip.sums += sums_words())
          multiply_swapped(strip, a_panels, weight_block(weight, region, k, depth), widened, lookahead_);
        return;
      }
    }
    const bool packed = schedule_.method == Method::packed;
    const bool with_amx = Config::amx && packed;
    if (schedule_.packs_a && !(with_amx && amx::reads_in_place(a, region.columns))) {
      const Rows<Config> rows{buffers_ + schedule_.a_offset, schedule_.a_stride};
      pack<Config>(a, rows);
      strip.a = rows.first;
      strip.a_stride = rows.stride;
    }
    for (int weight = 0; weight < weights; ++weight, strip.sums += sums_words()) {
      if (packs_weights) {
        if constexpr (can_pack_late)
          multiply_packing(strip, panels(weight), weight_block(weight, region, k, depth), lookahead_);
      } else if (packed) {
        if constexpr (Config::amx) {
          amx::multiply_packed(strip, panels(weight), region.columns, lookahead_);
        } else {
          multiply_packed(strip, panels(weight), region.columns, lookahead_);
        }
      } else if constexpr (Config::b_major != Major::strided && !convolves) {
        multiply_streamed<Config>(strip, weight_block(weight, region, k, depth));
      }
      if constexpr (W::offsets_weights) {
        if (!with_amx) remove_offset<Config>(strip, region.columns);
      }
    }
  }

  /// Applies the epilogue to the finished sums, and stores the outputs.
  TW_INLINE void finish(const Region& region, i64 tile_row, const Word* sums) const {
    const i64 weight_stride = sums_words();
    for (i64 row = region.row; row < region.row + region.rows; ++row, sums += schedule_.sums_stride) {
      const i64 row_in_span = (row - tile_row) % span_rows;
      void* lines[array_count];
      for_each_index<Inputs::size>([&](auto i) __attribute__((always_inline)) {
        constexpr int index = first_input<Epilogue> + i.value;
        lines[index] = element<typename Item<i.value, Inputs>::Type>(index, row, region.column);
      });
      for_each_index<Outputs::size>([&](auto i) __attribute__((always_inline)) {
        using Output = Item<i.value, Outputs>;
        constexpr int index = first_output<Epilogue> + i.value;
        // Only partial results vary by row or by column alone.
        const i64 line = Output::varies == Varies::by_column ? (row - row_in_span) / span_rows : row;
        const i64 place = Output::varies == Varies::by_row ? region.column / span_columns : region.column;
        lines[index] = element<typename Output::Type>(index, line, place);
      });
      Values<Vector<typename Epilogue::Real, W::lanes>, Outputs::size, ValueTypes<Epilogue>::mixed> running{};
      for (i64 column = 0; column < region.columns; column += W::lanes) {
        const i64 count = region.columns - column;
        Evaluation<Epilogue, W::lanes> values;
        TW_UNROLL
        for (int i = 0; i < weights; ++i)
          values.set_product(i, load<typename W::V>(sums + (i * weight_stride) + column));
        for_each_index<Inputs::size>([&](auto i) __attribute__((always_inline)) {
          using Input = Item<i.value, Inputs>;
          using Value = InputValue<Epilogue, i.value>;
          constexpr int index = first_input<Epilogue> + i.value;
          const auto* line = static_cast<const typename Input::Type*>(lines[index]);
          if constexpr (Input::varies == Varies::never || Input::varies == Varies::by_row) {
            values.input(i) = splat<Vector<Value, W::lanes>>(widen<Value>(load<typename Input::Type>(line)));
          } else {
            const i64 stride = Input::unit_stride ? 1 : params_.arrays[index].column_stride;
            values.input(i) = widen_lanes<Value, typename Input::Type>(
                load_lanes<W::lanes>(line + (column * stride), stride, count));
          }
        });
        values.apply(params_.scalars);
        for_each_index<Outputs::size>([&](auto i) __attribute__((always_inline)) {
          using Output = Item<i.value, Outputs>;
          constexpr int index = first_output<Epilogue> + i.value;
          const i64 stride = Output::unit_stride ? 1 : params_.arrays[index].column_stride;
          auto* const line = static_cast<typename Output::Type*>(lines[index]);
          if constexpr (Output::fold == Fold::none) {
            store_lanes(line + (column * stride), stride, count,
                        narrow_lanes<typename Output::Type>(values.output(i)));
          } else if constexpr (Output::varies == Varies::by_row) {
            fold_along_row<Output::fold>(values.output(i), column, count,
                                         running.template at<typename Output::Type>(i.value), line, stride);
          } else {
            fold_along_columns<Output::fold>(values.output(i), row_in_span == 0, count, line + column);
          }
        });
      }
    }
  }

  const ParamsOf<Epilogue>& params_;
  const Schedule& schedule_;
  Word* buffers_;
  Lookahead lookahead_;
  i64 offsets_[array_count];  // Of the tile's matrix in each array.
};

#ifdef __SYCL_DEVICE_ONLY__
/// A work-group is one work-item, with its own part of the workspace: local memory is too small for a block.
template <class Config, class Epilogue>
TW_INLINE void gemm(const ParamsOf<Epilogue>& params, const Schedule& schedule, char* workspace) {
  Gemm<Config, Epilogue>{params, schedule, workspace + (group_id() * schedule.buffer_bytes)}.run(
      group_id(), group_count());
}
#else
template <class Config, class Epilogue>
void gemm(const WorkGroup& group, const ParamsOf<Epilogue>& params, const Schedule& schedule) {
  if constexpr (Config::amx) amx::claim_registers();
  Gemm<Config, Epilogue>{params, schedule, group.local_memory}.run(group.id[0], group.count[0]);
  if constexpr (Config::amx) amx::release_registers();
}
#endif

}  // namespace tilewright::kernels::cpu
