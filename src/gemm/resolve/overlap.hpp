#pragma once

#include <cstdint>

#include "gemm/spec/bound_call.hpp"

namespace tilewright::detail {

/// The bytes from an array's lowest element to the end of its highest, as offsets from its element zero.
struct ByteRange {
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

[[nodiscard]] ByteRange byte_range(const BoundArray& array);

/// Throws ShapeError if writing the outputs could change a value still to be read, or one already written.
/// An input of the epilogue may be the very same elements as an output.
void check_no_overlap(const BoundCall& call);

}  // namespace tilewright::detail
