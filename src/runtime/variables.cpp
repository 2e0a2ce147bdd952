#include "runtime/variables.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "runtime/binary/elf_variables.hpp"
#include "runtime/sycl/device_globals.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright {
namespace {

using detail::LoadedModule;
using detail::ModuleVariable;
using detail::SharedProgram;

struct SharedValue {
  void* address;
  std::size_t bytes;
};

/// By common key, device and name. They are never released, so they outlive the builds that point to them.
auto& shared_values() {
  using Key = std::tuple<std::string, const detail::DeviceDriver*, std::string>;
  static auto* const values = new detail::OnceMap<Key, SharedValue>;
  return *values;
}

void* shared_storage(const ModuleVariable& variable, const LoadedModule& module, Device device,
                     const std::string& common_key) {
  detail::DeviceDriver& driver = device.driver();
  const SharedValue value = shared_values().get({common_key, &driver, variable.name}, [&] {
    const auto* initial =
        static_cast<const std::byte*>(module.address_of(variable)) + variable.initial_offset;
    // The offset is a multiple of the type's alignment.
    std::size_t room = variable.bytes + variable.initial_offset;
    void* memory = driver.allocate(room, {});
    std::align(variable.initial_offset, variable.bytes, memory, room);
    driver.copy_and_wait(memory, initial, variable.bytes, {});
    return SharedValue{memory, variable.bytes};
  });
  if (value.bytes != variable.bytes) {
    throw DeviceError(
        fmt::format(R"(variable "{}" has {} bytes; expected {}, as in the build that shares it)",
                    variable.name, variable.bytes, value.bytes));
  }
  return value.address;
}

const ModuleVariable* find_variable(const SharedProgram& build, std::string_view name) {
  const auto found = std::ranges::find(build->variables(), name, &ModuleVariable::name);
  return found == build->variables().end() ? nullptr : &*found;
}

[[noreturn]] void throw_unknown(std::string_view name, std::span<const SharedProgram> builds) {
  std::set<std::string> names;
  for (const SharedProgram& build : builds)
    for (const ModuleVariable& variable : build->variables())
      if (variable.is_used) names.insert(variable.name);
  throw DeviceError(
      fmt::format(R"(the program has no variable "{}"; its variables are: {})", name,
                  names.empty() ? "none" : detail::join(std::vector(names.begin(), names.end()), ", ")));
}

}  // namespace

const std::vector<ModuleVariable>& detail::ProgramState::variables() const {
  return variable_list.get([&] {
    const BinaryFormat format = target.row().format;
    if (format == BinaryFormat::spirv) return sycl::device_globals(code.binary.bytes);
    return (format == BinaryFormat::shared_object ? exported_globals : gpu_globals)(code.binary.bytes);
  });
}

void detail::connect_shared_variables(const ProgramState& program, const LoadedModule& module,
                                      Device device) {
  for (const ModuleVariable& variable : program.variables()) {
    if (!variable.is_shared()) continue;
    // While a blocking stream is captured, using the default one would spoil that. Asking only throws.
    std::ignore = device.driver().is_capturing({});
    void* const storage = shared_storage(variable, module, device, program.common_key);
    device.driver().copy_and_wait(module.address_of(variable), static_cast<const void*>(&storage),
                                  sizeof storage, {});
  }
}

void Variable::copy(void* to, const void* from, std::size_t bytes, Stream stream) const {
  if (bytes != bytes_) {
    throw OptionError(fmt::format(R"(the value has {} bytes; expected {}, the size of variable "{}")", bytes,
                                  bytes_, name_));
  }
  if (device_.driver().is_capturing(stream)) {
    throw DeviceError(fmt::format(
        R"(variable "{}" was used on a stream that is being captured; expected one that can be waited for)",
        name_));
  }
  device_.driver().copy_and_wait(to, from, bytes, stream);
}

void Variable::write_bytes(std::span<const std::byte> from, Stream stream) const {
  copy(address_.get(), from.data(), from.size(), stream);
}

void Variable::read_bytes(std::span<std::byte> to, Stream stream) const {
  copy(to.data(), address_.get(), to.size(), stream);
}

Variable Program::variable(std::string_view name, Device device) const {
  const SharedProgram part = part_for(device).state_;
  const ModuleVariable* found = find_variable(part, name);
  if (found == nullptr) throw_unknown(name, {&part, 1});
  const LoadedModule& module = part->module_on(device);
  void* address = found->is_shared() ? shared_storage(*found, module, device, part->common_key)
                                     : module.address_of(*found);
  if (!found->is_shared()) part->shares_memory_with_host = true;
  return Variable{found->name, {part, address}, found->bytes, device};
}

Variable Program::variable(std::string_view name) const { return variable(name, default_device()); }

Variable variable(std::string_view common_key, std::string_view name, Device device) {
  const std::vector<SharedProgram> builds = detail::builds_for(common_key, device);
  std::vector<Program> holders;
  std::vector<std::string> keys;
  bool all_share = true;
  for (const SharedProgram& build : builds) {
    if (const ModuleVariable* found = find_variable(build, name)) {
      holders.emplace_back(build);
      keys.push_back(build->code.key);
      all_share &= found->is_shared();
    }
  }
  if (holders.size() > 1 && !all_share) {
    throw DeviceError(
        fmt::format(R"(variable "{}" has a value in each of {} builds on {}; expected it to be reached )"
                    "through one of them: {}",
                    name, keys.size(), device.name(), detail::join(keys, ", ")));
  }
  // Its builds may all have been evicted.
  const SharedValue* shared =
      shared_values().find({std::string{common_key}, &device.driver(), std::string{name}});
  if (shared != nullptr && all_share)
    return Variable{std::string{name}, {std::shared_ptr<void>{}, shared->address}, shared->bytes, device};
  if (!holders.empty()) return holders.front().variable(name, device);
  if (!builds.empty()) throw_unknown(name, builds);
  throw DeviceError(fmt::format(R"(common_key is "{}"; expected that of a program in memory that {} can run)",
                                common_key, device.name()));
}

}  // namespace tilewright
