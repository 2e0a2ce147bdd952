// An output tile of the families with one work-group for each piece.
#pragma once

#include <tilewright/gemm/params.hpp>
#include <tilewright/gemm/schedule/order.hpp>
#include <tilewright/gemm/tiled/run.hpp>

namespace tilewright::kernels::tiled {

TW_INLINE int at_most(i64 count, int limit) { return count < limit ? static_cast<int>(count) : limit; }

template <class Config>
struct Tile {
  i64 batch;
  i64 row;
  i64 column;
  int rows;  // Those that lie inside the output.
  int columns;

  Tile() = default;

  TW_INLINE Tile(const Sizes& sizes, u64 number) {
    // A wave of one or two hundred tiles then covers a near square, which has the least to read.
    constexpr int band_height = Config::tile_m > Config::tile_n ? 8 : 16;
    const u64 down = static_cast<u64>(sizes.m + Config::tile_m - 1) / Config::tile_m;
    const u64 across = static_cast<u64>(sizes.n + Config::tile_n - 1) / Config::tile_n;
    batch = Config::batch_rank == 0 ? 0 : number / (down * across);
    const auto place =
        schedule::place_in_bands<u64>(number - (batch * down * across), down, across, band_height);
    row = place.row * Config::tile_m;
    column = place.column * Config::tile_n;
    rows = at_most(sizes.m - row, Config::tile_m);
    columns = at_most(sizes.n - column, Config::tile_n);
  }

  template <class Element>
  TW_INLINE Element* matrix(const Array& array, const Sizes& sizes) const {
    if constexpr (Config::batch_rank > 1) return matrix_of<Element>(array, sizes, batch);
    return static_cast<Element*>(array.data) + (batch * array.batch_strides[0]);
  }
};

}  // namespace tilewright::kernels::tiled
