// The `cpu` family's loop along K. For each block of K, it packs that block of the weights into the L2 cache
// and runs every strip of rows over it.
#pragma once

#include <tilewright/gemm/cpu/amx.hpp>
#include <tilewright/gemm/cpu/loader.hpp>
#include <tilewright/gemm/cpu/multiply.hpp>
#include <tilewright/gemm/cpu/store.hpp>
#include <tilewright/gemm/cpu/swapped.hpp>

namespace tilewright::kernels::cpu {

/// Adds a run's sums to the totals of the runs before it, and after the last run leaves the result in `sums`.
/// Added straight on, ever more of each new term would be rounded away.
template <class Config, class Word>
TW_OUTLINED void carry(Word* sums, f64* totals, i64 words, bool first, bool last) {
  using V = typename Words<Config>::V;
  TW_ROLLED
  for (i64 i = 0; i < words; i += lane_count<V>) {
    Like<f64, V> total = lane_cast<f64>(load<V>(sums + i));
    if (!first) total += load<Like<f64, V>>(totals + i);
    store(totals + i, total);
    if (last) store(sums + i, lane_cast<Word>(total));
  }
}

template <class Config, class Epilogue>
class Mainloop {
  using W = Words<Config>;
  using Word = typename W::Word;
  static constexpr int weights = Epilogue::products;
  static constexpr bool convolves = Loader<Config, Epilogue>::convolves;
  /// Whether the first strip can pack weights that are in L2 already. That reads across their rows, which
  /// takes prefetching.
  static constexpr bool can_pack_late =
      can_prefetch && W::elements == 1 && !convolves && Config::b_major == Major::mn;

 public:
  TW_INLINE Mainloop(const Matrices<Epilogue>& matrices, const Schedule& schedule, Word* buffers,
                     Lookahead& lookahead)
      : loader_(matrices, schedule, buffers),
        schedule_(schedule),
        buffers_(buffers),
        lookahead_(lookahead),
        columns_(matrices.params.sizes.n) {}

  /// Hands each strip to `store` as soon as its sums are complete, while they are still in the L1 cache.
  TW_INLINE void run(const Work& work, const Store<Config, Epilogue>& store) {
    const Region& tile = work.tile;
    const i64 block_depth = schedule_.block_words * W::elements;
    const i64 run_depth = schedule_.run_words * W::elements;
    const i64 total_depth = work.k_end - work.k_begin;
    const bool packs_late = can_pack_late && schedule_.strip_rows == panel_rows && !schedule_.looks_ahead &&
                            tile.columns % W::panel_columns == 0;
    i64 k = work.k_begin;
    i64 run_begin = k;
    do {
      const i64 run_end = least(run_begin + run_depth, work.k_end);
      const i64 depth = least(block_depth, run_end - k);
      const bool ends_run = k + depth == run_end;
      const bool ends_all = k + depth == work.k_end;
      if constexpr (Config::patches) loader_.patch(k, depth).write_offsets(word_offsets());
      if (!Config::one_column && schedule_.method == Method::packed && !packs_late) {
        for (int weight = 0; weight < weights; ++weight) loader_.pack_weight(weight, tile, k, depth);
      }
      for (i64 row = 0; row < tile.rows; row += schedule_.strip_rows) {
        const Region strip{tile.row + row, tile.column, least(schedule_.strip_rows, tile.rows - row),
                           tile.columns};
        const i64 place = total_depth > block_depth ? row * schedule_.sums_stride : 0;
        Word* const sums = buffers_ + schedule_.sums_offset + place;
        if (can_prefetch && !Config::one_column && schedule_.looks_ahead) {
          lookahead_.clear();
          if (ends_all) store.look_at(strip, lookahead_);
          look_ahead(work, strip, k, depth, sums);
        }
        if constexpr (Config::one_column) {
          multiply_column(strip, k, depth, sums, k > run_begin);
        } else if constexpr (Config::patches) {
          multiply_patch(strip, k, depth, sums, k > run_begin);
        } else {
          multiply(strip, k, depth, sums, k > run_begin, packs_late && row == 0);
        }
        if (ends_run && total_depth > run_depth)
          end_run(place, strip.rows, run_begin == work.k_begin, ends_all);
        if (ends_all) store.finish(strip, tile.row, sums);
      }
      k += depth;
      if (ends_run) run_begin = k;
    } while (k < work.k_end);
  }

 private:
  /// `place` is the strip's among the sums. Sums of integers are exact, and take one run.
  TW_INLINE void end_run(i64 place, i64 rows, bool first, bool last) const {
    if constexpr (!is_integer<Word>) {
      f64* const totals = reinterpret_cast<f64*>(buffers_ + schedule_.totals_offset);
      TW_ROLLED
      for (int weight = 0; weight < weights; ++weight, place += schedule_.sums_words())
        carry<Config>(buffers_ + schedule_.sums_offset + place, totals + place, rows * schedule_.sums_stride,
                      first, last);
    }
  }

