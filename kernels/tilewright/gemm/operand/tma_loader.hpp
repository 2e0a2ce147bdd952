// The loader that fills a ring's stages through TMA, from one thread.
#pragma once

#include <tilewright/gemm/operand/ring.hpp>
#include <tilewright/gemm/operand/stage.hpp>
#include <tilewright/ptx/tma.hpp>

namespace tilewright::kernels::operand {

/// TMA fills lines past the end of an array with zeros, at a tenth of its usual speed. So the last lines of a
/// K-major operand have a map with a smaller box, and the rest of their tile is left as it was: what is
/// computed from it is never stored.
struct Maps {
  ptx::TensorMap whole;
  ptx::TensorMap edge;
};

/// `Config` has the operands' traits, and a StageLayout called `stage`.
template <class Config>
class TmaLoader {
  static constexpr StageLayout stage = Config::stage;
  static constexpr int block_k = line_bytes / sizeof(typename Config::A);
  static constexpr bool grouped = Config::ragged == Ragged::m;
  static constexpr bool convolves = Config::a_rows == RowSource::im2col;
  using Stages = Ring<stage.cluster_rows * stage.cluster_columns>;

 public:
  /// `maps` and `arrays` are those of `a` and the weights. The ranks are the block's in its cluster, and
  /// `columns` is the width of this launch's tiles.
  TW_INLINE TmaLoader(const Maps* maps, const Array* arrays, const Sizes& sizes,
                      const Convolution& convolution, i32 row_rank, i32 column_rank, i32 columns)
      : maps_(maps),
        arrays_(arrays),
        sizes_(sizes),
        convolution_(convolution),
        row_rank_(row_rank),
        column_rank_(column_rank),
        columns_(columns) {}

  /// Fills a stage for each block of K from `begin` to `end`.
  TW_INLINE void load(Stages& ring, const Corner& tile, u32 begin, u32 end, u64 weight_policy) const {
    const auto fetch = [&](const Box& box) {
      const u64 policy = box.is_weight ? weight_policy : ptx::default_policy;
      if (box.shared) {
        ptx::tma_load_multicast(ring.data() + box.offset, *box.map, box.at, ring.full(), box.ranks, policy);
      } else {
        ptx::tma_load(ring.data() + box.offset, *box.map, box.at, ring.full(), policy);
      }
    };
    const u32 bytes = stage_bytes(tile);
    Pixels pixels = convolves ? first_pixels(tile, begin) : Pixels{};
    _Pragma("unroll 1") for (u32 block = begin; block < end; ++block) {
      ring.wait_until_empty();
      ptx::mbarrier_arrive_expect_tx(ring.full(), bytes);
      if constexpr (convolves) {
        load_pixels(tile, pixels, ring);
        for_each_box(tile, pixels.tap.channel, (pixels.tap.y * convolution_.x.taps) + pixels.tap.x, fetch);
        pixels.tap.channel += block_k;
        if (pixels.tap.channel >= convolution_.channels) convolution_.next_tap(pixels.tap);
      } else {
        for_each_box(tile, static_cast<i32>(block * block_k), tile.batch, fetch);
      }
      ring.advance();
    }
  }

  /// Asks those blocks into L2. Of the clusters that will read a box, only the first asks.
  TW_INLINE void prefetch(const Corner& tile, u32 begin, u32 end) const {
    _Pragma("unroll 1") for (u32 block = begin; block < end; ++block) {
      for_each_box(tile, static_cast<i32>(block * block_k), tile.batch, [&](const Box& box) {
        const bool first = box.is_weight != stage.transposed ? tile.row < stage.rows * stage.cluster_rows
                                                             : tile.column < columns_ * stage.cluster_columns;
        if (first) ptx::tma_prefetch(*box.map, box.at);
      });
    }
  }

 private:
  /// An operand's side of a tile.
  struct Side {
    bool k_major;
    int extent;
    i32 start;
    i32 inside;   // Of the extent, how much the array has. May be negative.
    int sharers;  // Blocks that use the same part of the operand. Each fetches a share of its lines for all.
    i32 share;
    u16 ranks;
    int offset;  // In the stage.
  };

  struct Box {
    const ptx::TensorMap* map;
    ptx::Coordinates<3> at;
    u32 offset;
    bool is_weight;
    bool shared;
    u16 ranks;
  };

  /// A convolution's stages each take some channels of one tap, for this block's share of the tile's pixels.
  struct Pixels {
    Convolution::Corner corner;
    Convolution::Tap tap;
  };

  TW_INLINE Pixels first_pixels(const Corner& tile, u32 block) const {
    const Side side = side_of(false, tile);
    const u32 pixel =
        (tile.batch * static_cast<u32>(sizes_.m)) + side.start + (side.share * (side.extent / side.sharers));
    Pixels pixels{convolution_.corner(pixel), {}};
    if (block > 0) {
      const u32 per_tap = (convolution_.channels + block_k - 1) / block_k;
      const u32 tap = block / per_tap;
      pixels.tap = convolution_.tap((tap * convolution_.channels) + ((block - (tap * per_tap)) * block_k));
    }
    return pixels;
  }

