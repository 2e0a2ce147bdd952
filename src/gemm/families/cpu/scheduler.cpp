#include "gemm/families/cpu/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

using kernels::Major;
using kernels::Ragged;
using kernels::RowSource;
using kernels::Sizes;
using kernels::cpu::amx_block;
using kernels::cpu::amx_side;
using kernels::cpu::Method;
using kernels::cpu::packed_rows;
using kernels::cpu::panel_rows;
using kernels::cpu::Schedule;
using kernels::cpu::swapped_rows;
using std::int64_t;

constexpr int64_t page_bytes = 4096;
/// Less than the SYCL back end keeps between calls: fresh pages would be slow.
constexpr int64_t all_threads_bytes = int64_t{40} << 20U;
constexpr int64_t most_thread_bytes = int64_t{4} << 20U;
constexpr int64_t most_tile_rows = 2052;
constexpr int64_t most_tile_columns = 4096;
/// Up to these many rows, reading the weights where they lie is faster than packing them. That is with panels
/// four vectors wide; with half the registers, it is half as many.
constexpr int64_t few_rows_along_k = 32;
constexpr int64_t few_rows_along_n = 16;
constexpr int64_t widest_panel_vectors = 4;
/// The same with AMX, which only the packed method uses for weights that lie along N.
constexpr int64_t amx_few_rows_along_n = 3;
/// AMX multiplies this many rows in about the time that it takes to read the weights.
constexpr int64_t amx_rows_worth_a_read = 512;
static_assert(few_rows_along_k == amx_block, "AMX streams weights past one strip");
/// Long runs of memory in either layout, and whole vectors of sums.
constexpr int64_t vector_strip_rows = 1024;
/// Whole panels, and whole passes of the streamed method.
constexpr int64_t row_unit = 12;
constexpr double cycles_worth_a_thread = 10'000;
/// A core fetches past the end of its part of an output row, and so takes lines that another is writing.
constexpr double cycles_to_share_a_row = 100;

/// But not to zero.
int64_t round_down(int64_t value, int64_t unit) { return std::max(value / unit * unit, unit); }

/// The size of `parts` nearly equal parts of `total`, in whole units.
int64_t part_of(int64_t total, int64_t parts, int64_t unit) { return round_up(ceil_div(total, parts), unit); }

}  // namespace

/// The sizes of groups are known only to the kernel. Tiles are cut for twice the mean, so that few groups
/// need two.
Sizes CpuScheduler::as_batch(const Sizes& sizes) const {
  Sizes typical = sizes;
  if (facts_.joins_images) typical.m *= std::exchange(typical.batches, 1);
  if (facts_.ragged != Ragged::m) return typical;
  typical.batches = std::min(sizes.batches, sizes.m);
  typical.m = std::min<int64_t>(sizes.m, ceil_div(2 * sizes.m, sizes.batches));
  return typical;
}

int64_t CpuScheduler::words(const Sizes& sizes) const { return ceil_div(sizes.k, facts_.word_elements); }

bool CpuScheduler::gains_by_swapping(const Sizes& sizes) const {
  if (!kernels::cpu::can_swap(facts_.panel_vectors, facts_.b_major, facts_.a_rows, facts_.ragged))
    return false;
  // Rows are padded to whole vectors, and widening leaves less time to spare for that.
  const double filled = static_cast<double>(sizes.m) / static_cast<double>(round_up(sizes.m, facts_.lanes));
  const bool fills_vectors = sizes.m > facts_.lanes && filled >= (facts_.a_needs_widening ? 0.8 : 0.75);
  // The rows and the sums are transposed in place of the weights, so they must be much the smaller.
  return fills_vectors && sizes.m <= swapped_rows && sizes.n >= 8 * sizes.m && sizes.k >= 4 * sizes.m;
}

Method CpuScheduler::method(const Sizes& sizes) const {
  if (facts_.one_column) return Method::vector;
  if (facts_.batch_invariant || facts_.a_rows == RowSource::im2col) return Method::packed;
  if (facts_.amx) {
    const int64_t few = facts_.b_major == Major::k ? few_rows_along_k : amx_few_rows_along_n;
    return facts_.b_major != Major::strided && sizes.k > 0 && sizes.m <= few ? Method::streamed
                                                                             : Method::packed;
  }
  if (gains_by_swapping(sizes)) return Method::swapped;
  const auto at_most = [&](int64_t rows) {
    return sizes.m <= rows * facts_.panel_vectors / widest_panel_vectors;
  };
  // Dot products end in a sum across lanes, which only a long K repays. Each pass widens the weights anew.
  if (facts_.b_major == Major::k && sizes.k >= int64_t{8} * facts_.lanes * facts_.word_elements) {
    const bool few = at_most(few_rows_along_k / (facts_.b_is_slow_to_widen ? 2 : 1));
    return few || sizes.n <= facts_.lanes / 2 ? Method::streamed : Method::packed;
  }
  // Packing these weights reads across their rows, which is slow without prefetching.
  const bool few = facts_.can_prefetch ? at_most(few_rows_along_n) : sizes.m <= few_rows_along_n;
  return facts_.b_major == Major::mn && sizes.k > 0 && few ? Method::streamed : Method::packed;
}

