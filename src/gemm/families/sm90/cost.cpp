// Times are in cycles.
#include "gemm/families/sm90/cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "gemm/families/sm90/fitted.hpp"

namespace tilewright::detail::sm90 {
namespace {

using kernels::sm90::elastic_step;
using kernels::sm90::line_bytes;
using kernels::sm90::mma_rows;

constexpr double cycles_per_microsecond = 1750;

/// The time of three things that overlap, though not perfectly when they are nearly equal.
double overlapped(double first, double second, double third) {
  const auto sixth_power = [](double x) { return x * x * x * (x * x * x); };
  return std::pow(sixth_power(first) + sixth_power(second) + sixth_power(third), 1.0 / 6);
}

/// A cluster lies within one group of 16 or so multiprocessors, so large ones leave some over.
int clusters_at_once(int multiprocessors, int cluster_size) {
  if (cluster_size > 2) multiprocessors = multiprocessors * (cluster_size <= 4 ? 60 : 55) / 66;
  return std::max(multiprocessors / cluster_size, 1);
}

/// What it takes to hand on one slice of a tile with that many sums, and to add it.
double writing(double sums) { return fitted::writing_a_slice + (fitted::writing_a_sum * sums); }
double reading(double sums) { return fitted::reading_a_slice + (fitted::reading_a_sum * sums); }

}  // namespace

class Model::Launch {
 public:
  Launch(const Model& model, Extent extent, int tile_m)
      : model_(model),
        shape_(model.shape_),
        extent_(extent),
        coverage_(model.cover(extent, tile_m, model.workers_)),
        columns_(shape_.elastic != 0 ? tile_m : shape_.mma_columns),
        steps_(static_cast<double>(ceil_div(model.k_blocks_, shape_.split_k))),
        blocks_(static_cast<double>(coverage_.units * shape_.cluster_size)),
        matrices_(model.size_.matrices(extent.m)),
        exact_waves_(static_cast<double>(coverage_.units) / model.workers_),
        is_cut_(coverage_.split.tiles > 0 && !shape_.grouped),
        together_(std::min<double>(model.resident_, std::ceil(exact_waves_))) {}

  [[nodiscard]] double cycles() const {
    const double tile = (steps_ * stage()) + large_inputs();
    const double through_l2 = l2();
    const double computing = (waves() * tile) + (std::max(turns() - 1, 0.0) * between_tiles(tile));
    const double longest_stream =
        waves() * steps_ * line_bytes * weight_lines() /
        static_cast<double>(coverage_.units_m * coverage_.units_n * shape_.multicast);
    return (overlapped(computing, through_l2, memory()) * friction()) + energy(through_l2) +
           (fitted::long_streams * longest_stream) + adding_slices() + start_and_end();
  }

 private:
  /// The tiles that the busiest worker begins. Only the kernel knows how many groups make.
  [[nodiscard]] double turns() const {
    if (model_.size_.groups <= 1 || exact_waves_ <= 1) return std::ceil(exact_waves_);
    return exact_waves_ +
           (shape_.rests_consumers ? fitted::last_wave_if_resting : fitted::last_wave_of_groups);
  }

  /// Its time, in whole tiles.
  [[nodiscard]] double waves() const {
    const kernels::schedule::Split& split = coverage_.split;
    return is_cut_ ? std::floor(exact_waves_) + (std::ceil((steps_ - split.tail) / split.slices) / steps_)
                   : turns();
  }

  [[nodiscard]] double friction() const {
    const bool has_only_tails = is_cut_ && coverage_.split.tail > 0 && exact_waves_ < 1;
    return (together_ > 1 ? 1 + fitted::sharing_a_multiprocessor : 1) *
           (1 + (shape_.multicast > 1 ? fitted::multicast : 0) + (shape_.split_k > 1 ? fitted::split_k : 0) +
            (coverage_.stages <= 3 ? fitted::short_ring : 0) +
            (has_only_tails ? fitted::tails_in_the_only_wave : 0) + (shape_.stream_k * fitted::stream_k) +
            (shape_.elastic * fitted::elastic) + (shape_.deferred * fitted::deferred) +
            (shape_.pingpong * fitted::pingpong));
  }

