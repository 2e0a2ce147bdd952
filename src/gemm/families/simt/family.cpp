#include <algorithm>
#include <array>
#include <cstdint>

#include "gemm/families/family.hpp"
#include "gemm/families/tiled.hpp"
#include "support/arithmetic.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

struct Shape {
  int tile_m;
  int tile_n;
  int tile_k;
  int thread_m;
  int thread_n;

  [[nodiscard]] int threads() const { return tile_m / thread_m * (tile_n / thread_n); }

  [[nodiscard]] Config config() const {
    return {{"tile_m", tile_m},     {"tile_n", tile_n},     {"tile_k", tile_k},
            {"thread_m", thread_m}, {"thread_n", thread_n}, {"threads", threads()}};
  }
};

constexpr std::array<Shape, 11> shapes{{
    {128, 128, 8, 8, 8},
    {128, 128, 16, 8, 8},
    {64, 128, 8, 8, 8},
    {128, 64, 8, 8, 4},
    {128, 64, 16, 8, 4},
    {64, 64, 16, 8, 4},
    {64, 64, 8, 4, 4},
    {32, 64, 16, 4, 4},
    {32, 32, 32, 2, 4},
    {16, 32, 64, 1, 4},
    {16, 32, 16, 1, 4},
}};

constexpr int most_sum_registers = 64;
constexpr int registers_per_unit = 65536;

/// NVIDIA gives a kernel more than 48 KiB only as dynamic memory.
std::int64_t static_local_bytes(const Target& target) {
  return target.vendor() == "amd" ? target.local_memory_bytes()
                                  : std::min(std::int64_t{48} * 1024, target.local_memory_bytes());
}

int words_of(DType type) { return size_of(type) / 4; }

int sum_registers(const KernelTraits& traits, const Shape& shape) {
  return shape.thread_m * shape.thread_n * traits.weights() * words_of(traits.accumulator);
}

/// Two stages of padded panels, the tile's place, a convolution's corners, and a reduction's values.
int local_bytes(const KernelTraits& traits, const Shape& shape) {
  const int corners = traits.a_rows == RowSource::im2col ? shape.tile_m : 1;
  const int values = traits.reduces() ? shape.threads() : 1;
  int value_bytes = size_of(traits.accumulator);
  for (std::size_t index = 0; index < traits.outputs.size(); ++index) {
    if (traits.outputs[index].fold != Fold::none)
      value_bytes = std::max(value_bytes, size_of(traits.epilogue.value_type(index)));
  }
  const int panels = 2 * shape.tile_k * (shape.tile_m + 4 + ((shape.tile_n + 4) * traits.weights()));
  return 112 + (corners * 16) + (panels * size_of(traits.accumulator)) + (values * value_bytes);
}

/// Whether 128 registers a thread are enough, so that two groups of 256 can be resident.
bool is_lean(const KernelRequest& request, int tile_k) {
  const KernelTraits& traits = request.traits;
  // The generations with clusters keep more of the addressing in uniform registers.
  const int deepest = request.target.has("clusters") && traits.weights() == 1 ? 16 : 8;
  return traits.a.alignment == 16 && traits.b.alignment == 16 && traits.accumulator != DType::f64 &&
         traits.batch_rank <= 1 && traits.array_count() <= 6 && traits.epilogue.cost <= 40 &&
         tile_k <= deepest && traits.a_rows != RowSource::im2col && !traits.reduces();
}

