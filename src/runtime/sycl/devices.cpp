#include "runtime/sycl/devices.hpp"

#include <memory>
#include <span>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "runtime/old_libstdcxx.hpp"
#include "runtime/sycl/driver.hpp"
#include "support/loaded_image.hpp"
#include "support/once.hpp"
#include "support/text.hpp"
#include "target/live.hpp"

namespace tilewright::detail::sycl {
namespace {

const bridge::Functions* load_bridge() {
  try {
    const CachedBinary code = fetch_or_compile({.source = "#include <tilewright/bridge/sycl.cpp>\n",
                                                .language = Language::sycl,
                                                .target = host_target(),
                                                .options = {"-O1"}});
    LoadedImage image{code.binary.bytes};
    decltype(&tilewright_sycl_bridge) functions = nullptr;
    image.bind(functions, "tilewright_sycl_bridge");
    image.keep();  // The SYCL runtime does not survive its unloading.
    // Without TBB the OpenCL CPU device vanishes in silence.
    load_despite_old_libstdcxx(
        std::filesystem::path{functions()->runtime_path()}.replace_filename("libtbb.so.12"));
    return functions();
  } catch (const Error& error) {
    throw DeviceError(fmt::format("the SYCL back end could not be set up: {}", error.what()));
  }
}

Target target_of(const bridge::DeviceInfo& info) {
  auto row =
      std::make_shared<TargetRow>(info.is_cpu ? Target{"spir64_x86_64"}.row() : intel_row(info.ip_version));
  const auto report = [&](const std::string& aspect, bool present) {
    std::erase(row->aspects, aspect);
    if (present) row->aspects.push_back(aspect);
  };
  report("fp16", info.has_fp16);
  report("fp64", info.has_fp64);
  report("atomic64", info.has_atomic64);
  row->may_have_other_aspects = false;
  row->sub_group_sizes.clear();
  for (unsigned size = 1; size <= 64; ++size)
    if (((info.sub_group_sizes >> (size - 1)) & 1U) != 0)
      row->sub_group_sizes.push_back(static_cast<int>(size));
  row->local_memory_bytes = info.local_memory_bytes;
  row->max_work_group_size = info.max_work_group_size;
  row->compute_units = info.compute_units;
  row->l2_bytes = info.cache_bytes;
  if (info.is_cpu) {
    const TargetRow& host = host_target().row();
    for (const std::string& aspect : host.aspects)
      if (aspect.starts_with("sse") || aspect.starts_with("avx") || aspect == "amx") report(aspect, true);
    row->l1_bytes = host.l1_bytes;
    row->l2_bytes = host.l2_bytes;
    row->l3_bytes = host.l3_bytes;
  }
  return Target{std::move(row)};
}

std::string name_of(bool is_cpu, int index_of_kind) {
  if (is_cpu && index_of_kind == 0) return "sycl:cpu";
  return fmt::format("sycl:{}:{}", is_cpu ? "cpu" : "gpu", index_of_kind);
}

}  // namespace

DeviceDriver* new_driver(const bridge::Functions& functions, const bridge::DeviceInfo& info, int index,
                         std::string name) {
  return new Driver{functions,
                    info,
                    {.backend = Backend::sycl,
                     .index = index,
                     .name = std::move(name),
                     .model = std::string{trim(info.model)},
                     .target = target_of(info),
                     .language = Language::sycl,
                     .reaches_host_memory = info.reaches_host_memory}};
}

std::vector<DeviceDriver*> discover_devices() {
  static constinit Once<const bridge::Functions*> loaded;
  const bridge::Functions& functions = *loaded.get(load_bridge);
  const bridge::DeviceInfo* first = nullptr;
  std::size_t count = 0;
  if (const bridge::Failure failure = functions.list_devices(&first, &count))
    throw DeviceError(fmt::format("could not list the SYCL devices: {}", failure));
  if (count == 0) {
    throw DeviceError(
        "the SYCL runtime finds no device; install the CPU's with `conda install -c conda-forge "
        "intel-opencl-rt`, "
        "or a GPU's Level Zero driver, and check ONEAPI_DEVICE_SELECTOR");
  }

  std::vector<DeviceDriver*> drivers;
  int cpus = 0;
  int gpus = 0;
  for (const bridge::DeviceInfo& info : std::span{first, count}) {
    drivers.push_back(new_driver(functions, info, static_cast<int>(drivers.size()),
                                 name_of(info.is_cpu, info.is_cpu ? cpus++ : gpus++)));
  }
  return drivers;
}

}  // namespace tilewright::detail::sycl
