#include <fmt/format.h>

#include "gemm/families/sm90/cost.hpp"
#include "gemm/families/sm90/launcher.hpp"

namespace tilewright::detail {
namespace {

using sm90::Shape;

constexpr std::string_view entry_point = R"(struct Kernel : Config {{
  static constexpr sm90::Shape shape = sm90::shape_of<Config>;
  TW_DEFINE_WGMMA({columns}, "{instruction}", "{constraint}", "{immediates}")
}};

{declaration}
    tilewright_gemm_sm90(TW_GRID_CONSTANT(sm90::Maps<Epilogue>) maps, TW_GRID_CONSTANT(sm90::Schedule) schedule,
                         TW_GRID_CONSTANT(ParamsOf<Epilogue>) params) {{
  sm90::gemm<Kernel, Epilogue>(maps, schedule, params);
}}
)";

/// A limit on registers at entry, which one block to a multiprocessor gives, is what lets `setmaxnreg` work.
std::string declaration(Language language, int threads) {
  if (language == Language::sycl)
    return fmt::format("#include <tilewright/sycl.hpp>\n\nTW_SYCL_BOUNDED_KERNEL({}, 1) void", threads);
  return R"(extern "C" __global__ void __launch_bounds__(Kernel::shape.threads, 1))";
}

std::optional<std::string> operand_refusal(std::string_view name, const Operand& operand) {
  if (operand.major == Major::strided) return fmt::format("{} has no contiguous axis", name);
  if (!operand.forward) return fmt::format("{} has negative or overlapping strides", name);
  if (operand.alignment < Spec::max_alignment) {
    return fmt::format("{} is aligned to {} bytes, and TMA needs 16", name, operand.alignment);
  }
  if (operand.major == Major::mn && size_of(operand.dtype) != 2) {
    return fmt::format("{} is not contiguous along K, which wgmma allows only for 16-bit types", name);
  }
  return std::nullopt;
}

std::optional<std::string> form_refusal(const KernelTraits& traits) {
  if (traits.ragged == Ragged::m) {
    if (traits.a.major != Major::k) return "with groups, a must be contiguous along K";
    if (traits.groups > sm90::most_groups) return fmt::format("its table holds {} groups", sm90::most_groups);
  }
  if (traits.a_rows == RowSource::im2col) {
    const Filter& filter = traits.filter;
    if (filter.stride > 8 || filter.padding > 127 || filter.reach + filter.stride > 128)
      return "the window is beyond what an im2col descriptor holds";
    if (traits.b.major == Major::k && filter.taps > 1 &&
        filter.channels * size_of(traits.b.dtype) % Spec::max_alignment != 0)
      return "the channels do not fill multiples of 16 bytes, which TMA needs";
  }
  return std::nullopt;
}

std::string_view ptx_type(DType type) {
  if (type == DType::f32) return "tf32";
  return type == DType::i8 ? "s8" : to_string(type);
}

/// The operands' signs, then whether each is MN-major, for the types that take them.
std::string immediates(const Operand& rows, const Operand& columns) {
  if (rows.dtype == DType::i8) return "";
  if (size_of(rows.dtype) != 2) return ", 1, 1";
  return fmt::format(", 1, 1, {:d}, {:d}", rows.major == Major::mn, columns.major == Major::mn);
}

class Sm90 final : public Family {
 public:
  [[nodiscard]] std::string_view name() const override { return "sm90"; }

  [[nodiscard]] std::optional<std::string> refusal(const KernelRequest& request) const override {
    const KernelTraits& traits = request.traits;
    if (!request.target.has("wgmma")) return "the target has no wgmma";
    if (traits.a.dtype == DType::f64) return "wgmma does not multiply f64";
    if (traits.a.dtype == DType::f32 && !traits.tf32)
      return "wgmma multiplies f32 only as tf32, which was not asked for";
    if (traits.k == 0) return "K is 0";
    if (std::max(traits.n, traits.k) > sm90::largest_extent)
      return "N or K is beyond TMA's 32-bit coordinates";
    if (traits.batch_rank > 1) return "the batch axes do not merge into one";
    if (auto reason = operand_refusal("a", traits.a)) return reason;
    if (auto reason = operand_refusal("b", traits.b)) return reason;
    if (auto reason = form_refusal(traits)) return reason;
    if (sm90::legal_shapes(request).empty()) return "the epilogue's arrays do not fit in registers";
    return std::nullopt;
  }

  [[nodiscard]] std::vector<Candidate> candidates(const KernelRequest& request) const override {
    std::vector<Candidate> all;
    for (const Shape& shape : sm90::legal_shapes(request)) {
      all.push_back({sm90::config_of(shape), sm90::estimate_microseconds(request, shape)});
    }
    return all;
  }

  [[nodiscard]] KernelSource source(const KernelRequest& request, const Config& config) const override {
    const KernelTraits& traits = request.traits;
    const Shape shape = sm90::shape_of(traits, config);
    Config constants = config;
    constants.insert({{"weights", shape.weights},
                      {"promotes", shape.promotes},
                      {"stages_output", shape.stages_output},
                      {"group_slots", shape.group_slots},
                      {"even_n", traits.n % 2 == 0 ? 1 : 0}});

    const Operand& rows = shape.transposed != 0 ? traits.b : traits.a;
    const Operand& columns = shape.transposed != 0 ? traits.a : traits.b;
    const bool exact = traits.accumulator == DType::i32;
    const std::string instruction =
        fmt::format("k{}.{}.{}.{}", 32 / size_of(rows.dtype), exact ? "s32" : "f32", ptx_type(rows.dtype),
                    ptx_type(columns.dtype));
    KernelSource kernel{
        .text =
            source_preamble("gemm/sm90/kernel.hpp", traits, constants) +
            fmt::format(entry_point, fmt::arg("declaration", declaration(request.language, shape.threads)),
                        fmt::arg("columns", shape.mma_columns), fmt::arg("instruction", instruction),
                        fmt::arg("constraint", exact ? "+r" : "+f"),
                        fmt::arg("immediates", immediates(rows, columns))),
        .options = rounding_options(request)};
    if (request.language == Language::cuda) kernel.options.emplace_back("--minimal");
    return kernel;
  }

  [[nodiscard]] PartialSpan partial_span(const KernelRequest& request, const Config& config) const override {
    const Shape shape = sm90::shape_of(request.traits, config);
    if (shape.transposed != 0) return {.rows = shape.slab_columns, .columns = kernels::sm90::warp_rows};
    return {.rows = kernels::sm90::warp_rows, .columns = shape.slab_columns};
  }

  [[nodiscard]] std::unique_ptr<Launcher> launcher(const KernelRequest& request, const Config& config,
                                                   const Program& program, Device device) const override {
    return sm90::make_launcher(request.traits, sm90::shape_of(request.traits, config),
                               program.kernel("tilewright_gemm_sm90", device), device);
  }
};

}  // namespace

const Family& sm90_family() {
  static const Sm90 family;
  return family;
}

}  // namespace tilewright::detail
