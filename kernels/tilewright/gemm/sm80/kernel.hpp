// Tensor cores through `mma.sync`, fed by a ring of stages that `cp.async` fills.
#pragma once

#include <tilewright/gemm/sm80/copier.hpp>
#include <tilewright/gemm/tiled/finisher.hpp>

namespace tilewright::kernels::sm80 {

/// One warp's part of the tile.
template <class Config, class Epilogue>
class Warp {
  using A = typename Config::A;
  using Accumulator = typename Config::Accumulator;
  using ReaderA = Reader<Config, true, Config::warp_m>;
  using ReaderB = Reader<Config, false, Config::warp_n>;
  static constexpr int weights = Epilogue::products;
  static constexpr u32 warps_across = Config::tile_n / Config::warp_n;
  static constexpr int eighths = Config::warp_n / 8;

 public:
  struct Fragments {
    u32 a[ReaderA::blocks][4];
    u32 b[weights][ReaderB::blocks][4];
  };

  /// A stage holds `a`, then the weights.
  TW_INLINE static constexpr u32 weight_offset(int weight) {
    return Panel<Config, true>::bytes + (weight * Panel<Config, false>::bytes);
  }

  TW_INLINE Warp() : a_(first_row(), lane()), b_(first_column(), lane()) {}

  /// Once the last step is done.
  TW_INLINE auto& sums() {
    if constexpr (Config::widens) {
      TW_UNROLL
      for (int i = 0; i < sizeof(sums_) / sizeof(Accumulator); ++i)
        (&sums_[0][0][0][0])[i] = static_cast<Accumulator>((&wide_sums_[0][0][0][0])[i]);
    }
    return sums_;
  }

  TW_INLINE void read(u32 stage, int step, Fragments& fragments) const {
    a_.read(stage, step, fragments.a);
    TW_UNROLL
    for (int w = 0; w < weights; ++w) b_.read(stage + weight_offset(w), step, fragments.b[w]);
  }

  TW_INLINE void multiply(Fragments& fragments) {
    if constexpr (Config::widens) return multiply_widened(fragments);
    round_to_tf32(fragments.a);
    TW_UNROLL
    for (int w = 0; w < weights; ++w) {
      round_to_tf32(fragments.b[w]);
      TW_UNROLL
      for (int j = 0; j < eighths; ++j) {
        TW_UNROLL
        for (int turn = 0; turn < ReaderA::blocks; ++turn) {
          // Back and forth, so that successive instructions always share an operand.
          const int i = j % 2 == 0 ? turn : ReaderA::blocks - 1 - turn;
          accumulate(sums_[i][w][j], fragments.a[i], &fragments.b[w][j / 2][j % 2 * 2]);
        }
      }
    }
  }

  /// Passes the sums through shared memory, 16 rows at a time, so that each lane gets neighbouring columns.
  TW_INLINE void finish(const ParamsOf<Epilogue>& params, const tiled::Tile<Config>& tile) const {
    using Output = Item<0, typename Epilogue::Outputs>;
    constexpr int widest = Epilogue::Inputs::size + Epilogue::Outputs::size > 4 ? 4 : 8;  // Saves registers.
    constexpr int width = larger(2, smaller(widest, Output::alignment / sizeof(typename Output::Type)));
    constexpr u32 runs_across = Config::warp_n / width;
    using Finisher = tiled::Finisher<Config, Epilogue, width>;
    static_assert(Config::threads / 32 * sizeof(Slab) <= Config::shared_bytes);

    const Finisher finisher{params, tile};
    Slab& slab = reinterpret_cast<Slab*>(shared)[threadIdx.x / 32];
    const int column = lane() % runs_across * width;
    typename Finisher::Folded of_columns[width];
#pragma unroll 1
    for (int block = 0; block < ReaderA::blocks; ++block) {
      TW_UNROLL
      for (int i = 0; i < ReaderA::blocks; ++i) {
        if (i == block) write(sums_[i], slab);
      }
      __syncwarp();
#pragma unroll 1
      for (int row = lane() / runs_across; row < 16; row += 32 / runs_across) {
        typename Finisher::Products products;
        TW_UNROLL
        for (int w = 0; w < weights; ++w) {
          products[w] = reinterpret_cast<tiled::Packet<Accumulator, width>&>(slab[w][row][column]);
        }
        typename Finisher::Folded of_row;
        const int tile_row = first_row() + (16 * block) + row;
        finisher.finish(tile_row, first_column() + column, products, of_row, of_columns);
        finisher.template store_partials<Varies::by_row, Config::warp_n>(
            tile_row, first_column(), of_row, column == 0, sharing<1, runs_across>());
      }
      __syncwarp();
    }
    TW_UNROLL
    for (int j = 0; j < width; ++j) {
      finisher.template store_partials<Varies::by_column, Config::warp_m>(
          first_row(), first_column() + column + j, of_columns[j], lane() < runs_across,
          sharing<runs_across, 32>());
    }
  }

