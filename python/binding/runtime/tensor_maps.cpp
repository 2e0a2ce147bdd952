#include "runtime/tensor_maps.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <bit>

#include "conversions.hpp"
#include "tensor_map/rules.hpp"

namespace tilewright::detail {
namespace {

using namespace nb::literals;

template <class Enum, std::size_t count>
Enum to_choice(nb::handle value, std::string_view name, const std::array<std::string_view, count>& choices,
               std::string_view expected) {
  const auto found = std::ranges::find(choices, to_text<TensorMapError>(value, name, expected));
  if (found == choices.end()) throw TensorMapError(mismatch(name, value, expected));
  return static_cast<Enum>(found - choices.begin());
}

template <class Options>
Options with_keywords(Options options, const nb::kwargs& keywords) {
  static constexpr std::array<std::string_view, 4> atoms{"16", "32", "32_flip_8", "64"};
  static constexpr std::array<std::string_view, 2> fills{"zero", "nan"};
  for (const auto [key, value] : keywords) {
    const std::string_view name = to_text(key, "a keyword");
    if (name == "swizzle") {
      options.swizzle = to_integer<int, TensorMapError>(value, name);
    } else if (name == "l2_promotion") {
      options.l2_promotion = to_integer<int, TensorMapError>(value, name);
    } else if (name == "interleave") {
      options.interleave = to_integer<int, TensorMapError>(value, name);
    } else if (name == "allow_overlap") {
      options.allow_overlap = to_flag(value, name);
    } else if (name == "tf32") {
      options.tf32 = to_flag(value, name);
    } else if (name == "element_strides") {
      if (!value.is_none()) options.element_strides = to_dims(value, name);
    } else if (name == "swizzle_atom") {
      options.swizzle_atom = to_choice<SwizzleAtom>(value, name, atoms, "'16', '32', '32_flip_8' or '64'");
    } else if (name == "fill") {
      options.fill = to_choice<OutOfBounds>(value, name, fills, "'zero' or 'nan'");
    } else {
      throw OptionError(mismatch(
          "a keyword", key,
          "swizzle, swizzle_atom, interleave, element_strides, l2_promotion, fill, tf32 or allow_overlap"));
    }
  }
  return options;
}

/// Integers that a map can move, although no product takes them.
struct Integer {
  std::string_view name;
  MapElement element;
  DType same_size;
};

constexpr std::array<Integer, 4> integers{{{"int16", MapElement::u16, DType::f16},
                                           {"uint16", MapElement::u16, DType::f16},
                                           {"uint32", MapElement::u32, DType::i32},

                                           {"uint64", MapElement::u64, DType::f64}}};

RawTensor raw_tensor(nb::handle array, int interleave) {
  if (nb::isinstance<RawTensor>(array)) return nb::cast<const RawTensor&>(array);
  if (nb::isinstance<Spec>(array)) return to_raw(nb::cast<const Spec&>(array), interleave);

  CallArrays arrays{nb::handle{}};
  TensorView view = arrays.in_place(array, "array");
  const nb::str dtype{nb::getattr(array, "dtype", nb::none())};
  const std::string_view name = dtype.c_str();
  const auto* integer = std::ranges::find(integers, name.substr(name.rfind('.') + 1), &Integer::name);
  if (integer == integers.end() || view.device == Device{})
    return to_raw(arrays.input(array, "array"), interleave);
  view.dtype = integer->same_size;
  RawTensor raw = to_raw(view, interleave);
  raw.element = integer->element;
  return raw;
}

BoundMap bound(const TensorMap& map, nb::handle array, const RawTensor& raw) {
  return {std::bit_cast<decltype(BoundMap::encoded)>(map), nb::borrow(array), raw.data, raw.device};
}

BoundMap tiled(nb::handle array, nb::handle box, const nb::kwargs& keywords) {
  const auto options = with_keywords(TiledOptions{.box = to_dims(box, "box")}, keywords);
  const RawTensor raw = raw_tensor(array, options.interleave);
  const TensorMap map = TensorMap::tiled(raw, options);
  return bound(map, array, raw);
}

BoundMap im2col(nb::handle array, nb::handle lower, nb::handle upper, nb::handle channels, nb::handle pixels,
                const nb::kwargs& keywords) {
  const auto options =
      with_keywords(Im2colOptions{.lower = to_dims(lower, "lower"),
                                  .upper = to_dims(upper, "upper"),
                                  .channels = to_integer<int, TensorMapError>(channels, "channels"),
                                  .pixels = to_integer<int, TensorMapError>(pixels, "pixels")},
                    keywords);
  const RawTensor raw = raw_tensor(array, options.interleave);
  const TensorMap map = TensorMap::im2col(raw, options);
  return bound(map, array, raw);
}

Device device_of(const BoundMap& map, std::string_view name) {
  if (map.device) return *map.device;
  throw TensorMapError(fmt::format(
      "{} was made with no device and describes no memory; expected a map of an array on a GPU", name));
}

nb::bytes encoded(const BoundMap& map) {
  device_of(map, "the tensor map");
  return nb::bytes(map.encoded.data(), map.encoded.size());
}

void construct(RawTensor* self, nb::handle address, nb::handle element, nb::handle shape,
               nb::handle stride_bytes, nb::handle device) {
  new (self)
      RawTensor{reinterpret_cast<const void*>(to_integer<std::uintptr_t, TensorMapError>(address, "address")),
                parse_map_element(to_text<TensorMapError>(element, "element")), to_dims(shape, "shape"),
                to_dims(stride_bytes, "stride_bytes"),
                device.is_none() ? std::nullopt : std::optional{to_device(device)}};
}

}  // namespace

void BoundMap::join(CallArrays& arrays, Device where, std::string_view name) const {
  if (const Device own = device_of(*this, name); own != where) {
    throw DeviceError(
        fmt::format("{} describes an array on {}; expected one on {}", name, own.name(), where.name()));
  }
  if (nb::isinstance<RawTensor>(array) || arrays.memory(array, name).first == address) return;
  throw TensorMapError(
      fmt::format("{} describes memory that its array has since left; expected a new map", name));
}

void bind_tensor_maps(nb::module_& module) {
  nb::class_<RawTensor>(module, "RawTensor",
                        "Memory for a tensor map, by its address, extents and byte strides.")
      .def("__init__", construct, "address"_a.none(), "element"_a.none(), "shape"_a.none(),
           "stride_bytes"_a.none(), "device"_a = nb::none());

  nb::class_<BoundMap>(module, "TensorMap",
                       "A descriptor for the tensor memory accelerator; a kernel argument.")
      .def_static("tiled", tiled, "array"_a.none(), "box"_a.none(), "options"_a,
                  "Describes tiles of extents `box`, with axes in the array's order.")
      .def_static("im2col", im2col, "array"_a.none(), "lower"_a.none(), "upper"_a.none(), "channels"_a.none(),
                  "pixels"_a.none(), "options"_a,
                  "Describes columns of pixels of a channels-last array. The corners are (H, W).")
      .def_ro("array", &BoundMap::array, "What the map was made from.")
      .def_ro("device", &BoundMap::device, nb::rv_policy::copy, "None if the map describes no memory.")
      .def("__bytes__", encoded);
}

}  // namespace tilewright::detail
