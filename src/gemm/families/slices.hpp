// Running a product as several smaller ones, each over a box of its outputs.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "gemm/families/traits.hpp"

namespace tilewright::detail {

/// A number for each axis of the outputs: the columns, the rows, and then the batch axes, the fastest first.
using PerAxis = std::array<std::int64_t, 2 + kernels::max_batch_axes>;
inline constexpr std::size_t column_axis = 0;
inline constexpr std::size_t row_axis = 1;
inline constexpr std::size_t first_batch_axis = 2;

[[nodiscard]] PerAxis strides_of(const kernels::Array& array);
[[nodiscard]] kernels::Array array_with(void* data, const PerAxis& strides);

struct Box {
  PerAxis origin;
  PerAxis extents;
};

/// The array from `origin` on.
[[nodiscard]] kernels::Array shifted(kernels::Array array, const PerAxis& origin, int element_bytes);

class Slicer {
 public:
  explicit Slicer(const KernelTraits& traits);

  /// The extents of a call's outputs, with 1 for each axis that they lack. Groups are no such axis.
  [[nodiscard]] PerAxis extents(const kernels::Sizes& sizes) const;

  /// The call that computes just `box`. Its first row and column must be multiples of 16, or the arrays lose
  /// the alignment that the kernel assumes.
  [[nodiscard]] CallParams slice(const CallParams& whole, const Box& box) const;

  [[nodiscard]] int element_bytes(int array) const { return element_bytes_[static_cast<std::size_t>(array)]; }

 private:
  std::vector<int> element_bytes_;  // Of each array that the kernel takes.
  int weights_;
  RowSource a_rows_;
  Ragged ragged_;
};

}  // namespace tilewright::detail
