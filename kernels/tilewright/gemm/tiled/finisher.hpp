// Applies the epilogue to a tile, a run of neighbouring columns at a time. Callers do that in a rolled loop,
// so that neither registers nor compile time grow much with the epilogue.
#pragma once

#include <tilewright/gemm/epilogue/fold.hpp>
#include <tilewright/gemm/epilogue/values.hpp>
#include <tilewright/gemm/tiled/tile.hpp>

namespace tilewright::kernels::tiled {

template <class Config, class Epilogue, int Width>
class Finisher {
  using Inputs = typename Epilogue::Inputs;
  using Outputs = typename Epilogue::Outputs;

  template <class Access>
  static constexpr bool along_rows = Access::varies == Varies::by_row || Access::varies == Varies::by_element;
  template <class Access>
  static constexpr bool along_columns =
      Access::varies == Varies::by_column || Access::varies == Varies::by_element;
  template <class Access>
  using RunOf = Run<typename Access::Type, Width, Access::unit_stride ? Access::alignment : 0>;

 public:
  using Products = Packet<typename Config::Accumulator, Width>[Epilogue::products];

  /// What one thread has folded of a row or a column so far, for each output that folds.
  struct Folded {
    TW_INLINE Folded() {
      for_each_index<Outputs::size>([&](auto index) {
        constexpr int i = decltype(index)::value;
        if constexpr (Item<i, Outputs>::fold != Fold::none)
          of(index) = fold_identity<Item<i, Outputs>::fold, OutputValue<Epilogue, i>>();
      });
    }

    template <int I>
    TW_INLINE auto& of(Index<I> /*index*/) {
      return values.template at<OutputValue<Epilogue, I>>(I);
    }

    Values<typename Epilogue::Real, Outputs::size, ValueTypes<Epilogue>::mixed> values;
  };

  TW_INLINE Finisher(const ParamsOf<Epilogue>& params, const Tile<Config>& tile)
      : params_(params), tile_(tile) {}

  /// `row` and `column` count from the tile's corner, and may be past the output's edge.
  TW_INLINE void finish(int row, int column, const Products& products, Folded& of_row,
                        Folded* of_columns) const {
    const int count = tile_.columns - column;
    if (row >= tile_.rows || count <= 0) return;

    Evaluation<Epilogue> elements[Width];
    for_each_index<Inputs::size>([&](auto index) {
      constexpr int i = decltype(index)::value;
      using Access = Item<i, Inputs>;
      const Array& array = params_.arrays[first_input<Epilogue> + i];
      const auto* first = address<Access>(array, row, column);
      RunOf<Access> run;
      if constexpr (along_columns<Access>) run.load(first, array.column_stride, count);
      TW_UNROLL
      for (int j = 0; j < Width; ++j)
        elements[j].input(index) = widen<InputValue<Epilogue, i>>(along_columns<Access> ? run[j] : *first);
    });

    TW_UNROLL
    for (int j = 0; j < Width; ++j) {
      TW_UNROLL
      for (int w = 0; w < Epilogue::products; ++w) elements[j].set_product(w, products[w].items[j]);
      elements[j].apply(params_.scalars);
    }

    for_each_index<Outputs::size>([&](auto index) {
      constexpr int i = decltype(index)::value;
      using Access = Item<i, Outputs>;
      if constexpr (Access::fold == Fold::none) {
        const Array& array = params_.arrays[first_output<Epilogue> + i];
        OutputValue<Epilogue, i> values[Width];
        TW_UNROLL
        for (int j = 0; j < Width; ++j) values[j] = elements[j].output(index);
        RunOf<Access> run;
        run.narrow_from(values);
        run.store(address<Access>(array, row, column), array.column_stride, count);
      } else {
        TW_UNROLL
        for (int j = 0; j < Width; ++j) {
          auto& so_far = (Access::varies == Varies::by_row ? of_row : of_columns[j]).of(index);
          if (j < count) so_far = fold<Access::fold>(so_far, elements[j].output(index));
        }
      }
    });
  }

  TW_INLINE void finish(int row, int column, const Products& products) const {
    static_assert(!any_folds<Outputs>);
    Folded none;
    finish(row, column, products, none, nullptr);
  }

  /// Stores the partial results that vary `Along` an axis, for the `Span` columns or rows from `row` and
  /// `column` on. Every thread that shares them calls this. `share(value, fold)` folds their values for the
  /// one that `leads`.
  template <Varies Along, int Span, class Share>
  TW_INLINE void store_partials(int row, int column, Folded& folded, bool leads, Share share) const {
    for_each_index<Outputs::size>([&](auto index) {
      constexpr int i = decltype(index)::value;
      using Access = Item<i, Outputs>;
      if constexpr (Access::fold != Fold::none && Access::varies == Along) {
        using Value = typename Access::Type;
        const Value value =
            share(folded.of(index), [](Value x, Value y) { return fold<Access::fold>(x, y); });
        if (!leads || row >= tile_.rows || column >= tile_.columns) return;
        const Array& array = params_.arrays[first_output<Epilogue> + i];
        const i64 line = (tile_.row + row) / (Along == Varies::by_column ? Span : 1);
        const i64 place = (tile_.column + column) / (Along == Varies::by_row ? Span : 1);
        tile_.template matrix<Value>(
            array, params_.sizes)[(line * array.row_stride) + (place * array.column_stride)] = value;
      }
    });
  }

 private:
  template <class Access>
  TW_INLINE typename Access::Type* address(const Array& array, int row, int column) const {
    auto* element = tile_.template matrix<typename Access::Type>(array, params_.sizes);
    if constexpr (along_rows<Access>) element += (tile_.row + row) * array.row_stride;
    if constexpr (along_columns<Access>) {
      element += (tile_.column + column) * (Access::unit_stride ? 1 : array.column_stride);
    }
    return element;
  }

  const ParamsOf<Epilogue>& params_;
  Tile<Config> tile_;
};

}  // namespace tilewright::kernels::tiled
