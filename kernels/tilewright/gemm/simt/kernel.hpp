// The kernel that always applies: tiles in work-group memory, and a block of sums in each thread's registers.
// Without stream-K every sum is taken in the same order, so all configurations give the same bits.
#pragma once

#include <tilewright/gemm/simt/loader.hpp>
#include <tilewright/gemm/tiled/finisher.hpp>

#ifdef __SYCL_DEVICE_ONLY__
#include <tilewright/sycl.hpp>
#endif

namespace tilewright::kernels::simt {

TW_INLINE void barrier() {
#ifdef __SYCL_DEVICE_ONLY__
  group_barrier();
#else
  __syncthreads();
#endif
}

/// A thread's rows or columns come in groups of up to four neighbours, spread evenly over the tile.
template <int TileExtent, int PerThread>
struct Axis {
  static constexpr int group = smaller(PerThread, 4);
  static constexpr int threads = TileExtent / PerThread;

  TW_INLINE int operator[](int i) const { return (((i / group * threads) + thread) * group) + (i % group); }

  template <class T>
  TW_INLINE void read(const T* line, T (&values)[PerThread]) const {
    TW_UNROLL
    for (int first = 0; first < PerThread; first += group) {
      const auto packet = reinterpret_cast<const Packet<T, group>&>(line[(*this)[first]]);
      TW_UNROLL
      for (int i = 0; i < group; ++i) values[first + i] = packet.items[i];
    }
  }

  int thread;
};

template <class Config, class Epilogue>
class Block {
  static constexpr int weights = Epilogue::products;
  using Accumulator = typename Config::Accumulator;
  using Rows = Axis<Config::tile_m, Config::thread_m>;
  using Columns = Axis<Config::tile_n, Config::thread_n>;

 public:
  struct Stage {
    Panel<Config, true> a;
    Panel<Config, false> b[weights];
  };

  /// 32 neighbouring threads form a patch of 4 by 8, which reads few different values.
  TW_INLINE explicit Block(u32 thread) {
    constexpr u32 patches_across = Columns::threads / 8;
    rows_.thread = (thread / 32 / patches_across * 4) + (thread / 8 % 4);
    columns_.thread = (thread / 32 % patches_across * 8) + (thread % 8);
  }

  TW_INLINE auto& sums() { return sums_; }

  TW_INLINE void multiply(const Stage& stage) {
    TW_UNROLL
    for (int k = 0; k < Config::tile_k; ++k) {
      Accumulator a[Config::thread_m];
      rows_.read(stage.a.at[k], a);
      TW_UNROLL
      for (int w = 0; w < weights; ++w) {
        Accumulator b[Config::thread_n];
        columns_.read(stage.b[w].at[k], b);
        TW_UNROLL
        for (int i = 0; i < Config::thread_m; ++i) {
          TW_UNROLL
          for (int j = 0; j < Config::thread_n; ++j) sums_[i][w][j] += a[i] * b[j];
        }
      }
    }
  }

  /// For reductions, `exchange` has a place for each thread.
  TW_INLINE void finish(const ParamsOf<Epilogue>& params, const tiled::Tile<Config>& tile, void* exchange) {
    using Finisher = tiled::Finisher<Config, Epilogue, Columns::group>;
    const Finisher finisher{params, tile};
    typename Finisher::Folded of_columns[Config::thread_n];
#pragma unroll 1
    for (int i = 0; i < Config::thread_m; ++i) {
      typename Finisher::Folded of_row;
      TW_UNROLL
      for (int first = 0; first < Config::thread_n; first += Columns::group) {
        typename Finisher::Products products;
        TW_UNROLL
        for (int w = 0; w < weights; ++w) {
          TW_UNROLL
          for (int j = 0; j < Columns::group; ++j) products[w].items[j] = sums_[0][w][first + j];
        }
        finisher.finish(rows_[i], columns_[first], products, of_row, of_columns + first);
      }
      finisher.template store_partials<Varies::by_row, Config::tile_n>(
          rows_[i], 0, of_row, columns_.thread == 0, sharing(exchange, rows_, columns_));
      drop_first_row();
    }
    TW_UNROLL
    for (int j = 0; j < Config::thread_n; ++j) {
      finisher.template store_partials<Varies::by_column, Config::tile_m>(
          0, columns_[j], of_columns[j], rows_.thread == 0, sharing(exchange, columns_, rows_));
    }
  }

 private:
  /// Folds the values of the threads that differ only along one axis, for the first of them.
  template <class Kept, class Folded>
  TW_INLINE static auto sharing(void* places, Kept kept, Folded folded) {
    return [=](auto value, auto fold) __attribute__((always_inline)) {
      auto* const exchange = static_cast<decltype(value)*>(places);
      exchange[(folded.thread * Kept::threads) + kept.thread] = value;
      barrier();
      if (folded.thread == 0) {
        for (int other = 1; other < Folded::threads; ++other)
          value = fold(value, exchange[(other * Kept::threads) + kept.thread]);
      }
      barrier();
      return value;
    };
  }