/// A run's sums are rounded at most about a thousand times. It must not depend on M within one method, or
/// batch invariance would be lost.
int64_t CpuScheduler::run_words(Method method, const Sizes& sizes) const {
  const int64_t all = std::max<int64_t>(words(sizes), 1);
  // Streaming weights that lie along N adds to the sums every few words, AMX every 16, the rest every block.
  int64_t most = facts_.amx ? 16'384 : 32'768;
  if (method == Method::streamed && facts_.b_major == Major::mn) most = 4096;
  if (method == Method::vector && facts_.a_major == Major::mn) most = 4096;
  return part_of(all, facts_.sums_are_exact ? 1 : ceil_div(all, most), k_unit());
}

int64_t CpuScheduler::block_words(const Schedule& schedule, const Sizes& sizes) const {
  const Method method = schedule.method;
  // A packed block fills half of L2. Each block along K costs a pass over the sums, and each along N one over
  // `a`, which is cheap if `a` needs no packing and is fetched ahead.
  const double side = std::sqrt(static_cast<double>(facts_.l2_bytes) / facts_.word_bytes);
  // One row has no layout, so where bits must not change with M, the layout must not count.
  const bool cheap_passes =
      (facts_.batch_invariant ? !facts_.a_needs_widening : reads_a_in_place()) && facts_.can_prefetch;
  int64_t most = static_cast<int64_t>(side) * (cheap_passes ? 2 : 1);
  // With cheap passes, a K that is only a little too long is better left whole.
  if (cheap_passes && words(sizes) <= most * 5 / 4) most = round_up(most * 5 / 4, facts_.lanes);
  most = std::min(most, page_bytes / facts_.word_bytes);
  if (facts_.amx) {
    // AMX adds in the same order wherever a block ends, so here M may count. A shallower block is wider, and
    // so is read in longer runs from weights that lie along N.
    const bool shallow = facts_.b_major == Major::mn && sizes.m <= amx_rows_worth_a_read;
    most = page_bytes / facts_.word_bytes / (shallow ? 4 : 1);
  }
  if (method == Method::swapped) most = page_bytes / facts_.word_bytes;
  // With several runs, nearly all of the rounding error arises within the blocks.
  if (words(sizes) > schedule.run_words && !facts_.amx) most = std::min<int64_t>(most, 512);
  // Streaming is fastest in long runs.
  if (method == Method::streamed && sizes.m <= few_rows_along_k) most = 4 * page_bytes / facts_.word_bytes;
  if (method == Method::vector) most = words(sizes) > schedule.run_words ? 4096 : 8192;
  return part_of(schedule.run_words, ceil_div(schedule.run_words, round_down(most, k_unit())), k_unit());
}

/// Swapped rows are packed across panels, whose buffer must hold whole ones. A reduction's span is such too.
int64_t CpuScheduler::tile_row_unit(Method method) const {
  const bool across = method == Method::swapped && facts_.tile_row_unit == panel_rows;
  return across ? facts_.lanes * facts_.panel_vectors : facts_.tile_row_unit;
}

CpuScheduler::Tile CpuScheduler::tile_for_caches(const Sizes& sizes, const Schedule& schedule) const {
  const int64_t column_bytes = int64_t{facts_.word_bytes} * facts_.weights;
  int64_t columns = most_tile_columns;
  if (schedule.method == Method::packed) {
    // With AMX no part of the cache waits for the next block.
    const int64_t block_bytes = facts_.l2_bytes / 8 * (facts_.amx ? 5 : 4);
    columns =
        block_bytes /
        (std::min<int64_t>(schedule.block_words, round_up(words(sizes) + 1, facts_.lanes)) * column_bytes);
  } else if (facts_.b_major == Major::mn) {
    // These sums are read and written all the time.
    columns = facts_.l1_bytes / 2 / (sizes.m * column_bytes);
  }
  return {.rows = round_up(std::min<int64_t>(sizes.m, most_tile_rows), tile_row_unit(schedule.method)),
          .columns = std::min(round_down(std::min(columns, most_tile_columns), facts_.tile_column_unit),
                              round_up(sizes.n, facts_.tile_column_unit))};
}

