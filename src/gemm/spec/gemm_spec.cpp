#include "gemm/spec/gemm_spec.hpp"

#include <algorithm>

namespace tilewright::detail {

void GemmSpec::add(Position position, const Value& value) {
  entries.insert(std::ranges::upper_bound(entries, position, {}, &Entry::position),
                 {position.slot, position.index, position.key != nullptr ? position.key : "", value});
}

std::size_t GemmSpec::count(Slot slot) const {
  return static_cast<std::size_t>(std::ranges::count(entries, slot, &Entry::slot));
}

const Spec& GemmSpec::array(Slot slot, std::size_t index) const {
  const auto first =
      static_cast<std::size_t>(std::ranges::find(entries, slot, &Entry::slot) - entries.begin());
  return std::get<Spec>(entries.at(first + index).value);
}

}  // namespace tilewright::detail
