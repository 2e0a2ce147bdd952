#include "gemm/families/sm90/shapes.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "support/arithmetic.hpp"

namespace tilewright::detail::sm90 {
namespace {

using kernels::sm90::line_bytes;
using kernels::sm90::mma_rows;

constexpr int widest_mma = 256;
/// The driver's part of each block's shared memory.
constexpr int reserved_bytes = 1024;
/// The most that the hardware guarantees.
constexpr int largest_cluster = 8;
constexpr std::int64_t small_product = 1 << 20;
/// Beyond this M, tokens fill the 64-row side well enough.
constexpr int most_transposed_rows = 128;

/// A shape's free parameters. Unlike a Shape's, they can be changed one at a time.
struct Outline {
  int tile_m;
  int tile_n;
  int consumers;
  int pingpong = 0;
  int transposed = 0;
  int cluster_m = 1;
  int cluster_n = 1;
  int split_k = 1;
  int deferred = 0;
  int stages = 0;
};

Shape complete(const Outline& outline, const KernelTraits& traits) {
  return {.tile_m = outline.tile_m,
          .tile_n = outline.tile_n,
          .stages = outline.stages,
          .consumers = outline.consumers,
          .pingpong = outline.pingpong,
          .transposed = outline.transposed,
          .cluster_m = outline.cluster_m,
          .cluster_n = outline.cluster_n,
          .split_k = outline.split_k,
          .deferred = outline.deferred,
          .weights = traits.weights(),
          .promotes = is_float8(traits.a.dtype) ? 1 : 0,
          .stages_output = outline.transposed == 0 && std::ranges::any_of(traits.outputs, can_stage) ? 1 : 0,
          .a_rows = traits.a_rows,
          .ragged = traits.ragged,
          .group_slots = traits.ragged == Ragged::m
                             ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(
                                   std::max<std::int64_t>(traits.groups, kernels::sm90::warp_threads))))
                             : 0};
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
    add(output, pairs(output) || (shape.stages_output != 0 && can_stage(output)));
  }
  return registers;
}

bool fits_registers(const Shape& shape, const KernelTraits& traits) {
  // For addresses and counters. Found by compiling; the tests check that no configuration spills.
  const int for_groups = traits.ragged == Ragged::m ? 12 : 0;
  const int in_main_loop = 32 + for_groups;
  const int in_epilogue = 20 + for_groups;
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
  return shape.mma_columns <= widest_mma && (columns == Major::k || shape.tile_columns % mma_rows == 0);
}

/// Without a split, every tile adds the same instructions' sums in the same order. A row's reduction also
/// follows the width of a slab.
bool keeps_bits(const Shape& shape, const KernelTraits& traits) {
  return shape.split_k == 1 && shape.transposed == 0 &&
         (!traits.reduces(Varies::by_row) || shape.slab_columns == mma_rows);
}

std::vector<Outline> tiles(const KernelTraits& traits) {
  std::vector<Outline> outlines;
  constexpr std::array widths{16, 32, 48, 64, 80, 96, 112, 128, 160, 176, 192, 208, 224, 256};
  for (const int width : widths) {
    if (width > widths.front() && width >= 2 * traits.n && width != mma_rows) continue;
    // Narrow tiles are for spreading a small product.
    if (width < mma_rows / traits.weights() && traits.m * traits.n > small_product && traits.n > mma_rows &&
        !traits.batch_invariant)
      continue;
    outlines.push_back({.tile_m = 64, .tile_n = width, .consumers = 1});
    outlines.push_back({.tile_m = 64, .tile_n = width, .consumers = 2, .pingpong = 1});
    if (traits.m <= 64) continue;
    outlines.push_back({.tile_m = 128, .tile_n = width, .consumers = 2});
    outlines.push_back({.tile_m = 128, .tile_n = width, .consumers = 2, .pingpong = 1});
    if (traits.m > 128) outlines.push_back({.tile_m = 256, .tile_n = width, .consumers = 2});
  }
  if (traits.m <= most_transposed_rows && traits.a_rows == RowSource::dense &&
      traits.ragged == Ragged::none) {
    const auto tokens = static_cast<int>(round_up(traits.m, traits.a.major == Major::k ? 1 : mma_rows));
    outlines.push_back({.tile_m = tokens, .tile_n = 64, .consumers = 1, .transposed = 1});
    outlines.push_back({.tile_m = tokens, .tile_n = 128, .consumers = 1, .transposed = 1});
    outlines.push_back({.tile_m = tokens, .tile_n = 128, .consumers = 2, .transposed = 1});
  }
  return outlines;
}

std::int64_t tile_count(const Outline& outline, const KernelTraits& traits) {
  return traits.row_tiles(outline.tile_m) * ceil_div(traits.n, outline.tile_n) * traits.batches;
}

