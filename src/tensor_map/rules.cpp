#include "tensor_map/rules.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "support/arithmetic.hpp"
#include "tensor_map/elements.hpp"

namespace tilewright::detail {
namespace {

constexpr std::int64_t max_extent = std::uint64_t{1} << 32U;
constexpr std::int64_t stride_limit_bytes = std::uint64_t{1} << 40U;
constexpr std::int64_t max_coordinate = (std::uint64_t{1} << 31U) - 1;
constexpr std::int64_t max_box_extent = 256;
constexpr std::int64_t max_pixels = 1024;
constexpr std::int64_t max_element_stride = 8;
constexpr std::int64_t padded_row = 128;

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<const Values&...> rule,
                                                   const Values&... values) {
  throw TensorMapError("tensor map: " + fmt::format(rule, values...));
}

/// What the address and the strides must be a multiple of.
struct Granule {
  int bytes;
  std::string_view reason;
};

Granule granule_of(MapElement element, int interleave) {
  if (interleave == 32) return {32, " with the 32-byte interleave"};
  if (is_padded(element)) return {32, " for u4_align16 and u6_align16"};
  return {16, ""};
}

/// The bytes that an axis covers, or the limit of a stride if that is less.
std::int64_t span_of(std::int64_t extent, std::int64_t stride_bytes) {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(extent, stride_bytes, &bytes)) return stride_limit_bytes;
  return std::min(bytes, stride_limit_bytes);
}

Dims byte_strides(DType dtype, const Dims& shape, const Dims& strides, int interleave) {
  Dims result;
  const int last = shape.size() - 1;
  if (last < 0) return result;
  if (shape[last] > 1 && strides[last] != 1)
    refuse("the last axis has a stride of {} elements; it must be contiguous", strides[last]);
  for (int axis = 0; axis < last; ++axis) result.push_back(0);

  const std::int64_t granule = granule_of(map_element(dtype), interleave).bytes;
  std::int64_t span = span_of(shape[last], size_of(dtype));
  for (int axis = last - 1; axis >= 0; --axis) {
    if (shape[axis] <= 1) {
      // No step is taken along it, so it gets a stride that the driver accepts.
      result[axis] = round_up(std::min(span, stride_limit_bytes - granule), granule);
      continue;
    }
    if (strides[axis] < 0 || span_of(strides[axis], size_of(dtype)) == stride_limit_bytes) {
      refuse("axis {} has a stride of {} elements; a stride must be from 0 to below 2^40 bytes", axis,
             strides[axis]);
    }
    result[axis] = strides[axis] * size_of(dtype);
    span = span_of(shape[axis], result[axis]);
  }
  return result;
}

/// The driver numbers 0, `least`, twice that and four times that from zero.
int size_option(const char* name, int bytes, int least) {
  if (bytes == 0) return 0;
  if (bytes == least) return 1;
  if (bytes == 2 * least) return 2;
  if (bytes == 4 * least) return 3;
  refuse("{} is {}; expected 0, {}, {} or {} bytes", name, bytes, least, 2 * least, 4 * least);
}

template <class Enum>
void check_enumerator(const char* name, Enum value, Enum last) {
  if (value > last)
    refuse("{} is {}; expected 0 to {}", name, static_cast<int>(value), static_cast<int>(last));
}

cuda::MapType checked_type(MapElement element, bool tf32) {
  check_enumerator("element", element, MapElement::u6_align16);
  if (tf32 && element == MapElement::f32) element = MapElement::tf32;
  if (tf32 && element == MapElement::f32_ftz) element = MapElement::tf32_ftz;
  return static_cast<cuda::MapType>(element);
}

cuda::MapInterleave checked_interleave(const RawTensor& array, int bytes, int swizzle) {
  if (bytes == 0) return cuda::MapInterleave::none;
  if (bytes != 16 && bytes != 32) refuse("interleave is {}; expected 0, 16 or 32 bytes", bytes);
  if (array.shape.size() < 3) refuse("the array has rank {}; an interleave needs 3 to 5", array.shape.size());
  if (array.element == MapElement::u6_align16) refuse("interleave is {}; u6_align16 allows none", bytes);
  if (bytes == 32 && swizzle != 32) refuse("swizzle is {}; the 32-byte interleave needs 32", swizzle);
  return bytes == 16 ? cuda::MapInterleave::bytes_16 : cuda::MapInterleave::bytes_32;
}

