#include <algorithm>
#include <array>
#include <cstdint>

#include <fmt/format.h>

#include "gemm/families/family.hpp"
#include "gemm/families/tiled.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

/// Columns are those of one weight.
struct Tiling {
  int tile_m;
  int tile_n;
  int warp_m;
  int warp_n;
};

constexpr std::array<Tiling, 13> tilings{{
    {128, 256, 64, 64},
    {256, 128, 64, 64},
    {128, 128, 64, 64},
    {128, 128, 64, 32},
    {128, 64, 64, 32},
    {64, 128, 32, 64},
    {64, 64, 32, 32},
    {64, 32, 32, 16},
    {32, 128, 32, 32},
    {32, 64, 32, 16},
    {32, 32, 16, 16},
    {16, 64, 16, 16},
    {16, 32, 16, 16},
}};

bool is_asynchronous(const Operand& operand) {
  return operand.major != Major::strided && operand.alignment >= 4;
}

/// Such an operand is gathered from padded lines, because `ldmatrix` cannot move or transpose it.
bool is_gathered(const Operand& operand) {
  return operand.dtype == DType::f64 || (operand.major == Major::mn && size_of(operand.dtype) != 2);
}

/// Whether f32 is multiplied by the f64 instruction. On Hopper that has the rate of the plain f32 units, and
/// is far easier to keep busy. Its products are exact.
bool widens(const KernelTraits& traits) { return traits.a.dtype == DType::f32 && !traits.tf32; }

bool promotes(const KernelTraits& traits) { return traits.promotes() && !widens(traits); }

int padding_bytes(const KernelTraits& traits) { return size_of(traits.a.dtype) >= 4 ? 32 : 16; }

/// A configuration, and what follows from it for one problem.
class Shape {
 public:
  Shape(const KernelTraits& traits, Tiling tiling, int tile_k, int stages)
      : traits_(&traits), tiling_(tiling), tile_k_(tile_k), stages_(stages) {}

  Shape(const KernelTraits& traits, const Config& config)
      : Shape(traits, {config.at("tile_m"), config.at("tile_n"), config.at("warp_m"), config.at("warp_n")},
              config.at("tile_k"), config.at("stages")) {}

  [[nodiscard]] Config config() const {
    return {{"tile_m", tiling_.tile_m}, {"tile_n", tiling_.tile_n}, {"tile_k", tile_k_},
            {"warp_m", tiling_.warp_m}, {"warp_n", tiling_.warp_n}, {"stages", stages_},
            {"threads", threads()}};
  }

  /// The ring of stages, which the epilogue then reuses for a slab of 16 padded rows a warp.
  [[nodiscard]] int shared_bytes() const {
    return std::max(stages_ * stage_bytes(),
                    warps() * weights() * 16 * (tiling_.warp_n + 8) * size_of(traits_->accumulator));
  }

  [[nodiscard]] bool is_legal(const Target& target) const {
    const KernelTraits& traits = *traits_;
    // Gathering, the separate sums of 8-bit floats and many copies all take registers from the tile.
    const bool plain = !promotes(traits) && copies() <= 16 &&
                       (size_of(traits.a.dtype) >= 4 || (!is_gathered(traits.a) && !is_gathered(traits.b))) &&
                       is_asynchronous(traits.a) && is_asynchronous(traits.b);
    const bool every_thread_copies =
        std::min(tiling_.tile_m, tiling_.tile_n) * depth_bytes() >= 16 * threads();
    const bool stages_suit = sums() > 32 ? stages_ <= 4 : stages_ >= 4;
    const int most_sums =
        is_float8(traits.a.dtype) && (depth_bytes() > 64 || is_gathered(traits.a)) ? 32 : 64;
    return sums() <= (plain ? 128 : most_sums) && copies() <= (sums() > 32 ? 32 : 48) &&
           every_thread_copies && stages_suit && shared_bytes() <= target.local_memory_bytes();
  }

  [[nodiscard]] WorkGroupCost cost(const Target& target) const {
    const KernelTraits& traits = *traits_;
    const int steps = depth_bytes() / 32;
    const auto reads = [](const Operand& operand, int extent) {
      return extent / 4.0 * (is_gathered(operand) && size_of(operand.dtype) == 1 ? 8 : 1);
    };
    // One lap, on each of the resources that might limit it.
    // An instruction on f64 takes about twice as long, for twice the registers.
    constexpr double cycles_per_mma = 7;
    constexpr double l2_bytes_per_cycle = 56;
    const double warps_per_scheduler = std::max(warps(), 4) / 4.0;
    const double tensor_cores =
        warps_per_scheduler * steps * sums() / 4 * cycles_per_mma * (widens(traits) ? 2 : 1);
    // Rounding a word to tf32 takes several instructions.
    const double rounding =
        traits.tf32 ? warps_per_scheduler * steps * (tiling_.warp_m + (weights() * tiling_.warp_n)) : 0;
    const double shared_memory =
        (warps() * steps *
         (reads(traits.a, tiling_.warp_m) + (weights() * reads(traits.b, tiling_.warp_n)))) +
        (warps() * copies() * 4.0);
    // Traffic is never quite hidden: it competes for shared memory, and for power.
    constexpr double cycles_per_byte = 1.0 / 256;
    const double lap =
        std::max({tensor_cores + rounding, shared_memory, stage_bytes() / l2_bytes_per_cycle}) +
        (stage_bytes() * cycles_per_byte);

    // Warps that share a scheduler cover each other's waits at the barrier and on their copies.
    constexpr double barrier = 50;
    constexpr double cycles_per_copy = 14;
    const double waits = (barrier + (copies() * cycles_per_copy)) / warps_per_scheduler;
    constexpr double memory_latency = 1250;
    const double exposed = (is_asynchronous(traits.a) ? 0 : 1) + (is_asynchronous(traits.b) ? 0 : weights());
    const double lap_latency =
        std::max(lap + waits, memory_latency / (stages_ - 1)) + (exposed * memory_latency);
    const double finishing = tiling_.warp_m * tiling_.warp_n / 32.0 * (traits.epilogue.cost + 6);

    const int registers = std::min((3 * sums() / 2) + 64, 256);
    const auto resident =
        std::min<std::int64_t>(65536 / (registers * threads()), target.local_memory_bytes() / shared_bytes());
    const auto laps = static_cast<double>(ceil_div(traits.k, tile_k_));
    return {.busy = (laps * lap) + (finishing * warps() / 4),
            .latency = (laps * lap_latency) + (2 * finishing) + (2 * memory_latency),
            .resident = static_cast<int>(resident),
            .has_room_to_cut = tiling_.warp_m * tiling_.warp_n * weights() < 64 * 64};
  }

