// Brings the operands' tiles from global memory to work-group memory.
#pragma once

#include <tilewright/gemm/tiled/walk.hpp>

namespace tilewright::kernels::simt {

using tiled::larger;
using tiled::Packet;
using tiled::smaller;

/// An operand's tile, widened, with the output's axis innermost.
template <class Config, bool IsA>
struct alignas(16) Panel {
  static constexpr int padding = 4;  // Spreads the stores of a transposed operand over the banks.
  typename Config::Accumulator at[Config::tile_k][tiled::Lines<Config, IsA>::extent + padding];
};

/// Where a work-group finds `a` and the weights.
template <class Config>
struct Operands {
  const Array* arrays;
  const Sizes& sizes;
  const tiled::Job<Config>& job;
  const Convolution& convolution;
  const Convolution::Corner* corners;  // Of the tile's rows.
};

/// Carries an operand's next tile in registers while the present one is multiplied.
template <class Config, bool IsA>
class Carrier {
  using Lines = tiled::Lines<Config, IsA>;
  using Accumulator = typename Config::Accumulator;
  static constexpr int share = Lines::length * Lines::count / Config::threads;
  static constexpr int width =
      smaller(smaller(Lines::alignment / Lines::element_bytes, share), Lines::length);
  // Along K no more threads abreast than fill a 32-byte sector, because their stores meet in the same banks.
  static constexpr int along_k = larger(32 / (width * Lines::element_bytes), Config::threads / Lines::count);
  static constexpr int abreast = smaller(Lines::length / width, Lines::along_k ? along_k : Config::threads);
  using Walk = tiled::Walk<Config, Lines, width, abreast>;

 public:
  TW_INLINE void start(const Operands<Config>& operands, int index, u32 thread) {
    walk_.start(operands.arrays[index], operands.sizes, operands.job, thread);
  }

  TW_INLINE void load(const Operands<Config>& /*operands*/, int /*index*/, int depth) {
    walk_.load(pieces_, depth);
    walk_.advance();
  }

  TW_INLINE void store(Panel<Config, IsA>& panel) const {
    TW_UNROLL
    for (int pass = 0; pass < Walk::passes; ++pass) {
      const int line = walk_.line + Walk::lines_to(pass);
      const int place = walk_.place + Walk::places_to(pass);
      constexpr int together = Lines::along_k ? 1 : smaller(width, 4);
      TW_UNROLL
      for (int first = 0; first < width; first += together) {
        Packet<Accumulator, together> packet;
        TW_UNROLL
        for (int i = 0; i < together; ++i) packet.items[i] = widen<Accumulator>(pieces_[pass][first + i]);
        Accumulator& target = Lines::along_k ? panel.at[place + first][line] : panel.at[line][place + first];
        reinterpret_cast<Packet<Accumulator, together>&>(target) = packet;
      }
    }
  }

 private:
  Walk walk_;
  typename Walk::Piece pieces_[Walk::passes];
};

/// The same for a convolution's input, and for a weight that is no matrix. A thread keeps to one place along
/// K.
template <class Config, bool IsA>
class Gatherer {
  using Lines = tiled::Lines<Config, IsA>;
  using Element = typename Lines::Element;
  static constexpr int lines_per_pass = Config::threads / Config::tile_k;
  static constexpr int passes = Lines::extent / lines_per_pass;
  static_assert(Config::threads % Config::tile_k == 0 && Lines::extent % lines_per_pass == 0);

 public:
  TW_INLINE void start(const Operands<Config>& operands, int /*index*/, u32 thread) {
    line_ = thread / Config::tile_k;
    k_ = static_cast<u32>(operands.job.k_begin) + (thread % Config::tile_k);
  }

  TW_INLINE void load(const Operands<Config>& operands, int index, int depth) {
    const Convolution& convolution = operands.convolution;
    const Array& array = operands.arrays[index];
    const bool within_k = static_cast<int>(k_ % Config::tile_k) < depth;
    const Convolution::Tap tap = within_k ? convolution.tap(k_) : Convolution::Tap{};
    const Element* const first = static_cast<const Element*>(array.data) +
                                 (tap.channel * (IsA ? array.column_stride : array.row_stride));
    TW_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const int line = line_ + (pass * lines_per_pass);
      bool exists = within_k && line < (IsA ? operands.job.tile.rows : operands.job.tile.columns);
      i64 offset;
      if constexpr (IsA) {
        exists = convolution.find(operands.corners[line], tap, offset) && exists;
      } else {
        offset = ((operands.job.tile.column + line) * array.column_stride) +
                 convolution.weight_offset(index - first_weight, tap);
      }
      elements_[pass] = exists ? first[offset] : Element{};
    }
    k_ += Config::tile_k;
  }

  TW_INLINE void store(Panel<Config, IsA>& panel) const {
    TW_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      panel.at[k_ % Config::tile_k][line_ + (pass * lines_per_pass)] =
          widen<typename Config::Accumulator>(elements_[pass]);
    }
  }

 private:
  int line_;
  u32 k_;
  Element elements_[passes];
};

template <class Config, bool IsA,
          bool Gathers = Config::a_rows == RowSource::im2col && (IsA || Config::b_major == Major::strided)>
struct Loader : Carrier<Config, IsA> {};
template <class Config, bool IsA>
struct Loader<Config, IsA, true> : Gatherer<Config, IsA> {};

}  // namespace tilewright::kernels::simt
