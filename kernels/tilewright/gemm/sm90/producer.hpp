// The one thread that keeps the ring full.
#pragma once

#include <tilewright/gemm/sm90/pipeline.hpp>
#include <tilewright/ptx/tma.hpp>

namespace tilewright::kernels::sm90 {

/// Of `a` or a weight. TMA fills lines past the end of an array with zeros, at a tenth of its usual speed. So
/// the last lines of a K-major operand have a map with a smaller box, and the rest of their tile is left as
/// it was: what is computed from it is never stored.
struct OperandMaps {
  ptx::TensorMap whole;
  ptx::TensorMap edge;
};

template <class Config>
class Producer {
  static constexpr Shape shape = Config::shape;
  static constexpr int block_k = line_bytes / sizeof(typename Config::A);
  static constexpr bool grouped = shape.ragged == Ragged::m;
  static constexpr bool convolves = shape.a_rows == RowSource::im2col;

 public:
  /// `maps` and `arrays` are those of `a` and the weights.
  TW_INLINE Producer(const Work<Config>& work, const OperandMaps* maps, const Array* arrays,
                     const Sizes& sizes, const Convolution& convolution)
      : work_(work), maps_(maps), arrays_(arrays), sizes_(sizes), convolution_(convolution) {}

  TW_INLINE void run(Ring<Config> ring) const {
    const Schedule& schedule = work_.schedule;
    Tile tile = work_.tile(work_.first_unit);

    if constexpr (!shape.transposed && !grouped && !convolves) prefetch(tile);
    ptx::griddepcontrol_wait();
    ptx::griddepcontrol_launch_dependents();

    // With few tokens the weights are read once, and would only push the tokens out of L2.
    const u64 weight_policy =
        schedule.streams_weights != 0 ? ptx::createpolicy_evict_first() : ptx::default_policy;
    const auto load = [&](const Box& box) {
      const u64 policy = box.is_weight ? weight_policy : ptx::default_policy;
      if (box.shared) {
        ptx::tma_load_multicast(ring.data() + box.offset, *box.map, box.at, ring.full(), box.ranks, policy);
      } else {
        ptx::tma_load(ring.data() + box.offset, *box.map, box.at, ring.full(), policy);
      }
    };
    for (u32 unit = work_.first_unit; unit < work_.units();) {
      unit += work_.unit_step;
      const u32 bytes = stage_bytes(tile);
      Pixels pixels = convolves ? first_pixels(tile) : Pixels{};
      _Pragma("unroll 1") for (u32 block = 0; block < work_.blocks; ++block) {
        ring.wait_until_empty();
        ptx::mbarrier_arrive_expect_tx(ring.full(), bytes);
        if constexpr (convolves) {
          load_pixels(tile, pixels, ring);
          for_each_box(tile, pixels.tap.channel, (pixels.tap.y * convolution_.x.taps) + pixels.tap.x, load);
          pixels.tap.channel += block_k;
          if (pixels.tap.channel >= convolution_.channels) convolution_.next_tap(pixels.tap);
        } else {
          for_each_box(tile, k_of(block), tile.batch, load);
        }
        ring.advance();
      }
      tile = work_.tile(unit);
    }

    if constexpr (shape.multicast > 1) {
      // The other blocks still signal this one's barriers, so it must outlive their last release.
      for (int stage = 0; stage < shape.stages; ++stage, ring.advance()) ring.wait_until_empty();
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

  TW_INLINE i32 k_of(u32 block) const { return static_cast<i32>((work_.first_block + block) * block_k); }

  TW_INLINE Pixels first_pixels(const Tile& tile) const {
    const Side side = side_of(false, tile);
    const u32 pixel =
        (tile.batch * static_cast<u32>(sizes_.m)) + side.start + (side.share * (side.extent / side.sharers));
    Pixels pixels{convolution_.corner(pixel), {}};
    if constexpr (shape.split_k > 1) {
      const u32 per_tap = (convolution_.channels + block_k - 1) / block_k;
      const u32 tap = work_.first_block / per_tap;
      pixels.tap =
          convolution_.tap((tap * convolution_.channels) + ((work_.first_block - (tap * per_tap)) * block_k));
    }
    return pixels;
  }

  /// The engine walks the pixels itself, and gives zeros for the padding.
  TW_INLINE void load_pixels(const Tile& tile, const Pixels& pixels, const Ring<Config>& ring) const {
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

  TW_INLINE Side side_of(bool is_weight, const Tile& tile) const {
    const bool k_major = (is_weight ? Config::b_major : Config::a_major) == Major::k;
    const auto length = static_cast<i32>(is_weight ? sizes_.n : (grouped ? tile.group_end : sizes_.m));
    constexpr u32 first_column = (1U << shape.cluster_rows) - 1;
    constexpr u32 first_row = ((1U << shape.multicast) - 1) / first_column;
    if (is_weight == (shape.transposed != 0)) {
      return {k_major,
              shape.tile_rows,
              tile.row,
              length - tile.row,
              shape.cluster_columns,
              static_cast<i32>(work_.column_rank()),
              static_cast<u16>(first_row << work_.row_rank()),
              0};
    }
    return {k_major,
            shape.tile_columns,
            tile.column,
            length - tile.column,
            shape.cluster_rows,
            static_cast<i32>(work_.row_rank()),
            static_cast<u16>(first_column << (work_.column_rank() * shape.cluster_rows)),
            shape.row_bytes};
  }

  /// Asks the first lap of the ring into L2 while the previous kernel ends. L2 is coherent, so that kernel
  /// may still be writing it. Of the blocks that will read a box, only the first asks.
  TW_INLINE void prefetch(const Tile& tile) const {
    _Pragma("unroll 1") for (u32 block = 0; block < work_.blocks && block < shape.stages; ++block) {
      for_each_box(tile, k_of(block), tile.batch, [&](const Box& box) {
        const bool first = box.is_weight ? tile.row < shape.tile_rows * shape.cluster_rows
                                         : tile.column < shape.tile_columns * shape.cluster_columns;
        if (first) ptx::tma_prefetch(*box.map, box.at);
      });
    }
  }

  /// All that lands in one stage of this block, whoever fetches it.
  TW_INLINE u32 stage_bytes(const Tile& tile) const {
    const auto bytes_of = [](const Side& side, int box_lines) {
      const i32 lines = side.inside < 0 ? 0 : (side.inside < side.extent ? side.inside : side.extent);
      return side.k_major ? (lines + box_lines - 1) / box_lines * box_lines * line_bytes
                          : (lines + mma_rows - 1) / mma_rows * box_bytes;
    };
    constexpr int a_lines =
        convolves ? shape.tile_rows / shape.cluster_columns : (grouped ? group_edge_lines : 1);
    return bytes_of(side_of(false, tile), a_lines) + (shape.weights * bytes_of(side_of(true, tile), 1));
  }

  /// Visits the tiled boxes that this block fetches. In a convolution, the weights have a matrix for each
  /// tap.
  template <class Visit>
  TW_INLINE void for_each_box(const Tile& tile, i32 k, i32 matrix, Visit visit) const {
    TW_UNROLL
    for (int operand = convolves ? first_weight : 0; operand < first_weight + shape.weights; ++operand) {
      const bool is_weight = operand >= first_weight;
      const Side side = side_of(is_weight, tile);
      const OperandMaps& maps = maps_[operand];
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
        for (int first = 0; first < side.extent; first += mma_rows) {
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

  const Work<Config>& work_;
  const OperandMaps* maps_;
  const Array* arrays_;
  const Sizes& sizes_;
  const Convolution& convolution_;
};

}  // namespace tilewright::kernels::sm90
