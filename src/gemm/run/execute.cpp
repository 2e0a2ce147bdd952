#include "gemm/run/execute.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/forms.hpp"
#include "gemm/resolve/geometry.hpp"
#include "gemm/resolve/outputs.hpp"
#include "gemm/resolve/overlap.hpp"
#include "gemm/run/staging.hpp"

namespace tilewright::detail {
namespace {

struct Placement {
  Device device;
  bool has_host_arrays;
};

Placement place(const Arguments& arguments) {
  const std::optional<Device>& asked = arguments.options().device;
  Placement placement{asked.value_or(*arguments.a().device), false};
  const auto check = [&](const NamedArray& array) {
    if (array.device == nullptr) {
      throw OptionError(
          fmt::format("{} is a Spec, which serves only for planning; expected an array", array.name));
    }
    // The host's kernels read any address, as they must for weights that are mapped from a file.
    if (placement.device.backend() != Backend::cpu) check_alignment(array);
    if (*array.device == placement.device) return;
    if (!asked || array.device->backend() != Backend::cpu) {
      throw DeviceError(fmt::format(
          "{} is on {}; expected {}, {}", array.name, array.device->name(), placement.device.name(),
          asked ? "the device asked for" : fmt::format("where {} is", arguments.a().name)));
    }
    placement.has_host_arrays = true;
  };
  std::ranges::for_each(arguments.arrays(), check);
  if (arguments.ragged() == Ragged::m) check(arguments.offsets());
  return placement;
}

}  // namespace

void execute(Arguments& arguments, const KernelFinder& find) {
  Call call{arguments};
  const auto [device, has_host_arrays] = place(arguments);
  // The sum of nothing is still to be written.
  if (call.empty() && !call.reduces()) {
    std::ignore = output_types_for(call);  // A bad epilogue or type is an error all the same.
    return;
  }
  check_no_overlap(arguments);

  if (has_host_arrays && !device.driver().facts().reaches_host_memory) {
    Staging staging{arguments, device};
    Call staged{arguments};
    find(staged, device).launch(staged);
    staging.finish();
    return;
  }
  find(call, device).launch(call);
  if (has_host_arrays) device.synchronize(arguments.options().stream);
}

std::vector<Spec> output_specs_of(const Arguments& arguments) {
  const Dims shape = product_shape(arguments);
  std::vector<Spec> specs;
  const bool channels_last = wants_channels_last(arguments);
  const std::vector<DType>& types = output_types_for(Call{arguments});
  for (const Reduction& reduction : reductions_of(arguments))
    specs.push_back(output_spec(shape, reduction, types[specs.size()], channels_last));
  return specs;
}

}  // namespace tilewright::detail