 private:
  /// Folds the values of the lanes whose numbers differ only in the bits from `Low` up to `High`.
  template <int Low, int High>
  TW_INLINE static auto sharing() {
    return [](auto value, auto fold) {
      TW_UNROLL
      for (int bit = Low; bit < High; bit *= 2) value = fold(value, __shfl_xor_sync(~0U, value, bit));
      return value;
    };
  }

  using Slab = Accumulator[weights][16][Config::warp_n + 8];  // The padding spreads rows over the banks.

  TW_INLINE static u32 lane() { return threadIdx.x % 32; }
  TW_INLINE static u32 first_row() { return threadIdx.x / 32 / warps_across * Config::warp_m; }
  TW_INLINE static u32 first_column() { return threadIdx.x / 32 % warps_across * Config::warp_n; }

  /// f32 by way of the f64 instruction, which takes one half of a step's K at a time.
  TW_INLINE void multiply_widened(const Fragments& fragments) {
    const auto widened = [](u32 word) { return f64{__uint_as_float(word)}; };
    TW_UNROLL
    for (int half = 0; half < 2; ++half) {
      TW_UNROLL
      for (int j = 0; j < weights * eighths; ++j) {
        const f64 b = widened(fragments.b[j / eighths][j % eighths / 2][(j % 2 * 2) + half]);
        TW_UNROLL
        for (int i = 0; i < ReaderA::blocks; ++i) {
          ptx::mma_f64(wide_sums_[i][j / eighths][j % eighths], widened(fragments.a[i][2 * half]),
                       widened(fragments.a[i][(2 * half) + 1]), b);
        }
      }
    }
  }

  /// The tensor cores themselves would truncate.
  template <int Blocks>
  TW_INLINE static void round_to_tf32(u32 (&words)[Blocks][4]) {
    if constexpr (is_same<A, f32>) {
      TW_UNROLL
      for (int i = 0; i < 4 * Blocks; ++i) words[i / 4][i % 4] = ptx::cvt_rna_tf32(words[i / 4][i % 4]);
    }
  }

  TW_INLINE static void accumulate(Accumulator (&sums)[4], const u32* a, const u32* b) {
    if constexpr (Config::promotes) {
      // Tensor cores truncate their sums, and keep even fewer bits for 8-bit floats, so the running sum stays
      // outside.
      Accumulator partial[4] = {};
      ptx::mma<A, typename Config::B>(partial, a, b);
      TW_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] += partial[i];
    } else {
      ptx::mma<A, typename Config::B>(sums, a, b);
    }
  }

  TW_INLINE static void write(const Accumulator (&sums)[weights][eighths][4], Slab& slab) {
    using Pair = tiled::Packet<Accumulator, 2>;
    TW_UNROLL
    for (int w = 0; w < weights; ++w) {
      TW_UNROLL
      for (int j = 0; j < eighths; ++j) {
        const u32 column = (8 * j) + (lane() % 4 * 2);
        reinterpret_cast<Pair&>(slab[w][lane() / 4][column]) = {{sums[w][j][0], sums[w][j][1]}};
        reinterpret_cast<Pair&>(slab[w][(lane() / 4) + 8][column]) = {{sums[w][j][2], sums[w][j][3]}};
      }
    }
  }

  ReaderA a_;
  ReaderB b_;
  Accumulator sums_[ReaderA::blocks][weights][eighths][4] = {};
  f64 wide_sums_[ReaderA::blocks][weights][eighths][4] = {};
};

/// Fills the ring's stages in turn. The last tile along K, the only one that may be ragged, goes first, so
/// that the main loop copies whole tiles only.
template <class Config, class Epilogue>
class Filler {
  static constexpr int weights = Epilogue::products;
  using Part = Warp<Config, Epilogue>;

