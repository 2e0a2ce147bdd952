#include "gemm/families/cutlass/probe.hpp"

#include <array>
#include <limits>
#include <random>
#include <vector>

#include <fmt/format.h>

#include <tilewright/convert.hpp>
#include <tilewright/errors.hpp>

#include "runtime/driver.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail::cutlass {
namespace {

/// Small whole numbers, whose sums are exact in any order.
class Matrix {
 public:
  Matrix(std::int64_t rows, std::int64_t columns, bool row_major, DType dtype, Device device)
      : array_{.data = nullptr,
               .row_stride = row_major ? columns : 1,
               .column_stride = row_major ? 1 : rows,
               .batch_strides = {}},
        values_(static_cast<std::size_t>(rows * columns)),
        memory_(device, values_.size() * sizeof(std::uint16_t), {}) {
    std::minstd_rand random{static_cast<unsigned>(rows)};
    std::vector<std::uint16_t> bits;
    for (float& value : values_) {
      value = static_cast<float>(random() % 7) - 3;
      bits.push_back(dtype == DType::bf16 ? kernels::narrow<kernels::bf16>(value).bits
                                          : kernels::narrow<kernels::f16>(value).bits);
    }
    array_.data = memory_.data();
    device.driver().copy(array_.data, bits.data(), bits.size() * sizeof(std::uint16_t), {});
    device.synchronize();
  }

  [[nodiscard]] const kernels::Array& array() const { return array_; }

  [[nodiscard]] float at(std::int64_t row, std::int64_t column) const {
    return values_[static_cast<std::size_t>((row * array_.row_stride) + (column * array_.column_stride))];
  }

 private:
  kernels::Array array_;
  std::vector<float> values_;
  DeviceBuffer memory_;
};

std::vector<float> multiply(const Kernel& probe, const Config& constants, const kernels::Sizes& sizes,
                            const Matrix& a, const Matrix& b) {
  std::vector sums(static_cast<std::size_t>(sizes.m * sizes.n), std::numeric_limits<float>::quiet_NaN());
  const std::size_t bytes = sums.size() * sizeof(float);
  const Device device = probe.device();
  const DeviceBuffer memory{device, bytes, {}};
  device.driver().copy(memory.data(), sums.data(), bytes, {});
  device.synchronize();

  const kernels::Array output{
      .data = memory.data(), .row_stride = sizes.n, .column_stride = 1, .batch_strides = {}};
  const kernels::Params<3> params{.sizes = sizes,
                                  .groups = {},
                                  .convolution = {},
                                  .scalars = {},
                                  .arrays = {a.array(), b.array(), output}};
  const std::int64_t tiles =
      ceil_div(sizes.m, constants.at("tile_m")) * ceil_div(sizes.n, constants.at("tile_n"));
  const std::array<KernelArgument, 1> arguments{{{.value = &params, .bytes = sizeof(params)}}};
  probe.launch({.grid = {.x = static_cast<std::uint32_t>(tiles)},
                .block = {.x = static_cast<std::uint32_t>(constants.at("threads"))},
                .local_bytes = static_cast<std::uint32_t>(constants.at("local_bytes"))},
               arguments);
  device.driver().copy(sums.data(), memory.data(), bytes, {});
  device.synchronize();
  return sums;
}

}  // namespace

std::optional<std::string> probe_failure(const KernelTraits& traits, const Config& constants,
                                         const Program& program, Device device) {
  std::optional<Kernel> probe;
  try {
    probe = program.kernel("tilewright_cutlass_probe", device);
  } catch (const DeviceError& error) {
    return fmt::format("this one refused the kernel: {}", error.what());
  }
  // Whole tiles, and cut ones along each axis.
  const kernels::Sizes sizes{.m = constants.at("tile_m") + 24,
                             .n = constants.at("tile_n") + 8,
                             .k = constants.at("tile_k") + 8,
                             .batches = 1,
                             .batch_rank = 0,
                             .batch_shape = {}};
  const Matrix a{sizes.m, sizes.k, traits.a.major == Major::k, traits.a.dtype, device};
  const Matrix b{sizes.k, sizes.n, traits.b.major == Major::mn, traits.b.dtype, device};
  const std::vector<float> sums = multiply(*probe, constants, sizes, a, b);
  for (std::int64_t row = 0; row < sizes.m; ++row) {
    for (std::int64_t column = 0; column < sizes.n; ++column) {
      float expected = 0;
      for (std::int64_t i = 0; i < sizes.k; ++i) expected += a.at(row, i) * b.at(i, column);
      if (const float found = sums[static_cast<std::size_t>((row * sizes.n) + column)]; found != expected)
        return fmt::format("with this one a trial product gave {} for {}", found, expected);
    }
  }
  return std::nullopt;
}

}  // namespace tilewright::detail::cutlass
