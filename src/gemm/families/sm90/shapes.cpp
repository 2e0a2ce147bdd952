#include "gemm/families/sm90/shapes.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "support/arithmetic.hpp"

namespace tilewright::detail::sm90 {
namespace {

using kernels::sm90::Facts;
using kernels::sm90::line_bytes;
using kernels::sm90::mma_rows;
using kernels::sm90::Parameters;

/// The driver's part of each block's shared memory.
constexpr int reserved_bytes = 1024;
/// The most that the hardware guarantees.
constexpr int largest_cluster = 8;
constexpr std::int64_t small_product = 1 << 20;
/// Up to this M, a transposed kernel has one tile that holds all the tokens.
constexpr int most_transposed_rows = 128;

Shape complete(const Parameters& parameters, const KernelRequest& request) {
  const KernelTraits& traits = request.traits;
  const auto stages_any = [&](bool column_major) {
    return std::ranges::any_of(traits.outputs,
                               [&](const ArrayAccess& output) { return can_stage(output, column_major); });
  };
  // Warps that fill a buffer together must all finish the same tiles, which a split within a cluster does not
  // give.
  const bool works_together = parameters.split_k == 1 && traits.ragged == Ragged::none;
  const bool along_n =
      stages_any(false) && (parameters.transposed == 0 || (parameters.elastic != 0 && works_together));
  const bool along_m = !stages_any(false) && stages_any(true) && parameters.transposed == 0 && works_together;
  const auto slots = std::bit_ceil(
      static_cast<unsigned>(std::max<std::int64_t>(traits.groups, kernels::sm90::warp_threads)));
  Facts facts{.weights = traits.weights(),
              .promotes = traits.promotes() ? 1 : 0,
              .stages_output = along_n || along_m ? 1 : 0,
              .column_major = along_m ? 1 : 0,
              .convolves = traits.a_rows == RowSource::im2col ? 1 : 0,
              .group_slots = traits.ragged == Ragged::m ? static_cast<int>(slots) : 0};
  if (parameters.elastic != 0 && parameters.stages > 0) {
    constexpr int swizzle_bytes = 1024;
    const auto spare =
        static_cast<int>(request.target.local_memory_bytes()) - Shape{parameters, facts}.shared_bytes;
    facts.spare_bytes = spare / swizzle_bytes * swizzle_bytes;
  }
  return {parameters, facts};
}

/// What one slab of the epilogue's arrays takes in a thread, at most.
int slab_registers(const Shape& shape, const KernelTraits& traits) {
  const int elements = shape.slab_columns / 2;
  int registers = 0;
  const auto add = [&](const ArrayAccess& array, bool packed) {
    const bool along_columns = array.varies == (shape.transposed != 0 ? Varies::by_row : Varies::by_column);
    const int count = array.varies == Varies::by_element ? elements : (along_columns ? elements / 2 : 2);
    registers += packed ? count / 2 : count * std::max(size_of(array.dtype) / 4, 1);
    // Each partial result has an address of its own, and a reduction keeps its distance from the edge.
    if (array.fold != Fold::none) registers += (2 * count) + 1;
  };
  const auto pairs = [&](const ArrayAccess& array) {
    return shape.transposed == 0 && array.unit_stride && size_of(array.dtype) <= 2 && traits.n % 2 == 0 &&
           array.alignment >= 2 * size_of(array.dtype);
  };
  for (const ArrayAccess& input : traits.epilogue.inputs) add(input, pairs(input));
  for (std::size_t index = 0; index < traits.outputs.size(); ++index) {
    ArrayAccess output = traits.outputs[index];
    if (output.fold != Fold::none && traits.epilogue.value_type(index) == DType::i64)
      output.dtype = DType::i64;
    add(output, pairs(output) || (shape.stages_output != 0 && can_stage(output, shape.column_major != 0)));
  }
  return registers;
}

bool fits_registers(const Shape& shape, const KernelTraits& traits) {
  // For addresses and counters. Found by compiling; the tests check that no configuration spills.
  const int for_schedule = (shape.grouped ? 12 : 0) + (shape.stream_k * (shape.grouped ? 10 : 4));
  const int for_promoting = shape.promotes * (shape.elastic != 0 ? 16 : (shape.split_k > 1 ? 4 : 0));
  const int in_main_loop = 32 + for_schedule + for_promoting;
  const int in_epilogue = 20 + for_schedule + (shape.elastic != 0 && shape.split_k > 1 ? 40 : 0);
  const Epilogue& epilogue = traits.epilogue;
  const auto holds = [&](DType type) {
    return std::ranges::count(epilogue.graph.nodes, type, &Node::held_as) > 0;
  };
  const bool has_i64 =
      holds(DType::i64) || std::ranges::count(epilogue.inputs, DType::i64, &ArrayAccess::dtype) > 0;
  const bool reads_elements =
      std::ranges::count(epilogue.inputs, Varies::by_element, &ArrayAccess::varies) > 0;
  if (shape.deferred != 0 && (has_i64 || (holds(DType::i32) && reads_elements))) return false;
  const int temporaries = traits.epilogue.cost > 24 || has_i64 ? 16 : 0;
  return shape.main_loop_registers + in_main_loop <= shape.consumer_registers &&
         shape.accumulators + slab_registers(shape, traits) + temporaries + in_epilogue <=
             shape.consumer_registers;
}

bool fits_instruction(const Shape& shape, const KernelTraits& traits) {
  const Major columns = shape.transposed != 0 ? traits.a.major : traits.b.major;
  // ptxas wants each instruction to fit the registers that a thread starts with: 128 in a block of 512.
  const int widest = shape.consumers == 3 ? 192 : 256;
  return shape.mma_columns <= widest && (columns == Major::k || shape.tile_columns % mma_rows == 0);
}

/// Without a split, every tile adds the same instructions' sums in the same order. A row's reduction also
/// follows the width of a slab.
bool keeps_bits(const Shape& shape, const KernelTraits& traits) {
  return shape.split_k == 1 && shape.transposed == 0 &&
         (!traits.reduces(Varies::by_row) || shape.slab_columns == mma_rows);
}

/// An elastic kernel cuts M where it likes, and so not into the spans of a reduction or the boxes of an
/// MN-major `a`.
bool can_stretch(const KernelTraits& traits) {
  return traits.a.major == Major::k && !traits.reduces() && !traits.batch_invariant;
}

bool has_inputs_along_m(const KernelTraits& traits) {
  return std::ranges::any_of(traits.epilogue.inputs, [](const ArrayAccess& input) {
    return input.varies == Varies::by_row || input.varies == Varies::by_element;
  });
}

std::vector<Parameters> tiles(const KernelTraits& traits, RowRange rows) {
  std::vector<Parameters> all;
  constexpr std::array widths{16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 256};
  for (const int width : widths) {
    if (width > widths.front() && width >= 2 * traits.n && width != mma_rows) continue;
    // Narrow tiles are for spreading a small product.
    if (width < mma_rows / traits.weights() && rows.least * traits.n > small_product && traits.n > mma_rows &&
        !traits.batch_invariant)
      continue;
    all.push_back({.tile_m = 64, .tile_n = width, .consumers = 1});
    all.push_back({.tile_m = 64, .tile_n = width, .consumers = 2, .pingpong = 1});
    if (rows.most <= 64) continue;
    all.push_back({.tile_m = 128, .tile_n = width, .consumers = 2});
    all.push_back({.tile_m = 128, .tile_n = width, .consumers = 2, .pingpong = 1});
    all.push_back({.tile_m = 192, .tile_n = width, .consumers = 3});
    all.push_back({.tile_m = 256, .tile_n = width, .consumers = 2});
  }
  if (traits.a_rows != RowSource::dense || traits.ragged != Ragged::none) return all;

  if (rows.least <= most_transposed_rows) {
    const auto tokens = static_cast<int>(round_up(std::min<std::int64_t>(rows.most, most_transposed_rows),
                                                  traits.a.major == Major::k ? 1 : mma_rows));
    for (const auto& [tile_n, consumers] : {std::pair{64, 1}, {128, 1}, {128, 2}})
      all.push_back({.tile_m = tokens, .tile_n = tile_n, .consumers = consumers, .transposed = 1});
  }
  if (rows.most > 64 && can_stretch(traits)) {
    for (const Parameters& tile :
         std::initializer_list<Parameters>{{.tile_n = 64, .consumers = 1},
                                           {.tile_n = 64, .consumers = 2, .pingpong = 1},
                                           {.tile_n = 128, .consumers = 2},
                                           {.tile_n = 128, .consumers = 2, .pingpong = 1},
                                           {.tile_n = 192, .consumers = 3},
                                           {.tile_n = 256, .consumers = 2}}) {
      for (const int tokens : {64, 128, 192, 256}) {
        Parameters& elastic = all.emplace_back(tile);
        elastic.tile_m = tokens;
        elastic.transposed = elastic.elastic = 1;
      }
    }
  }
  return all;
}

/// The tile alone, shared within a cluster, and cut along K in the ways that could put idle multiprocessors
/// to work.
std::vector<Parameters> schedules(const Parameters& tile, const KernelRequest& request, RowRange rows) {
  const KernelTraits& traits = request.traits;
  const ProductSize size{traits};
  const int units = request.target.compute_units();
  const auto tiles_of = [&](std::int64_t m) {
    return size.row_tiles(m, tile.tile_m) * ceil_div(traits.n, tile.tile_n) * traits.batches;
  };
  const bool has_one_wave = tiles_of(rows.least) <= units;
  const bool has_several = tiles_of(rows.most * (tile.elastic != 0 ? 2 : 1)) > units;
  // Taking turns needs a second tile. With one, a lone consumer does as well.
  if (tile.pingpong != 0 && !has_several) return {};
  if (tile.consumers == 1 && !has_one_wave && rows.least > mma_rows &&
      (tile.transposed == 0 || tile.elastic != 0))
    return {};

  std::vector<Parameters> all{tile};
  for (const auto& [along_m, along_n] : {std::pair{2, 1}, {1, 2}, {2, 2}, {1, 4}, {4, 1}}) {
    // Clusters of four leave some multiprocessors unused, which matters unless there are some to spare.
    const bool useful =
        (tile.elastic != 0 || rows.most > 1LL * tile.tile_m * (along_m - 1)) &&
        traits.n > 1LL * tile.tile_n * (along_n - 1) &&
        (along_m * along_n == 2 || (has_one_wave && tile.pingpong == 0 && traits.ragged != Ragged::m));
    // Each block's share of a tile is whole runs of 8 lines.
    const int least_m = tile.elastic != 0 ? kernels::sm90::elastic_step : tile.tile_m;
    if (!useful || tile.tile_n % (8 * along_m) != 0 || least_m % (8 * along_n) != 0) continue;
    Parameters& shared = all.emplace_back(tile);
    shared.cluster_m = along_m;
    shared.cluster_n = along_n;
  }

  const auto add_variants = [&](int Parameters::* parameter, const auto& suits) {
    for (std::size_t index = 0, count = all.size(); index < count; ++index) {
      if (Parameters variant = all[index]; suits(variant)) all.emplace_back(variant).*parameter = 1;
    }
  };
  // Stream-K fills any wave, so it needs no unusual widths.
  if (traits.allows_stream_k() && (tile.tile_n % mma_rows == 0 || tile.tile_n >= traits.n))
    add_variants(&Parameters::stream_k,
                 [](const Parameters& each) { return each.cluster_m * each.cluster_n <= 2; });
  if (has_several && tile.consumers > 1 && tile.pingpong == 0 &&
      (tile.transposed == 0 || tile.elastic != 0) && traits.outputs.size() == 1 &&
      complete(tile, request).stages_output != 0)
    add_variants(&Parameters::deferred,
                 [&](const Parameters& each) { return each.elastic == 0 || !has_inputs_along_m(traits); });

  // A launch split within clusters has one for each tile, and only the kernel knows how many tiles groups
  // make.
  if (traits.ragged == Ragged::m || tile.pingpong != 0) return all;
  const std::int64_t places = 1LL * units * (tile.transposed != 0 && tile.elastic == 0 ? 2 : 1);
  for (int split = 2;
       split <= largest_cluster && tiles_of(rows.least) * split <= places && 2LL * split <= k_blocks(traits);
       ++split)
    all.emplace_back(tile).split_k = split;
  return all;
}

/// As many stages as fit. A transposed kernel may also leave room for other blocks, its successor's among
/// them.
std::vector<int> stage_counts(const Shape& unstaged, const KernelRequest& request) {
  constexpr int fewest = 3;
  constexpr int barrier_bytes = 16;
  const int partial_sum_bytes =
      unstaged.split_k > 1 ? unstaged.tile_m * unstaged.tile_n * unstaged.weights * 4 : 0;
  const int most_blocks =
      unstaged.transposed != 0 && unstaged.consumers == 1 && unstaged.elastic == 0 && unstaged.stream_k == 0
          ? 4
          : 1;
  std::vector<int> counts;
  for (int blocks = 1; blocks <= most_blocks; ++blocks) {
    const auto room =
        static_cast<int>(((request.target.local_memory_bytes() + reserved_bytes) / blocks) - reserved_bytes);
    const int count = std::min((room - unstaged.shared_bytes) / (unstaged.stage.bytes + barrier_bytes),
                               kernels::sm90::most_stages);
    const bool is_new = counts.empty() || counts.back() != count;
    if (is_new && count >= fewest && count * unstaged.stage.bytes >= partial_sum_bytes)
      counts.push_back(count);
  }
  return counts;
}

/// Calls `take` with each legal shape for as long as it returns true.
template <class Take>
void for_each_legal(const KernelRequest& request, const Take& take) {
  const KernelTraits& traits = request.traits;
  const RowRange rows = band_of_rows(traits.m, traits.a_rows);
  for (const Parameters& tile : tiles(traits, rows)) {
    for (Parameters parameters : schedules(tile, request, rows)) {
      const Shape unstaged = complete(parameters, request);
      if (!fits_instruction(unstaged, traits) || !fits_registers(unstaged, traits)) continue;
      if (traits.batch_invariant && !keeps_bits(unstaged, traits)) continue;
      // One slab leaves with each stage.
      if (parameters.deferred != 0 && k_blocks(traits) <= unstaged.slabs) continue;
      for (const int stages : stage_counts(unstaged, request)) {
        parameters.stages = stages;
        if (!take(complete(parameters, request))) return;
      }
    }
  }
}

}  // namespace

std::vector<Shape> legal_shapes(const KernelRequest& request) {
  std::vector<Shape> shapes;
  for_each_legal(request, [&](const Shape& shape) {
    shapes.push_back(shape);
    return true;
  });
  return shapes;
}

bool has_legal_shape(const KernelRequest& request) {
  bool found = false;
  for_each_legal(request, [&](const Shape& /*shape*/) {
    found = true;
    return false;
  });
  return found;
}

#define TW_ENTRY(name, usual) {#name, shape.name},
Config config_of(const Shape& shape) { return {TW_SM90_PARAMETERS(TW_ENTRY)}; }
Config constants_of(const Shape& shape) { return {TW_SM90_PARAMETERS(TW_ENTRY) TW_SM90_FACTS(TW_ENTRY)}; }
#undef TW_ENTRY

Shape shape_of(const KernelRequest& request, const Config& config) {
#define TW_READ(name, usual) config.at(#name),
  return complete({TW_SM90_PARAMETERS(TW_READ)}, request);
#undef TW_READ
}

bool can_stage(const ArrayAccess& output, bool column_major) {
  return size_of(output.dtype) == 2 && output.fold == Fold::none && output.unit_stride != column_major;
}

int blocks_per_multiprocessor(const Shape& shape, const Target& target) {
  return static_cast<int>(target.local_memory_bytes() + reserved_bytes) /
         (shape.shared_bytes + reserved_bytes);
}

std::int64_t k_blocks(const KernelTraits& traits) {
  const std::int64_t taps = std::max<std::int64_t>(traits.filter.taps, 1);
  return taps * ceil_div(traits.k / taps * size_of(traits.a.dtype), line_bytes);
}

}  // namespace tilewright::detail::sm90