cuda::MapSwizzle checked_swizzle(MapElement element, int bytes, SwizzleAtom atom) {
  static constexpr std::array atom_names{"16 bytes", "32 bytes", "32 bytes with a flip", "64 bytes"};
  const int number = size_option("swizzle", bytes, 32);
  check_enumerator("swizzle_atom", atom, SwizzleAtom::bytes_64);
  const char* atom_name = atom_names.at(static_cast<std::size_t>(atom));
  if (atom != SwizzleAtom::bytes_16 && bytes != 128)
    refuse("swizzle is {}; a swizzle_atom of {} needs 128", bytes, atom_name);
  if (is_padded(element)) {
    if (bytes != 0 && bytes != 128) refuse("swizzle is {}; {} allows 0 or 128", bytes, to_string(element));
    const bool allows_64 = element == MapElement::u6_align16;
    if (atom == SwizzleAtom::bytes_32_flip_8 || (atom == SwizzleAtom::bytes_64 && !allows_64)) {
      refuse("swizzle_atom is {}; {} allows {} bytes", atom_name, to_string(element),
             allows_64 ? "16, 32 or 64" : "16 or 32");
    }
  }
  // The wider atoms follow the plain 128-byte swizzle in the driver's numbering.
  return static_cast<cuda::MapSwizzle>(number + static_cast<int>(atom));
}

cuda::MapFill checked_fill(MapElement element, OutOfBounds fill) {
  check_enumerator("fill", fill, OutOfBounds::nan);
  if (fill == OutOfBounds::zero) return cuda::MapFill::zero;
  if (!has_nan(element))
    refuse("the elements are {}; a fill of NaN needs a floating type of 16 bits or more", to_string(element));
  return cuda::MapFill::nan;
}

void check_extents(const RawTensor& array, MapArguments& checked) {
  const int last = array.shape.size() - 1;
  for (int axis = last; axis >= 0; --axis) {
    const std::int64_t extent = array.shape[axis];
    if (extent < 1 || extent > max_extent) refuse("axis {} has extent {}; expected 1 to 2^32", axis, extent);
    checked.extents[last - axis] = extent;
  }
  const std::int64_t multiple = is_padded(array.element) ? padded_row : 2;
  if (is_packed(array.element) && array.shape[last] % multiple != 0) {
    refuse("the last axis has extent {}; {} needs a multiple of {}", array.shape[last],
           to_string(array.element), multiple);
  }
}

void check_strides(const RawTensor& array, Granule granule, bool allow_overlap, MapArguments& checked) {
  const int last = array.shape.size() - 1;
  if (array.stride_bytes.size() != last) {
    refuse("stride_bytes is {}; expected {} strides, for every axis but the last",
           to_string(array.stride_bytes), last);
  }
  std::int64_t span = array.shape[last] * bits_of(array.element) / 8;  // Of the axes after this one.
  for (int axis = last - 1; axis >= 0; --axis) {
    const std::int64_t bytes = array.stride_bytes[axis];
    if (bytes < 0 || bytes >= stride_limit_bytes)
      refuse("axis {} has a {}-byte stride; a stride must be from 0 to below 2^40 bytes", axis, bytes);
    if (bytes % granule.bytes != 0) {
      refuse("axis {} has a {}-byte stride; a stride must be a multiple of {} bytes{}", axis, bytes,
             granule.bytes, granule.reason);
    }
    checked.stride_bytes[last - 1 - axis] = bytes;
    if (array.shape[axis] == 1) continue;
    if (bytes < span && !allow_overlap) {
      refuse(
          "axis {} has a {}-byte stride; without allow_overlap it must span the axes after it, which cover "
          "at least {} bytes",
          axis, bytes, span);
    }
    span = span_of(array.shape[axis], bytes);
  }
}

void check_element_strides(const Dims& steps, int rank, MapArguments& checked) {
  checked.element_strides.fill(1);
  if (steps.empty()) return;
  if (steps.size() != rank)
    refuse("element_strides is {}; expected one for each of {} axes", to_string(steps), rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (steps[axis] < 1 || steps[axis] > max_element_stride)
      refuse("axis {} has an element stride of {}; expected 1 to 8", axis, steps[axis]);
    checked.element_strides[rank - 1 - axis] = steps[axis];
  }
}

template <class Options>
MapArguments check_common(const RawTensor& array, int least_rank, const Options& options) {
  const int rank = array.shape.size();
  if (rank < least_rank || rank > MapArguments::max_rank)
    refuse("the array has rank {}; expected {} to 5", rank, least_rank);
  MapArguments checked{
      .type = checked_type(array.element, options.tf32),
      .interleave = checked_interleave(array, options.interleave, options.swizzle),
      .swizzle = checked_swizzle(array.element, options.swizzle, options.swizzle_atom),
      .promotion = static_cast<cuda::MapPromotion>(size_option("l2_promotion", options.l2_promotion, 64)),
      .fill = checked_fill(array.element, options.fill),
      .rank = static_cast<std::uint32_t>(rank)};
  const Granule granule = granule_of(array.element, options.interleave);
  const int alignment = alignment_of(reinterpret_cast<std::uintptr_t>(array.data), granule.bytes);
  if (alignment < granule.bytes) {
    refuse("the array's address is aligned to only {} bytes; it must be a multiple of {}{}", alignment,
           granule.bytes, granule.reason);
  }
  check_extents(array, checked);
  check_strides(array, granule, options.allow_overlap, checked);
  check_element_strides(options.element_strides, rank, checked);
  return checked;
}

double bytes_of(std::int64_t count, MapElement element) {
  return static_cast<double>(count * bits_of(element)) / 8;
}

