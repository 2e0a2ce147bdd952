#include "gemm/run/execute.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/overlap.hpp"
#include "gemm/resolve/rows.hpp"
#include "gemm/run/staging.hpp"

namespace tilewright::detail {
namespace {

struct Placement {
  Device device;
  bool has_host_arrays;
};

Placement placement_of(const BoundCall& call) {
  const std::optional<Device>& asked = call.options().device;
  Placement placement{asked.value_or(*call.a().device), false};
  const auto check = [&](const BoundArray& array) {
    if (array.device == nullptr) {
      throw OptionError(
          fmt::format("{} is a Spec, which serves only for planning; expected an array", array.name));
    }
    // The host's kernels read any address, as they must for weights that are mapped from a file.
    if (placement.device.backend() != Backend::cpu) array.check_alignment();
    if (*array.device == placement.device) return;
    if (!asked || array.device->backend() != Backend::cpu) {
      throw DeviceError(fmt::format(
          "{} is on {}; expected {}, {}", array.name, array.device->name(), placement.device.name(),
          asked ? "the device asked for" : fmt::format("where {} is", call.a().name)));
    }
    placement.has_host_arrays = true;
  };
  std::ranges::for_each(call.arrays(), check);
  return placement;
}

/// With no group at all, no kernel runs that could write the rows. A product with no K writes zeros.
void zero_ungrouped_rows(const BoundCall& bound, const CallSignature& signature) {
  for (const BoundArray& out : bound.outputs()) {
    if (signature.epilogue.reductions[out.index].fold != Fold::none) continue;
    const auto bytes = [&](const Dims& shape) { return TensorView{out.data, DType::i8, shape, *out.device}; };
    const std::int64_t rows = (*out.shape)[0];
    const std::int64_t row_bytes = (*out.shape)[1] * size_of(out.dtype);
    gemm(bytes({rows, 0}), bytes({0, row_bytes}), bytes({rows, row_bytes}),
         {.out_dtype = {DType::i8},
          .stream = out.device->backend() == Backend::cpu ? Stream{} : bound.context.stream});
  }
}

void launch(ResolvedCall& call, Device device, const KernelFinder& find) {
  const LoadedPlan* kernel = &find(call, device);
  // As in BLAS, the operands are then not read, so a NaN in them has no effect.
  if (call.bound().alpha() == 0) {
    call.skip_operands();
    if (!kernel->takes_empty_k()) kernel = &kernel_for(call, device);
  }
  kernel->launch(call);
}

}  // namespace

void execute(BoundCall& bound, const CallSignature& signature, const KernelFinder& find) {
  ResolvedCall call{bound, signature};
  const auto [device, has_host_arrays] = placement_of(bound);
  if (const BoundArray* offsets = bound.index_array(Slot::offsets)) {
    check_offsets_rise(*offsets);
    if (offsets->empty() && bound.context.has_new_outputs) zero_ungrouped_rows(bound, signature);
  }
  if (call.empty() && !call.reduces()) return;  // A sum of no values must still be written.
  check_no_overlap(bound);

  if (has_host_arrays && !device.driver().facts().reaches_host_memory) {
    Staging staging{bound, device};
    ResolvedCall staged{bound, signature};
    launch(staged, device, find);
    staging.finish();
    return;
  }
  launch(call, device, find);
  if (has_host_arrays) device.synchronize(bound.context.stream);
}

}  // namespace tilewright::detail
