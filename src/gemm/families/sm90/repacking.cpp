#include "gemm/families/sm90/repacking.hpp"

#include <array>
#include <functional>
#include <numeric>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include <tilewright/gemm/operand/repack_job.hpp>

#include "gemm/families/slices.hpp"
#include "gemm/families/stream_k.hpp"

namespace tilewright::detail::sm90 {
namespace {

using kernels::Convolution;
using kernels::i32;
using kernels::i64;
using kernels::operand::Repack;

constexpr i64 chunk_bytes = 16;
/// The largest step between pixels that an im2col descriptor takes.
constexpr i64 longest_step = 8;
/// An unfolded image is several times its own size, so a batch is taken in parts of about this many bytes.
constexpr i64 unfolded_bytes = 64'000'000;
/// A part starts at a multiple of this many images, which keeps every array as aligned as it was.
constexpr i64 image_unit = 16;

/// A reduction has already cut its call into slices, which need not be whole images.
bool takes_parts(const KernelTraits& traits, Repacking::Steps steps) {
  return steps.unfolds_across && !traits.reduces();
}

/// Long lines start on L2's lines, so that a stage touches no more of them than it must.
i64 pitch_bytes(i64 depth_bytes) { return round_up(depth_bytes, depth_bytes > 1024 ? 128 : chunk_bytes); }

std::size_t copy_bytes(i64 lines, i64 depth_bytes) {
  return static_cast<std::size_t>(round_up(lines * pitch_bytes(depth_bytes), scratch_alignment));
}

/// An axis whose windows are single pixels.
Convolution::Axis pixel_axis(i64 extent, i64 stride) {
  const auto pixels = static_cast<i32>(extent);
  return {.inputs = pixels,
          .outputs = pixels,
          .taps = 1,
          .stride = 1,
          .padding = 0,
          .dilation = 1,
          .input_stride = stride,
          .tap_strides = {}};
}

/// One call's copies, and its parameters as the product's kernel then needs them.
class Copies {
 public:
  Copies(const CallParams& given, const KernelTraits& traits, Repacking::Steps steps, std::byte* scratch)
      : params(given), element_bytes_(size_of(traits.a.dtype)), first_(aligned_scratch(scratch)) {
    if (traits.a_rows == RowSource::im2col) {
      if (steps.copies_a) copy_image(steps);
      for (int weight = 0; weight < traits.weights() && steps.copies_weights; ++weight)
        copy_filters(given.convolution, weight, steps);
      return;
    }
    if (steps.copies_a)
      copy_matrices(0, given.sizes.m, &kernels::Array::row_stride, &kernels::Array::column_stride);
    for (int weight = 0; weight < traits.weights() && steps.copies_weights; ++weight) {
      copy_matrices(kernels::first_weight + weight, given.sizes.n, &kernels::Array::column_stride,
                    &kernels::Array::row_stride);
    }
  }

  CallParams params;
  kernels::operand::RepackJob job{};
  std::uint32_t blocks = 0;
  std::size_t bytes = 0;

 private:
  /// Points the array at its copy, and returns the elements from one line of that to the next.
  i64 add(kernels::Array& array, const Convolution& source, i64 channel_stride) {
    const i64 lines = source.images * source.y.outputs * source.x.outputs;
    const i64 depth = i64{source.y.taps} * source.x.taps * source.channels;
    const i64 chunks = pitch_bytes(depth * element_bytes_) / chunk_bytes;
    const bool down_lines = channel_stride != 1 || chunks < 16;
    const i64 across = ceil_div(chunks, down_lines ? 2 : 32);
    const i64 warps = across * ceil_div(lines, down_lines ? 32 : 1);
    if (std::max(lines, warps) >= i64{1} << 31)
      throw ShapeError(fmt::format(
          "an operand has {} rows in all; expected under 2^31, or another family than sm90", lines));

    Repack& repack = job.operands[count_++];
    repack = {.from = array.data,
              .to = first_ + bytes,
              .source = source,
              .channel_stride = channel_stride,
              .lines = lines,
              .depth = static_cast<kernels::u32>(depth),
              .chunks = static_cast<kernels::u32>(chunks),
              .down_lines = down_lines,
              .warps_across = static_cast<kernels::u32>(across),
              .blocks = static_cast<kernels::u32>(ceil_div(warps, kernels::operand::repack_warps))};
    array.data = repack.to;
    blocks += repack.blocks;
    bytes += copy_bytes(lines, depth * element_bytes_);
    return chunks * chunk_bytes / element_bytes_;
  }

