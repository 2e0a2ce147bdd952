// Real compilers' binaries, on a stand-in that gives each module's data sections memory of their own.
#include <deque>
#include <map>
#include <set>
#include <string>

#include <gtest/gtest.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "error_message.hpp"
#include "fake_gpu.hpp"
#include "memory_cache_size.hpp"
#include "runtime/binary/elf.hpp"
#include "runtime/binary/elf_variables.hpp"

namespace tilewright::testing {
namespace {

constexpr std::string_view cuda_source = R"(
#include <tilewright/device.hpp>
TW_CONSTANT(int, steps, 1)
__device__ float gain = 2;
__device__ int count;
constexpr int width = 9;
__constant__ short table[3] = {4, 5, 6};
namespace tables { __device__ int row[3] = {1, 2, 3}; }
extern "C" __global__ void copy(float* x, int i) {
  __shared__ int scratch[width];
  scratch[i] = count += steps();
  *x = gain * tables::row[i] + table[i] + scratch[1] + sinf(*x) + "text"[i];
})";

constexpr std::string_view sycl_source = R"(
#include <sycl/sycl.hpp>
#include <tilewright/device.hpp>
#include <tilewright/sycl.hpp>
namespace ex = sycl::ext::oneapi::experimental;
TW_CONSTANT(int, steps, 1)
struct alignas(128) Wide { char first; };
constexpr int primes[] = {2, 3, 5, 7};
ex::device_global<float> gain{2.0F};
ex::device_global<int, decltype(ex::properties(ex::device_image_scope))> count{5};
static ex::device_global<short[99]> totals;
namespace tables { ex::device_global<Wide> wide{Wide{7}}; }
TW_SYCL_KERNEL void copy(float* x, int i) {
  *x = gain * primes[i] + tables::wide.get().first;
  totals[i] += count.get() += steps();
})";

/// Each variable in use as "name:bytes", and "@offset" if it is shared.
std::set<std::string> variables_of(const Program& program) {
  std::set<std::string> found;
  for (const detail::ModuleVariable& each : detail::gpu_globals(program.binary())) {
    if (!each.is_used) continue;
    found.insert(each.name + ":" + std::to_string(each.bytes) +
                 (each.is_shared() ? "@" + std::to_string(each.initial_offset) : ""));
  }
  return found;
}

class GpuVariables : public FakeGpu {
 protected:
  struct Module {
    std::string_view image;
    std::map<std::string, std::string> memory{};
  };

  static Result find_global(void** address, std::size_t* /*bytes*/, cuda::Module* handle, const char* name) {
    Module& module = *reinterpret_cast<Module*>(handle);
    const std::string_view symbols = detail::find_section(module.image, ".symtab").value_or("");
    const std::string_view names = detail::find_section(module.image, ".strtab").value_or("");
    for (std::size_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
      const auto symbol = detail::read_record<Elf64_Sym>(symbols, at);
      if (std::string_view{&names[symbol.st_name]} != name) continue;
      const Elf64_Shdr section = detail::section_header(module.image, symbol.st_shndx);
      const std::string initial =
          section.sh_type == SHT_NOBITS
              ? std::string(symbol.st_size, '\0')
              : std::string{module.image.substr(section.sh_offset + symbol.st_value, symbol.st_size)};
      return give(address, module.memory.emplace(name, initial).first->second.data(), outside_capture());
    }
    return Result::not_found;
  }

  /// The process's programs refer to these for good.
  static Device lasting_device(std::size_t index) {
    static const auto* const drivers = [] {
      cuda::Api table = api();
      table.load_module = [](cuda::Module** module, const void* image) {
        const auto* header = static_cast<const Elf64_Ehdr*>(image);
        modules.push_back(
            {{static_cast<const char*>(image), header->e_shoff + (header->e_shnum * sizeof(Elf64_Shdr))}});
        return give(module, reinterpret_cast<cuda::Module*>(&modules.back()), outside_capture());
      };
      table.find_function = [](cuda::Function**, cuda::Module*, const char*) { return ok; };
      table.find_global = find_global;
      table.capture_status = [](void* stream, cuda::CaptureStatus* status) {
        if (stream == nullptr && capturing_blocking_stream) return Result::implicit_capture;
        return api().capture_status(stream, status);
      };
      table.allocate = [](void** memory, std::size_t bytes, cuda::Pool*, void*) {
        return give(memory, allocations.emplace_back(bytes, 'x').data(), in_context());
      };
      table.copy = [](void* to, const void* from, std::size_t bytes, void* stream) {
        std::memcpy(to, from, bytes);
        return give(&copy_stream, stream, in_context());
      };
      table.synchronize = [](void* stream) { return give(&waited_stream, stream, outside_capture()); };
      return new std::vector{cuda::discover_devices(table)};
    }();
    return Device{*drivers->at(index)};
  }

  static bool has_compiler(Language language, const Target& target) {
    return detail::compiler_for(language, target).find().has_value();
  }

  /// What a kernel of the last module loaded would reach through a shared variable.
  template <class Value>
  static Value* pointer_in(const std::string& symbol) {
    Value* pointer = nullptr;
    std::memcpy(static_cast<void*>(&pointer), modules.back().memory.at(symbol).data(), sizeof(void*));
    return pointer;
  }

