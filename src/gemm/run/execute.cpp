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

}  // namespace

void execute(BoundCall& bound, const CallSignature& signature, const KernelFinder& find) {
  ResolvedCall call{bound, signature};
  const auto [device, has_host_arrays] = placement_of(bound);
  if (const BoundArray* offsets = bound.index_array(Slot::offsets)) check_offsets_rise(*offsets);
  if (call.empty() && !call.reduces()) return;  // A sum of no values must still be written.
  check_no_overlap(bound);

  if (has_host_arrays && !device.driver().facts().reaches_host_memory) {
    Staging staging{bound, device};
    ResolvedCall staged{bound, signature};
    find(staged, device).launch(staged);
    staging.finish();
    return;
  }
  find(call, device).launch(call);
  if (has_host_arrays) device.synchronize(bound.context.stream);
}

}  // namespace tilewright::detail
