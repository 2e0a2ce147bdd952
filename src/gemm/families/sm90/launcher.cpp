#include "gemm/families/sm90/launcher.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/families/sm90/cost.hpp"
#include "gemm/families/sm90/maps.hpp"
#include "gemm/families/stream_k.hpp"
#include "runtime/driver.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail::sm90 {
namespace {

using kernels::Array;
using kernels::sm90::line_bytes;
using kernels::sm90::Schedule;

std::size_t scratch_bytes(const kernels::schedule::Split& split, const Shape& shape) {
  return split_bytes(split, shape.cluster_size * shape.warpgroups_per_tile,
                     sizeof(float) * shape.cluster_size * shape.tile_m * shape.tile_n * shape.weights);
}

class Sm90Launcher final : public Launcher {
 public:
  Sm90Launcher(const KernelRequest& request, const Shape& shape, Kernel kernel, Device device)
      : traits_(request.traits),
        shape_(shape),
        model_(request, shape),
        kernel_(std::move(kernel)),
        device_(device) {
    launch_ = {.grid = {.x = static_cast<std::uint32_t>(shape.cluster_size)},
               .block = {.x = static_cast<std::uint32_t>(shape.threads)},
               .local_bytes = static_cast<std::uint32_t>(shape.shared_bytes),
               .cluster = {.x = static_cast<std::uint32_t>(shape.cluster_size)},
               .dependent_launch = true};
    workers_ = kernel_.loaded().resident_clusters(launch_);
    // Scratch memory was promised for no more.
    if (shape.stream_k != 0)
      workers_ = std::min(workers_, request.target.compute_units() / shape.cluster_size);
    workers_ = std::max(workers_, 1);
    // The tiles in flight share most when they cover a square.
    const double aspect =
        1.0 * shape.cluster_columns * shape.mma_columns / (shape.cluster_rows * shape.tile_rows);
    square_band_ = std::max<std::int64_t>(std::lround(std::sqrt(workers_ * aspect)), 1);
  }

  [[nodiscard]] std::size_t workspace_bytes(const CallParams& params) const override {
    if (shape_.stream_k == 0) return 0;
    // Only the kernel knows how groups are split, and a large reduction runs in slices that each have a
    // split.
    return scratch_bytes(
        shape_.grouped || traits_.reduces() ? largest_split(workers_) : cover(params.sizes).split, shape_);
  }

  void launch(const CallParams& params, std::byte* workspace, Stream stream) const override {
    // Two for each array. Kept, because clearing them takes a while.
    thread_local std::array<TensorMap, 2 * std::size_t{kernels::max_arrays}> maps;
    const Coverage coverage = cover(params.sizes);
    Schedule schedule = schedule_for(params.sizes, coverage);
    schedule.scratch = aligned_scratch(workspace);

    TensorMap* next = maps.data();
    for (int index = 0; index <= shape_.weights; ++index, next += 2)
      describe_operand(params, index, coverage.tile_m, next[0], next[1]);
    const Array* outputs = params.arrays + traits_.array_count() - traits_.outputs.size();
    for (std::size_t index = 0; index < traits_.outputs.size(); ++index, next += 2) {
      if (describe_output(traits_.outputs[index], outputs[index], params.sizes, coverage.tile_m, next[0],
                          next[1]))
        schedule.tma_outputs |= 1U << index;
    }

    LaunchOptions options = launch_;
    options.stream = stream;
    const std::uint32_t jobs = shape_.grouped && shape_.stream_k != 0
                                   ? workers_
                                   : schedule.units - schedule.split.tiles + schedule.split.pieces();
    options.grid.x *= shape_.split_k > 1 ? jobs : std::min<std::uint32_t>(jobs, workers_);
    const std::array<KernelArgument, 3> arguments{{{maps.data(), (next - maps.data()) * sizeof(TensorMap)},
                                                   {&schedule, sizeof(schedule)},
                                                   {&params, params_bytes(traits_)}}};
    kernel_.launch(options, arguments);
  }

 private:
  /// Small enough to be atomic without a lock.
  struct alignas(8) Choice {
    std::int32_t m;
    std::int16_t batches;
    std::int16_t tile_m;
  };

