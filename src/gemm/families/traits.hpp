#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include <tilewright/dtype.hpp>

#include <tilewright/gemm/params.hpp>
#include "epilogue/epilogue.hpp"
#include "gemm/families/size_classes.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail {

using kernels::Major;
using kernels::Ragged;
using kernels::RowSource;

/// What a kernel may assume of `a`, or of every weight.
struct Operand {
  DType dtype = DType::f32;
  Major major = Major::k;
  /// In bytes, at most 16: divides the address and every stride but the unit one.
  std::uint8_t alignment = 1;
  /// No stride is negative, and that between the lines of a matrix is at least their length.
  bool forward = true;

  friend bool operator==(const Operand&, const Operand&) = default;
};

/// What the choice of a convolution's kernel depends on. The last three are the largest of any axis or side.
struct Filter {
  std::int64_t channels = 0;
  std::int64_t taps = 0;
  std::int64_t taps_across = 0;
  std::int64_t stride_across = 0;
  std::int64_t stride = 0;
  std::int64_t padding = 0;
  std::int64_t reach = 0;  ///< From the first tap to the last.
};

/// What the calls of one class have in common. Sizes guide the choice of a kernel but never enter its source,
/// and the kernel must be right for any M.
struct KernelTraits {
  std::int64_t m = 0;  ///< The canonical M of the call's class.
  std::int64_t n = 0;
  std::int64_t k = 0;        ///< May be 0. Calls with an empty output never reach a family.
  std::int64_t batches = 1;  ///< Canonical too.
  int batch_rank = 0;        ///< Batch axes left once those that can be merged have been.
  Operand a;
  Operand b;
  DType accumulator = DType::f32;
  bool tf32 = false;
  Epilogue epilogue;
  std::vector<ArrayAccess> outputs;
  bool batch_invariant = false;
  RowSource a_rows = RowSource::dense;
  Ragged ragged = Ragged::none;
  std::int64_t groups = 0;  ///< They share the M rows, so `batches` is 1.
  Filter filter{};

  [[nodiscard]] int weights() const { return epilogue.products; }
  /// Whether tensor cores must hand their sums to f32 additions as they go. They truncate, and keep only
  /// about 14 bits of a sum of 8-bit floats.
  [[nodiscard]] bool promotes() const {
    return is_float8(a.dtype) || (accumulator == DType::f32 && k > 1 << 17);
  }
  /// Where a tile is cut depends on M, and so would a row's bits.
  [[nodiscard]] bool allows_stream_k() const {
    return !batch_invariant && k > 0 && k < std::int64_t{1} << 31;
  }
  /// Whether some output is a reduction whose partial results vary in that way.
  [[nodiscard]] bool reduces(Varies partials) const {
    return std::ranges::any_of(outputs, [&](const ArrayAccess& output) {
      return output.fold != Fold::none && output.varies == partials;
    });
  }
  [[nodiscard]] bool reduces() const {
    return reduces(Varies::by_row) || reduces(Varies::by_column) || reduces(Varies::by_element);
  }
  [[nodiscard]] int array_count() const {
    return 1 + weights() + static_cast<int>(epilogue.inputs.size() + outputs.size());
  }
};

/// The few numbers of a product that cost models need, which outlive its traits.
struct ProductSize {
  explicit ProductSize(const KernelTraits& traits);

  /// The tiles down one matrix. Of groups, as many as to expect if their ends fall at random.
  [[nodiscard]] std::int64_t row_tiles(std::int64_t m, std::int64_t tile_rows) const {
    if (groups <= 1 || m == 0) return ceil_div(m, tile_rows);
    const double each = -1 / std::expm1(-static_cast<double>(tile_rows * groups) / static_cast<double>(m));
    return std::min<std::int64_t>(std::lround(each * static_cast<double>(groups)), m);
  }

  /// Of each weight, the matrices that the rows of one batch meet.
  [[nodiscard]] double matrices(std::int64_t m) const {
    return static_cast<double>(std::max<std::int64_t>(std::min(groups, m), 1));
  }

  /// What a call must move to and from memory, at least.
  [[nodiscard]] double bytes(Extent extent) const {
    const double weights = weight_bytes * matrices(extent.m);
    const auto batches = static_cast<double>(extent.batches);
    return (batches * static_cast<double>(extent.m) * row_bytes) + (convolves ? weights : batches * weights);
  }

  std::int64_t n;
  std::int64_t groups;
  bool grouped;
  bool convolves;
  double weight_bytes;
  double row_bytes;  ///< Of `a`, and of the epilogue's arrays.
};

/// The tiles down all groups, at most.
[[nodiscard]] inline std::int64_t most_group_tiles(std::int64_t rows, std::int64_t groups,
                                                   std::int64_t tile_rows) {
  return std::min(rows, (rows + (groups * (tile_rows - 1))) / tile_rows);
}

/// The run-time values of one call. A kernel takes the first `params_bytes` of them.
using CallParams = kernels::Params<kernels::max_arrays>;

[[nodiscard]] inline std::size_t params_bytes(const KernelTraits& traits) {
  return sizeof(kernels::Params<kernels::max_arrays>) -
         (static_cast<std::size_t>(kernels::max_arrays - traits.array_count()) * sizeof(kernels::Array));
}

}  // namespace tilewright::detail
