#include <algorithm>
#include <cstdlib>
#include <limits>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/rows.hpp"

namespace tilewright::detail {
namespace {

using kernels::Convolution;
using kernels::i32;
using std::int64_t;

/// From the end, in the input, the weights and the outputs alike.
enum Axis : std::uint8_t { width, height, channel, image };

/// Kernels count places in an image, and along K, in 32 bits.
constexpr int64_t largest = std::numeric_limits<i32>::max();

int64_t along(const Window::Pair& pair, Axis axis) { return pair[axis == height ? 0 : 1]; }

void check_pair(std::string_view name, const Window::Pair& pair, int64_t least) {
  if (std::ranges::min(pair) >= least && std::ranges::max(pair) <= largest) return;
  throw OptionError(
      fmt::format("{} is ({}, {}); expected numbers from {} to {}", name, pair[0], pair[1], least, largest));
}

int64_t reach(const BoundCall& call, Axis axis) {
  return (extent_from_end(*call.b().shape, axis) - 1) * along(call.window().dilation, axis);
}

int64_t output_extent(const BoundCall& call, Axis axis) {
  const Window& window = call.window();
  const Dims& x = *call.a().shape;
  const int64_t padded = extent_from_end(x, axis) + along(window.padding, axis) +
                         along(window.padding_after.value_or(window.padding), axis);
  const int64_t covered = reach(call, axis) + 1;
  if (padded < covered || padded > largest) {
    throw ShapeError(fmt::format(
        "x has shape {}, whose {} is {} with padding; expected from {}, which the filter covers, to {}",
        to_string(x), axis == height ? "height" : "width", padded, covered, largest));
  }
  return ((padded - covered) / along(window.stride, axis)) + 1;
}

Convolution::Axis window_axis(const BoundCall& call, const Dims& shape, Axis axis) {
  const Window& window = call.window();
  return {.inputs = static_cast<i32>(extent_from_end(*call.a().shape, axis)),
          .outputs = static_cast<i32>(extent_from_end(shape, axis)),
          .taps = static_cast<i32>(extent_from_end(*call.b().shape, axis)),
          .stride = static_cast<i32>(along(window.stride, axis)),
          .padding = static_cast<i32>(along(window.padding, axis)),
          .dilation = static_cast<i32>(along(window.dilation, axis)),
          .input_stride = stride_from_end(call.a(), axis),
          .tap_strides = {stride_from_end(call.b(), axis), stride_from_end(call.weights().back(), axis)}};
}

/// With one channel, that of the first axis that K does run along.
int64_t k_stride(const BoundArray& weight) {
  for (const Axis axis : {channel, width, height})
    if (extent_from_end(*weight.shape, axis) > 1) return stride_from_end(weight, axis);
  return 1;
}

bool has_channels_last(const BoundArray& array) {
  const int64_t step = std::abs(stride_from_end(array, channel));
  const int64_t across = std::abs(stride_from_end(array, width));
  return step != 0 && step < (across != 0 ? across : std::abs(stride_from_end(array, height)));
}

}  // namespace

Dims im2col_shape(const BoundCall& call) {
  const Window& window = call.window();
  check_pair("stride", window.stride, 1);
  check_pair("padding", window.padding, 0);
  check_pair("padding", window.padding_after.value_or(window.padding), 0);
  check_pair("dilation", window.dilation, 1);

  const Dims& x = *call.a().shape;
  const Dims& w = *call.b().shape;
  const auto has_pixels = [](const Dims& shape) {
    return extent_from_end(shape, height) > 0 && extent_from_end(shape, width) > 0;
  };
  if (x.size() < 3 || x.size() > 4 || !has_pixels(x)) {
    throw ShapeError(fmt::format("x has shape {}; expected (N, C, H, W) or (C, H, W), with H and W above 0",
                                 to_string(x)));
  }
  if (w.size() != 4 || w[1] != extent_from_end(x, channel) || !has_pixels(w)) {
    throw ShapeError(
        fmt::format("{} has shape {}; expected (O, {}, R, S) with R and S above 0, as x has shape {}",
                    call.b().name, to_string(w), extent_from_end(x, channel), to_string(x)));
  }
  if (std::max<int64_t>(w[1], 1) > largest / w[2] / w[3]) {
    throw ShapeError(fmt::format("{} has shape {}; expected under 2^31 elements in each filter",
                                 call.b().name, to_string(w)));
  }
  Dims shape;
  if (x.size() == 4) shape.push_back(x[0]);
  shape.push_back(w[0]);
  for (const Axis axis : {height, width}) shape.push_back(output_extent(call, axis));
  return shape;
}

Axes lay_out_im2col(const BoundCall& call, const Dims& shape, CallParams& params) {
  const BoundArray& x = call.a();
  const Dims& w = *call.b().shape;
  Convolution& convolution = params.convolution;
  convolution = {.y = window_axis(call, shape, height),
                 .x = window_axis(call, shape, width),
                 .channels = static_cast<i32>(w[1]),
                 .images = extent_from_end(shape, image),
                 .image_stride = x.shape->size() == 4 ? (*x.strides)[0] : 0,
                 .first_pixel = 0};

  const int64_t across = convolution.x.outputs;
  const int64_t down = convolution.y.outputs;
  params.sizes = {.m = across,
                  .n = w[0],
                  .k = w[1] * w[2] * w[3],
                  .batches = down * convolution.images,
                  .batch_rank = 2,
                  .batch_shape = {down, convolution.images}};
  params.arrays[0] = {.data = nullptr,
                      .row_stride = 1,
                      .column_stride = w[1] > 1 ? stride_from_end(x, channel) : 1,
                      .batch_strides = {across, across * down}};
  for (std::size_t index = kernels::first_weight; index < call.first_input(); ++index) {
    const BoundArray& weight = call.matrices()[index];
    params.arrays[index] = {.data = nullptr,
                            .row_stride = k_stride(weight),
                            .column_stride = (*weight.strides)[0],
                            .batch_strides = {}};
  }
  return {.row = width, .column = channel, .batch_rank = 2, .batch = {height, image}};
}

Filter filter_of(const BoundCall& call) {
  if (call.a_rows() != RowSource::im2col) return {};
  const Window& window = call.window();
  const Dims& w = *call.b().shape;
  return {.channels = w[1],
          .taps = w[2] * w[3],
          .taps_across = w[3],
          .stride_across = window.stride[1],
          .stride = std::ranges::max(window.stride),
          .padding = std::max(std::ranges::max(window.padding),
                              std::ranges::max(window.padding_after.value_or(window.padding))),
          .reach = std::max(reach(call, height), reach(call, width))};
}

bool is_matrix(const CallParams& params, int weight) {
  const Convolution& convolution = params.convolution;
  const int64_t tap_stride = params.arrays[kernels::first_weight + weight].row_stride * convolution.channels;
  return (convolution.x.taps == 1 || convolution.x.tap_strides[weight] == tap_stride) &&
         (convolution.y.taps == 1 || convolution.y.tap_strides[weight] == tap_stride * convolution.x.taps);
}

bool wants_channels_last(const BoundCall& call) {
  return call.a_rows() == RowSource::im2col && (has_channels_last(call.a()) || has_channels_last(call.b()));
}

}  // namespace tilewright::detail