  void copy_matrices(int index, i64 lines, i64 kernels::Array::* line_stride,
                     i64 kernels::Array::* k_stride) {
    kernels::Array& array = params.arrays[index];
    const bool is_shared = array.batch_strides[0] == 0;
    const Convolution source{.y = pixel_axis(1, 0),
                             .x = pixel_axis(lines, array.*line_stride),
                             .channels = static_cast<i32>(params.sizes.k),
                             .images = is_shared ? 1 : params.sizes.batches,
                             .image_stride = array.batch_strides[0],
                             .first_pixel = 0};
    array.*line_stride = add(array, source, array.*k_stride);
    array.*k_stride = 1;
    array.batch_strides[0] = is_shared ? 0 : lines * (array.*line_stride);
  }

  /// Along an unfolded axis the copy has a pixel for each output, whose channels are its whole window.
  void copy_image(Repacking::Steps steps) {
    Convolution& rest = params.convolution;
    Convolution source = rest;
    source.first_pixel = 0;
    const auto divide = [](bool unfolds, Convolution::Axis& of_copy, Convolution::Axis& of_product) {
      if (unfolds) {
        of_product = pixel_axis(of_product.outputs, 0);
      } else {
        of_copy = pixel_axis(of_copy.inputs, of_copy.input_stride);
      }
    };
    divide(steps.unfolds_across, source.x, rest.x);
    divide(steps.unfolds_down, source.y, rest.y);
    rest.channels *= source.x.taps * source.y.taps;
    rest.x.input_stride = add(params.arrays[0], source, params.arrays[0].column_stride);
    rest.y.input_stride = rest.x.input_stride * rest.x.inputs;
    rest.image_stride = rest.y.input_stride * rest.y.inputs;
    params.arrays[0].column_stride = 1;
  }

  /// A filter is an image too, and an unfolded axis of it is a single window.
  void copy_filters(const Convolution& given, int weight, Repacking::Steps steps) {
    kernels::Array& array = params.arrays[kernels::first_weight + weight];
    const auto axis = [&](const Convolution::Axis& of_filter, bool unfolds) {
      Convolution::Axis pixels = pixel_axis(of_filter.taps, of_filter.tap_strides[weight]);
      if (unfolds) std::swap(pixels.outputs, pixels.taps);
      return pixels;
    };
    const Convolution source{.y = axis(given.y, steps.unfolds_down),
                             .x = axis(given.x, steps.unfolds_across),
                             .channels = given.channels,
                             .images = params.sizes.n,
                             .image_stride = array.column_stride,
                             .first_pixel = 0};
    const i64 pitch = add(array, source, array.row_stride);
    params.convolution.x.tap_strides[weight] = pitch;
    params.convolution.y.tap_strides[weight] = pitch * source.x.outputs;
    array.row_stride = 1;
    array.column_stride = pitch * source.x.outputs * source.y.outputs;
  }

  i64 element_bytes_;
  kernels::u8* first_;
  int count_ = 0;
};

class RepackingLauncher final : public Launcher {
 public:
  RepackingLauncher(std::unique_ptr<Launcher> product, Kernel kernel, KernelTraits traits,
                    Repacking::Steps steps)
      : product_(std::move(product)),
        kernel_(std::move(kernel)),
        traits_(std::move(traits)),
        steps_(steps),
        slicer_(traits_) {}

  [[nodiscard]] std::size_t workspace_bytes(const CallParams& params) const override {
    std::size_t most = 0;
    for_each_part(params, [&](const CallParams& part) {
      const Copies copies{part, traits_, steps_, nullptr};
      most = std::max(most, scratch_alignment + copies.bytes + product_->workspace_bytes(copies.params));
    });
    return most;
  }