  /// The engine walks the pixels itself, and gives zeros for the padding.
  TW_INLINE void load_pixels(const Corner& tile, const Pixels& pixels, const Stages& ring) const {
    const Side side = side_of(false, tile);
    const i32 line = side.share * (side.extent / side.sharers);
    if (line >= side.inside) return;
    const u32 to = ring.data() + side.offset + (line * line_bytes);
    const ptx::Coordinates<4> at{pixels.tap.channel, pixels.corner.x, pixels.corner.y,
                                 static_cast<i32>(pixels.corner.image)};
    const ptx::FilterOffsets<4> by{static_cast<u16>(pixels.tap.x * convolution_.x.dilation),
                                   static_cast<u16>(pixels.tap.y * convolution_.y.dilation)};
    if (side.sharers > 1) {
      ptx::tma_load_im2col_multicast(to, maps_[0].whole, at, by, ring.full(), side.ranks,
                                     ptx::default_policy);
    } else {
      ptx::tma_load_im2col(to, maps_[0].whole, at, by, ring.full(), ptx::default_policy);
    }
  }

  TW_INLINE Side side_of(bool is_weight, const Corner& tile) const {
    const bool k_major = (is_weight ? Config::b_major : Config::a_major) == Major::k;
    const auto length = static_cast<i32>(is_weight ? sizes_.n : (grouped ? tile.m_end : sizes_.m));
    constexpr u32 first_column = (1U << stage.cluster_rows) - 1;
    constexpr u32 first_row = ((1U << (stage.cluster_rows * stage.cluster_columns)) - 1) / first_column;
    if (is_weight == stage.transposed) {
      return {k_major,
              stage.rows,
              tile.row,
              length - tile.row,
              stage.cluster_columns,
              column_rank_,
              static_cast<u16>(first_row << row_rank_),
              0};
    }
    return {k_major,
            columns_,
            tile.column,
            length - tile.column,
            stage.cluster_rows,
            row_rank_,
            static_cast<u16>(first_column << (column_rank_ * stage.cluster_rows)),
            stage.row_bytes};
  }

  /// All that lands in one stage of this block, whoever fetches it.
  TW_INLINE u32 stage_bytes(const Corner& tile) const {
    const auto bytes_of = [](const Side& side, int box_lines) {
      const i32 lines = side.inside < 0 ? 0 : (side.inside < side.extent ? side.inside : side.extent);
      return side.k_major ? (lines + box_lines - 1) / box_lines * box_lines * line_bytes
                          : (lines + box_extent - 1) / box_extent * box_bytes;
    };
    constexpr int a_lines = convolves ? stage.rows / stage.cluster_columns : (grouped ? group_edge_lines : 1);
    return bytes_of(side_of(false, tile), a_lines) + (stage.weights * bytes_of(side_of(true, tile), 1));
  }

  /// Visits the tiled boxes that this block fetches. In a convolution, the weights have a matrix for each
  /// tap.
  template <class Visit>
  TW_INLINE void for_each_box(const Corner& tile, i32 k, i32 matrix, Visit visit) const {
    TW_UNROLL
    for (int operand = convolves ? first_weight : 0; operand < first_weight + stage.weights; ++operand) {
      const bool is_weight = operand >= first_weight;
      const Side side = side_of(is_weight, tile);
      const Maps& maps = maps_[operand];
      const i32 batch = convolves || arrays_[operand].batch_strides[0] != 0 ? matrix : 0;
      const i32 lines = (side.k_major ? side.extent : block_k) / side.sharers;
      const i32 line = side.share * lines;
      const u32 offset =
          side.offset + (((is_weight ? (operand - first_weight) * side.extent : 0) + line) * line_bytes);
      if (grouped && !is_weight && line + lines > side.inside) {
        // Groups end anywhere, so no one box fits their last rows.
        _Pragma("unroll 1") for (i32 first = 0; line + first < side.inside; first += group_edge_lines) {
          visit(Box{&maps.edge,
                    {k, side.start + line + first, batch},
                    offset + (first * line_bytes),
                    is_weight,
                    side.sharers > 1,
                    side.ranks});
        }
      } else if (side.k_major) {
        if (line >= side.inside) continue;
        visit(Box{line + lines <= side.inside ? &maps.whole : &maps.edge,
                  {k, side.start + line, batch},
                  offset,
                  is_weight,
                  side.sharers > 1,
                  side.ranks});
      } else {
        TW_UNROLL
        for (int first = 0; first < side.extent; first += box_extent) {
          if (first >= side.inside) continue;
          visit(Box{&maps.whole,
                    {side.start + first, k + line, batch},
                    offset + (first * line_bytes),
                    is_weight,
                    side.sharers > 1,
                    side.ranks});
        }
      }
    }
  }

  const Maps* maps_;
  const Array* arrays_;
  const Sizes& sizes_;
  const Convolution& convolution_;
  i32 row_rank_;
  i32 column_rank_;
  i32 columns_;
};

}  // namespace tilewright::kernels::operand