/// Two vector multiplies a cycle, and four times that with AMX; three words a cycle of a weight, and six of
/// `a`, from the outer caches.
double CpuScheduler::cycles(Tile tile, int64_t depth) const {
  const auto rows = static_cast<double>(tile.rows);
  const auto vectors = static_cast<double>(ceil_div(tile.columns, facts_.lanes) * facts_.weights);
  const double each_word =
      (rows * vectors / (facts_.amx ? 8 : 2)) + (vectors * facts_.lanes / 3) + (rows / 6);
  return (each_word * static_cast<double>(depth)) + (rows * vectors * 4) + 200;
}

int CpuScheduler::useful_threads(const Sizes& sizes) const {
  const Sizes batch = as_batch(sizes);
  const double all = cycles({batch.m, batch.n}, words(batch)) * static_cast<double>(batch.batches);
  return static_cast<int>(std::clamp(all / cycles_worth_a_thread, 1.0, 1e6));
}

int64_t CpuScheduler::most_buffer_bytes(int threads) {
  return std::min(most_thread_bytes * threads, all_threads_bytes);
}

/// Of the tiles within `largest`, the one with which the last thread finishes soonest.
CpuScheduler::Tile CpuScheduler::balanced_tile(const Sizes& sizes, Method method, Tile largest,
                                               int threads) const {
  const int64_t fewest_row_tiles = ceil_div(sizes.m, largest.rows);
  const int64_t fewest_column_tiles = ceil_div(sizes.n, largest.columns);
  Tile best{part_of(sizes.m, fewest_row_tiles, tile_row_unit(method)),
            part_of(sizes.n, fewest_column_tiles, facts_.tile_column_unit)};
  if (threads == 1) return best;

  double least = std::numeric_limits<double>::infinity();
  for (int64_t columns = best.columns; columns > 0;) {
    const int64_t across = ceil_div(sizes.n, columns) * sizes.batches;
    const int64_t first_waves = ceil_div(fewest_row_tiles * across, threads);
    for (int64_t waves = first_waves; waves < first_waves + 4; ++waves) {
      const Tile tile{part_of(sizes.m, waves * threads / across, tile_row_unit(method)), columns};
      const int64_t tiles = ceil_div(sizes.m, tile.rows) * across;
      const double sharing = columns < sizes.n ? cycles_to_share_a_row * static_cast<double>(tile.rows) : 0;
      const double time =
          static_cast<double>(ceil_div(tiles, threads)) * (cycles(tile, words(sizes)) + sharing);
      if (time < least) {
        least = time;
        best = tile;
      }
    }
    columns -= round_down(columns / 4, facts_.tile_column_unit);
    if (columns > 0) columns = part_of(sizes.n, ceil_div(sizes.n, columns), facts_.tile_column_unit);
  }
  return best;
}

void CpuScheduler::set_tile(Schedule& schedule, const Sizes& sizes, Tile tile) const {
  schedule.tile_rows = tile.rows;
  schedule.tile_columns = tile.columns;
  schedule.row_tiles = ceil_div(sizes.m, tile.rows);
  schedule.column_tiles = ceil_div(sizes.n, tile.columns);

  // An odd number of lines between rows keeps them out of each other's cache sets.
  const int64_t line_words = cache_line_bytes / facts_.word_bytes;
  schedule.a_stride = round_up(schedule.block_words, line_words) | line_words;
  schedule.sums_stride = round_up(tile.columns, line_words) | line_words;
  const int64_t strip_rows = std::min<int64_t>(schedule.strip_rows, tile.rows);
  schedule.sums_rows = round_up(words(sizes) > schedule.block_words ? tile.rows : strip_rows,
                                facts_.amx ? amx_side : row_unit);

  int64_t a_words = schedule.packs_a ? round_up(strip_rows, facts_.lanes) * schedule.a_stride : 0;
  int64_t gathered_words = schedule.method == Method::swapped ? panel_rows * schedule.a_stride : 0;
  if (facts_.one_column) {
    // Sums are read and written as whole vectors.
    schedule.sums_stride = 1;
    schedule.sums_rows = round_up(schedule.sums_rows + facts_.lanes, line_words);
    a_words = schedule.a_stride;
  } else if (facts_.patch_taps > 0) {
    a_words = schedule.a_stride;  // The table of offsets.
    gathered_words =
        std::min<int64_t>(schedule.block_words, words(sizes)) / facts_.patch_taps * facts_.patch_words;
  } else if (facts_.a_rows == RowSource::im2col) {
    gathered_words = std::max<int64_t>(strip_rows, facts_.lanes) * schedule.a_stride;
  }
  schedule.a_offset =
      schedule.method == Method::packed ? schedule.block_words * tile.columns * facts_.weights : 0;
  schedule.gathered_offset = schedule.a_offset + a_words;
  schedule.sums_offset = schedule.gathered_offset + gathered_words;
  const int64_t sums = schedule.sums_words() * facts_.weights;
  schedule.totals_offset = schedule.sums_offset + sums;
  const int64_t totals_bytes = words(sizes) > schedule.run_words ? sums * int64_t{sizeof(double)} : 0;
  schedule.buffer_bytes = round_up((schedule.totals_offset * facts_.word_bytes) + totals_bytes, page_bytes);
}