  /// Registers cannot be indexed by a rolled loop's counter, so the rows move up instead.
  TW_INLINE void drop_first_row() {
    TW_UNROLL
    for (int i = 1; i < Config::thread_m; ++i) {
      TW_UNROLL
      for (int w = 0; w < weights; ++w) {
        TW_UNROLL
        for (int j = 0; j < Config::thread_n; ++j) sums_[i - 1][w][j] = sums_[i][w][j];
      }
    }
  }

  Rows rows_;
  Columns columns_;
  Accumulator sums_[Config::thread_m][weights][Config::thread_n] = {};
};

/// Adding a long K one product at a time would lose digits. So sums start anew every 512 products, and wait
/// here.
template <class Config, int Weights>
class EarlierSums {
  using Accumulator = typename Config::Accumulator;
  using Sums = Accumulator[Config::thread_m][Weights][Config::thread_n];
  static constexpr int count = sizeof(Sums) / sizeof(Accumulator);
  static constexpr u32 block_stages = 512 / Config::tile_k;

 public:
  TW_INLINE void count_stage(Sums& sums) {
    if (++stages_ % block_stages != 0) return;
    for_each(sums, [first = stages_ == block_stages](Accumulator& sum, volatile Accumulator& total) {
      total = first ? sum : total + sum;
      sum = 0;
    });
  }

  TW_INLINE void add_to(Sums& sums) {
    if (stages_ >= block_stages)
      for_each(sums, [](Accumulator& sum, volatile Accumulator& total) { sum += total; });
  }

 private:
  template <class Visit>
  TW_INLINE void for_each(Sums& sums, Visit visit) {
    // The index is always `i`, but the compiler cannot know. That keeps the totals out of the registers.
    const auto zero = static_cast<int>(stages_ >> 63);
    TW_UNROLL
    for (int i = 0; i < count; ++i)
      visit(sums[i / Config::thread_n / Weights][i / Config::thread_n % Weights][i % Config::thread_n],
            totals_[zero + i]);
  }

  Accumulator totals_[Config::long_sums ? count : 1];
  u64 stages_ = 0;
};

template <class Config, class Epilogue>
TW_INLINE void gemm(const ParamsOf<Epilogue>& params, const tiled::Launch& launch) {
  constexpr int weights = Epilogue::products;
  constexpr bool convolves = Config::a_rows == RowSource::im2col;
  using Outputs = typename Epilogue::Outputs;
  struct Shared {
    typename Block<Config, Epilogue>::Stage stages[2];
    tiled::Job<Config> job;  // Kept here, because the loop below needs every register.
    Convolution::Corner corners[convolves ? Config::tile_m : 1];
    alignas(8) u32 exchange[any_folds<Outputs> ? Config::threads * (any_wide_folds<Outputs> ? 2 : 1) : 1];
  };
#ifdef __SYCL_DEVICE_ONLY__
  Shared& shared = group_memory<Shared>();
  const u32 thread = local_id();
  const u32 group = group_id();
#else
  __shared__ Shared shared;
  const u32 thread = threadIdx.x;
  const u32 group = blockIdx.x;
#endif
  tiled::await_predecessor();
  tiled::Job<Config> job;
  if (!job.template find<Epilogue>(params, launch, group, thread)) return;
  if (thread == 0) shared.job = job;
  if constexpr (convolves) {
    static_assert(Config::tile_m <= Config::threads);
    const u64 pixel = (job.tile.batch * params.sizes.m) + job.tile.row + thread;
    if (thread < Config::tile_m) shared.corners[thread] = params.convolution.corner(pixel);
    barrier();
  }

  const Operands<Config> operands{params.arrays, params.sizes, job, params.convolution, shared.corners};
  Loader<Config, true> a;
  Loader<Config, false> b[weights];
  a.start(operands, 0, thread);
  TW_UNROLL
  for (int w = 0; w < weights; ++w) b[w].start(operands, first_weight + w, thread);
  const auto load = [&](i64 k_left) __attribute__((always_inline)) {
    const int depth = tiled::at_most(k_left, Config::tile_k);
    a.load(operands, 0, depth);
    TW_UNROLL
    for (int w = 0; w < weights; ++w) b[w].load(operands, first_weight + w, depth);
  };

  Block<Config, Epilogue> block{thread};
  EarlierSums<Config, weights> earlier;
  load(job.k_end - job.k_begin);
  int current = 0;
  // One barrier a lap is enough: a stage is written again only after the barrier of the lap between.
  for (i64 k_left = job.k_end - job.k_begin; k_left > 0; current ^= 1) {
    auto& stage = shared.stages[current];
    a.store(stage.a);
    TW_UNROLL
    for (int w = 0; w < weights; ++w) b[w].store(stage.b[w]);
    barrier();
    k_left -= Config::tile_k;
    load(k_left);
    block.multiply(stage);
    if constexpr (Config::long_sums) earlier.count_stage(block.sums());
  }
  tiled::admit_successor();
  barrier();
  if constexpr (Config::long_sums) earlier.add_to(block.sums());
  if (shared.job.add_slices(block.sums(), launch)) block.finish(params, shared.job.tile, shared.exchange);
}

}  // namespace tilewright::kernels::simt
