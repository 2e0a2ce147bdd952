#include "gemm/plan/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <tilewright/convert.hpp>

#include "gemm/resolve/overlap.hpp"
#include "support/arithmetic.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t margin_bytes = Spec::max_alignment;

template <class Stored>
double read(const std::byte* place) {
  Stored stored;
  std::memcpy(&stored, place, sizeof(stored));
  return kernels::widen<double>(stored);
}

struct Format {
  double (*read)(const std::byte*);
  /// Of the error's norm to the result's: about the spacing of the type's values, or of sums in f32.
  double tolerance;
};

Format format_of(DType type) {
  switch (type) {
    case DType::f64:
      return {read<kernels::f64>, 1e-3};
    case DType::f32:
      return {read<kernels::f32>, 1e-3};
    case DType::f16:
      return {read<kernels::f16>, 2e-3};
    case DType::bf16:
      return {read<kernels::bf16>, 8e-3};
    case DType::e4m3:
      return {read<kernels::e4m3>, 6e-2};
    case DType::e5m2:
      return {read<kernels::e5m2>, 1e-1};
    case DType::i32:
      return {read<kernels::i32>, 1e-3};
    case DType::i64:
      return {read<kernels::i64>, 1e-3};
    case DType::u8:
      return {read<kernels::u8>, 2e-2};
    default:
      return {read<kernels::i8>, 2e-2};
  }
}

/// Gives an output the least strides that keep its layout and the alignment of its rows. Returns its
/// elements.
std::int64_t close_gaps(kernels::Array& output, const kernels::Sizes& sizes, Ragged ragged) {
  constexpr std::int64_t unit = Spec::max_alignment;
  const bool by_rows = output.column_stride == 1;
  output.row_stride = by_rows ? sizes.n + ((((output.row_stride - sizes.n) % unit) + unit) % unit) : 1;
  output.column_stride = by_rows ? 1 : sizes.m;
  std::int64_t elements = by_rows ? sizes.m * output.row_stride : sizes.m * sizes.n;
  for (int axis = 0; axis < sizes.batch_rank && ragged != Ragged::m; ++axis) {
    output.batch_strides[axis] = round_up(elements, unit);
    elements = output.batch_strides[axis] * sizes.batch_shape[axis];
  }
  return elements;
}

}  // namespace

Trial::Trial(ResolvedCall& call, const KernelTraits& traits, Device device)
    : device_(device), stream_(call.bound().context.stream) {
  const BoundCall& bound = call.bound();
  CallParams params = call.params_for(traits);
  for (std::size_t index = bound.first_output(); index < bound.matrices().size(); ++index) {
    kernels::Array& output = params.arrays[index];
    const BoundArray& given = bound.matrices()[index];
    if (traits.outputs[index - bound.first_output()].fold != Fold::none) {
      const ByteRange range = byte_range(given);
      output.data = allocate(given.dtype, range.size(), nullptr, outputs_) - range.begin;
    } else {
      const std::int64_t elements = close_gaps(output, params.sizes, traits.ragged);
      output.data = allocate(given.dtype, elements * size_of(given.dtype), output.data, outputs_);
    }
  }
  rotation_.push_back(params);

  constexpr std::int64_t most_copies = 16;
  const TargetRow& row = device.target().row();
  const std::int64_t weight_bytes =
      std::max<std::int64_t>(byte_range(bound.b()).size() * std::ssize(bound.weights()), 1);
  const std::int64_t copies =
      std::min(ceil_div(2 * std::max(row.l2_bytes, row.l3_bytes), weight_bytes), most_copies);
  while (std::cmp_less(rotation_.size(), copies)) {
    for (std::size_t index = kernels::first_weight; index < bound.first_input(); ++index) {
      const BoundArray& weight = bound.matrices()[index];
      const ByteRange range = byte_range(weight);
      const std::byte* const lowest = static_cast<const std::byte*>(weight.data) + range.begin;
      std::byte* const copy = allocate(weight.dtype, range.size(), lowest, weights_);
      device.driver().copy(copy, lowest, static_cast<std::size_t>(range.size()), stream_);
      params.arrays[index].data = copy - range.begin;
    }
    rotation_.push_back(params);
  }
}

std::byte* Trial::allocate(DType dtype, std::int64_t size, const void* aligned_as,
                           std::vector<Buffer>& buffers) {
  const std::size_t bytes = static_cast<std::size_t>(size) + margin_bytes;
  const Buffer& buffer = buffers.emplace_back(Buffer{dtype, bytes, {device_, bytes, stream_}});
  return buffer.memory.data() + (reinterpret_cast<std::uintptr_t>(aligned_as) % margin_bytes);
}

Trial::Outputs Trial::sample(const LoadedPlan& kernel) {
  constexpr std::size_t samples = 1U << 16U;
  DeviceDriver& driver = device_.driver();
  std::vector<std::vector<std::byte>> host;
  for (const Buffer& output : outputs_) {
    // Cleared each time, so that a kernel which skips elements cannot pass on its predecessor's.
    driver.copy(output.memory.data(), host.emplace_back(output.bytes).data(), output.bytes, stream_);
  }
  kernel.launch(rotation_.front(), {.stream = stream_});

  Outputs values;
  for (const Buffer& output : outputs_) {
    std::byte* const bytes = host[values.size()].data();
    driver.copy(bytes, output.memory.data(), output.bytes, stream_);
    driver.synchronize(stream_);
    const auto element = static_cast<std::size_t>(size_of(output.dtype));
    const std::size_t step =
        ((output.bytes / element / samples) | 1U) * element;  // Odd, to visit every column.
    std::vector<double>& sampled = values.emplace_back();
    for (std::size_t at = 0; at + element <= output.bytes; at += step)
      sampled.push_back(format_of(output.dtype).read(bytes + at));
  }
  return values;
}

bool Trial::agree(const Outputs& one, const Outputs& other) const {
  for (std::size_t output = 0; output < outputs_.size(); ++output) {
    double error = 0;
    double norm = 0;
    for (std::size_t index = 0; index < one[output].size(); ++index) {
      const double expected = one[output][index];
      const double found = other[output][index];
      if (std::isfinite(expected) != std::isfinite(found)) return false;
      if (!std::isfinite(expected)) continue;
      error += (found - expected) * (found - expected);
      norm += expected * expected;
    }
    if (std::sqrt(error) > format_of(outputs_[output].dtype).tolerance * std::sqrt(norm)) return false;
  }
  return true;
}

double Trial::seconds(const LoadedPlan& kernel, int launches) {
  const auto enqueue = [&] {
    for (int launch = 0; launch < launches; ++launch)
      kernel.launch(rotation_[next_++ % rotation_.size()], {.stream = stream_});
  };
  return device_.driver().time(stream_, enqueue) / launches;
}

}  // namespace tilewright::detail
