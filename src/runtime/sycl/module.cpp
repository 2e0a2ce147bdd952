#include "runtime/sycl/module.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "runtime/binary/spirv.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace tilewright::detail::sycl {
namespace {

using bridge::ArgumentKind;

constexpr std::string_view native_record = "sycl-native";

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

class SyclKernel final : public LoadedKernel {
 public:
  SyclKernel(const Driver& driver, bridge::Kernel* kernel, std::string name, Signature signature)
      : driver_(&driver),
        kernel_(kernel, driver.functions().destroy_kernel),
        name_(std::move(name)),
        signature_(std::move(signature)) {
    auto& sizes = parameter_bytes.emplace();
    for (const Parameter& parameter : signature_)
      if (parameter.kind != ArgumentKind::local_memory) sizes.push_back(parameter.bytes);
    const Target& target = driver.facts().target;
    limits.block_size = static_cast<std::uint32_t>(target.max_work_group_size());
    limits.local_bytes = static_cast<std::uint32_t>(target.local_memory_bytes());
  }

  void launch(const LaunchOptions& options, std::span<const KernelArgument> arguments) const override {
    const std::vector<bridge::Argument> bound = bind(arguments, options.local_bytes);
    const bridge::Launch launch{.grid = {options.grid.x, options.grid.y, options.grid.z},
                                .block = {options.block.x, options.block.y, options.block.z},
                                .arguments = bound.data(),
                                .argument_count = bound.size()};
    if (const bridge::Failure failure =
            driver_->functions().launch(driver_->device(), options.stream.handle, kernel_.get(), &launch))
      driver_->check(failure, fmt::format("launch kernel \"{}\"", name_));
  }

  /// SYCL has no portable query: this counts one work-group for each compute unit.
  [[nodiscard]] int resident_clusters(const LaunchOptions& /*options*/) const override {
    return driver_->facts().target.compute_units();
  }

 private:
  [[nodiscard]] std::vector<bridge::Argument> bind(std::span<const KernelArgument> arguments,
                                                   std::size_t local_bytes) const {
    std::vector<bridge::Argument> bound;
    bound.reserve(signature_.size());
    std::size_t next = 0;
    for (const Parameter& parameter : signature_) {
      const KernelArgument argument = parameter.kind == ArgumentKind::local_memory
                                          ? KernelArgument{nullptr, std::max<std::size_t>(local_bytes, 1)}
                                          : arguments[next++];
      bound.push_back({parameter.kind, argument.value, argument.bytes});
    }
    return bound;
  }

  const Driver* driver_;
  Owned<bridge::Kernel> kernel_;
  std::string name_;
  Signature signature_;
};

bridge::Module* reload_or_build(const Driver& driver, std::string_view spirv) {
  const bridge::Functions& functions = driver.functions();
  const std::string identity = fmt::format("{}\n{}", digest(spirv), driver.build_identity());
  bridge::Module* module = nullptr;
  if (const std::optional<std::string> kept = find_record(native_record, identity)) {
    const bridge::Failure failure =
        functions.load_native(driver.device(), kept->data(), kept->size(), &module);
    if (failure == nullptr) return module;
    log_info("{} refused its cached build of a program: {}", driver.facts().name, failure);
  }
  log_info("building a program's SPIR-V for {}", driver.facts().name);
  std::string native;
  const bridge::Sink sink{&native, [](void* context, const char* bytes, std::size_t size) {
                            static_cast<std::string*>(context)->assign(bytes, size);
                          }};
  driver.check(functions.build_spirv(driver.device(), spirv.data(), spirv.size(), sink, &module),
               "build a program");
  if (!native.empty()) store_record(native_record, identity, native);
  return module;
}

class SyclModule final : public LoadedModule {
 public:
  SyclModule(const Driver& driver, std::string_view spirv)
      : driver_(&driver),
        entry_points_(entry_points(spirv)),
        module_(reload_or_build(driver, spirv), driver.functions().destroy_module) {}

  [[nodiscard]] std::unique_ptr<LoadedKernel> kernel(const std::string& name) const override {
    const auto entry = entry_points_.find(std::string{sycl_entry_prefix} + name);
    if (entry == entry_points_.end()) {
      throw DeviceError(fmt::format(R"(the program has no kernel "{}"; its free-function kernels are: {})",
                                    name, kernel_names()));
    }
    bridge::Kernel* kernel = nullptr;
    driver_->check(
        driver_->functions().create_kernel(driver_->device(), module_.get(), entry->first.c_str(), &kernel),
        fmt::format("load kernel \"{}\"", name));
    return std::make_unique<SyclKernel>(*driver_, kernel, name, entry->second);
  }

  [[nodiscard]] void* address_of(const ModuleVariable& variable) const override {
    void* address = nullptr;
    bridge::Failure failure = nullptr;
    for (const std::string& symbol : variable.symbols) {
      failure =
          driver_->functions().find_variable(driver_->device(), module_.get(), symbol.c_str(), &address);
      if (failure == nullptr) break;
    }
    driver_->check(failure, fmt::format("find variable \"{}\"", variable.name));
    return address;
  }

  /// The runtime keeps what its queues and graphs still need, but in a forked child it cannot be called.
  [[nodiscard]] bool must_stay() const override { return driver_->is_forked(); }

 private:
  [[nodiscard]] std::string kernel_names() const {
    std::vector<std::string> names;
    for (const auto& [entry, signature] : entry_points_)
      if (entry.starts_with(sycl_entry_prefix)) names.push_back(entry.substr(sycl_entry_prefix.size()));
    return names.empty() ? R"(none (declare them extern "C"))" : join(names, ", ");
  }

  const Driver* driver_;
  std::map<std::string, Signature> entry_points_;
  Owned<bridge::Module> module_;
};

}  // namespace

std::unique_ptr<LoadedModule> load_module(const Driver& driver, std::string_view spirv) {
  return std::make_unique<SyclModule>(driver, spirv);
}

}  // namespace tilewright::detail::sycl
