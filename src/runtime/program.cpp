#include <tilewright/program.hpp>

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "runtime/binary/entry_point.hpp"
#include "runtime/constants.hpp"
#include "runtime/program_cache.hpp"
#include "support/counters.hpp"
#include "support/digest.hpp"
#include "support/text.hpp"
#include "target/aspects.hpp"
#include "target/live.hpp"

namespace tilewright {
namespace {

using detail::BinaryFormat;
using detail::program_cache;

bool is_empty(Range range) { return range.x == 0 || range.y == 0 || range.z == 0; }

/// Whether a program with no other target is offered to the device.
bool can_load(Device device, const Target& target) {
  const BinaryFormat format = target.row().format;
  // A driver refuses code that it cannot run. A processor would meet an illegal instruction.
  return format == BinaryFormat::shared_object ? detail::fit(target, device.target()).has_value()
                                               : format == device.target().row().format;
}

Backend backend_for(BinaryFormat format) {
  if (format == BinaryFormat::cubin) return Backend::cuda;
  if (format == BinaryFormat::amd_code_object) return Backend::hip;
  return format == BinaryFormat::spirv ? Backend::sycl : Backend::cpu;
}

detail::SharedProgram fetch(const detail::CompileRequest& request, const std::string& common_key,
                            bool listed) {
  const detail::Lookup lookup = detail::look_up(request);
  const auto build = [&] {
    return std::make_shared<const detail::ProgramState>(lookup.fetch(), common_key, request.target);
  };
  return program_cache().get(lookup.key, build, {.is_current = lookup.is_current, .listed = listed});
}

detail::SharedProgram compile_one(detail::CompileRequest request, const Constants& constants) {
  const std::string common_key =
      detail::digest(fmt::format("{}\n{}", to_string(request.language), request.source));
  if (constants.empty() || request.target.row().format != BinaryFormat::spirv) {
    detail::add_constants(request, constants);
    try {
      return fetch(request, common_key, /*listed=*/true);
    } catch (const CompileError& failure) {
      detail::throw_if_constant_failed(failure, constants);
      throw;
    }
  }
  const detail::SharedProgram general = fetch(request, common_key, /*listed=*/false);
  const detail::Binary& binary = general->code.binary;
  detail::CachedBinary code{
      .key = detail::digest(general->code.key + detail::describe(constants)),
      .binary = {.bytes = detail::specialize_spirv(binary.bytes, constants), .log = binary.log}};
  return program_cache().adopt(
      std::make_shared<const detail::ProgramState>(std::move(code), common_key, request.target));
}

std::vector<Target> targets_of(const CompileOptions& options) {
  if (options.targets.empty())
    return {options.target ? *options.target : detail::default_target(options.language)};
  if (options.target) throw OptionError("both target and targets are given; expected one of them");
  std::vector<Target> distinct;
  for (const Target& target : options.targets)
    if (std::ranges::find(distinct, target) == distinct.end()) distinct.push_back(target);
  return distinct;
}

}  // namespace

Target detail::default_target(Language language) {
  const Backend backend = language == Language::sycl   ? Backend::sycl
                          : language == Language::cuda ? Backend::cuda
                          : language == Language::hip  ? Backend::hip
                                                       : Backend::cpu;
  try {
    return Device{backend, 0}.target();
  } catch (const DeviceError& missing) {
    throw DeviceError(fmt::format("no target was given, and {}", missing.what()));
  }
}

void Kernel::check(std::span<const KernelArgument> arguments) const { loaded_->check(arguments); }

void Kernel::launch(const LaunchOptions& options, std::span<const KernelArgument> arguments) const {
  loaded_->check(arguments);
  loaded_->limits.check(options, device_.name());
  if (is_empty(options.grid)) return;
  loaded_->launch(options, arguments);
  detail::count(detail::counters.launches);
}

const std::string& Program::key() const { return state_->code.key; }
const std::string& Program::common_key() const { return state_->common_key; }
std::string_view Program::binary() const { return state_->code.binary.bytes; }
const std::string& Program::log() const { return state_->code.binary.log; }
const Target& Program::target() const { return state_->target; }

std::vector<Program> Program::parts() const {
  if (state_->parts.empty()) return {*this};
  return std::vector<Program>(state_->parts.begin(), state_->parts.end());
}

Program Program::part_for(Device device) const {
  if (state_->parts.empty() && can_load(device, target())) return *this;
  const auto fit = [&](const detail::SharedProgram& part) {
    return detail::fit(part->target, device.target());
  };
  const auto best = std::ranges::max_element(state_->parts, {}, fit);
  if (best != state_->parts.end() && fit(*best)) return Program{*best};
  std::vector<std::string> names;
  for (const Program& part : parts()) names.push_back(part.target().name());
  throw DeviceError(fmt::format("the program was compiled for {}, which {} cannot run; expected {}",
                                detail::join(names, ", "), device.name(), device.target().name()));
}

Kernel Program::kernel(std::string_view name, Device device) const {
  const detail::SharedProgram part = part_for(device).state_;
  detail::DeviceDriver* driver = &device.driver();
  const std::pair<const detail::DeviceDriver*, std::string> key{driver, name};
  const auto& loaded = part->kernels.get(key, [&] {
    return detail::find_kernel(part->module_on(device), part->code.binary.bytes, part->target.row().format,
                               key.second);
  });
  return Kernel{{part, loaded.get()}, device};
}

Kernel Program::kernel(std::string_view name) const { return kernel(name, default_device()); }

Device Program::default_device() const {
  std::vector<std::string> reasons;
  for (const Program& part : parts()) {
    try {
      const Device first{backend_for(part.target().row().format), 0};
      std::ignore = part_for(first);
      return first;
    } catch (const DeviceError& reason) {
      reasons.emplace_back(reason.what());
    }
  }
  throw DeviceError(fmt::format("no device was given, and {}", detail::join(reasons, "; and ")));
}

Program compile(std::string_view source, const CompileOptions& options) {
  source = detail::without_byte_order_mark(source);
  const std::vector<Target> targets = targets_of(options);
  for (const Target& target : targets) {
    std::ignore = detail::compiler_for(options.language, target);
    detail::check_required(source, options.required_aspects, target);
  }
  std::vector<detail::SharedProgram> parts;
  for (const Target& target : targets) {
    detail::CompileRequest request{.source = std::string{source},
                                   .language = options.language,
                                   .target = target,
                                   .options = detail::sibling_macros(target, targets),
                                   .include_dirs = options.include_dirs};
    request.options.insert(request.options.end(), options.options.begin(), options.options.end());
    parts.push_back(compile_one(std::move(request), options.constants));
  }
  return Program{detail::combine(std::move(parts))};
}

std::vector<detail::SharedProgram> detail::builds_for(std::string_view common_key, Device device) {
  std::vector<SharedProgram> found;
  for (detail::SharedProgram& build : program_cache().builds_of(common_key)) {
    const bool runs = build->target.row().format == BinaryFormat::spirv
                          ? can_load(device, build->target)
                          : detail::fit(build->target, device.target()).has_value();
    if (runs) found.emplace_back(std::move(build));
  }
  return found;
}

std::vector<Program> programs(std::string_view common_key, Device device) {
  const std::vector<detail::SharedProgram> builds = detail::builds_for(common_key, device);
  return std::vector<Program>(builds.begin(), builds.end());
}

}  // namespace tilewright
