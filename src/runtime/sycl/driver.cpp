#include "runtime/sycl/driver.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "runtime/sycl/module.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace tilewright::detail::sycl {

Driver::Driver(const bridge::Functions& functions, const bridge::DeviceInfo& info, DeviceFacts known)
    : DeviceDriver(std::move(known)),
      functions_(&functions),
      device_(info.device),
      build_identity_(fmt::format(
          "{}\n{}\n{}{}", info.model, info.driver, join(facts().target.aspects(), " "),
          // The variables by which Intel's drivers change a build.
          environment_like("CL_CONFIG_* IGC_* NEOReadDebugKeys Override* Inject*Options VOLCANO_*"))),
      process_(getpid()) {}

bool Driver::is_forked() const { return getpid() != process_; }

bridge::Device* Driver::device() const {
  if (is_forked()) {
    throw DeviceError(fmt::format(
        "{} cannot be used in a process forked after SYCL was started; spawn the process, or use \"cpu\"",
        facts().name));
  }
  return device_;
}

void Driver::check(bridge::Failure failure, std::string_view action) const {
  if (failure != nullptr)
    throw DeviceError(fmt::format("could not {} on {}: {}", action, facts().name, failure));
}

std::unique_ptr<LoadedModule> Driver::load(const CachedBinary& code) {
  return load_module(*this, code.binary.bytes);
}

void* Driver::allocate(std::size_t bytes, Stream stream) {
  void* memory = nullptr;
  if (const bridge::Failure failure =
          functions_->allocate(device(), stream.handle, std::max<std::size_t>(bytes, 1), &memory))
    check(failure, fmt::format("allocate {} bytes", bytes));
  return memory;
}

void Driver::release(void* memory, Stream stream) noexcept {
  if (!is_forked()) functions_->release(device_, stream.handle, memory);
}

void Driver::copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  if (bytes > 0) check(functions_->copy(device(), stream.handle, to, from, bytes), "copy memory");
}

void Driver::synchronize(Stream stream) {
  check(functions_->synchronize(device(), stream.handle), "finish the work queued");
}

}  // namespace tilewright::detail::sycl
