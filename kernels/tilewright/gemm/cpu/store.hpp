// How the `cpu` family takes finished sums through the epilogue to memory, a vector at a time.
#pragma once

#include <tilewright/gemm/cpu/lookahead.hpp>
#include <tilewright/gemm/cpu/matrices.hpp>
#include <tilewright/gemm/cpu/scheduler.hpp>
#include <tilewright/gemm/cpu/words.hpp>
#include <tilewright/gemm/epilogue/fold.hpp>
#include <tilewright/gemm/epilogue/values.hpp>

namespace tilewright::kernels::cpu {

/// Adds `count` values to a row's reduction.
/// `running` holds the span's earlier vectors. `line` has the row's partial results, `stride` apart.
template <Fold How, class V>
TW_INLINE void fold_along_row(V values, i64 column, i64 count, V& running, Lane<V>* line, i64 stride) {
  constexpr int lanes = lane_count<V>;
  for (i64 lane = count; lane < lanes; ++lane) values[lane] = fold_identity<How, Lane<V>>();
  running = column % span_columns == 0 ? values : fold<How>(running, values);
  if (count > lanes && (column + lanes) % span_columns != 0) return;
  V all = running;
  TW_UNROLL
  for (int spread = lanes; spread > 1; spread /= 2)
    all = fold<How>(shuffle<EveryOther<0>>(all, all), shuffle<EveryOther<1>>(all, all));
  line[column / span_columns * stride] = all[0];
}

template <Fold How, class V>
TW_INLINE void fold_along_columns(V values, bool starts_span, i64 count, Lane<V>* partials) {
  if (!starts_span) values = fold<How>(load_lanes<lane_count<V>>(partials, 1, count), values);
  store_lanes(partials, 1, count, values);
}

template <class Config, class Epilogue>
class Store {
  using W = Words<Config>;
  using Word = typename W::Word;
  using Inputs = typename Epilogue::Inputs;
  using Outputs = typename Epilogue::Outputs;
  static constexpr int weights = Epilogue::products;

 public:
  TW_INLINE Store(const Matrices<Epilogue>& matrices, const Schedule& schedule)
      : matrices_(matrices), schedule_(schedule) {}

  TW_INLINE void look_at(Region strip, Lookahead& lookahead) const {
    if constexpr (Config::joins_images) {
      const i64 each = matrices_.params.sizes.m;
      const Matrices<Epilogue> image{matrices_.params, strip.row / each};
      strip.row %= each;
      Store{image, schedule_}.look_in_matrix(strip, lookahead);
    } else {
      look_in_matrix(strip, lookahead);
    }
  }

  /// `region` is a strip of the tile that starts at `tile_row`.
  TW_INLINE void finish(const Region& region, i64 tile_row, Word* sums) const {
    if constexpr (Config::joins_images) {
      const i64 each = matrices_.params.sizes.m;
      for (i64 done = 0; done < region.rows;) {
        const i64 row = (region.row + done) % each;
        const Region part{row, region.column, least(region.rows - done, each - row), region.columns};
        const Matrices<Epilogue> image{matrices_.params, (region.row + done) / each};
        Store{image, schedule_}.finish_in_matrix(part, row, sums + (done * schedule_.sums_stride));
        done += part.rows;
      }
    } else {
      finish_in_matrix(region, tile_row, sums);
    }
  }

 private:
  using FirstOutput = Item<0, Outputs>;
  /// A first output that may be column-major, as an NCHW convolution's is, can wait in the place of its sums,
  /// and leave in transposed squares.
  static constexpr bool can_turn = !FirstOutput::unit_stride && FirstOutput::fold == Fold::none &&
                                   !Config::one_column && sizeof(typename FirstOutput::Type) <= sizeof(Word);

  TW_INLINE void store_turned(const Region& region, const Word* results) const {
    using Element = Raw<typename FirstOutput::Type>;
    using R = Vector<Element, W::lanes>;
    const i64 stride = matrices_.params.arrays[first_output<Epilogue>].column_stride;
    for (i64 column = 0; column < region.columns; column += W::lanes) {
      for (i64 next = 0; next < region.rows; next += W::lanes) {
        const i64 row = least(next, region.rows - W::lanes);
        R square[W::lanes];
        for (i64 i = 0; i < W::lanes; ++i)
          square[i] = load<R>(results + ((row + i) * schedule_.sums_stride) + column);
        auto* const to =
            matrices_.template at<Element>(first_output<Epilogue>, region.row + row, region.column + column);
        if (region.columns - column >= W::lanes) {
          store_transposed(to, stride, square);
        } else {
          store_transposed(reinterpret_cast<Element*>(square), W::lanes, square);
          for (i64 i = 0; i < region.columns - column; ++i) store(to + (i * stride), square[i]);
        }
      }
    }
  }

