#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gemm/spec/arguments.hpp"

namespace tilewright::detail {

/// A call without its memory. `options.target` is what it was planned for, if it has been.
struct Product {
  Spec a;
  std::vector<Spec> weights;
  std::vector<Spec> outputs;
  GemmOptions options;
  std::optional<Spec> offsets{};
  std::optional<Window> window{};
  std::string device{};  ///< The name of the one that it was planned for, if any.
  std::string origin{};  ///< Its file and line, for messages.

  /// They refer to this object.
  [[nodiscard]] Arguments arguments() const {
    Arguments all{a, std::span{weights}, options, offsets ? &*offsets : nullptr, window ? &*window : nullptr};
    if (!outputs.empty()) all.add_outputs(std::span{outputs});
    return all;
  }
};

template <class Visit>
void for_each_value(GemmOptions& options, const Visit& visit) {
  if (options.c) visit(*options.c);
  if (options.scale_a) visit(*options.scale_a);
  for (Value& scale : options.scale_b) visit(scale);
  for (Argument& argument : options.args) visit(argument.value);
}

}  // namespace tilewright::detail