  [[nodiscard]] double energy(double through_l2) const {
    const double of_a_stage = (fitted::shared_energy * shared_reads()) +
                              (fitted::multiplying_energy * instructions() * columns_ / 2);
    return (of_a_stage * steps_ * blocks_ / model_.multiprocessors_) + (fitted::l2_energy * through_l2) +
           (fitted::memory_energy * bytes_read_again() / fitted::memory_bytes_per_cycle);
  }

  /// What later waves fetch from memory once more, because L2 has lost it. A wave covers about a square.
  [[nodiscard]] double bytes_read_again() const {
    if (blocks_ <= model_.multiprocessors_ || shape_.convolves != 0) return 0;
    const auto of_a_line = static_cast<double>(model_.k_blocks_ * line_bytes);
    const double of_a_wave = 2 * std::sqrt(model_.multiprocessors_ * sums()) * of_a_line;
    const double once = (static_cast<double>(extent_.m) + (weight_lines() * matrices_)) * of_a_line *
                        static_cast<double>(extent_.batches);
    return std::max((blocks_ / model_.multiprocessors_ * of_a_wave) - once, 0.0) * of_a_wave /
           (of_a_wave + fitted::half_forgotten_bytes);
  }

  [[nodiscard]] double sums() const { return 1.0 * coverage_.tile_m * shape_.tile_n * shape_.weights; }
  /// Of each tile that stream-K cuts, the slices that pass through scratch memory.
  [[nodiscard]] double handed_on() const { return is_cut_ ? coverage_.split.slices_with_tail() - 1 : 0; }

  [[nodiscard]] double adding_slices() const {
    if (shape_.split_k > 1) {
      return fitted::meeting_in_a_cluster +
             ((fitted::meeting_each_slice + (fitted::adding_in_a_cluster * accumulators())) * shape_.split_k);
    }
    if (!is_cut_) return 0;
    return fitted::cutting + (coverage_.split.slices > 1 ? writing(sums()) : 0) +
           (handed_on() * reading(sums()));
  }

  /// A transposed kernel that stages nothing writes single elements.
  [[nodiscard]] bool scatters() const { return shape_.transposed != 0 && shape_.stages_output == 0; }
  [[nodiscard]] double weight_lines() const { return static_cast<double>(shape_.weights * model_.size_.n); }
  [[nodiscard]] double instructions() const { return 4.0 * shape_.mma_count * shape_.warpgroups_per_tile; }
  /// Shared memory gives 128 bytes a cycle, and each instruction reads 32 from every row and column.
  [[nodiscard]] double shared_reads() const { return instructions() * (mma_rows + columns_) / 4; }
  [[nodiscard]] double accumulators() const { return shape_.mma_count * columns_ / 2; }
  /// Outputs in each thread.
  [[nodiscard]] double elements() const { return accumulators() / shape_.weights; }

  [[nodiscard]] double stage() const {
    const double multiplying = std::max(instructions() * columns_ / 2, shared_reads());
    const double promoting = shape_.promotes * ((fitted::promoting_each * accumulators()) +
                                                (fitted::promoting_wait * shape_.mma_count));
    const double working =
        shape_.warpgroups_per_tile == 1
            ? multiplying + (promoting / together_)
            : std::max(multiplying, (multiplying / shape_.warpgroups_per_tile) + promoting);
    const double widths_passed = 1.0 * shape_.mma_count * (shape_.tile_m - coverage_.tile_m) / elastic_step;
    const double idling = shape_.warpgroups_per_tile == 1 ? fitted::passing_a_width_alone * widths_passed : 0;
    const double issuing = (fitted::shortest_stage + (fitted::passing_a_width * widths_passed)) / together_;
    return overlapped(working + idling, issuing + (fitted::receiving_a_byte * coverage_.stage_bytes),
                      fitted::memory_latency / ((coverage_.stages - 1) * together_));
  }