 public:
  /// Fills the first stage.
  TW_INLINE Filler(const ParamsOf<Epilogue>& params, const tiled::Job<Config>& job, int laps) {
    const int number = larger(laps - 1, 0);
    const LastTile last{number, static_cast<int>(job.k_end - job.k_begin - (i64{number} * Config::tile_k))};
    a_.start(params.arrays[0], params.sizes, job, last, 0);
    TW_UNROLL
    for (int w = 0; w < weights; ++w) {
      b_[w].start(params.arrays[first_weight + w], params.sizes, job, last, Part::weight_offset(w));
    }
    ptx::cp_async_commit_group();
  }

  /// Fills one of `Parts` parts of a stage. If no tile `exists` the group of copies is empty, which keeps the
  /// count of pending groups constant.
  template <int Parts>
  TW_INLINE void fill(int part, u32 stage, bool exists) {
    a_.template copy<Parts>(part, stage, exists);
    TW_UNROLL
    for (int w = 0; w < weights; ++w)
      b_[w].template copy<Parts>(part, stage + Part::weight_offset(w), exists);
    if (part == Parts - 1) ptx::cp_async_commit_group();
  }

  /// Goes before a stage's first part. It branches, so it is kept out of the midst of the multiplications.
  TW_INLINE void fill_cut_runs(u32 stage, bool exists) const {
    a_.copy_cut_runs(stage, exists);
    TW_UNROLL
    for (int w = 0; w < weights; ++w) b_[w].copy_cut_runs(stage + Part::weight_offset(w), exists);
  }

 private:
  Copier<Config, Panel<Config, true>> a_;
  Copier<Config, Panel<Config, false>> b_[weights];
};

template <class Config, class Epilogue>
TW_INLINE void gemm(const ParamsOf<Epilogue>& params, const tiled::Launch& launch) {
  using Part = Warp<Config, Epilogue>;
  constexpr u32 stage_bytes = Part::weight_offset(Epilogue::products);
  constexpr u32 last_stage = (Config::stages - 1) * stage_bytes;
  constexpr int steps = Config::tile_k * sizeof(typename Config::A) / 32;
  static_assert(steps % 2 == 0 && last_stage + stage_bytes <= Config::shared_bytes);

  tiled::await_predecessor();
  tiled::Job<Config> job;
  if (!job.template find<Epilogue>(params, launch, blockIdx.x, threadIdx.x)) return;
  const int laps =
      static_cast<int>(static_cast<u64>(job.k_end - job.k_begin + Config::tile_k - 1) / Config::tile_k);
  Filler<Config, Epilogue> filler{params, job, laps};
#pragma unroll 1
  for (int lap = 1; lap < Config::stages - 1; ++lap) {
    filler.fill_cut_runs(lap * stage_bytes, lap < laps);
    filler.template fill<1>(0, lap * stage_bytes, lap < laps);
  }

  // After this the next stage is full, and every warp has read all that it needs of the one before.
  const auto await_stage = [] {
    ptx::cp_async_wait_group<Config::stages - 2>();
    __syncthreads();
  };

  Part warp;
  // Reading runs a step ahead of multiplying, also from one lap to the next, so the tensor cores have work
  // while the first reads after a barrier are under way. What the very last step reads is not used.
  typename Part::Fragments fragments[2];
  u32 reading = 0;
  u32 filling = last_stage;
  await_stage();
  warp.read(reading, 0, fragments[0]);
#pragma unroll 1
  for (int laps_left = laps; laps_left > 0; --laps_left) {
    const bool more = laps_left >= Config::stages;
    filler.fill_cut_runs(filling, more);
    TW_UNROLL
    for (int step = 0; step < steps - 1; ++step) {
      warp.read(reading, step + 1, fragments[(step + 1) % 2]);
      filler.template fill<steps - 1>(step, filling, more);
      warp.multiply(fragments[step % 2]);
    }
    filling = reading;
    reading = reading == last_stage ? 0 : reading + stage_bytes;
    await_stage();
    warp.read(reading, 0, fragments[0]);
    warp.multiply(fragments[1]);
  }

  tiled::admit_successor();
  // No copy is pending, but another warp may still be reading where this one's slab lies.
  __syncthreads();
  // Finding the job again spares the main loop the registers for it.
  if constexpr (Config::stream_k)
    job.template find<Epilogue>(params, launch, ptx::opaque(blockIdx.x), threadIdx.x);
  if (job.add_slices(warp.sums(), launch)) warp.finish(params, job.tile);
}

}  // namespace tilewright::kernels::sm80
