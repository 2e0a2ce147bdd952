#pragma once

#include <cstddef>
#include <vector>

#include "gemm/run/loaded_plan.hpp"
#include "runtime/driver.hpp"

namespace tilewright::detail {

/// A call that can be run any number of times and leave no trace: its outputs go to memory of its own.
class Trial {
 public:
  using Outputs = std::vector<std::vector<double>>;

  Trial(ResolvedCall& call, const KernelTraits& traits, Device device);

  /// What `kernel` computes: of each output, a sample of elements spread over all of it.
  [[nodiscard]] Outputs sample(const LoadedPlan& kernel);

  /// Whether two samples differ by no more than the order of summation explains.
  [[nodiscard]] bool agree(const Outputs& one, const Outputs& other) const;

  /// The time of one launch, as the mean of `launches` in a row.
  [[nodiscard]] double seconds(const LoadedPlan& kernel, int launches);

 private:
  struct Buffer {
    DType dtype;
    std::size_t bytes;
    DeviceBuffer memory;
  };

  std::byte* allocate(DType dtype, std::int64_t size, const void* aligned_as, std::vector<Buffer>& buffers);

  Device device_;
  Stream stream_;
  /// The same call with other copies of the weights: a model's come from memory, not from the cache.
  std::vector<CallParams> rotation_;
  std::size_t next_ = 0;
  std::vector<Buffer> outputs_;
  std::vector<Buffer> weights_;
};

}  // namespace tilewright::detail