CpuLaunch CpuScheduler::schedule(const Sizes& given, const kernels::Array& a, int threads) const {
  const Sizes sizes = as_batch(given);
  const int64_t a_stride = facts_.a_major == Major::mn ? a.column_stride : a.row_stride;
  // Never waits: the lock's holder may not have come through a fork.
  const std::unique_lock lock{last_mutex_, std::try_to_lock};
  if (!lock) return search(sizes, a_stride, threads);
  const std::array<int64_t, 6> question{sizes.m, sizes.n, sizes.k, sizes.batches, a_stride, threads};
  if (question != last_question_) {
    last_answer_ = search(sizes, a_stride, threads);
    last_question_ = question;
  }
  return last_answer_;
}

CpuLaunch CpuScheduler::search(const Sizes& sizes, int64_t a_stride, int threads) const {
  Schedule schedule{};
  schedule.method = method(sizes);
  schedule.run_words = run_words(schedule.method, sizes);
  schedule.block_words = block_words(schedule, sizes);
  const bool packed = schedule.method == Method::packed;
  const bool whole_words = sizes.k % facts_.word_elements == 0 &&
                           (facts_.a_rows == RowSource::im2col || a_stride % facts_.word_elements == 0);
  // A copy of `a` is not repaid by the few dot products that each row has with a narrow weight. They read
  // whole vectors.
  const bool narrow =
      facts_.b_major == Major::k && sizes.m > few_rows_along_k && words(sizes) % facts_.lanes == 0;
  schedule.packs_a = facts_.amx || schedule.method == Method::swapped ||
                     !((packed || narrow) && reads_a_in_place() && whole_words);
  // Columns of `a` that lie close together stay in the caches as they are, which spares transposing them.
  if (packed && facts_.a_major == Major::mn && facts_.word_elements == 1 && !facts_.a_needs_widening &&
      std::abs(a_stride) * facts_.word_bytes <= 512)
    schedule.packs_a = false;
  schedule.strip_rows =
      packed && facts_.a_major != Major::mn && facts_.patch_taps == 0 ? panel_rows : packed_rows;
  if (facts_.one_column) schedule.strip_rows = vector_strip_rows;
  if (facts_.amx) schedule.strip_rows = amx_block;
  if (schedule.method == Method::swapped) schedule.strip_rows = swapped_rows;
  const double matrix_words =
      static_cast<double>(sizes.m + words(sizes)) * static_cast<double>(sizes.n + words(sizes));
  schedule.looks_ahead = packed && matrix_words * facts_.word_bytes > static_cast<double>(facts_.l2_bytes);
  // Short rows of `a` and of the output make two plain streams, which the processor fetches by itself.
  if (reads_a_in_place() && facts_.patch_taps == 0 && sizes.n <= 64 && words(sizes) <= 256)
    schedule.looks_ahead = false;
  // AMX is through a narrow strip before much of the next could arrive.
  if (facts_.amx && sizes.n <= 2 * amx_block) schedule.looks_ahead = false;

  // With many threads, memory allows less than the caches do.
  Tile tile = tile_for_caches(sizes, schedule);
  for (set_tile(schedule, sizes, tile); schedule.buffer_bytes * threads > most_buffer_bytes(threads);
       set_tile(schedule, sizes, tile)) {
    const bool narrowest = tile.columns == facts_.tile_column_unit;
    if (schedule.sums_rows > packed_rows && (narrowest || tile.rows > 2 * tile.columns)) {
      tile.rows = round_up(tile.rows / 2, tile_row_unit(schedule.method));
    } else if (!narrowest) {
      tile.columns = round_down(tile.columns / 2, facts_.tile_column_unit);
    } else {
      threads = static_cast<int>(all_threads_bytes / schedule.buffer_bytes);
    }
  }
  if (threads > 1 || schedule.row_tiles * schedule.column_tiles > 1)
    set_tile(schedule, sizes, balanced_tile(sizes, schedule.method, tile, threads));

  const int64_t tiles = schedule.row_tiles * schedule.column_tiles * sizes.batches;
  return {
      .schedule = schedule, .threads = static_cast<int>(std::min<int64_t>(threads, tiles)), .tiles = tiles};
}

}  // namespace tilewright::detail
