#include "gemm/resolve/overlap.hpp"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

namespace tilewright::detail {
namespace {

/// The range covered by the axes whose stride in bytes `counts`.
template <class Predicate>
ByteRange range_of_axes(const BoundArray& array, Predicate counts) {
  const int element = size_of(array.dtype);
  ByteRange range{0, element};
  for (int axis = 0; axis < array.shape->size(); ++axis) {
    const std::int64_t extent = (*array.shape)[axis];
    const std::int64_t stride = (*array.strides)[axis] * element;
    if (extent == 0) return {0, 0};
    if (counts(stride)) (stride < 0 ? range.begin : range.end) += (extent - 1) * stride;
  }
  return range;
}

std::int64_t distance(const BoundArray& from, const BoundArray& to) {
  return reinterpret_cast<std::intptr_t>(to.data) - reinterpret_cast<std::intptr_t>(from.data);
}

/// Whether the two keep to separate parts of every `period` bytes, as column blocks of one matrix do.
bool interleaved(const BoundArray& first, const BoundArray& second, std::int64_t period) {
  const auto within_period = [&](std::int64_t stride) { return stride % period != 0; };
  const ByteRange one = range_of_axes(first, within_period);
  const ByteRange other = range_of_axes(second, within_period);
  const std::int64_t start =
      (((distance(first, second) + other.begin - one.begin) % period) + period) % period;
  return start >= one.size() && start + other.size() <= period;
}

bool overlap(const BoundArray& out, const ByteRange& written, const BoundArray& other) {
  if (other.device == nullptr || *other.device != *out.device) return false;
  const ByteRange read = byte_range(other);
  const std::int64_t offset = distance(out, other);
  if (read.size() == 0 || offset + read.end <= written.begin || offset + read.begin >= written.end)
    return false;
  return std::ranges::none_of(*out.strides, [&](std::int64_t stride) {
    return stride != 0 && interleaved(out, other, std::abs(stride) * size_of(out.dtype));
  });
}

bool same_elements(const BoundArray& out, const BoundArray& input) {
  if (out.data != input.data || size_of(out.dtype) != size_of(input.dtype) || input.per_group) return false;
  const int missing = out.shape->size() - input.shape->size();
  if (missing < 0) return false;
  for (int axis = 0; axis < out.shape->size(); ++axis) {
    if ((*out.shape)[axis] == 1) continue;
    const int own = axis - missing;
    if (own < 0 || (*input.shape)[own] == 1 || (*input.strides)[own] != (*out.strides)[axis]) return false;
  }
  return true;
}

/// Elements are distinct if each axis steps over all that the axes with smaller strides cover.
bool repeats_elements(const BoundArray& out) {
  const Dims& shape = *out.shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const std::int64_t stride = std::abs((*out.strides)[axis]);
    std::int64_t covered = 0;
    for (int inner = 0; inner < shape.size(); ++inner) {
      const std::int64_t step = std::abs((*out.strides)[inner]);
      if (inner != axis && step <= stride) covered += (shape[inner] - 1) * step;
    }
    if (stride <= covered) return true;
  }
  return false;
}

}  // namespace

ByteRange byte_range(const BoundArray& array) {
  return range_of_axes(array, [](std::int64_t) { return true; });
}

void check_no_overlap(const BoundCall& call) {
  for (const BoundArray& out : call.outputs()) {
    const ByteRange written = byte_range(out);
    if (written.size() == 0) continue;
    if (repeats_elements(out)) {
      throw ShapeError(
          fmt::format("out overlaps itself, with shape {} and strides {}; expected distinct elements",
                      to_string(*out.shape), to_string(*out.strides)));
    }
    for (const BoundArray& other : std::span{call.arrays().data(), &out}) {
      if (!overlap(out, written, other)) continue;
      const bool is_input = rule_of(other.slot).use == SlotRule::Use::epilogue;
      if (is_input && same_elements(out, other)) continue;
      throw ShapeError(fmt::format("out overlaps {} in memory; expected separate buffers{}",
                                   other.slot == Slot::out ? "another output" : other.name,
                                   is_input ? ", or exactly the same elements" : ""));
    }
  }
}

}  // namespace tilewright::detail
