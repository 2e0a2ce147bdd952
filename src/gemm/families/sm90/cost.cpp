// Times are in cycles. The structure follows the hardware; the constants were fitted to sweeps on an H100
// (docs/performance.md has the method).
#include "gemm/families/sm90/cost.hpp"

#include <algorithm>
#include <cmath>

#include "gemm/resolve/resolved_call.hpp"

namespace tilewright::detail::sm90 {
namespace {

using kernels::sm90::line_bytes;
using kernels::sm90::mma_rows;

constexpr double cycles_per_microsecond = 1750;
constexpr double memory_bytes_per_cycle = 2010;
constexpr double l2_bytes_per_cycle = 4110;
constexpr double memory_latency = 1520;

/// The time of three things that overlap, though not perfectly when they are nearly equal.
double overlapped(double first, double second, double third) {
  constexpr double sharpness = 5.6;
  return std::pow(std::pow(first, sharpness) + std::pow(second, sharpness) + std::pow(third, sharpness),
                  1 / sharpness);
}

class Model {
 public:
  Model(const KernelRequest& request, const Shape& shape)
      : traits_(request.traits),
        shape_(shape),
        multiprocessors_(request.target.compute_units()),
        m_(static_cast<double>(traits_.m)),
        n_(static_cast<double>(traits_.n)),
        batches_(static_cast<double>(traits_.batches)),
        line_blocks_(static_cast<double>(k_blocks(traits_))),
        steps_(std::ceil(line_blocks_ / shape.split_k)),
        matrices_(static_cast<double>(std::max<std::int64_t>(std::min(traits_.groups, traits_.m), 1))),
        tiles_m_(static_cast<double>(traits_.row_tiles(shape.tile_m))),
        tiles_n_(std::ceil(n_ / shape.tile_n)),
        units_m_(static_cast<double>(traits_.row_tiles(1LL * shape.tile_m * shape.cluster_m))),
        units_n_(std::ceil(tiles_n_ / shape.cluster_n)),
        blocks_(units_m_ * units_n_ * batches_ * shape.cluster_size),
        waves_(waves()),
        resident_(shape.transposed != 0 && shape.consumers == 1
                      ? blocks_per_multiprocessor(shape, request.target)
                      : 1),
        together_(std::min(resident_, waves_)) {}

  [[nodiscard]] double cycles() const {
    const double tile = (steps_ * stage()) + large_inputs();
    const double busy = overlapped((waves_ * tile) + ((waves_ - 1) * between_tiles(tile)), l2(), memory());
    // Blocks wait for each other in a cluster, disturb each other on a multiprocessor, and starve in a short
    // ring.
    const double friction = (together_ > 1 ? 1.08 : 1) *
                            (1 + (shape_.multicast > 1 ? 0.049 : 0) + (shape_.stages <= 3 ? 0.069 : 0));
    // The card is limited by power, so moving data costs time even where it is hidden.
    const double energy = (0.065 * l2()) + (0.022 * shared_reads() * steps_ * blocks_ / multiprocessors_);
    // Memory is fastest when many multiprocessors each stream a little.
    const double longest_stream =
        0.0071 * waves_ * steps_ * line_bytes * shape_.weights * n_ / tiles_n_ / tiles_m_;
    return (busy * friction) + energy + longest_stream + start_and_end();
  }

 private:
  [[nodiscard]] double waves() const {
    // A cluster lies within one group of 16 or so multiprocessors, so large ones leave some over.
    const int usable = shape_.cluster_size <= 2 ? multiprocessors_
                                                : (shape_.cluster_size <= 4 ? multiprocessors_ * 10 / 11
                                                                            : multiprocessors_ * 5 / 6);
    const double exact = blocks_ / (std::max(usable / shape_.cluster_size, 1) * shape_.cluster_size);
    // Only the kernel knows how many tiles groups make, so on average the last wave is half empty. Some
    // kernels halve the tiles of a short one.
    if (traits_.groups > 1 && exact > 1) return exact + (shape_.rests_consumers ? 0.3 : 0.5);
    // The last class stands for every larger M, so how full its own last wave is means nothing.
    const bool is_last_class = traits_.m == canonical_rows(traits_.m + 1, traits_.a_rows);
    return is_last_class && exact > 2 ? exact + 0.25 : std::ceil(exact);
  }