WorkGroupCost work_group_cost(const KernelRequest& request, const Shape& shape) {
  const KernelTraits& traits = request.traits;
  const int weights = traits.weights();
  const int warps = shape.threads() / 32;
  const int words = words_of(traits.accumulator);
  const double carried = 1.0 * shape.tile_k * (shape.tile_m + (shape.tile_n * weights)) / shape.threads();

  // For one warp and one lap: four schedulers issue instructions, and one port serves local memory.
  const double reads =
      shape.tile_k * words * (std::max(shape.thread_m / 4.0, 1.0) + (shape.thread_n / 4.0 * weights));
  const double instructions = (shape.tile_k * sum_registers(traits, shape)) + reads + (2 * carried) + 30;
  const double lap = warps * std::max(instructions / 4, (2 * reads) + (1.5 * carried * words));
  // A lone warp on a scheduler stalls on its own results.
  constexpr double memory_latency = 700;
  const double lap_latency = std::max({lap, 1.4 * instructions, memory_latency}) + 60;
  const double finishing = shape.thread_m * shape.thread_n * (traits.epilogue.cost + 16.0);

  const int registers = is_lean(request, shape.tile_k) ? std::min(sum_registers(traits, shape) + 64, 128)
                                                       : sum_registers(traits, shape) + 96;
  const auto resident =
      std::min<std::int64_t>(registers_per_unit / (registers * shape.threads()),
                             request.target.local_memory_bytes() / local_bytes(traits, shape));
  const auto laps = static_cast<double>(ceil_div(traits.k, shape.tile_k));
  return {.busy = (laps * lap) + (finishing * warps / 4),
          .latency = (laps * lap_latency) + (2 * finishing) + (2 * memory_latency),
          .resident = static_cast<int>(resident)};
}

TileGrid grid_of(const KernelRequest& request, const Config& config) {
  const Shape shape{config.at("tile_m"), config.at("tile_n"), config.at("tile_k"), config.at("thread_m"),
                    config.at("thread_n")};
  return {request, config, work_group_cost(request, shape)};
}

class Simt final : public Family {
 public:
  [[nodiscard]] std::string_view name() const override { return "simt"; }

  [[nodiscard]] std::optional<std::string> refusal(const KernelRequest& request) const override {
    if (request.language == Language::cpp) return "plain C++ has no work-groups";
    const bool may_have_fp64 = request.target.has("fp64") || request.target.row().may_have_other_aspects;
    if (request.traits.accumulator == DType::f64 && !may_have_fp64) return "the target has no fp64";
    return std::nullopt;
  }

  [[nodiscard]] std::vector<Candidate> candidates(const KernelRequest& request) const override {
    std::vector<Candidate> legal;
    for (const Shape& shape : shapes) {
      if (sum_registers(request.traits, shape) > most_sum_registers ||
          shape.threads() > request.target.max_work_group_size() ||
          local_bytes(request.traits, shape) > static_local_bytes(request.target)) {
        continue;
      }
      add_tiled_candidates(request, shape.config(), work_group_cost(request, shape), legal);
    }
    return legal;
  }

  [[nodiscard]] KernelSource source(const KernelRequest& request, const Config& config) const override {
    constexpr std::int64_t longest_plain_sum = 4096;
    Config constants = config;
    constants["long_sums"] =
        is_float(request.traits.accumulator) && request.traits.k > longest_plain_sum ? 1 : 0;
    return tiled_source(name(), request, constants, is_lean(request, config.at("tile_k")) ? 2 : 1);
  }

  [[nodiscard]] std::size_t workspace_bytes(const KernelRequest& request, const Config& config,
                                            const LargestCall& /*call*/) const override {
    return grid_of(request, config).most_scratch_bytes();
  }

  [[nodiscard]] PartialSpan partial_span(const KernelRequest& /*request*/,
                                         const Config& config) const override {
    return {.rows = config.at("tile_m"), .columns = config.at("tile_n")};
  }

  [[nodiscard]] std::unique_ptr<Launcher> launcher(const KernelRequest& request, const Config& config,
                                                   const Program& program, Device device) const override {
    return tiled_launcher({name(), grid_of(request, config), config.at("threads"), 0}, request.traits,
                          program, device);
  }
};

}  // namespace

const Family& simt_family() {
  static const Simt family;
  return family;
}

}  // namespace tilewright::detail
