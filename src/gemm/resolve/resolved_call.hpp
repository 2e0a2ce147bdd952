#pragma once

#include <array>
#include <span>

#include "gemm/spec/signature.hpp"

namespace tilewright::detail {

/// A call whose shapes are checked: the values that its kernel receives, and the traits that select it.
class ResolvedCall {
 public:
  /// Refers to both. A thread remembers the layouts that it met last, so a repeated call skips the work.
  /// Throws ShapeError.
  ResolvedCall(const BoundCall& bound, const CallSignature& signature);

  [[nodiscard]] const BoundCall& bound() const { return *bound_; }
  [[nodiscard]] const CallSignature& signature() const { return *signature_; }
  [[nodiscard]] const kernels::Sizes& sizes() const { return params_.sizes; }
  [[nodiscard]] Extent extent() const {
    return {sizes().m, bound_->ragged() == Ragged::m ? 1 : sizes().batches};
  }
  [[nodiscard]] bool empty() const { return sizes().m == 0 || sizes().n == 0 || sizes().batches == 0; }
  [[nodiscard]] bool reduces() const { return layout_.reduces; }
  [[nodiscard]] const Operand& a() const { return layout_.a; }
  [[nodiscard]] const Operand& b() const { return layout_.b; }
  /// The epilogue's inputs, then its outputs.
  [[nodiscard]] std::span<const ArrayAccess> accesses() const {
    return std::span{layout_.accesses}.first(bound_->matrices().size() - bound_->first_input());
  }

  /// Adds all that the choice of a kernel depends on, besides the signature and the device.
  void add_traits(CallKey& key) const;

  /// Whether a kernel made for `traits` is right for this call. One row, or better alignment, fits several.
  [[nodiscard]] bool fits(const KernelTraits& traits) const;

  /// The name of an operand that does not have the layout given for it, or null.
  [[nodiscard]] const char* operand_not_in(Major a, Major b) const;

  /// Makes K zero. The traits stay, so the kernel that was chosen for the real K still fits.
  void skip_operands() { params_.sizes.k = 0; }

  /// The values for a kernel made for `traits`, which this call fits.
  [[nodiscard]] const CallParams& params_for(const KernelTraits& traits);

 private:
  struct Layout {
    Operand a;
    Operand b;
    bool reduces = false;
    std::array<ArrayAccess, kernels::max_arrays> accesses;
  };

  void resolve();
  [[nodiscard]] std::optional<Operand> operand_as(std::size_t index, Major major) const;
  [[nodiscard]] std::optional<Operand> weights_as(Major major) const;
  [[nodiscard]] std::optional<Operand> image_as(Major major) const;
  [[nodiscard]] ArrayAccess access_of(std::size_t index, bool one_row_varies, bool one_column_varies);
  [[nodiscard]] ArrayAccess partials_of(std::size_t index, Fold fold) const;

  const BoundCall* bound_;
  const CallSignature* signature_;
  CallParams params_;  // Only the part in use is initialised.
  Layout layout_;
};

}  // namespace tilewright::detail