  [[nodiscard]] Coverage cover(const kernels::Sizes& sizes) const {
    if (!shape_.grouped) return model_.cover({sizes.m, sizes.batches}, tile_m_for(sizes), workers_);
    Coverage bounds = model_.cover({sizes.m, 1}, shape_.tile_m, workers_);
    bounds.units_m = most_group_tiles(sizes.m, sizes.batches, 1LL * shape_.tile_m * shape_.cluster_m);
    bounds.units = bounds.units_m * bounds.units_n;
    bounds.split = {};
    return bounds;
  }

  [[nodiscard]] int tile_m_for(const kernels::Sizes& sizes) const {
    if (shape_.elastic == 0) return shape_.tile_m;
    const Choice last = last_choice_.load(std::memory_order_relaxed);
    if (last.m == sizes.m && last.batches == sizes.batches) return last.tile_m;
    const int tile_m = model_.best_tile_m({sizes.m, sizes.batches});
    if (std::in_range<std::int32_t>(sizes.m) && std::in_range<std::int16_t>(sizes.batches)) {
      last_choice_.store({static_cast<std::int32_t>(sizes.m), static_cast<std::int16_t>(sizes.batches),
                          static_cast<std::int16_t>(tile_m)},
                         std::memory_order_relaxed);
    }
    return tile_m;
  }

  [[nodiscard]] Schedule schedule_for(const kernels::Sizes& sizes, const Coverage& coverage) const {
    // A convolution's batches share their weights, and one numbering of the pixels.
    const std::int64_t joined_batches = shape_.convolves != 0 ? sizes.batches : 1;
    if (sizes.m * joined_batches > largest_extent || coverage.units * shape_.cluster_size > largest_extent) {
      throw ShapeError(
          fmt::format("the product has {} rows in {} batches; expected under 2^31 rows and tiles, or another "
                      "family than sm90",
                      sizes.m, sizes.batches));
    }
    const std::int64_t rows = shape_.transposed != 0 ? coverage.units_n : coverage.units_m;
    const std::int64_t columns = shape_.transposed != 0 ? coverage.units_m : coverage.units_n;
    const bool reads_weights_once = shape_.grouped
                                        ? 2 * sizes.m <= sizes.batches * shape_.tile_m * shape_.cluster_m
                                        : coverage.units_m * joined_batches == 1;
    return {.units = static_cast<std::uint32_t>(coverage.units),
            .row_units = static_cast<std::uint32_t>(rows),
            .column_units = static_cast<std::uint32_t>(columns),
            .band = static_cast<std::uint32_t>(shape_.grouped ? square_band_ : band_for(rows, columns)),
            .k_blocks = static_cast<std::uint32_t>(k_blocks(traits_)),
            .tma_outputs = 0,
            .streams_weights = reads_weights_once ? 1U : 0U,
            .tile_columns = static_cast<std::uint32_t>(coverage.tile_m),
            .stages = static_cast<std::uint32_t>(coverage.stages),
            .stage_bytes = static_cast<std::uint32_t>(coverage.stage_bytes),
            .split = coverage.split,
            .tolls = coverage.tolls,
            .scratch = nullptr};
  }

  [[nodiscard]] std::int64_t band_for(std::int64_t rows, std::int64_t columns) const {
    // Requests of neighbouring clusters for one line are merged on their way to L2. So in a single wave,
    // where order means nothing to L2 itself, neighbours share the operand that multicast does not.
    if (rows * columns <= workers_) return shape_.cluster_rows > shape_.cluster_columns ? 1 : rows;
    // With few columns, a band must be higher to hold a whole wave.
    const std::int64_t height =
        shape_.transposed != 0 ? std::max(square_band_, workers_ / columns) : square_band_;
    const std::int64_t bands = std::max<std::int64_t>((rows + (height / 2)) / height, 1);
    return ceil_div(rows, bands);
  }

