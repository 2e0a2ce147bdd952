// A call that autograd or one of torch's tracers may be watching is handed to `tilewright.torch`.
#pragma once

#include "gemm/keywords.hpp"

namespace tilewright::detail {

/// The call's result, if it ran as a torch operator, and otherwise null. The usual call runs no Python here.
[[nodiscard]] nb::object run_if_watched(nb::handle self, const Keywords& given);

/// For `define`.
template <nb::object (*Body)(nb::handle self, const Keywords& given)>
nb::object unless_watched(nb::handle self, const Keywords& given) {
  nb::object result = run_if_watched(self, given);
  return result ? std::move(result) : Body(self, given);
}

}  // namespace tilewright::detail
