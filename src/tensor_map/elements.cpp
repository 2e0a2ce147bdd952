#include "tensor_map/elements.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

namespace tilewright {
namespace {

struct Element {
  std::string_view name;
  int bits;
};

constexpr std::array<Element, 16> elements{{{"u8", 8},
                                            {"u16", 16},
                                            {"u32", 32},
                                            {"i32", 32},
                                            {"u64", 64},
                                            {"i64", 64},
                                            {"f16", 16},
                                            {"f32", 32},
                                            {"f64", 64},
                                            {"bf16", 16},
                                            {"f32_ftz", 32},
                                            {"tf32", 32},
                                            {"tf32_ftz", 32},
                                            {"u4_align8", 4},
                                            {"u4_align16", 4},
                                            {"u6_align16", 6}}};

}  // namespace

std::string_view to_string(MapElement element) noexcept {
  const auto index = static_cast<std::size_t>(element);
  return index < elements.size() ? elements[index].name : "unknown";
}

MapElement parse_map_element(std::string_view name) {
  std::string known;
  for (std::size_t index = 0; index < elements.size(); ++index) {
    if (elements[index].name == name) return static_cast<MapElement>(index);
    known += fmt::format("{}{}", index == 0 ? "" : ", ", elements[index].name);
  }
  throw TensorMapError(fmt::format("tensor map: element is '{}'; expected one of {}", name, known));
}

int detail::bits_of(MapElement element) { return elements.at(static_cast<std::size_t>(element)).bits; }

MapElement detail::map_element(DType dtype) {
  switch (dtype) {
    case DType::f64:
      return MapElement::f64;
    case DType::f32:
      return MapElement::f32;
    case DType::f16:
      return MapElement::f16;
    case DType::bf16:
      return MapElement::bf16;
    case DType::i32:
      return MapElement::i32;
    case DType::i64:
      return MapElement::i64;
    default:
      return MapElement::u8;
  }
}

}  // namespace tilewright
