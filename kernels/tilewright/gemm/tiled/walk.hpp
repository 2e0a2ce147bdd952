// How the threads of a work-group share the reading of an operand's tiles.
#pragma once

#include <tilewright/gemm/tiled/scheduler.hpp>

namespace tilewright::kernels::tiled {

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

  TW_INLINE void start(const Array& array, const Sizes& sizes, const Job<Config>& job, u32 thread) {
    const Tile<Config>& tile = job.tile;
    line = thread / Abreast;
    place = thread % Abreast * Width;
    line_stride_ = lines_are_rows ? array.row_stride : array.column_stride;
    step_ = Lines::major == Major::strided ? (lines_are_rows ? array.column_stride : array.row_stride) : 1;
    const i64 origin = Lines::is_a ? tile.row : tile.column;
    first_ = tile.template matrix<Element>(array, sizes) +
             (origin * (Lines::along_k ? line_stride_ : step_)) + (line * line_stride_) + (place * step_) +
             (job.k_begin * (Lines::along_k ? step_ : line_stride_));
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