  void launch(const CallParams& params, std::byte* workspace, Stream stream) const override {
    for_each_part(params, [&](const CallParams& part) { launch_part(part, workspace, stream); });
  }

 private:
  template <class Visit>
  void for_each_part(const CallParams& whole, const Visit& visit) const {
    const Convolution& convolution = whole.convolution;
    if (!takes_parts(traits_, steps_) || convolution.images <= image_unit) return visit(whole);
    const i64 lines =
        i64{steps_.unfolds_down ? convolution.y.outputs : convolution.y.inputs} * convolution.x.outputs;
    const i64 unit_bytes =
        image_unit * lines * pitch_bytes(traits_.filter.channels * size_of(traits_.a.dtype));
    const i64 each = std::max<i64>(unfolded_bytes / unit_bytes, 1) * image_unit;

    // The images are the slowest axis, or have been merged into it.
    Box box{.origin = {}, .extents = slicer_.extents(whole.sizes)};
    std::size_t axis = box.extents.size() - 1;
    while (box.extents[axis] == 1) --axis;
    const i64 steps_per_image = box.extents[axis] / convolution.images;
    for (i64 first = 0; first < convolution.images; first += each) {
      const i64 images = std::min(each, convolution.images - first);
      box.origin[axis] = first * steps_per_image;
      box.extents[axis] = images * steps_per_image;
      CallParams part = slicer_.slice(whole, box);
      part.convolution.first_pixel = 0;
      part.convolution.images = images;
      part.arrays[0].data = static_cast<std::byte*>(part.arrays[0].data) +
                            (first * convolution.image_stride * slicer_.element_bytes(0));
      visit(part);
    }
  }

  void launch_part(const CallParams& params, std::byte* workspace, Stream stream) const {
    const Copies copies{params, traits_, steps_, workspace};
    const std::array<KernelArgument, 1> arguments{{{&copies.job, sizeof(copies.job)}}};
    kernel_.launch({.grid = {.x = copies.blocks},
                    .block = {.x = 32 * kernels::operand::repack_warps},
                    .stream = stream,
                    .dependent_launch = true},
                   arguments);
    product_->launch(copies.params, workspace + scratch_alignment + copies.bytes, stream);
  }

  std::unique_ptr<Launcher> product_;
  Kernel kernel_;
  KernelTraits traits_;
  Repacking::Steps steps_;
  Slicer slicer_;
};

/// Why TMA and wgmma cannot take the operand as it lies.
std::optional<std::string> operand_refusal(const KernelTraits& traits, bool is_a) {
  const Operand& operand = is_a ? traits.a : traits.b;
  const std::string_view name = is_a ? "a" : "b";
  if (operand.major == Major::strided) return fmt::format("{} has no contiguous axis", name);
  if (!operand.forward) return fmt::format("{} has negative or overlapping strides", name);
  if (operand.alignment < chunk_bytes)
    return fmt::format("{} is aligned to {} bytes, and TMA needs 16", name, operand.alignment);
  if (operand.major == Major::mn && size_of(operand.dtype) != 2)
    return fmt::format("{} is not contiguous along K, which wgmma allows only for 16-bit types", name);
  if (is_a && traits.ragged == Ragged::m && operand.major != Major::k)
    return "with groups, a must be contiguous along K";
  if (!is_a && operand.major == Major::k && traits.filter.taps > 1 &&
      traits.filter.channels * size_of(operand.dtype) % chunk_bytes != 0)
    return "the channels do not fill multiples of 16 bytes, which TMA needs";
  return std::nullopt;
}

}  // namespace

Repacking::Repacking(const KernelRequest& given) : given_filter_(given.traits.filter), request_(given) {
  KernelTraits& traits = request_.traits;
  if (given.language != Language::cuda || traits.k == 0) return;
  Filter& filter = traits.filter;
  const i64 element_bytes = size_of(traits.a.dtype);
  steps_.unfolds_across = filter.taps_across > 1 && filter.channels * element_bytes <= chunk_bytes;
  steps_.unfolds_down =
      steps_.unfolds_across && (filter.stride > longest_step || traits.k * element_bytes <= 128);
  steps_.copies_a = steps_.unfolds_across || operand_refusal(traits, true);
  steps_.copies_weights = steps_.unfolds_across || operand_refusal(traits, false);

  if (steps_.copies_a) traits.a = {traits.a.dtype, Major::k, chunk_bytes, true};
  if (steps_.copies_weights) traits.b = {traits.b.dtype, Major::k, chunk_bytes, true};
  if (steps_.unfolds_down) {
    filter = {.channels = traits.k, .taps = 1, .taps_across = 1, .stride_across = 1, .stride = 1};
  } else if (steps_.unfolds_across) {
    filter.channels *= filter.taps_across;
    filter.taps /= std::exchange(filter.taps_across, 1);
  }
}

std::optional<std::string> Repacking::refusal() const {
  if (is_needed()) return std::nullopt;
  const auto reason = operand_refusal(request_.traits, true);
  return reason ? reason : operand_refusal(request_.traits, false);
}

std::string Repacking::source() const {
  if (!is_needed()) return "";
  return fmt::format(R"(
#include <tilewright/gemm/operand/repack.hpp>

extern "C" __global__ void tilewright_repack(const __grid_constant__ operand::RepackJob job) {{
  operand::repack<u{}, {}>(job);
}}
)",
                     8 * size_of(request_.traits.a.dtype), steps_.unfolds_across);
}

