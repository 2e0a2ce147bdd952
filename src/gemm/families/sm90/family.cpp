#include <fmt/format.h>

#include "gemm/families/sm90/cost.hpp"
#include "gemm/families/sm90/launcher.hpp"
#include "gemm/families/sm90/repacking.hpp"
#include "gemm/families/stream_k.hpp"

namespace tilewright::detail {
namespace {

using sm90::Repacking;
using sm90::Shape;

constexpr std::string_view entry_point = R"(struct Kernel : Config {{
  static constexpr sm90::Shape shape = sm90::shape_of<Config>;
  static constexpr operand::StageLayout stage = shape.stage;
{}}};

{}
    tilewright_gemm_sm90(TW_GRID_CONSTANT(sm90::Maps<Epilogue>) maps, TW_GRID_CONSTANT(sm90::Schedule) launch,
                         TW_GRID_CONSTANT(ParamsOf<Epilogue>) params) {{
  sm90::gemm<Kernel, Epilogue>(maps, launch, params);
}}
)";

/// A limit on registers at entry, which one block to a multiprocessor gives, is what lets `setmaxnreg` work.
std::string declaration(Language language, int threads) {
  if (language == Language::sycl)
    return fmt::format("#include <tilewright/sycl.hpp>\n\nTW_SYCL_BOUNDED_KERNEL({}, 1) void", threads);
  return R"(extern "C" __global__ void __launch_bounds__(Kernel::shape.threads, 1))";
}

std::optional<std::string> layout_refusal(const KernelTraits& traits) {
  if (traits.groups > sm90::most_groups) return fmt::format("its table holds {} groups", sm90::most_groups);
  if (const Filter& filter = traits.filter;
      filter.stride > 8 || filter.padding > 127 || filter.reach + filter.stride > 128)
    return "the window is beyond what an im2col descriptor holds";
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

/// An elastic kernel has an instruction for each width.
std::string multiply_definition(const KernelTraits& traits, const Shape& shape) {
  const Operand& rows = shape.transposed != 0 ? traits.b : traits.a;
  const Operand& columns = shape.transposed != 0 ? traits.a : traits.b;
  const bool exact = traits.accumulator == DType::i32;
  const std::string instruction =
      fmt::format(R"("k{}.{}.{}.{}", "{}")", 32 / size_of(rows.dtype), exact ? "s32" : "f32",
                  ptx_type(rows.dtype), ptx_type(columns.dtype), immediates(rows, columns));
  // Each instruction takes 32 bytes of K, which in an MN-major tile are 16 lines. Descriptors count in 16
  // bytes.
  const auto step = [](const Operand& operand) {
    return operand.major == Major::k ? 2 : kernels::sm90::line_bytes;
  };
  std::string text = fmt::format("  TW_DEFINE_WGMMA({}, \"{}\", {}, {},\n", shape.mma_columns,
                                 exact ? "+r" : "+f", step(rows), step(columns));
  int width = shape.mma_columns;
  for (; width > shape.least_columns; width -= kernels::sm90::elastic_step)
    text += fmt::format("                  TW_WGMMA_ABOVE({}, {}, {})\n", width - kernels::sm90::elastic_step,
                        width, instruction);
  return text + fmt::format("                  TW_WGMMA({}, {}))\n", width, instruction);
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
    const Repacking repacking{request};
    if (auto reason = repacking.refusal()) return reason;
    if (auto reason = layout_refusal(repacking.request().traits)) return reason;
    if (!sm90::has_legal_shape(repacking.request())) return "the epilogue's arrays do not fit in registers";
    return std::nullopt;
  }

  [[nodiscard]] std::vector<Candidate> candidates(const KernelRequest& given) const override {
    const Repacking repacking{given};
    const KernelRequest& request = repacking.request();
    std::vector<Candidate> all;
    for (const Shape& shape : sm90::legal_shapes(request)) {
      if (sm90::most_scratch_bytes(shape, request.target) > most_split_bytes(request.traits.reduces()))
        continue;
      all.push_back({sm90::config_of(shape), repacking.added_to(sm90::Model{request, shape})});
    }
    return all;
  }

  [[nodiscard]] KernelSource source(const KernelRequest& given, const Config& config) const override {
    const Repacking repacking{given};
    const KernelRequest& request = repacking.request();
    const KernelTraits& traits = request.traits;
    const Shape shape = sm90::shape_of(request, config);
    Config constants = sm90::constants_of(shape);
    constants["even_n"] = traits.n % 2 == 0 ? 1 : 0;

    KernelSource kernel{.text = source_preamble("gemm/sm90/kernel.hpp", traits, constants) +
                                fmt::format(entry_point, multiply_definition(traits, shape),
                                            declaration(request.language, shape.threads)) +
                                repacking.source(),
                        .options = rounding_options(request)};
    if (request.language == Language::cuda) kernel.options.emplace_back("--minimal");
    return kernel;
  }

  [[nodiscard]] std::size_t workspace_bytes(const KernelRequest& request, const Config& config,
                                            const LargestCall& call) const override {
    return Repacking{request}.most_bytes(call) +
           sm90::most_scratch_bytes(sm90::shape_of(request, config), request.target);
  }

  [[nodiscard]] PartialSpan partial_span(const KernelRequest& request, const Config& config) const override {
    const Shape shape = sm90::shape_of(request, config);
    if (shape.transposed != 0) return {.rows = shape.slab_columns, .columns = kernels::sm90::warp_rows};
    return {.rows = kernels::sm90::warp_rows, .columns = shape.slab_columns};
  }

  [[nodiscard]] std::unique_ptr<Launcher> launcher(const KernelRequest& request, const Config& config,
                                                   const Program& program, Device device) const override {
    const Repacking repacking{request};
    return repacking.around(sm90::make_launcher(repacking.request(), sm90::shape_of(request, config),
                                                program.kernel("tilewright_gemm_sm90", device), device),
                            program, device);
  }
};

}  // namespace

const Family& sm90_family() {
  static const Sm90 family;
  return family;
}

}  // namespace tilewright::detail
