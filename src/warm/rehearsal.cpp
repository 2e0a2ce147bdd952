#include "warm/rehearsal.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <type_traits>
#include <utility>

#include <tilewright/convert.hpp>

#include "gemm/resolve/overlap.hpp"
#include "gemm/run/execute.hpp"
#include "runtime/driver.hpp"

namespace tilewright::detail {
namespace {

/// Random, as a GPU draws less power on constant data, and clocks higher. Larger arrays repeat the block.
template <class Stored>
std::vector<std::byte> random_block(std::size_t bytes, float low, float high) {
  constexpr std::size_t most_elements = 1'048'573;  // A prime, so that rows do not repeat with it.
  std::vector<std::byte> block(std::min(bytes, most_elements * sizeof(Stored)));
  std::minstd_rand engine{static_cast<unsigned>(bytes)};
  std::uniform_real_distribution<float> uniform{low, high};
  for (std::size_t at = 0; at < block.size(); at += sizeof(Stored)) {
    Stored value{};
    if constexpr (std::is_integral_v<Stored>) {
      value = static_cast<Stored>(uniform(engine));
    } else {
      value = kernels::narrow<Stored>(uniform(engine));
    }
    std::memcpy(&block[at], &value, sizeof(value));
  }
  return block;
}

std::vector<std::byte> random_block(DType type, std::size_t bytes) {
  switch (type) {
    case DType::f64:
      return random_block<kernels::f64>(bytes, -1, 1);
    case DType::f32:
      return random_block<kernels::f32>(bytes, -1, 1);
    case DType::f16:
      return random_block<kernels::f16>(bytes, -1, 1);
    case DType::bf16:
      return random_block<kernels::bf16>(bytes, -1, 1);
    case DType::e4m3:
      return random_block<kernels::e4m3>(bytes, -1, 1);
    case DType::e5m2:
      return random_block<kernels::e5m2>(bytes, -1, 1);
    case DType::i32:
      return random_block<kernels::i32>(bytes, -100, 100);
    case DType::i64:
      return random_block<kernels::i64>(bytes, -100, 100);
    case DType::i8:
      return random_block<kernels::i8>(bytes, -100, 100);
    default:
      return random_block<kernels::i8>(bytes, 0, 2);
  }
}

class RandomArrays {
 public:
  explicit RandomArrays(Device device) : device_(device) {}

  TensorView like(const Spec& spec) {
    constexpr std::size_t margin_bytes = 2 * Spec::max_alignment;
    const ByteRange range = byte_range(bind_array({Slot::a}, spec));
    const std::size_t bytes = static_cast<std::size_t>(range.size()) + margin_bytes;
    std::byte* const memory = buffers_.emplace_back(device_, bytes, Stream{}).data();
    const std::vector<std::byte> block = random_block(spec.dtype, bytes);
    for (std::size_t at = 0; at < bytes; at += block.size())
      device_.driver().copy(memory + at, block.data(), std::min(block.size(), bytes - at), {});
    device_.synchronize();
    // Exactly as aligned as the spec says: more would select another kernel.
    const std::int64_t shift =
        (range.begin % Spec::max_alignment) + Spec::max_alignment + (spec.alignment % Spec::max_alignment);
    return {memory - range.begin + shift, spec.dtype, spec.shape, device_, spec.strides};
  }

  void fill(Value& value) {
    if (const auto* spec = std::get_if<Spec>(&value)) value = like(*spec);
    if (const auto* grouped = std::get_if<PerGroup>(&value))
      value = per_group(like(std::get<Spec>(grouped->array)));
  }

  /// Of uneven groups that cover the rows.
  TensorView offsets(std::int64_t groups, std::int64_t rows) {
    std::vector<std::int32_t> ends(static_cast<std::size_t>(groups), static_cast<std::int32_t>(rows));
    std::minstd_rand engine{static_cast<unsigned>(rows)};
    for (std::size_t group = 1; group < ends.size(); ++group)
      ends[group] = static_cast<std::int32_t>(engine() % (rows + 1));
    std::ranges::sort(ends);
    const TensorView view = like(Spec{{groups}, DType::i32});
    device_.driver().copy(view.data, ends.data(), ends.size() * sizeof(std::int32_t), {});
    device_.synchronize();
    return view;
  }

 private:
  Device device_;
  std::vector<DeviceBuffer> buffers_;
};

}  // namespace

void tune_on_random_arrays(GemmSpec spec, Device device, std::function<void(TuneProgress)> on_progress) {
  RandomArrays arrays{device};
  spec.options.tune = true;
  spec.options.on_tune_progress = std::move(on_progress);
  const std::int64_t rows = spec.array(Slot::a).shape[0];
  for (GemmSpec::Entry& entry : spec.entries) {
    if (entry.slot == Slot::offsets) entry.value = arrays.offsets(spec.array(Slot::offsets).shape[0], rows);
    arrays.fill(entry.value);
  }
  BoundCall call{spec};
  execute(call, signature_of(call));
  device.synchronize();
}

}  // namespace tilewright::detail
