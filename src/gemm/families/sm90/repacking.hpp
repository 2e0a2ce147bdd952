#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gemm/families/family.hpp"

namespace tilewright::detail::sm90 {

/// A pass before the product. It copies the operands that TMA and wgmma cannot take as they lie to scratch
/// memory, K-major and aligned. It also unfolds the windows of a convolution with few channels, which would
/// otherwise leave most of each stage empty.
class Repacking {
 public:
  explicit Repacking(const KernelRequest& given);

  /// What the product's kernel sees.
  [[nodiscard]] const KernelRequest& request() const { return request_; }

  /// Why an operand can be neither read nor copied, as a clause.
  [[nodiscard]] std::optional<std::string> refusal() const;

  /// The pass's kernel, if there is one.
  [[nodiscard]] std::string source() const;
  [[nodiscard]] CostModel added_to(CostModel product) const;
  [[nodiscard]] std::size_t most_bytes(const LargestCall& call) const;
  [[nodiscard]] std::unique_ptr<Launcher> around(std::unique_ptr<Launcher> product, const Program& program,
                                                 Device device) const;

  struct Steps {
    bool copies_a = false;
    bool copies_weights = false;
    bool unfolds_across = false;
    bool unfolds_down = false;
  };

 private:
  [[nodiscard]] bool is_needed() const { return steps_.copies_a || steps_.copies_weights; }

  Steps steps_;
  Filter given_filter_;
  KernelRequest request_;
};

}  // namespace tilewright::detail::sm90
