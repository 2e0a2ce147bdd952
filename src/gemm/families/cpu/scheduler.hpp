#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>

#include <tilewright/gemm/cpu/schedule.hpp>
#include <tilewright/gemm/params.hpp>

namespace tilewright::detail {

inline constexpr std::int64_t cache_line_bytes = 64;

/// What a compiled kernel of the `cpu` family and its processor are like.
struct CpuKernelFacts {
  int word_bytes;
  int word_elements;
  int lanes;
  int panel_vectors;  // Also the rows in one pass of the streamed method.
  bool amx;

  int weights;
  bool a_needs_widening;
  bool b_is_slow_to_widen;
  bool can_prefetch;
  kernels::Major a_major;
  kernels::Major b_major;
  std::int64_t l1_bytes;
  std::int64_t l2_bytes;
  kernels::RowSource a_rows;
  kernels::Ragged ragged;
  bool batch_invariant;
  /// What the sides of a tile are multiples of: panels, or the spans of a reduction.
  int tile_row_unit;
  int tile_column_unit;
  bool sums_are_exact = false;
  bool one_column = false;
  bool joins_images = false;
  std::int64_t patch_taps = 0;   ///< Of the filter, if the kernel reads patches.
  std::int64_t patch_words = 0;  ///< For each channel of a patch, at most.
};

struct CpuLaunch {
  kernels::cpu::Schedule schedule;
  int threads;
  std::int64_t tiles;
};

/// Cuts a call up when it is made, so that no size enters a kernel's source. The order of every sum follows
/// from the sizes alone, never from the number of threads.
class CpuScheduler {
 public:
  explicit CpuScheduler(const CpuKernelFacts& facts) : facts_(facts) {}

  /// How many threads have enough to do to repay their start.
  [[nodiscard]] int useful_threads(const kernels::Sizes& sizes) const;

  /// `a` is the call's first array. May use fewer than `threads`.
  [[nodiscard]] CpuLaunch schedule(const kernels::Sizes& given, const kernels::Array& a, int threads) const;

  /// A bound on the buffers of all threads, whatever the sizes.
  [[nodiscard]] static std::int64_t most_buffer_bytes(int threads);

 private:
  struct Tile {
    std::int64_t rows;
    std::int64_t columns;
  };

  [[nodiscard]] bool reads_a_in_place() const {
    return facts_.a_major == kernels::Major::k && !facts_.a_needs_widening;
  }
  /// What runs and blocks of K are multiples of: whole vectors, and with patches all the taps of each
  /// channel.
  [[nodiscard]] std::int64_t k_unit() const {
    return facts_.lanes * std::max<std::int64_t>(facts_.patch_taps, 1);
  }
  [[nodiscard]] kernels::Sizes as_batch(const kernels::Sizes& sizes) const;
  [[nodiscard]] std::int64_t words(const kernels::Sizes& sizes) const;
  [[nodiscard]] bool gains_by_swapping(const kernels::Sizes& sizes) const;
  [[nodiscard]] kernels::cpu::Method method(const kernels::Sizes& sizes) const;
  [[nodiscard]] std::int64_t run_words(kernels::cpu::Method method, const kernels::Sizes& sizes) const;
  [[nodiscard]] std::int64_t block_words(const kernels::cpu::Schedule& schedule,
                                         const kernels::Sizes& sizes) const;
  [[nodiscard]] std::int64_t tile_row_unit(kernels::cpu::Method method) const;
  [[nodiscard]] Tile tile_for_caches(const kernels::Sizes& sizes,
                                     const kernels::cpu::Schedule& schedule) const;
  [[nodiscard]] CpuLaunch search(const kernels::Sizes& sizes, std::int64_t a_stride, int threads) const;
  [[nodiscard]] double cycles(Tile tile, std::int64_t depth) const;
  [[nodiscard]] Tile balanced_tile(const kernels::Sizes& sizes, kernels::cpu::Method method, Tile largest,
                                   int threads) const;
  void set_tile(kernels::cpu::Schedule& schedule, const kernels::Sizes& sizes, Tile tile) const;

  CpuKernelFacts facts_;

  // The last answer, since a search for many threads takes microseconds.
  mutable std::mutex last_mutex_;
  mutable std::array<std::int64_t, 6> last_question_{};
  mutable CpuLaunch last_answer_{};
};

}  // namespace tilewright::detail