  [[nodiscard]] double instructions() const { return 4.0 * shape_.mma_count * shape_.groups_per_tile; }
  /// Shared memory gives 128 bytes a cycle, and each instruction reads 32 from every row and column.
  [[nodiscard]] double shared_reads() const { return instructions() * (mma_rows + shape_.mma_columns) / 4; }
  /// Outputs in each thread.
  [[nodiscard]] double elements() const { return 1.0 * shape_.accumulators / shape_.weights; }

  [[nodiscard]] double stage() const {
    constexpr double shortest = 219;
    const double multiplying = std::max(instructions() * shape_.mma_columns / 2, shared_reads());
    const double promoting = shape_.promotes * ((1.73 * shape_.accumulators) + (94.0 * shape_.mma_count));
    const double working = shape_.groups_per_tile == 1 ? multiplying + (promoting / together_)
                                                       : std::max(multiplying, (multiplying / 2) + promoting);
    return overlapped(working, shortest / together_, memory_latency / ((shape_.stages - 1) * together_));
  }

  /// Loading inputs of the output's size holds up the multiplies, most where no other warpgroup fills in.
  [[nodiscard]] double large_inputs() const {
    const auto count = std::ranges::count(traits_.epilogue.inputs, Varies::by_element, &ArrayAccess::varies);
    return static_cast<double>(count) * elements() * (shape_.pingpong != 0 ? 27 : 6);
  }

  [[nodiscard]] double evaluating() const {
    return elements() * (8.6 + (0.34 * traits_.epilogue.cost)) * shape_.groups_per_tile;
  }

  [[nodiscard]] double storing() const {
    return shape_.transposed != 0 ? 41 * elements() : 220.0 * shape_.slabs;
  }

  /// How long the tensor cores idle between two tiles.
  [[nodiscard]] double between_tiles(double tile) const {
    const double finishing = evaluating() + storing();
    if (shape_.pingpong != 0) return std::max(finishing - tile, 0.0) + (0.21 * finishing) + 1200;
    return (evaluating() + (storing() * (shape_.deferred != 0 ? 0.6 : 1)) + 1770) / together_;
  }

  /// Clusters that read one line at about the same time get it partly in one request: neighbours most of all.
  [[nodiscard]] double l2() const {
    constexpr double others = 0.855;
    const double neighbours = shape_.split_k > 1 ? others : 0.625;
    const bool neighbours_share_a = waves_ <= 1 && shape_.cluster_m > shape_.cluster_n;
    const double lines = (m_ * std::pow(units_n_, neighbours_share_a ? neighbours : others)) +
                         (shape_.weights * n_ * matrices_ *
                          std::pow(units_m_ / matrices_, neighbours_share_a ? others : neighbours));
    return batches_ * lines * line_blocks_ * line_bytes / l2_bytes_per_cycle;
  }

  [[nodiscard]] double memory() const {
    // Weights that several clusters read must reach both halves of L2.
    const double weight_lines = shape_.weights * n_ * matrices_ * (units_m_ > matrices_ ? 1.17 : 1);
    const auto taps = static_cast<double>(std::max<std::int64_t>(traits_.filter.taps, 1));
    double bytes = ((m_ / taps) + weight_lines) * line_blocks_ * line_bytes;
    for (const auto* arrays : {&traits_.epilogue.inputs, &traits_.outputs}) {
      for (const ArrayAccess& array : *arrays)
        bytes += array.varies == Varies::by_element ? m_ * n_ * size_of(array.dtype) : 0;
    }
    return batches_ * bytes / memory_bytes_per_cycle * (shape_.transposed != 0 ? 1.06 : 1);
  }

  [[nodiscard]] double start_and_end() const {
    const bool successor_fits = 2 * blocks_ <= resident_ * multiprocessors_;
    const double launching = 2860 + (successor_fits ? 0 : 744) + (shape_.transposed != 0 ? 700 : 0);
    const double summing = shape_.split_k > 1 ? 894 + (21.6 * shape_.accumulators * shape_.split_k) : 0;
    return launching + summing + evaluating() + storing();
  }

  const KernelTraits& traits_;
  const Shape& shape_;
  int multiprocessors_;
  double m_;
  double n_;
  double batches_;
  double line_blocks_;
  double steps_;     // Stages in one block's tile.
  double matrices_;  // Of each weight, that the rows of one batch meet.
  double tiles_m_;
  double tiles_n_;
  double units_m_;
  double units_n_;
  double blocks_;
  double waves_;
  double resident_;
  double together_;  // Blocks that share a multiprocessor.
};

}  // namespace

double estimate_microseconds(const KernelRequest& request, const Shape& shape) {
  return Model{request, shape}.cycles() / cycles_per_microsecond;
}

}  // namespace tilewright::detail::sm90
