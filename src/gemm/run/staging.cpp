#include "gemm/run/staging.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "gemm/resolve/overlap.hpp"

namespace tilewright::detail {
namespace {

void copy_elements(std::byte* to, const Dims& to_strides, const std::byte* from, const Dims& from_strides,
                   const Dims& shape, int element, int axis = 0) {
  const bool last_and_contiguous =
      axis == shape.size() - 1 && to_strides[axis] == 1 && from_strides[axis] == 1;
  if (axis == shape.size() || last_and_contiguous) {
    std::memcpy(to, from, static_cast<std::size_t>(element * (last_and_contiguous ? shape[axis] : 1)));
    return;
  }
  for (std::int64_t index = 0; index < shape[axis]; ++index) {
    copy_elements(to + (index * to_strides[axis] * element), to_strides,
                  from + (index * from_strides[axis] * element), from_strides, shape, element, axis + 1);
  }
}

/// Strides with no gaps that keep the order of the axes, and so the layout, and that keep broadcasting.
Dims packed_strides(const BoundArray& array) {
  const Dims& strides = *array.strides;
  Dims packed = strides;
  for (int axis = 0; axis < strides.size(); ++axis) {
    packed[axis] = strides[axis] != 0 ? 1 : 0;
    for (int inner = 0; inner < strides.size(); ++inner) {
      const bool is_inner =
          std::pair{std::abs(strides[inner]), -inner} < std::pair{std::abs(strides[axis]), -axis};
      if (is_inner && strides[inner] != 0) packed[axis] *= (*array.shape)[inner];
    }
  }
  return packed;
}

std::int64_t packed_bytes(const BoundArray& array) {
  std::int64_t bytes = size_of(array.dtype);
  for (int axis = 0; axis < array.shape->size(); ++axis) {
    const std::int64_t extent = (*array.shape)[axis];
    if ((*array.strides)[axis] != 0 || extent == 0) bytes *= extent;
  }
  return bytes;
}

}  // namespace

Staging::Staging(BoundCall& call, Device device) : device_(device), stream_(call.context.stream) {
  // In the caller's own outputs, rows past the last group must come back as they went.
  const bool writes_all = call.ragged() == Ragged::none || call.context.has_new_outputs;
  for (BoundArray& array : call.arrays()) array = stage(array, array.slot != Slot::out || !writes_all);
}

BoundArray Staging::stage(BoundArray array, bool is_read) {
  if (*array.device == device_) return array;
  const ByteRange range = byte_range(array);
  const bool has_gaps = range.size() > packed_bytes(array);
  const auto bytes = static_cast<std::size_t>(std::min(range.size(), packed_bytes(array)));
  auto* const data = static_cast<std::byte*>(array.data);
  Copy& copy = copies_.emplace_back(Copy{.original = array,
                                         .strides = has_gaps ? packed_strides(array) : *array.strides,
                                         .packed = std::vector<std::byte>(has_gaps ? bytes : 0),
                                         .host = data + range.begin,
                                         .bytes = bytes,
                                         .memory = {device_, std::max<std::size_t>(bytes, 1), stream_}});
  if (has_gaps) copy.host = copy.packed.data();
  if (is_read && bytes != 0) {
    if (has_gaps)
      copy_elements(copy.host, copy.strides, data, *array.strides, *array.shape, size_of(array.dtype));
    device_.driver().copy(copy.memory.data(), copy.host, bytes, stream_);
  }

  array.data = copy.memory.data() - (has_gaps ? 0 : range.begin);
  array.strides = &copy.strides;
  array.device = &device_;
  array.alignment = has_gaps || range.begin == 0 ? Spec::max_alignment : size_of(array.dtype);
  return array;
}

void Staging::finish() {
  for (const Copy& copy : copies_) {
    if (copy.original.slot == Slot::out && copy.bytes != 0)
      device_.driver().copy(copy.host, copy.memory.data(), copy.bytes, stream_);
  }
  device_.synchronize(stream_);
  for (const Copy& copy : copies_) {
    if (copy.original.slot != Slot::out || copy.packed.empty()) continue;
    const BoundArray& out = copy.original;
    copy_elements(static_cast<std::byte*>(out.data), *out.strides, copy.host, copy.strides, *out.shape,
                  size_of(out.dtype));
  }
}

}  // namespace tilewright::detail