  /// Loading inputs of the output's size holds up the multiplies.
  [[nodiscard]] double large_inputs() const {
    const double each = shape_.pingpong != 0 ? fitted::large_input_in_turns : fitted::large_input;
    return model_.large_inputs_ * elements() * (each + (shape_.elastic * fitted::large_input_across));
  }

  [[nodiscard]] double evaluating() const {
    return elements() * (fitted::evaluating + (fitted::evaluating_each_operation * model_.epilogue_cost_)) *
           shape_.warpgroups_per_tile;
  }

  [[nodiscard]] double storing() const {
    if (scatters()) return fitted::scattering * elements();
    const int width = shape_.transposed != 0 ? coverage_.tile_m : shape_.tile_n;
    return fitted::storing_a_slab * shape_.repeats *
           static_cast<double>(ceil_div(width, shape_.slab_columns));
  }

  /// How long the tensor cores idle between two tiles.
  [[nodiscard]] double between_tiles(double tile) const {
    const double finishing = evaluating() + storing();
    if (shape_.pingpong != 0)
      return std::max(finishing - tile, 0.0) + (fitted::finishing_in_turns * finishing) +
             fitted::changing_turns;
    const double exposed = storing() * (shape_.deferred != 0 ? fitted::storing_if_deferred : 1);
    return (evaluating() + exposed + fitted::changing_tiles) / together_;
  }

  /// Clusters that read one line at about the same time get it partly in one request: neighbours most of all.
  [[nodiscard]] double l2() const {
    constexpr double others = fitted::sharing_by_others;
    const double neighbours = shape_.split_k > 1 ? others : fitted::sharing_by_neighbours;
    const bool neighbours_share_a = waves() <= 1 && shape_.cluster_m > shape_.cluster_n;
    const double reads_of_a = std::pow(coverage_.units_n, neighbours_share_a ? neighbours : others);
    const double reads_of_weights = std::pow(static_cast<double>(coverage_.units_m) / matrices_,
                                             neighbours_share_a ? others : neighbours);
    const double lines =
        (static_cast<double>(extent_.m) * reads_of_a) + (weight_lines() * matrices_ * reads_of_weights);
    const double of_a_unit =
        (coverage_.tile_m * shape_.cluster_m) + (shape_.tile_n * shape_.weights * shape_.cluster_n);
    const double tails = is_cut_ ? of_a_unit * coverage_.split.tiles * coverage_.split.tail : 0;
    return ((lines * static_cast<double>(extent_.batches * model_.k_blocks_)) +
            (fitted::tails_through_l2 * tails)) *
           line_bytes / fitted::l2_bytes_per_cycle;
  }

  [[nodiscard]] double memory() const {
    const double weights = model_.size_.bytes({0, extent_.batches}) * matrices_;
    const double again = static_cast<double>(coverage_.units_m) > matrices_ ? fitted::weights_read_again : 0;
    const double slices = handed_on() * coverage_.split.tiles * shape_.cluster_size * sums() * sizeof(float);
    const double bytes =
        model_.size_.bytes(extent_) + (again * weights) + (fitted::slices_in_memory * slices);
    return bytes / fitted::memory_bytes_per_cycle *
           (shape_.transposed != 0 ? fitted::transposed_streaming : 1);
  }