/// The tile alone, shared within a cluster, and split along K where that would put idle multiprocessors to
/// work.
std::vector<Outline> clusterings(const Outline& tile, const KernelRequest& request) {
  const KernelTraits& traits = request.traits;
  const std::int64_t tiles = tile_count(tile, traits);
  const bool one_wave = tiles <= request.target.compute_units();
  // Taking turns needs a second tile. With one, a lone consumer does as well.
  if (tile.transposed == 0 && (one_wave ? tile.pingpong != 0 : tile.consumers == 1 && traits.m > mma_rows))
    return {};

  std::vector<Outline> outlines{tile};
  for (const auto& [along_m, along_n] : {std::pair{2, 1}, {1, 2}, {2, 2}, {1, 4}, {4, 1}}) {
    // Clusters of four leave some multiprocessors unused, which matters unless there are some to spare.
    const bool useful = traits.m > 1LL * tile.tile_m * (along_m - 1) &&
                        traits.n > 1LL * tile.tile_n * (along_n - 1) &&
                        (along_m * along_n == 2 || (one_wave && traits.ragged != Ragged::m));
    // Each block's share of a tile is whole groups of 8 lines.
    if (!useful || tile.tile_n % (8 * along_m) != 0 || tile.tile_m % (8 * along_n) != 0) continue;
    Outline& shared = outlines.emplace_back(tile);
    shared.cluster_m = along_m;
    shared.cluster_n = along_n;
  }

  // A split launch has a cluster for each tile, and only the kernel knows how many groups make.
  if (traits.ragged == Ragged::m) return outlines;
  const std::int64_t places = 1LL * request.target.compute_units() * (tile.transposed != 0 ? 2 : 1);
  for (int split = 2; split <= largest_cluster && tiles * split <= places && 2LL * split <= k_blocks(traits);
       ++split) {
    outlines.emplace_back(tile).split_k = split;
  }
  return outlines;
}

/// As many stages as fit. A transposed kernel may also leave room for other blocks, its successor's among
/// them.
std::vector<int> stage_counts(const Shape& unstaged, const KernelRequest& request) {
  constexpr int fewest = 3;
  constexpr int most = 16;
  constexpr int barrier_bytes = 16;
  const int partial_sum_bytes =
      unstaged.split_k > 1 ? unstaged.tile_m * unstaged.tile_n * unstaged.weights * 4 : 0;
  const int most_blocks = unstaged.transposed != 0 && unstaged.consumers == 1 ? 4 : 1;
  std::vector<int> counts;
  for (int blocks = 1; blocks <= most_blocks; ++blocks) {
    const auto room =
        static_cast<int>(((request.target.local_memory_bytes() + reserved_bytes) / blocks) - reserved_bytes);
    const int count = std::min((room - unstaged.shared_bytes) / (unstaged.stage_bytes + barrier_bytes), most);
    const bool is_new = counts.empty() || counts.back() != count;
    if (is_new && count >= fewest && count * unstaged.stage_bytes >= partial_sum_bytes)
      counts.push_back(count);
  }
  return counts;
}

bool can_defer(const Outline& outline, const KernelRequest& request) {
  const KernelTraits& traits = request.traits;
  return tile_count(outline, traits) > request.target.compute_units() && outline.consumers == 2 &&
         outline.pingpong == 0 && outline.transposed == 0 && outline.split_k == 1 &&
         traits.outputs.size() == 1 && can_stage(traits.outputs.front());
}

}  // namespace

std::vector<Shape> legal_shapes(const KernelRequest& request) {
  const KernelTraits& traits = request.traits;
  std::vector<Shape> shapes;
  for (const Outline& tile : tiles(traits)) {
    for (Outline outline : clusterings(tile, request)) {
      for (; outline.deferred <= (can_defer(outline, request) ? 1 : 0); ++outline.deferred) {
        outline.stages = 0;
        const Shape unstaged = complete(outline, traits);
        if (!fits_instruction(unstaged, traits) || !fits_registers(unstaged, traits)) continue;
        if (traits.batch_invariant && !keeps_bits(unstaged, traits)) continue;
        // One slab leaves with each stage.
        if (outline.deferred != 0 && k_blocks(traits) <= unstaged.slabs) continue;
        for (const int stages : stage_counts(unstaged, request)) {
          outline.stages = stages;
          shapes.push_back(complete(outline, traits));
        }
      }
    }
  }
  return shapes;
}

Config config_of(const Shape& shape) {
  return {{"tile_m", shape.tile_m},       {"tile_n", shape.tile_n},       {"stages", shape.stages},
          {"consumers", shape.consumers}, {"pingpong", shape.pingpong},   {"transposed", shape.transposed},
          {"cluster_m", shape.cluster_m}, {"cluster_n", shape.cluster_n}, {"split_k", shape.split_k},
          {"deferred", shape.deferred}};
}

Shape shape_of(const KernelTraits& traits, const Config& config) {
  return complete({.tile_m = config.at("tile_m"),
                   .tile_n = config.at("tile_n"),
                   .consumers = config.at("consumers"),
                   .pingpong = config.at("pingpong"),
                   .transposed = config.at("transposed"),
                   .cluster_m = config.at("cluster_m"),
                   .cluster_n = config.at("cluster_n"),
                   .split_k = config.at("split_k"),
                   .deferred = config.at("deferred"),
                   .stages = config.at("stages")},
                  traits);
}

bool can_stage(const ArrayAccess& output) { return output.unit_stride && size_of(output.dtype) == 2; }

int blocks_per_multiprocessor(const Shape& shape, const Target& target) {
  return static_cast<int>(target.local_memory_bytes() + reserved_bytes) /
         (shape.shared_bytes + reserved_bytes);
}

std::int64_t k_blocks(const KernelTraits& traits) {
  const std::int64_t taps = std::max<std::int64_t>(traits.filter.taps, 1);
  return taps * ceil_div(traits.k / taps * size_of(traits.a.dtype), line_bytes);
}

}  // namespace tilewright::detail::sm90
