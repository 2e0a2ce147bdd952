#pragma once

#include <array>
#include <optional>

#include <tilewright/tensor_map.hpp>

#include "arrays/arrays.hpp"
#include "binding.hpp"

namespace tilewright::detail {

/// Python's TensorMap, which keeps its array alive.
struct BoundMap {
  std::array<char, sizeof(TensorMap)> encoded;
  nb::object array;
  const void* address;
  std::optional<Device> device;

  /// Throws unless a kernel on `where` can use the map. Its array joins `arrays`, which orders the streams.
  void join(CallArrays& arrays, Device where, std::string_view name) const;
};

}  // namespace tilewright::detail
