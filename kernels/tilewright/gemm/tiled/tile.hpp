// What the families with one work-group for each output tile share: finding the tile, and walking its
// operands.
#pragma once

#include <tilewright/gemm/schedule/group_walk.hpp>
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

  /// Tiles are numbered down short bands, so that those which run together share operands in the cache.
  TW_INLINE Tile(const Sizes& sizes, u64 number) {
    // A wave of one or two hundred tiles then covers a near square, which has the least to read.
    constexpr int band_height = Config::tile_m > Config::tile_n ? 8 : 16;
    const u64 down = static_cast<u64>(sizes.m + Config::tile_m - 1) / Config::tile_m;
    const u64 across = static_cast<u64>(sizes.n + Config::tile_n - 1) / Config::tile_n;
    batch = Config::batch_rank == 0 ? 0 : number / (down * across);
    number -= batch * down * across;
    const u64 band_top = number / (band_height * across) * band_height;
    const u64 height = at_most(down - band_top, band_height);
    number -= band_top * across;
    row = (band_top + (number % height)) * Config::tile_m;
    column = number / height * Config::tile_n;
    rows = at_most(sizes.m - row, Config::tile_m);
    columns = at_most(sizes.n - column, Config::tile_n);
  }

  /// A grouped launch has a work-group for every tile that there could be. Those to spare get no rows.
  TW_INLINE static Tile find(const Sizes& sizes, const Groups& groups, u64 number) {
    if constexpr (Config::ragged == Ragged::m) {
      GroupWalk walk;
      const i64 across = (sizes.n + Config::tile_n - 1) / Config::tile_n;
      if (!walk.seek(static_cast<i64>(number), groups, sizes, Config::tile_m, across)) return {};
      Tile tile{Sizes{walk.end - walk.begin, sizes.n}, number - walk.first_tile};
      tile.batch = walk.group;
      tile.row += walk.begin;
      return tile;
    } else {
      return {sizes, number};
    }
  }

  template <class Element>
  TW_INLINE Element* matrix(const Array& array, const Sizes& sizes) const {
    if constexpr (Config::batch_rank > 1) return matrix_of<Element>(array, sizes, batch);
    return static_cast<Element*>(array.data) + (batch * array.batch_strides[0]);
  }
};

/// `a` or a weight, seen alike: `extent` rows or columns of the output by `tile_k`, in lines that follow
/// memory.
template <class Config, bool IsA>
struct Operand {
  using Element = typename Config::B;
  static constexpr Major major = Config::b_major;
  static constexpr int alignment = Config::b_alignment;
  static constexpr int extent = Config::tile_n;
};
template <class Config>
struct Operand<Config, true> {
  using Element = typename Config::A;
  static constexpr Major major = Config::a_major;
  static constexpr int alignment = Config::a_alignment;
  static constexpr int extent = Config::tile_m;
};

template <class Config, bool IsA>
struct Lines : Operand<Config, IsA> {
  using Base = Operand<Config, IsA>;
  static constexpr bool is_a = IsA;
  static constexpr int element_bytes = sizeof(typename Base::Element);
  static constexpr bool along_k = Base::major != Major::mn;
  static constexpr int length = along_k ? Config::tile_k : Base::extent;
  static constexpr int count = along_k ? Base::extent : Config::tile_k;
};

/// One thread's share of an operand's tiles, first to last along K. In each pass, `Abreast` threads take
/// neighbouring runs of `Width` elements from one line, and the other threads take the lines that follow.
template <class Config, class Lines, int Width, int Abreast>
class Walk {
  using Element = typename Lines::Element;
  static constexpr int lines_per_pass = Config::threads / Abreast;
  static constexpr int passes_per_line = Lines::length / (Abreast * Width);
  static constexpr bool lines_are_rows = Lines::is_a == Lines::along_k;
  static_assert(Lines::count % lines_per_pass == 0 && Lines::length % (Abreast * Width) == 0);

 public:
  static constexpr int passes = Lines::count / lines_per_pass * passes_per_line;
  using Piece = Run<Element, Width, Lines::major == Major::strided ? 0 : Lines::alignment>;

  /// Where a pass lies in the tile, from the thread's `line` and `place`.
  TW_INLINE static constexpr int lines_to(int pass) { return pass / passes_per_line * lines_per_pass; }
  TW_INLINE static constexpr int places_to(int pass) { return pass % passes_per_line * Abreast * Width; }

  TW_INLINE void start(const Array& array, const Sizes& sizes, const Tile<Config>& tile, u32 thread) {
    line = thread / Abreast;
    place = thread % Abreast * Width;
    line_stride_ = lines_are_rows ? array.row_stride : array.column_stride;
    step_ = Lines::major == Major::strided ? (lines_are_rows ? array.column_stride : array.row_stride) : 1;
    const i64 origin = Lines::is_a ? tile.row : tile.column;
    first_ = tile.template matrix<Element>(array, sizes) +
             (origin * (Lines::along_k ? line_stride_ : step_)) + (line * line_stride_) + (place * step_);
    room = (Lines::is_a ? tile.rows : tile.columns) - (Lines::along_k ? line : place);
  }

  /// Elements from the thread's first to that of a pass. The pass after the last is the next tile's first.
  TW_INLINE i64 distance(int pass) const {
    if (pass == passes) return Config::tile_k * (Lines::along_k ? step_ : line_stride_);
    return (lines_to(pass) * line_stride_) + (places_to(pass) * step_);
  }

  TW_INLINE const Element* source(int pass) const { return first_ + distance(pass); }

  /// How many elements of a pass exist, when `depth` of the tile lies inside K.
  TW_INLINE int inside(int pass, int depth) const {
    const int lines = Lines::along_k ? room : depth - line;
    const int places = (Lines::along_k ? depth - place : room) - places_to(pass);
    return lines_to(pass) < lines ? larger(smaller(places, Width), 0) : 0;
  }

  TW_INLINE void load(Piece (&pieces)[passes], int depth) const {
    if (inside(passes - 1, depth) == Width) {
      TW_UNROLL
      for (int pass = 0; pass < passes; ++pass) pieces[pass].load(source(pass), step_, Width);
    } else {
      TW_UNROLL
      for (int pass = 0; pass < passes; ++pass) pieces[pass].load(source(pass), step_, inside(pass, depth));
    }
  }

  TW_INLINE void advance(int tiles = 1) { first_ += tiles * distance(passes); }

  int line;
  int place;
  int room;  // Rows or columns of the output from the thread's first to the edge.

 private:
  const Element* first_;
  i64 line_stride_;
  i64 step_;
};

}  // namespace tilewright::kernels::tiled
