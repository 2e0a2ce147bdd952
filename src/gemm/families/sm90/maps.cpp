#include "gemm/families/sm90/maps.hpp"

#include <vector>

#include <tilewright/gemm/operand/stage.hpp>

namespace tilewright::detail::sm90 {
namespace {

using kernels::operand::line_bytes;

template <class Request, class Make>
const TensorMap& recent_or_new(const Request& request, const Make& make) {
  struct Slot {
    Request request{};
    TensorMap map;
  };
  constexpr unsigned slot_bits = 10;
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  thread_local std::vector<Slot> slots(std::size_t{1} << slot_bits);

  const std::uint64_t mixed =
      reinterpret_cast<std::uintptr_t>(request.data) + static_cast<unsigned>(request.box_lines);
  Slot& slot = slots[mixed * golden_ratio >> (64 - slot_bits)];
  if (slot.request != request) {
    slot.map = make();
    slot.request = request;
  }
  return slot.map;
}

/// From the last input to where the first tap of the last output lies.
std::int64_t upper_corner(const kernels::Convolution::Axis& axis) {
  return ((axis.outputs - 1LL) * axis.stride) - axis.padding - (axis.inputs - 1);
}

}  // namespace

ImageRequest::ImageRequest(void* first, DType type, const kernels::Convolution& convolution, int pixels,
                           bool rounds)
    : data(first),
      dtype(type),
      shape{convolution.images, convolution.y.inputs, convolution.x.inputs, convolution.channels},
      strides{convolution.image_stride, convolution.y.input_stride, convolution.x.input_stride, 1},
      steps{1, convolution.y.stride, convolution.x.stride, 1},
      lower{-convolution.y.padding, -convolution.x.padding},
      upper{upper_corner(convolution.y), upper_corner(convolution.x)},
      box_lines(pixels),
      tf32(rounds) {}

const TensorMap& tensor_map(const MapRequest& request, Device device) {
  return recent_or_new(request, [&] {
    const TensorView view{
        request.data,
        request.dtype,
        {request.batch_stride != 0 ? request.batches : 1, request.lines, request.line_length},
        device,
        {request.batch_stride, request.line_stride, 1}};
    return TensorMap::tiled(view, {.box = {1, request.box_lines, request.box_length},
                                   .swizzle = request.box_length * size_of(request.dtype),
                                   .l2_promotion = line_bytes,
                                   .allow_overlap = true,
                                   .tf32 = request.tf32});
  });
}

const TensorMap& tensor_map(const ImageRequest& request, Device device) {
  return recent_or_new(request, [&] {
    return TensorMap::im2col(
        TensorView{request.data, request.dtype, Dims{request.shape}, device, Dims{request.strides}},
        {.lower = Dims{request.lower},
         .upper = Dims{request.upper},
         .channels = line_bytes / size_of(request.dtype),
         .pixels = request.box_lines,
         .swizzle = line_bytes,
         .l2_promotion = line_bytes,
         .allow_overlap = true,
         .tf32 = request.tf32,
         .element_strides = Dims{request.steps}});
  });
}

}  // namespace tilewright::detail::sm90