 private:
  [[nodiscard]] int weights() const { return traits_->weights(); }
  [[nodiscard]] int warps() const {
    return tiling_.tile_m / tiling_.warp_m * (tiling_.tile_n / tiling_.warp_n);
  }
  [[nodiscard]] int threads() const { return 32 * warps(); }
  [[nodiscard]] int depth_bytes() const { return tile_k_ * size_of(traits_->a.dtype); }
  /// In registers of each thread.
  [[nodiscard]] int sums() const {
    return tiling_.warp_m * tiling_.warp_n * weights() *
           (widens(*traits_) ? 8 : size_of(traits_->accumulator)) / 128;
  }

  [[nodiscard]] int stage_bytes() const {
    const auto panel = [&](const Operand& operand, int extent) {
      return (extent * depth_bytes()) +
             (is_gathered(operand) ? (operand.major == Major::mn ? tile_k_ : extent) * padding_bytes(*traits_)
                                   : 0);
    };
    return panel(traits_->a, tiling_.tile_m) + (weights() * panel(traits_->b, tiling_.tile_n));
  }

  /// Accesses to global memory by one thread for one stage.
  [[nodiscard]] int copies() const {
    return depth_bytes() *
           ((tiling_.tile_m / traits_->a.alignment) + (weights() * tiling_.tile_n / traits_->b.alignment)) /
           threads();
  }

  const KernelTraits* traits_;
  Tiling tiling_;
  int tile_k_;
  int stages_;
};

class Sm80 final : public Family {
 public:
  [[nodiscard]] std::string_view name() const override { return "sm80"; }

  [[nodiscard]] std::optional<std::string> refusal(const KernelRequest& request) const override {
    const DType type = request.traits.a.dtype;
    if (!request.target.has("async_copy")) return "the target has no cp.async";
    if (request.language != Language::cuda) return "its source is CUDA";
    if (request.traits.a_rows == RowSource::im2col) return "it has no convolutions";
    // Only Hopper, the one generation with wgmma, is sure to multiply f64 fast. Batch-invariant f32 keeps to
    // one family on every GPU.
    if (widens(request.traits) && (!request.target.has("wgmma") || request.traits.batch_invariant))
      return "tensor cores take f32 only with tf32=True";
    const std::string_view kind = type == DType::f32 ? "tf32" : to_string(type);
    const std::string aspect = fmt::format("mma_{}", is_float8(type) ? "fp8" : kind);
    if (!request.target.has(aspect)) return fmt::format("the target has no {}", aspect);
    if (request.traits.k >= std::int64_t{1} << 34) return "it counts the tiles along K in 32 bits";
    if (candidates(request).empty()) return "the operands need too many separate loads";
    return std::nullopt;
  }

  [[nodiscard]] std::vector<Candidate> candidates(const KernelRequest& request) const override {
    std::vector<Candidate> legal;
    for (const Tiling& tiling : tilings) {
      for (const int depth_bytes : {128, 64}) {
        for (const int stages : {3, 4, 8}) {
          const Shape shape{request.traits, tiling, depth_bytes / size_of(request.traits.a.dtype), stages};
          if (shape.is_legal(request.target))
            add_tiled_candidates(request, shape.config(), shape.cost(request.target), legal);
        }
      }
    }
    return legal;
  }

  [[nodiscard]] KernelSource source(const KernelRequest& request, const Config& config) const override {
    Config constants = config;
    constants["shared_bytes"] = Shape{request.traits, config}.shared_bytes();
    constants["promotes"] = promotes(request.traits) ? 1 : 0;
    constants["widens"] = widens(request.traits) ? 1 : 0;
    constants["padding_bytes"] = padding_bytes(request.traits);
    return {.text = tiled_source(name(), request, constants, 1).text, .options = rounding_options(request)};
  }

  [[nodiscard]] std::size_t workspace_bytes(const KernelRequest& request, const Config& config,
                                            const LargestCall& /*call*/) const override {
    return TileGrid{request, config, Shape{request.traits, config}.cost(request.target)}.most_scratch_bytes();
  }

  [[nodiscard]] PartialSpan partial_span(const KernelRequest& /*request*/,
                                         const Config& config) const override {
    return {.rows = config.at("warp_m"), .columns = config.at("warp_n")};
  }

  [[nodiscard]] std::unique_ptr<Launcher> launcher(const KernelRequest& request, const Config& config,
                                                   const Program& program, Device device) const override {
    const Shape shape{request.traits, config};
    return tiled_launcher(
        {name(), {request, config, shape.cost(request.target)}, config.at("threads"), shape.shared_bytes()},
        request.traits, program, device);
  }
};

}  // namespace

const Family& sm80_family() {
  static const Sm80 family;
  return family;
}

}  // namespace tilewright::detail