  /// At the next strip, and in the end at the next block of the weights.
  TW_INLINE void look_ahead(const Work& work, const Region& strip, i64 k, i64 depth, const Word* sums) {
    const Region& tile = work.tile;
    Region next = strip;
    next.row += strip.rows;
    next.rows = least(strip.rows, tile.row + tile.rows - next.row);
    loader_.look_at_a(next, k, depth, lookahead_);
    if (depth < work.k_end - work.k_begin) {
      for (int weight = 0; weight < weights; ++weight, sums += schedule_.sums_words())
        lookahead_.add(sums + (strip.rows * schedule_.sums_stride), 0, 1, next.rows * schedule_.sums_stride);
    }

    // AMX leaves too little time to fetch the weights as well, and a block of filters is no rectangle.
    if constexpr (Config::amx || Config::patches) return;
    const bool last_block = k + depth == work.k_end;
    next.column += last_block ? tile.columns : 0;
    next.columns = least(tile.columns, columns_ - next.column);
    const i64 next_k = last_block ? work.k_begin : k + depth;
    const i64 next_depth = least(schedule_.block_words * W::elements, work.k_end - next_k);
    for (int weight = 0; weight < weights; ++weight) {
      loader_.look_at(loader_.weight_block(weight, next, next_k, next_depth),
                      (strip.row - tile.row) / schedule_.strip_rows,
                      divide_up(tile.rows, schedule_.strip_rows), lookahead_);
    }
  }

  /// The transposed product, whose one row is the weight. The sums of neighbouring rows are neighbours.
  TW_INLINE void multiply_column(const Region& region, i64 k, i64 depth, Word* sums, bool continues) {
    const Rows<Config> column{buffers_ + schedule_.a_offset, 0};
    for (int weight = 0; weight < weights; ++weight, sums += schedule_.sums_words()) {
      const auto block = loader_.weight_block(weight, region, k, depth);
      pack<Config>(Block<typename Config::B, Major::strided>{block.first, 0, block.k_stride(), 1, depth},
                   column);
      for (i64 row = 0; row < region.rows && depth == 0; ++row) sums[row] = 0;
      multiply_streamed<Config>(Strip<Word>{column.first, 0, 1, depth, sums, 0, continues},
                                loader_.read_a(region, k, depth));
    }
  }

  TW_INLINE i32* word_offsets() const { return reinterpret_cast<i32*>(buffers_ + schedule_.a_offset); }

  TW_INLINE void multiply_patch(const Region& region, i64 k, i64 depth, Word* sums, bool continues) {
    Word* const words = buffers_ + schedule_.gathered_offset;
    i32 starts[packed_rows];
    loader_.patch(k, depth).fill(loader_.pixel(region.row), region.rows, words, starts);
    Strip<Word> strip{words,     0, region.rows, depth,         sums, schedule_.sums_stride,
                      continues, 1, starts,      word_offsets()};
    for (int weight = 0; weight < weights; ++weight, strip.sums += schedule_.sums_words())
      multiply_packed(strip, loader_.panels(weight), region.columns, lookahead_);
  }

  TW_INLINE void multiply(const Region& region, i64 k, i64 depth, Word* sums, bool continues,
                          bool packs_weights) {
    const auto a = loader_.read_a(region, k, depth);
    Strip<Word> strip{.a = reinterpret_cast<const Word*>(a.first),
                      .a_stride = a.line_stride() / W::elements,
                      .rows = region.rows,
                      .words = divide_up(depth, W::elements),
                      .sums = sums,
                      .sums_stride = schedule_.sums_stride,
                      .continues = continues};
    if constexpr (Config::amx && Config::b_major == Major::k && !convolves) {
      // For one row, vectors keep up with memory and start sooner.
      if (schedule_.method == Method::streamed && region.rows > 1) {
        const Panels<Config> a_panels{buffers_ + schedule_.a_offset, schedule_.a_stride};
        pack<Config>(a, a_panels);
        for (int weight = 0; weight < weights; ++weight, strip.sums += schedule_.sums_words())
          amx::multiply_streamed(strip, a_panels, loader_.weight_block(weight, region, k, depth));
        return;
      }
    }
    if constexpr (can_swap(Config::panel_vectors, Config::b_major, Config::a_rows, Config::ragged)) {
      if (schedule_.method == Method::swapped) {
        const Panels<Config> a_panels{buffers_ + schedule_.a_offset, schedule_.a_stride};
        const Rows<Config> widened{buffers_ + schedule_.gathered_offset, schedule_.a_stride};
        pack<Config>(a, a_panels);
        for (int weight = 0; weight < weights; ++weight, strip.sums += schedule_.sums_words())
          multiply_swapped(strip, a_panels, loader_.weight_block(weight, region, k, depth), widened,
                           lookahead_);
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
    } else {
      strip.word_stride = a.k_stride();
    }
    for (int weight = 0; weight < weights; ++weight, strip.sums += schedule_.sums_words()) {
      if (packs_weights) {
        // The copy then hides behind the arithmetic.
        if constexpr (can_pack_late)
          multiply_panels<Config, Config::panel_vectors>(strip, 0, 0, region.columns, loader_.panels(weight),
                                                         lookahead_,
                                                         loader_.weight_block(weight, region, k, depth));
      } else if (packed) {
        if constexpr (Config::amx) {
          amx::multiply_packed(strip, loader_.panels(weight), region.columns, lookahead_);
        } else {
          multiply_packed(strip, loader_.panels(weight), region.columns, lookahead_);
        }
      } else if constexpr (Config::b_major != Major::strided && !convolves) {
        multiply_streamed<Config>(strip, loader_.weight_block(weight, region, k, depth));
      }
      if constexpr (W::offsets_weights) {
        if (!with_amx) remove_offset<Config>(strip, region.columns);
      }
    }
  }

  Loader<Config, Epilogue> loader_;
  const Schedule& schedule_;
  Word* buffers_;
  Lookahead& lookahead_;
  i64 columns_;
};

}  // namespace tilewright::kernels::cpu
