#pragma once

#include <string>
#include <vector>

#include "gemm/families/family.hpp"

namespace tilewright::detail {

/// Runs a product that has reductions. Its kernel writes partial results to scratch memory, and small kernels
/// of the same program fold them into the outputs.
class Reducer {
 public:
  Reducer(const KernelRequest& request, PartialSpan span, const Program& program, Device device);

  /// What those kernels add to a family's source.
  [[nodiscard]] static std::string source(const KernelTraits& traits);

  /// Enough scratch in any family, for `rows` rows in all, in `matrices` matrices.
  [[nodiscard]] static std::size_t most_bytes(const KernelTraits& traits, std::int64_t rows,
                                              std::int64_t matrices);

  [[nodiscard]] std::size_t scratch_bytes(const CallParams& params) const;

  /// `workspace` is the product's own.
  void launch(const Launcher& product, const CallParams& params, std::byte* workspace, std::byte* scratch,
              Stream stream) const;

 private:
  struct Output {
    int array;
    Varies varies;
    std::int64_t partial_bytes;
    Kernel kernel;
  };
  struct Partials;

  [[nodiscard]] Partials lay_out(const Output& output, const CallParams& params, std::byte* scratch) const;

  std::vector<Output> outputs_;
  PartialSpan span_;
  bool grouped_;
  std::uint32_t work_group_size_;
};

}  // namespace tilewright::detail