  static inline std::deque<Module> modules;
  static inline std::deque<std::string> allocations;
  static inline void* copy_stream;
  static inline void* waited_stream;
  static inline bool capturing_blocking_stream;
};

TEST_F(GpuVariables, CudaSourceHasAValueForEachBuildAndDevice) {
  if (!has_compiler(Language::cuda, "sm_90a")) GTEST_SKIP() << "needs NVRTC";
  const auto build = [](int steps) {
    return compile(cuda_source,
                   {.language = Language::cuda, .target = "sm_90a", .constants = {{"steps", steps}}});
  };
  const Program first = build(1);
  EXPECT_EQ(variables_of(first), (std::set<std::string>{"count:4", "gain:4", "table:6", "tables::row:12"}));
  const Device device = lasting_device(0);
  const Variable gain = variable(first.common_key(), "gain", device);
  int stream = 0;
  gain.write(3.0F, &stream);
  EXPECT_EQ(copy_stream, &stream);
  EXPECT_EQ(waited_stream, &stream);
  EXPECT_EQ(first.variable("gain", device).read<float>(), 3);
  EXPECT_EQ(first.variable("gain", lasting_device(1)).read<float>(), 2);
  EXPECT_EQ((first.variable("tables::row", device).read<std::array<int, 3>>()), (std::array{1, 2, 3}));

  const Program second = build(2);
  EXPECT_EQ(second.variable("gain", device).read<float>(), 2);
  EXPECT_TRUE(throws_with<DeviceError>([&] { return variable(first.common_key(), "gain", device); },
                                       {first.key(), second.key()}));
  gpu.capturing = true;
  EXPECT_TRUE(throws_with<DeviceError>([&] { gain.write(1.0F); }, {"being captured"}));
}

TEST_F(GpuVariables, OneThatNoKernelUsesKeepsItsProgramOnlyOnceTheHostHasReachedIt) {
  if (!has_compiler(Language::cuda, "sm_90a")) GTEST_SKIP() << "needs NVRTC";
  const MemoryCacheSize none{0};
  const Device device = lasting_device(0);
  const auto build = [](int value) {
    return compile(
        R"(__device__ int spare = VALUE; extern "C" __global__ void copy() {})",
        {.language = Language::cuda, .target = "sm_90a", .options = {"-DVALUE=" + std::to_string(value)}});
  };
  build(1).variable("spare", device).write(10);
  std::ignore = build(2).kernel("copy", device);
  const Program last = build(3);
  EXPECT_EQ(programs(last.common_key(), device).size(), 2);
  EXPECT_EQ(build(1).variable("spare", device).read<int>(), 10);
}

TEST_F(GpuVariables, SyclBuildsShareADeviceGlobalOnEachDevice) {
  if (!has_compiler(Language::sycl, "sm_90a")) GTEST_SKIP() << "needs DPC++ and ptxas";
  const auto build = [](int steps) {
    return compile(sycl_source, {.target = "sm_90a", .constants = {{"steps", steps}}});
  };
  const Program first = build(1);
  EXPECT_EQ(variables_of(first),
            (std::set<std::string>{"count:4", "gain:4@8", "tables::wide:128@128", "totals:198@8"}));
  const Device device = lasting_device(0);
  const Variable gain = variable(first.common_key(), "gain", device);
  EXPECT_EQ(*pointer_in<float>("gain"), 2);
  gain.write(3.0F);
  first.variable("count", device).write(6);

  const Program second = build(2);
  capturing_blocking_stream = true;
  EXPECT_TRUE(
      throws_with<DeviceError>([&] { return second.kernel("copy", device); }, {"before the capture"}));
  capturing_blocking_stream = false;
  gpu.capturing = true;  // A first launch may come in a capture.
  std::ignore = second.kernel("copy", device);
  gpu.capturing = false;
  EXPECT_EQ(*pointer_in<float>("gain"), 3);
  EXPECT_EQ(pointer_in<short>("_ZL6totals")[98], 0);
  const char* wide = pointer_in<char>("_ZN6tables4wideE");
  EXPECT_EQ(*wide, 7);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(wide) % 128, 0);
  EXPECT_EQ(second.variable("count", device).read<int>(), 5);
  EXPECT_EQ(second.variable("gain", lasting_device(1)).read<float>(), 2);
}

TEST_F(GpuVariables, AmdCodeObjectsListTheirs) {
  if (!has_compiler(Language::hip, "gfx90a") || !has_compiler(Language::sycl, "gfx90a"))
    GTEST_SKIP() << "needs ROCm and DPC++";
  EXPECT_EQ(variables_of(compile(cuda_source, {.language = Language::hip, .target = "gfx90a"})),
            (std::set<std::string>{"count:4", "gain:4", "table:6", "tables::row:12"}));
  EXPECT_EQ(variables_of(compile(sycl_source, {.target = "gfx90a"})),
            (std::set<std::string>{"count:4", "gain:4@8", "tables::wide:128@128", "totals:198@8"}));
}

}  // namespace
}  // namespace tilewright::testing