CostModel Repacking::added_to(CostModel product) const {
  if (!is_needed()) return product;
  constexpr double launching = 1.8;
  const double bytes_per_microsecond = 11e3 * request_.target.compute_units();
  const KernelTraits& traits = request_.traits;
  const ProductSize size{traits};
  const i64 depth =
      size.convolves ? traits.filter.channels * traits.filter.stride * traits.filter.stride : traits.k;
  const double row = steps_.copies_a ? static_cast<double>(depth * size_of(traits.a.dtype)) : 0;
  const double weights =
      steps_.copies_weights ? size.weight_bytes * static_cast<double>(std::max<i64>(size.groups, 1)) : 0;
  return [=, product = std::move(product)](Extent extent) {
    const auto batches = static_cast<double>(extent.batches);
    const double bytes =
        (batches * static_cast<double>(extent.m) * row) + (weights * (size.convolves ? 1 : batches));
    return launching + (bytes / bytes_per_microsecond) + product(extent);
  };
}

std::size_t Repacking::most_bytes(const LargestCall& call) const {
  if (!is_needed()) return 0;
  const KernelTraits& traits = request_.traits;
  const auto elements = [](const Dims& shape) {
    return std::reduce(shape.begin(), shape.end(), i64{1}, std::multiplies{});
  };
  const bool convolves = traits.a_rows == RowSource::im2col;
  const i64 depth = convolves ? traits.filter.channels : traits.k;
  i64 a_lines = elements(call.a) / (convolves ? given_filter_.channels : depth);
  if (steps_.unfolds_across) {
    const i64 width = call.a[call.a.size() - 1];
    const i64 windows = ((width + (2 * given_filter_.padding)) / given_filter_.stride_across) + 1;
    a_lines = steps_.unfolds_down ? call.rows : a_lines / width * windows;
  }
  const i64 depth_bytes = depth * size_of(traits.a.dtype);
  if (const i64 images = call.a.size() == 4 ? call.a[0] : 1;
      takes_parts(traits, steps_) && images > image_unit)
    a_lines =
        std::min(a_lines, std::max(unfolded_bytes / pitch_bytes(depth_bytes), a_lines / images * image_unit));
  return scratch_alignment + (steps_.copies_a ? copy_bytes(a_lines, depth_bytes) : 0) +
         (steps_.copies_weights ? traits.weights() * copy_bytes(elements(call.b) / depth, depth_bytes) : 0);
}

std::unique_ptr<Launcher> Repacking::around(std::unique_ptr<Launcher> product, const Program& program,
                                            Device device) const {
  if (!is_needed()) return product;
  return std::make_unique<RepackingLauncher>(std::move(product), program.kernel("tilewright_repack", device),
                                             request_.traits, steps_);
}

}  // namespace tilewright::detail::sm90
