#include "gemm/families/family.hpp"

#include <array>

#include <fmt/format.h>

namespace tilewright::detail {
namespace {

std::string operand_fields(std::string_view type, std::string_view name, const Operand& operand) {
  constexpr std::array majors{"k", "mn", "strided"};
  return fmt::format("  using {0} = {2};\n  static constexpr Major {1}_major = Major::{3};\n", type, name,
                     to_string(operand.dtype), majors.at(static_cast<std::size_t>(operand.major)));
}

}  // namespace

ProductSize::ProductSize(const KernelTraits& traits)
    : n(traits.n),
      groups(traits.groups),
      grouped(traits.ragged == Ragged::m),
      convolves(traits.a_rows == RowSource::im2col),
      weight_bytes(static_cast<double>(traits.k * traits.n * traits.weights() * size_of(traits.b.dtype))),
      row_bytes(
          static_cast<double>((convolves ? traits.filter.channels : traits.k) * size_of(traits.a.dtype))) {
  for (const auto* arrays : {&traits.epilogue.inputs, &traits.outputs}) {
    for (const ArrayAccess& array : *arrays)
      row_bytes += array.varies == Varies::by_element ? static_cast<double>(n * size_of(array.dtype)) : 0;
  }
}

std::vector<std::string> rounding_options(const KernelRequest& request) {
  if (!request.traits.batch_invariant) return {};
  return {request.language == Language::cuda ? "--fmad=false" : "-ffp-contract=off"};
}

std::string source_preamble(std::string_view header, const KernelTraits& traits, const Config& config) {
  std::string text =
      fmt::format("#include <tilewright/{}>\n\nusing namespace tilewright::kernels;\n\n", header);
  text += "struct Config {\n" + operand_fields("A", "a", traits.a) + operand_fields("B", "b", traits.b);
  text += fmt::format("  using Accumulator = {};\n", to_string(traits.accumulator));
  constexpr std::array row_sources{"dense", "im2col"};
  constexpr std::array ragged_axes{"none", "m"};
  text += fmt::format(
      "  static constexpr RowSource a_rows = RowSource::{};\n  static constexpr Ragged ragged = "
      "Ragged::{};\n",
      row_sources.at(static_cast<std::size_t>(traits.a_rows)),
      ragged_axes.at(static_cast<std::size_t>(traits.ragged)));
  for (const auto& [name, value] : config)
    text += fmt::format("  static constexpr int {} = {};\n", name, value);
  return text + "};\n\n" + emit_epilogue(traits.epilogue, traits.outputs) + "\n";
}

}  // namespace tilewright::detail