  TW_INLINE void finish_in_matrix(const Region& region, i64 tile_row, Word* const first_sums) const {
    const i64 weight_stride = schedule_.sums_words();
    const bool turns = can_turn && region.rows >= W::lanes &&
                       matrices_.params.arrays[first_output<Epilogue>].row_stride == 1;
    Word* sums = first_sums;
    for (i64 row = region.row; row < region.row + region.rows; ++row, sums += schedule_.sums_stride) {
      const i64 row_in_span = (row - tile_row) % span_rows;
      void* lines[Matrices<Epilogue>::count];
      for_each_index<Inputs::size>([&](auto i) __attribute__((always_inline)) {
        constexpr int index = first_input<Epilogue> + i.value;
        lines[index] = matrices_.template at<typename Item<i.value, Inputs>::Type>(index, row, region.column);
      });
      for_each_index<Outputs::size>([&](auto i) __attribute__((always_inline)) {
        using Output = Item<i.value, Outputs>;
        constexpr int index = first_output<Epilogue> + i.value;
        // Only partial results vary by row or by column alone.
        const i64 line = Output::varies == Varies::by_column ? (row - row_in_span) / span_rows : row;
        const i64 place = Output::varies == Varies::by_row ? region.column / span_columns : region.column;
        lines[index] = matrices_.template at<typename Output::Type>(index, line, place);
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
            const i64 stride = Input::unit_stride ? 1 : matrices_.params.arrays[index].column_stride;
            values.input(i) = widen_lanes<Value, typename Input::Type>(
                load_lanes<W::lanes>(line + (column * stride), stride, count));
          }
        });
        values.apply(matrices_.params.scalars);
        for_each_index<Outputs::size>([&](auto i) __attribute__((always_inline)) {
          using Output = Item<i.value, Outputs>;
          constexpr int index = first_output<Epilogue> + i.value;
          const i64 stride = Output::unit_stride ? 1 : matrices_.params.arrays[index].column_stride;
          auto* const line = static_cast<typename Output::Type*>(lines[index]);
          if constexpr (Output::fold == Fold::none) {
            const auto result = narrow_lanes<typename Output::Type>(values.output(i));
            if (i.value == 0 && turns) return store(sums + column, result);
            store_lanes(line + (column * stride), stride, count, result);
          } else if constexpr (Output::varies == Varies::by_row) {
            fold_along_row<Output::fold>(values.output(i), column, count,
                                         running.template at<typename Output::Type>(i.value), line, stride);
          } else {
            fold_along_columns<Output::fold>(values.output(i), row_in_span == 0, count, line + column);
          }
        });
      }
    }
    if constexpr (can_turn) {
      if (turns) store_turned(region, first_sums);
    }
  }

  TW_INLINE void look_in_matrix(const Region& strip, Lookahead& lookahead) const {
    look_at_arrays<Inputs, first_input<Epilogue>>(strip, lookahead);
    look_at_arrays<Outputs, first_output<Epilogue>>(strip, lookahead);
  }

  template <class Accesses, int First>
  TW_INLINE void look_at_arrays(const Region& region, Lookahead& lookahead) const {
    for_each_index<Accesses::size>([&](auto i) __attribute__((always_inline)) {
      using Access = Item<i.value, Accesses>;
      if constexpr (Access::varies == Varies::by_element) {
        const Array& array = matrices_.params.arrays[First + i.value];
        const auto* const first =
            matrices_.template at<typename Access::Type>(First + i.value, region.row, region.column);
        if (!Access::unit_stride) {
          if (Config::patches && array.row_stride == 1)
            lookahead.add(first, array.column_stride, region.columns, region.rows);
        } else if (array.row_stride == region.columns) {
          lookahead.add(first, 0, 1, region.rows * region.columns);
        } else {
          lookahead.add(first, array.row_stride, region.rows, region.columns);
        }
      }
    });
  }

  const Matrices<Epilogue>& matrices_;
  const Schedule& schedule_;
};

}  // namespace tilewright::kernels::cpu
