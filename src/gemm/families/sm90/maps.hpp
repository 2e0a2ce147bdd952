#pragma once

#include <array>
#include <cstdint>

#include <tilewright/tensor_map.hpp>

#include <tilewright/gemm/params.hpp>

namespace tilewright::detail::sm90 {

/// A batch of matrices as the copy engine sees it: lines of contiguous elements, moved a box at a time.
struct MapRequest {
  void* data;
  DType dtype;
  std::int64_t batches;
  std::int64_t batch_stride;  ///< Zero where one matrix serves the whole batch.
  std::int64_t lines;
  std::int64_t line_length;
  std::int64_t line_stride;
  int box_lines;
  int box_length;
  bool tf32;

  friend bool operator==(const MapRequest&, const MapRequest&) = default;
};

/// A convolution's input, moved a column of pixels at a time.
struct ImageRequest {
  ImageRequest() = default;
  ImageRequest(void* first, DType type, const kernels::Convolution& convolution, int pixels, bool rounds);

  void* data;
  DType dtype;
  std::array<std::int64_t, 4> shape;  ///< N, H, W, C.
  std::array<std::int64_t, 4> strides;
  std::array<std::int64_t, 4> steps;
  std::array<std::int64_t, 2> lower;
  std::array<std::int64_t, 2> upper;
  int box_lines;
  bool tf32;

  friend bool operator==(const ImageRequest&, const ImageRequest&) = default;
};

/// Weights stay where they are and allocators reuse addresses, so each thread keeps the maps it made lately.
/// The reference lasts until its next call.
[[nodiscard]] const TensorMap& tensor_map(const MapRequest& request, Device device);
[[nodiscard]] const TensorMap& tensor_map(const ImageRequest& request, Device device);

}  // namespace tilewright::detail::sm90
