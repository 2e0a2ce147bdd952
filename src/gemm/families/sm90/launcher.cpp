#include "gemm/families/sm90/launcher.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/families/sm90/maps.hpp"
#include "runtime/driver.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail::sm90 {
namespace {

using kernels::Array;
using kernels::sm90::line_bytes;
using kernels::sm90::Schedule;

class Sm90Launcher final : public Launcher {
 public:
  Sm90Launcher(const KernelTraits& traits, const Shape& shape, Kernel kernel, Device device)
      : traits_(traits), shape_(shape), kernel_(std::move(kernel)), device_(device) {
    launch_ = {.grid = {.x = static_cast<std::uint32_t>(shape.cluster_size)},
               .block = {.x = static_cast<std::uint32_t>(shape.threads)},
               .local_bytes = static_cast<std::uint32_t>(shape.shared_bytes),
               .cluster = {.x = static_cast<std::uint32_t>(shape.cluster_size)},
               .dependent_launch = true};
    resident_ = static_cast<std::uint32_t>(std::max(kernel_.loaded().resident_clusters(launch_), 1));
    // The tiles in flight share most when they cover a square.
    const double aspect =
        1.0 * shape.cluster_columns * shape.mma_columns / (shape.cluster_rows * shape.tile_rows);
    square_band_ = std::max<std::int64_t>(std::lround(std::sqrt(static_cast<double>(resident_) * aspect)), 1);
  }

  void launch(const CallParams& params, std::byte* /*workspace*/, Stream stream) const override {
    const auto operands = 1 + static_cast<std::size_t>(shape_.weights);
    const std::size_t first_output = 2 * operands;
    const std::size_t map_count = first_output + traits_.outputs.size();
    // Kept, because clearing them takes a while.
    thread_local std::array<TensorMap, 2 * std::size_t{kernels::max_arrays}> maps;

    Schedule schedule = schedule_for(params.sizes);
    for (std::size_t index = 0; index < operands; ++index)
      describe_operand(params, index, maps[2 * index], maps[(2 * index) + 1]);
    const Array* outputs = params.arrays + traits_.array_count() - traits_.outputs.size();
    for (std::size_t index = 0; index < traits_.outputs.size(); ++index) {
      if (!engine_can_store(traits_.outputs[index], outputs[index], params.sizes)) continue;
      maps[first_output + index] = output_map(traits_.outputs[index].dtype, outputs[index], params.sizes);
      schedule.tma_outputs |= 1U << index;
    }

    LaunchOptions options = launch_;
    options.stream = stream;
    options.grid.x *= shape_.split_k > 1 ? schedule.units : std::min(schedule.units, resident_);
    const std::array<KernelArgument, 3> arguments{{{maps.data(), map_count * sizeof(TensorMap)},
                                                   {&schedule, sizeof(schedule)},
                                                   {&params, params_bytes(traits_)}}};
    kernel_.launch(options, arguments);
  }

 private:
  [[nodiscard]] Schedule schedule_for(const kernels::Sizes& sizes) const {
    const bool transposed = shape_.transposed != 0;
    const bool grouped = traits_.ragged == Ragged::m;
    const std::int64_t unit_rows = 1LL * shape_.tile_rows * shape_.cluster_rows;
    const std::int64_t rows = grouped ? most_group_tiles(sizes.m, sizes.batches, unit_rows)
                                      : ceil_div(transposed ? sizes.n : sizes.m, unit_rows);
    const std::int64_t columns =
        ceil_div(transposed ? sizes.m : sizes.n, 1LL * shape_.tile_columns * shape_.cluster_columns);
    const std::int64_t units = rows * columns * (grouped ? 1 : sizes.batches);
    // A convolution's batches share their weights, and one numbering of the pixels.
    const std::int64_t joined_batches = traits_.a_rows == RowSource::im2col ? sizes.batches : 1;
    if (sizes.m * joined_batches > largest_extent || units * shape_.cluster_size > largest_extent) {
      throw ShapeError(
          fmt::format("the product has {} rows in {} batches; expected under 2^31 rows and tiles, or another "
                      "family than sm90",
                      sizes.m, sizes.batches));
    }
    const bool reads_weights_once = grouped ? 2 * sizes.m <= sizes.batches * unit_rows
                                            : (transposed ? columns : rows) * joined_batches == 1;
    return {.units = static_cast<std::uint32_t>(units),
            .row_units = static_cast<std::uint32_t>(rows),
            .column_units = static_cast<std::uint32_t>(columns),
            .band = static_cast<std::uint32_t>(grouped ? square_band_ : band_for(rows, columns)),
            .k_blocks = static_cast<std::uint32_t>(k_blocks(traits_)),
            .tma_outputs = 0,
            .streams_weights = reads_weights_once ? 1U : 0U};
  }