  [[nodiscard]] double start_and_end() const {
    const bool successor_fits = 2 * blocks_ <= model_.resident_ * model_.multiprocessors_;
    const double turning = shape_.elastic != 0 ? fitted::starting_elastic : fitted::starting_transposed;
    return fitted::launching + (successor_fits ? 0 : fitted::no_room_for_successor) +
           (shape_.transposed * turning) + (shape_.cluster_size > 1 ? fitted::starting_a_cluster : 0) +
           (shape_.consumers > 1 ? fitted::sharing_out_registers : 0) +
           (fitted::last_epilogue * (evaluating() + storing()));
  }

  const Model& model_;
  const Shape& shape_;
  Extent extent_;
  Coverage coverage_;
  double columns_;  // Of one instruction.
  double steps_;    // Stages in one block's tile.
  double blocks_;
  double matrices_;
  double exact_waves_;
  bool is_cut_;
  double together_;  // Blocks that share a multiprocessor.
};

Model::Model(const KernelRequest& request, const Shape& shape)
    : shape_(shape),
      size_(request.traits),
      multiprocessors_(request.target.compute_units()),
      resident_(shape.transposed != 0 && shape.consumers == 1
                    ? blocks_per_multiprocessor(shape, request.target)
                    : 1),
      workers_(clusters_at_once(multiprocessors_, shape.cluster_size)),
      k_blocks_(k_blocks(request.traits)),
      epilogue_cost_(request.traits.epilogue.cost),
      large_inputs_(static_cast<int>(
          std::ranges::count(request.traits.epilogue.inputs, Varies::by_element, &ArrayAccess::varies))) {}

Coverage Model::cover(Extent extent, int tile_m, int workers) const {
  Coverage coverage{.tile_m = tile_m,
                    .stages = shape_.stages,
                    .stage_bytes = shape_.stage.bytes,
                    .units_m = size_.row_tiles(extent.m, 1LL * tile_m * shape_.cluster_m),
                    .units_n = ceil_div(size_.n, 1LL * shape_.tile_n * shape_.cluster_n),
                    .units = 0,
                    .tolls = {},
                    .split = {}};
  coverage.units = coverage.units_m * coverage.units_n * extent.batches;
  if (shape_.elastic != 0) {
    coverage.stage_bytes = shape_.stage.row_bytes + (tile_m * line_bytes);
    coverage.stages = std::min(shape_.ring_bytes / coverage.stage_bytes, kernels::sm90::most_stages);
  }
  if (shape_.stream_k != 0) {
    const double sums = 1.0 * tile_m * shape_.tile_n * shape_.weights;
    // In a stage, the tensor cores take a cycle for 32 sums.
    const auto stages = [&](double cycles) {
      return static_cast<std::uint32_t>(std::ceil(cycles / std::max(sums / 32, 256.0)));
    };
    coverage.tolls = {.write = stages(writing(sums)),
                      .read = stages(reading(sums)),
                      .shortest = static_cast<std::uint32_t>((shape_.deferred * shape_.slabs) + 1)};
    coverage.split =
        kernels::schedule::even_out(static_cast<std::uint32_t>(coverage.units % workers), workers,
                                    static_cast<std::uint32_t>(k_blocks_), coverage.tolls);
  }
  return coverage;
}

Model::Estimate Model::best(Extent extent) const {
  extent.m = std::max<std::int64_t>(extent.m, 1);
  Estimate best{shape_.tile_m, std::numeric_limits<double>::infinity()};
  std::int64_t tiles_before = 0;
  for (int width = shape_.elastic != 0 ? shape_.least_columns : shape_.tile_m; width <= shape_.tile_m;
       width += elastic_step) {
    // A wider tile that saves none is only more padding.
    const std::int64_t tiles = size_.row_tiles(extent.m, 1LL * width * shape_.cluster_m);
    if (std::exchange(tiles_before, tiles) == tiles) continue;
    if (const double time = Launch{*this, extent, width}.cycles(); time < best.cycles) best = {width, time};
  }
  return best;
}

double Model::operator()(Extent extent) const { return best(extent).cycles / cycles_per_microsecond; }

}  // namespace tilewright::detail::sm90
