#pragma once

#include <string>
#include <vector>

#include <tilewright/gemm/epilogue/fold_pass.hpp>
#include "gemm/families/family.hpp"
#include "gemm/families/slices.hpp"

namespace tilewright::detail {

/// Runs a product that has reductions. Its kernel writes partial results to scratch memory, and small kernels
/// of the same program fold them into the outputs. A product with too many partial results runs in slices,
/// which follow from its sizes alone.
class Reducer {
 public:
  Reducer(const KernelRequest& request, PartialSpan span, const Program& program, Device device);

  /// What those kernels add to a family's source.
  [[nodiscard]] static std::string source(const KernelTraits& traits);

  /// Enough scratch in any family, for `rows` rows in all, in `matrices` matrices. `elements` has the size of
  /// each output.
  [[nodiscard]] static std::size_t most_bytes(const KernelTraits& traits, std::int64_t rows,
                                              std::int64_t matrices, std::span<const std::int64_t> elements);

  [[nodiscard]] std::size_t scratch_bytes(const CallParams& params) const;

  /// `workspace` is the product's own, and must suffice for each slice.
  void launch(const Launcher& product, const CallParams& params, std::byte* workspace, std::byte* scratch,
              Stream stream) const;

 private:
  struct Output {
    int array;
    Varies varies;
    int partial_bytes;
    Kernel kernel;
  };
  struct Partials;
  struct Cut;
  struct Totals;

  [[nodiscard]] PerAxis partial_extents(const Output& output, PerAxis extents, std::int64_t groups) const;
  [[nodiscard]] std::int64_t partial_bytes(const PerAxis& extents, std::int64_t groups) const;
  [[nodiscard]] Partials lay_out(const Output& output, const CallParams& params, std::byte* scratch) const;
  [[nodiscard]] Cut cut(const CallParams& params) const;
  [[nodiscard]] Totals totals_of(const Output& output, const CallParams& params, const Cut& cut,
                                 const Box& slice) const;
  [[nodiscard]] kernels::FoldPass pass_into(const kernels::Array& result, const CallParams& params) const;
  /// `writes` says what the last pass does, for each of the kernel's arrays that is a reduction.
  void launch_slice(const Launcher& product, const CallParams& params,
                    std::span<const kernels::FoldWrite> writes, std::byte* workspace, std::byte* scratch,
                    Stream stream) const;

  std::vector<Output> outputs_;
  Slicer slicer_;
  PartialSpan span_;
  int first_input_;
  int first_output_;
  bool grouped_;
  bool batch_invariant_;
  std::int64_t widest_slice_;
  std::uint32_t work_group_size_;
};

}  // namespace tilewright::detail