/// A row is what one load takes along the last axis.
void check_row(const char* name, std::int64_t count, MapElement element, int interleave, int swizzle) {
  if (is_padded(element) && count != padded_row)
    refuse("{} covers {} elements; {} needs exactly 128", name, count, to_string(element));
  if (interleave == 0 && swizzle != 0 && bytes_of(count, element) > swizzle)
    refuse("{} covers {:g} bytes; it must fit the {}-byte swizzle", name, bytes_of(count, element), swizzle);
  // cuda.h says so only of tiled maps with no interleave, but the driver holds every map to it.
  if (count * bits_of(element) % (16 * 8) != 0)
    refuse("{} covers {:g} bytes; it must cover a multiple of 16", name, bytes_of(count, element));
}

std::int64_t local_bytes_of(std::int64_t count, MapElement element) {
  return is_padded(element) ? count : count * bits_of(element) / 8;
}

void check_corner(const char* name, const Dims& corner, int rank, std::span<int> offsets) {
  const int count = rank - 2;
  if (corner.size() != count)
    refuse("{} is {}; expected {} offsets for an array of rank {}", name, to_string(corner), count, rank);
  // The offsets share 16 bits.
  const std::int64_t limit = std::int64_t{1} << (16 / count - 1);
  for (int axis = 0; axis < count; ++axis) {
    if (corner[axis] < -limit || corner[axis] >= limit)
      refuse("{} is {}; at rank {} an offset must be from {} to {}", name, to_string(corner), rank, -limit,
             limit - 1);
    // W comes first, as with the extents and as CUTLASS passes them, although cuda.h writes {D, H, W}.
    offsets[count - 1 - axis] = static_cast<int>(corner[axis]);
  }
}

void check_bounding_box(const Dims& shape, const Im2colOptions& options) {
  // With an interleave, the slices of channels come before the image's axes.
  const int first_axis = options.interleave == 0 ? 1 : 2;
  for (int index = 0; index < options.lower.size(); ++index) {
    const int axis = first_axis + index;
    const std::int64_t lower = options.lower[index];
    const std::int64_t upper = options.upper[index];
    const auto demand = [&](bool holds, const char* rule) {
      if (!holds)
        refuse("axis {} has extent {}, lower {} and upper {}; {}", axis, shape[axis], lower, upper, rule);
    };
    demand(shape[axis] + upper - lower >= 1, "the bounding box must not be empty");
    // Coordinates have 32 bits and a sign, and the driver's own sums wrap beyond that.
    demand(
        shape[axis] + std::max<std::int64_t>(upper, 0) - std::min<std::int64_t>(lower, 0) <= max_coordinate,
        "the image and the bounding box must span less than 2^31");
  }
}

}  // namespace

RawTensor to_raw(const TensorView& array, int interleave) {
  return {array.data, map_element(array.dtype), array.shape,
          byte_strides(array.dtype, array.shape, array.strides, interleave), array.device};
}

RawTensor to_raw(const Spec& array, int interleave) {
  return {reinterpret_cast<const void*>(static_cast<std::uintptr_t>(array.alignment)),
          map_element(array.dtype), array.shape,
          byte_strides(array.dtype, array.shape, array.strides, interleave)};
}

TiledArguments check_tiled(const RawTensor& array, const TiledOptions& options) {
  TiledArguments checked{check_common(array, 1, options)};
  const Dims& box = options.box;
  const int last = array.shape.size() - 1;
  if (box.size() != last + 1) refuse("the box has rank {}; expected the array's, {}", box.size(), last + 1);
  for (int axis = 0; axis <= last; ++axis) {
    if (box[axis] < 1 || box[axis] > max_box_extent)
      refuse("axis {} of the box has extent {}; expected 1 to 256", axis, box[axis]);
    checked.box[last - axis] = box[axis];
  }
  check_row("the box's last axis", box[last], array.element, options.interleave, options.swizzle);
  std::int64_t count = options.interleave == 0 ? box[last] : ceil_div(box[last], checked.element_strides[0]);
  for (int axis = 0; axis < last; ++axis) count *= ceil_div(box[axis], checked.element_strides[last - axis]);
  checked.tile_bytes = local_bytes_of(count, array.element);
  return checked;
}

Im2colArguments check_im2col(const RawTensor& array, const Im2colOptions& options) {
  Im2colArguments checked{check_common(array, 3, options)};
  const int rank = array.shape.size();
  check_corner("lower", options.lower, rank, checked.lower);
  check_corner("upper", options.upper, rank, checked.upper);
  check_bounding_box(array.shape, options);
  if (options.channels < 1 || options.channels > max_box_extent)
    refuse("channels is {}; expected 1 to 256", options.channels);
  if (options.pixels < 1 || options.pixels > max_pixels)
    refuse("pixels is {}; expected 1 to 1024", options.pixels);
  check_row("channels", options.channels, array.element, options.interleave, options.swizzle);
  checked.tile_bytes = local_bytes_of(std::int64_t{options.channels} * options.pixels, array.element);
  return checked;
}

}  // namespace tilewright::detail