  [[nodiscard]] std::int64_t band_for(std::int64_t rows, std::int64_t columns) const {
    // Requests of neighbouring clusters for one line are merged on their way to L2. So in a single wave,
    // where order means nothing to L2 itself, neighbours share the operand that multicast does not.
    if (rows * columns <= resident_) return shape_.cluster_rows > shape_.cluster_columns ? 1 : rows;
    const std::int64_t bands = std::max<std::int64_t>((rows + (square_band_ / 2)) / square_band_, 1);
    return ceil_div(rows, bands);
  }

  /// The engine writes whole 16-byte units, so a row must end on one.
  [[nodiscard]] bool engine_can_store(const ArrayAccess& access, const Array& output,
                                      const kernels::Sizes& sizes) const {
    return shape_.stages_output != 0 && can_stage(access) && access.alignment == Spec::max_alignment &&
           sizes.n % 8 == 0 && output.row_stride > 0 && output.batch_strides[0] >= 0;
  }

  [[nodiscard]] const TensorMap& output_map(DType dtype, const Array& output,
                                            const kernels::Sizes& sizes) const {
    return tensor_map({.data = output.data,
                       .dtype = dtype,
                       .batches = sizes.batches,
                       .batch_stride = output.batch_strides[0],
                       .lines = sizes.m,
                       .line_length = sizes.n,
                       .line_stride = output.row_stride,
                       .box_lines = kernels::sm90::warp_rows,
                       .box_length = shape_.slab_columns,
                       .tf32 = false},
                      device_);
  }

  void describe_operand(const CallParams& params, std::size_t index, TensorMap& whole,
                        TensorMap& edge) const {
    const bool is_a = index == 0;
    const Operand& operand = is_a ? traits_.a : traits_.b;
    const bool k_major = operand.major == Major::k;
    const Array& array = params.arrays[index];
    const std::int64_t extent = is_a ? params.sizes.m : params.sizes.n;
    const int sharers = is_a ? shape_.cluster_n : shape_.cluster_m;
    const int line = line_bytes / size_of(operand.dtype);
    const std::int64_t share = (is_a ? shape_.tile_m : shape_.tile_n) / sharers;
    const bool convolves = traits_.a_rows == RowSource::im2col;
    if (convolves && is_a) {
      whole = edge = tensor_map(
          ImageRequest{array.data, operand.dtype, params.convolution, static_cast<int>(share), traits_.tf32},
          device_);
      return;
    }
    // With a matrix for each tap, what lies past a tap's channels reads as zeros.
    const std::int64_t depth = convolves ? traits_.filter.channels : params.sizes.k;
    MapRequest map{.data = array.data,
                   .dtype = operand.dtype,
                   .batches = convolves ? traits_.filter.taps : params.sizes.batches,
                   .batch_stride = convolves ? depth * array.row_stride : array.batch_strides[0],
                   .lines = k_major ? extent : depth,
                   .line_length = k_major ? depth : extent,
                   .line_stride = k_major == is_a ? array.row_stride : array.column_stride,
                   .box_lines = k_major ? static_cast<int>(std::min(share, extent)) : line / sharers,
                   .box_length = line,
                   .tf32 = traits_.tf32};
    whole = tensor_map(map, device_);
    if (is_a && traits_.ragged == Ragged::m) {
      map.box_lines = kernels::sm90::group_edge_lines;
    } else if (k_major && extent % map.box_lines != 0) {
      map.box_lines = static_cast<int>(extent % map.box_lines);
    }
    edge = tensor_map(map, device_);
  }

  KernelTraits traits_;
  Shape shape_;
  Kernel kernel_;
  Device device_;
  LaunchOptions launch_;
  std::uint32_t resident_;
  std::int64_t square_band_;
};

}  // namespace

std::unique_ptr<Launcher> make_launcher(const KernelTraits& traits, const Shape& shape, Kernel kernel,
                                        Device device) {
  return std::make_unique<Sm90Launcher>(traits, shape, std::move(kernel), device);
}

}  // namespace tilewright::detail::sm90
