// What cubins and AMD code objects say of their kernels, which the vendors' drivers do not.
#include "runtime/binary/entry_point.hpp"

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "runtime/binary/elf.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

/// A kernel's section is a list of attributes, as `cuobjdump -elf` shows them.
ParameterBytes cubin_parameters(std::string_view cubin, const std::string& entry) {
  struct Attribute {
    std::uint8_t form;
    std::uint8_t kind;
    std::uint16_t value;  ///< In the sized form, the bytes that follow.
  };
  struct Parameter {
    std::uint32_t index;
    std::uint16_t ordinal;
    std::uint16_t offset;
    std::uint32_t bits;  ///< The size is in the top 14.
  };
  constexpr std::uint8_t sized_form = 4;
  constexpr std::uint8_t parameter_kind = 0x17;
  constexpr std::uint8_t total_bytes_kind = 0x19;

  const std::optional<std::string_view> section = find_section(cubin, ".nv.info." + entry);
  if (!section) return std::nullopt;
  std::vector<std::size_t> sizes;
  bool has_parameters = false;
  for (std::size_t at = 0; at < section->size();) {
    const auto attribute = read_record<Attribute>(*section, at);
    at += sizeof attribute;
    has_parameters |= attribute.kind == total_bytes_kind && attribute.value > 0;
    if (attribute.kind == parameter_kind) {
      const auto parameter = read_record<Parameter>(*section, at);
      sizes.resize(std::max<std::size_t>(sizes.size(), parameter.ordinal + 1));
      sizes[parameter.ordinal] = parameter.bits >> 18U;
    }
    if (attribute.form == sized_form) at += attribute.value;
  }
  // More than 4 kB of parameters are listed in another way.
  if ((has_parameters && sizes.empty()) || std::ranges::count(sizes, 0) > 0) return std::nullopt;
  return sizes;
}

/// From the note that LLVM's guide to the AMDGPU back end calls the code object's metadata.
ParameterBytes code_object_parameters(std::string_view object, const std::string& entry) {
  constexpr std::uint32_t metadata_type = 32;
  const std::string_view notes = find_section(object, ".note").value_or("");
  for (std::size_t at = 0; at < notes.size();) {
    const auto note = read_record<Elf64_Nhdr>(notes, at);
    at += sizeof note + round_up(std::size_t{note.n_namesz}, 4);
    const std::string_view contents = notes.substr(at, note.n_descsz);
    at += round_up(std::size_t{note.n_descsz}, 4);
    if (note.n_type != metadata_type) continue;
    const auto metadata = nlohmann::json::from_msgpack(contents, false);
    for (const auto& kernel : metadata.at("amdhsa.kernels")) {
      if (kernel.at(".name") != entry) continue;
      std::vector<std::size_t> sizes;
      for (const auto& argument : kernel.value(".args", nlohmann::json::array()))
        if (!argument.value(".value_kind", "").starts_with("hidden_")) sizes.push_back(argument.at(".size"));
      return sizes;
    }
  }
  return std::nullopt;
}

ParameterBytes parameters_of(std::string_view binary, BinaryFormat format, const std::string& entry) {
  try {
    return format == BinaryFormat::cubin ? cubin_parameters(binary, entry)
                                         : code_object_parameters(binary, entry);
  } catch (const std::exception&) {
    return std::nullopt;  // The driver took the binary, so only our reading of it is at fault.
  }
}

/// DPC++ turns a SYCL kernel's parameter of work-group memory into an offset into the launch's local memory.
class SyclKernelOnGpu final : public LoadedKernel {
 public:
  explicit SyclKernelOnGpu(std::unique_ptr<LoadedKernel> kernel) : kernel_(std::move(kernel)) {
    limits = kernel_->limits;
  }

  void check(std::span<const KernelArgument> arguments) const override {
    kernel_->check(with_offset(arguments));
  }

  void launch(const LaunchOptions& options, std::span<const KernelArgument> arguments) const override {
    // Without local memory, the parameter left over is more likely an argument that was forgotten.
    if (options.local_bytes == 0) kernel_->check(arguments);
    kernel_->launch(options, with_offset(arguments));
  }

  [[nodiscard]] int resident_clusters(const LaunchOptions& options) const override {
    return kernel_->resident_clusters(options);
  }

 private:
  /// Valid until the thread's next call.
  [[nodiscard]] std::span<const KernelArgument> with_offset(std::span<const KernelArgument> arguments) const {
    static constexpr std::uint32_t offset = 0;
    const ParameterBytes& sizes = kernel_->parameter_bytes;
    if (!sizes || sizes->size() != arguments.size() + 1 || sizes->back() != sizeof offset) return arguments;
    thread_local std::vector<KernelArgument> all;
    all.assign(arguments.begin(), arguments.end());
    all.push_back({&offset, sizeof offset});
    return all;
  }

  std::unique_ptr<LoadedKernel> kernel_;
};

}  // namespace

std::unique_ptr<LoadedKernel> find_kernel(const LoadedModule& module, const std::string& binary,
                                          BinaryFormat format, const std::string& name) {
  if (format != BinaryFormat::cubin && format != BinaryFormat::amd_code_object) return module.kernel(name);
  // Not by trial: HIP would keep the failure as the thread's last error, for the caller to find.
  const std::string prefixed = std::string{sycl_entry_prefix} + name;
  const bool from_sycl = binary.find(prefixed + '\0') != std::string::npos;
  const std::string& entry = from_sycl ? prefixed : name;
  std::unique_ptr<LoadedKernel> kernel = module.kernel(entry);
  kernel->parameter_bytes = parameters_of(binary, format, entry);
  if (from_sycl) return std::make_unique<SyclKernelOnGpu>(std::move(kernel));
  return kernel;
}

}  // namespace tilewright::detail