  /// Returns whether the engine can store the output. It writes whole 16-byte units, so a line must end on
  /// one.
  bool describe_output(const ArrayAccess& access, const Array& output, const kernels::Sizes& sizes,
                       int tile_m, TensorMap& whole, TensorMap& edge) const {
    const bool column_major = shape_.column_major != 0;
    if (shape_.stages_output == 0 || !can_stage(access, column_major)) return false;
    const bool downwards = shape_.transposed != 0 || column_major;
    MapRequest map{.data = output.data,
                   .dtype = access.dtype,
                   .batches = sizes.batches,
                   .batch_stride = output.batch_strides[0],
                   .lines = column_major ? sizes.n : sizes.m,
                   .line_length = column_major ? sizes.m : sizes.n,
                   .line_stride = column_major ? output.column_stride : output.row_stride,
                   .box_lines = downwards ? shape_.slab_columns : kernels::sm90::warp_rows,
                   .box_length = downwards ? kernels::sm90::mma_rows : shape_.slab_columns,
                   .tf32 = false};
    const auto bytes = static_cast<std::uint64_t>(map.line_length | map.line_stride | map.batch_stride) * 2;
    if ((bytes | reinterpret_cast<std::uintptr_t>(output.data)) % Spec::max_alignment != 0 ||
        map.line_stride <= 0 || map.batch_stride < 0 || (column_major && output.row_stride != 1))
      return false;
    whole = tensor_map(map, device_);
    if (shape_.elastic == 0) return true;
    if (tile_m % map.box_lines != 0) map.box_lines = tile_m % map.box_lines;
    edge = tensor_map(map, device_);
    return true;
  }

  void describe_operand(const CallParams& params, int index, int tile_m, TensorMap& whole,
                        TensorMap& edge) const {
    const bool is_a = index == 0;
    const Operand& operand = is_a ? traits_.a : traits_.b;
    const bool k_major = operand.major == Major::k;
    const Array& array = params.arrays[index];
    const std::int64_t extent = is_a ? params.sizes.m : params.sizes.n;
    const int sharers = is_a ? shape_.cluster_n : shape_.cluster_m;
    const int line = line_bytes / size_of(operand.dtype);
    const std::int64_t share = (is_a ? tile_m : shape_.tile_n) / sharers;
    const bool convolves = shape_.convolves != 0;
    if (convolves && is_a) {
      whole = edge = tensor_map(
          ImageRequest{array.data, operand.dtype, params.convolution, static_cast<int>(share), traits_.tf32},
          device_);
      return;
    }
    // With a matrix for each tap, what lies past a tap's channels reads as zeros.
    const std::int64_t depth = convolves ? params.convolution.channels : params.sizes.k;
    MapRequest map{
        .data = array.data,
        .dtype = operand.dtype,
        .batches = convolves ? traits_.filter.taps : params.sizes.batches,
        .batch_stride = convolves ? tap_stride(params.convolution, index - 1) : array.batch_strides[0],
        .lines = k_major ? extent : depth,
        .line_length = k_major ? depth : extent,
        .line_stride = k_major == is_a ? array.row_stride : array.column_stride,
        .box_lines = k_major ? static_cast<int>(std::min(share, extent)) : line / sharers,
        .box_length = line,
        .tf32 = traits_.tf32};
    whole = tensor_map(map, device_);
    if (is_a && shape_.grouped) {
      map.box_lines = kernels::operand::group_edge_lines;
    } else if (k_major && extent % map.box_lines != 0) {
      map.box_lines = static_cast<int>(extent % map.box_lines);
    }
    edge = tensor_map(map, device_);
  }

  /// The taps lie evenly apart, or the weight would have no contiguous axis.
  [[nodiscard]] static std::int64_t tap_stride(const kernels::Convolution& convolution, int weight) {
    if (convolution.x.taps > 1) return convolution.x.tap_strides[weight];
    return convolution.y.taps > 1 ? convolution.y.tap_strides[weight] : 0;
  }

  KernelTraits traits_;
  Shape shape_;
  Model model_;
  Kernel kernel_;
  Device device_;
  LaunchOptions launch_;
  int workers_;
  std::int64_t square_band_;
  mutable std::atomic<Choice> last_choice_{Choice{-1, 0, 0}};
};

}  // namespace

std::size_t most_scratch_bytes(const Shape& shape, const Target& target) {
  if (shape.stream_k == 0) return 0;
  return scratch_bytes(largest_split(std::max(target.compute_units() / shape.cluster_size, 1)), shape);
}

std::unique_ptr<Launcher> make_launcher(const KernelRequest& request, const Shape& shape, Kernel kernel,
                                        Device device) {
  return std::make_unique<Sm90Launcher>(request, shape, std::move(kernel), device);
}

}  // namespace tilewright::detail::sm90
