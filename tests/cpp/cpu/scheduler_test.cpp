#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>

#include <gtest/gtest.h>

#include "gemm/families/cpu/scheduler.hpp"

namespace tilewright::detail {
namespace {

using kernels::Major;
using kernels::Sizes;
using kernels::cpu::Method;

constexpr CpuKernelFacts f32_avx512{.word_bytes = 4,
                                    .word_elements = 1,
                                    .lanes = 16,
                                    .panel_vectors = 4,
                                    .amx = false,
                                    .weights = 1,
                                    .a_needs_widening = false,
                                    .b_is_slow_to_widen = false,
                                    .can_prefetch = true,
                                    .a_major = Major::k,
                                    .b_major = Major::k,
                                    .l1_bytes = 48 << 10,
                                    .l2_bytes = 1 << 20,
                                    .a_rows = kernels::RowSource::dense,
                                    .ragged = kernels::Ragged::none,
                                    .batch_invariant = false,
                                    .tile_row_unit = kernels::cpu::panel_rows,
                                    .tile_column_unit = 64};

constexpr CpuKernelFacts f32_avx2 = [] {
  CpuKernelFacts facts = f32_avx512;
  facts.lanes = 8;
  facts.panel_vectors = 2;
  facts.tile_column_unit = 16;
  return facts;
}();

Sizes sizes_of(std::int64_t m, std::int64_t n, std::int64_t k) {
  return {.m = m, .n = n, .k = k, .batches = 1, .batch_rank = 0, .batch_shape = {}};
}

CpuLaunch launch_of(const CpuKernelFacts& facts, const Sizes& sizes, int threads) {
  const kernels::Array a{.data = nullptr, .row_stride = sizes.k, .column_stride = 1, .batch_strides = {}};
  return CpuScheduler{facts}.schedule(sizes, a, threads);
}

void check_for_any_threads(const CpuKernelFacts& facts, const Sizes& sizes) {
  SCOPED_TRACE(::testing::Message() << sizes.m << " x " << sizes.n << " x " << sizes.k);
  const kernels::cpu::Schedule alone = launch_of(facts, sizes, 1).schedule;
  for (const int threads : {1, 2, 7, 64, 1000}) {
    const auto [schedule, used, tiles] = launch_of(facts, sizes, threads);
    EXPECT_TRUE(used >= 1 && used <= threads && used <= tiles);
    EXPECT_LE(schedule.buffer_bytes * used, CpuScheduler::most_buffer_bytes(threads));
    EXPECT_EQ(schedule.row_tiles, ((sizes.m - 1) / schedule.tile_rows) + 1);
    EXPECT_EQ(schedule.column_tiles, ((sizes.n - 1) / schedule.tile_columns) + 1);
    // These decide the order of every sum.
    EXPECT_TRUE(schedule.method == alone.method && schedule.run_words == alone.run_words &&
                schedule.block_words == alone.block_words);
  }
}

TEST(CpuScheduler, BuffersAreBoundedAndSumsIgnoreTheThreadCount) {
  EXPECT_LT(CpuScheduler::most_buffer_bytes(100'000), 60'000'000);
  CpuKernelFacts f64_pair = f32_avx512;
  f64_pair.word_bytes = 8;
  f64_pair.lanes = 8;
  f64_pair.tile_column_unit = 32;
  f64_pair.weights = 2;
  f64_pair.a_major = f64_pair.b_major = Major::mn;
  f64_pair.l2_bytes = 32 << 20;
  CpuKernelFacts amx = f32_avx512;
  amx.amx = true;
  amx.word_elements = 2;
  amx.tile_row_unit = amx.tile_column_unit = kernels::cpu::amx_block;
  constexpr std::array<std::int64_t, 7> extents{1, 16, 32, 144, 1000, 50'257, 3'000'000'000};
  for (const std::int64_t m : extents) {
    for (const std::int64_t n : extents) {
      for (const std::int64_t k : {0, 5, 1024, 1'000'000}) {
        check_for_any_threads(f32_avx512, sizes_of(m, n, k));
        check_for_any_threads(f32_avx2, sizes_of(m, n, k));
        check_for_any_threads(amx, sizes_of(m, n, k));
        check_for_any_threads(f64_pair, sizes_of(m, n, k));
      }
    }
  }
}

TEST(CpuScheduler, ManyThreadsGetEvenShares) {
  for (const Sizes& sizes :
       {sizes_of(1024, 1024, 1024), sizes_of(4096, 4096, 4096), sizes_of(1, 16'384, 4096),
        sizes_of(128, 50'257, 768), sizes_of(100'000, 64, 512)}) {
    for (const int threads : {2, 6, 24, 64}) {
      const auto [schedule, used, tiles] = launch_of(f32_avx512, sizes, threads);
      const std::int64_t waves = ((tiles - 1) / used) + 1;
      const std::int64_t longest = waves * std::min(schedule.tile_rows, sizes.m) * schedule.tile_columns;
      EXPECT_LT(longest * threads, sizes.m * sizes.n * 5 / 4) << sizes.m << " rows on " << threads;
    }
  }
}

TEST(CpuScheduler, ThreadsTakeWholeRowsOfASmallProduct) {
  EXPECT_EQ(launch_of(f32_avx512, sizes_of(192, 512, 64), 2).schedule.column_tiles, 1);
}

TEST(CpuScheduler, TwoThreadsHalveOneRow) {
  CpuKernelFacts along_n = f32_avx512;
  along_n.b_major = Major::mn;
  EXPECT_EQ(launch_of(along_n, sizes_of(1, 4096, 4096), 2).schedule.tile_columns, 2048);
}

TEST(CpuScheduler, AnAnswerDoesNotDependOnTheOneBefore) {
  CpuKernelFacts pairs = f32_avx512;
  pairs.word_elements = 2;
  const CpuScheduler used{pairs};
  std::array<std::int64_t, 6> question{100, 128, 64, 1, 64, 2};
  const auto ask = [&](const CpuScheduler& scheduler) {
    const auto [m, n, k, batches, stride, threads] = question;
    Sizes sizes = sizes_of(m, n, k);
    sizes.batches = batches;
    const kernels::Array a{.data = nullptr, .row_stride = stride, .column_stride = 1, .batch_strides = {}};
    const auto [schedule, team, tiles] = scheduler.schedule(sizes, a, static_cast<int>(threads));
    return std::tuple{
        schedule.tile_rows, schedule.tile_columns, schedule.block_words, schedule.packs_a, team, tiles};
  };
  constexpr std::array<std::int64_t, 6> changed{400, 512, 256, 4, 257, 16};
  for (std::size_t index = 0; index < question.size(); ++index) {
    const auto before = ask(used);
    question.at(index) = changed.at(index);
    EXPECT_NE(ask(used), before);
    EXPECT_EQ(ask(used), ask(CpuScheduler{pairs}));
  }
}

TEST(CpuScheduler, FewRowsLeaveTheWeightsUnpacked) {
  const kernels::cpu::Schedule few = launch_of(f32_avx512, sizes_of(16, 4096, 4096), 2).schedule;
  EXPECT_EQ(few.method, Method::streamed);
  EXPECT_EQ(few.a_offset, 0);
  EXPECT_EQ(launch_of(f32_avx512, sizes_of(128, 4096, 4096), 2).schedule.method, Method::packed);
}

TEST(CpuScheduler, RowsThatFillNarrowPanelsAreSwapped) {
  const auto method = [](const CpuKernelFacts& facts, std::int64_t m, std::int64_t n, std::int64_t k) {
    return launch_of(facts, sizes_of(m, n, k), 2).schedule.method;
  };
  for (const std::int64_t m : {12, 16, 24, 144}) EXPECT_EQ(method(f32_avx2, m, 4096, 4096), Method::swapped);
  for (const std::int64_t m : {8, 9}) EXPECT_EQ(method(f32_avx2, m, 4096, 4096), Method::streamed);
  for (const std::int64_t m : {17, 152}) EXPECT_EQ(method(f32_avx2, m, 4096, 4096), Method::packed);
  EXPECT_EQ(method(f32_avx2, 64, 64, 4096), Method::packed);
  EXPECT_EQ(method(f32_avx2, 64, 4096, 64), Method::packed);
  EXPECT_EQ(launch_of(f32_avx2, sizes_of(128, 1024, 1024), 64).schedule.tile_rows % 16, 0);
  CpuKernelFacts invariant = f32_avx2;
  invariant.batch_invariant = true;
  EXPECT_EQ(method(invariant, 16, 4096, 4096), Method::packed);
}

TEST(CpuScheduler, FewerRegistersOrSlowWeightsPackSooner) {
  const auto most_streamed = [](const CpuKernelFacts& facts) {
    std::int64_t rows = 0;
    while (launch_of(facts, sizes_of(rows + 1, 4096, 4096), 2).schedule.method == Method::streamed) ++rows;
    return rows;
  };
  CpuKernelFacts facts = f32_avx512;
  EXPECT_EQ(most_streamed(facts), 32);
  facts.panel_vectors = 2;
  EXPECT_EQ(most_streamed(facts), 16);
  facts.b_is_slow_to_widen = true;
  EXPECT_EQ(most_streamed(facts), 8);
  facts.b_major = Major::mn;
  EXPECT_EQ(most_streamed(facts), 8);
  facts.can_prefetch = false;
  EXPECT_EQ(most_streamed(facts), 16);
}

TEST(CpuScheduler, KIsNotCutForALittleExcess) {
  CpuKernelFacts facts = f32_avx512;
  facts.l2_bytes = 256 << 10;
  EXPECT_EQ(launch_of(facts, sizes_of(500, 500, 640), 1).schedule.block_words, 640);
  EXPECT_EQ(launch_of(facts, sizes_of(500, 500, 672), 1).schedule.block_words, 336);
}

TEST(CpuScheduler, BlocksFollowTheCache) {
  for (const std::int64_t l2_bytes : {256 << 10, 1 << 20, 2 << 20}) {
    CpuKernelFacts facts = f32_avx512;
    facts.l2_bytes = l2_bytes;
    const kernels::cpu::Schedule schedule = launch_of(facts, sizes_of(4096, 4096, 4096), 1).schedule;
    EXPECT_EQ(schedule.block_words * schedule.tile_columns * facts.word_bytes, l2_bytes / 2);
  }
}

}  // namespace
}  // namespace tilewright::detail
