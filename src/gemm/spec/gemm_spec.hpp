#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tilewright/conv.hpp>

#include "gemm/spec/slots.hpp"

namespace tilewright::detail {

/// The description of a product: all that a call says, without its memory. Plans, records and lists hold one.
struct GemmSpec {
  struct Entry {
    Slot slot;
    std::uint8_t index;
    std::string key;
    Value value;  ///< A number, or a Spec that may be marked per group.

    [[nodiscard]] Position position() const {
      return {slot, index, rule_of(slot).count == SlotRule::Count::named ? key.c_str() : nullptr};
    }
  };

  std::vector<Entry> entries{};  ///< In the order of their positions.
  /// Only the flags, and the device or target that the product is meant for.
  GemmOptions options{};
  std::optional<Window> window{};  ///< Of a convolution.

  void add(Position position, const Value& value);

  [[nodiscard]] std::size_t count(Slot slot) const;
  /// An array that the product has, and that is not marked per group.
  [[nodiscard]] const Spec& array(Slot slot, std::size_t index = 0) const;
};

}  // namespace tilewright::detail
