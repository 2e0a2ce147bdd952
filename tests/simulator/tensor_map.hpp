#pragma once

#include <array>

#include "ptx.hpp"

namespace simulator {

/// What the simulator keeps in the 128 bytes of a tensor map. Axes are innermost first.
struct TensorMap {
  static constexpr int most_axes = 5;

  u64 data;
  std::array<u64, most_axes> strides;  ///< In bytes.
  std::array<u32, most_axes> extents;
  std::array<u16, most_axes> box;  ///< For im2col, the channels and then the pixels.
  std::array<u8, most_axes> steps;
  std::array<std::int16_t, most_axes> lower;  ///< The corners of im2col's bounding box.
  std::array<std::int16_t, most_axes> upper;
  u8 rank;
  u8 swizzle_bytes;
  bool rounds_to_tf32;
};
static_assert(sizeof(TensorMap) <= 128);

}  // namespace simulator
