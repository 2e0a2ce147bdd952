// Stands in for libcuda.so.1, with one Hopper GPU whose memory is the host's. It reads a kernel's PTX from
// the cubin's debug information, and a launch returns when it has ended. SIMULATED_MULTIPROCESSORS sets the
// GPU's size.
#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "machine.hpp"
#include "runtime/cuda/api.hpp"
#include "tensor_map.hpp"

namespace {

namespace cuda = tilewright::detail::cuda;
using cuda::Result;
using simulator::Fault;
using simulator::u32;
using simulator::u64;

constexpr int shared_bytes_per_block = 227 * 1024;
constexpr std::size_t guard_bytes = 256;
constexpr auto guard = std::byte{0xA5};

struct Gpu {
  std::mutex mutex;
  std::mt19937 random{0};  // NOLINT(*-msc32-c,*-msc51-cpp,bugprone-random-generator-seed): runs must repeat
  std::map<std::byte*, std::size_t> allocations;
  std::string last_fault;
};
Gpu gpu;

int multiprocessors() {
  const char* const given = std::getenv("SIMULATED_MULTIPROCESSORS");  // NOLINT(concurrency-mt-unsafe)
  return given != nullptr ? std::stoi(given) : 132;
}

template <class Work>
Result attempt(const Work& work) {
  const std::scoped_lock lock{gpu.mutex};
  try {
    work();
    return Result::success;
  } catch (const std::exception& fault) {
    gpu.last_fault = fault.what();
    return Result{719};
  }
}

template <class Value>
Result give(Value* to, std::type_identity_t<Value> value) {
  *to = value;
  return Result::success;
}

std::string ptx_in(const char* cubin) {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(cubin);
  const auto* const sections = reinterpret_cast<const Elf64_Shdr*>(cubin + header.e_shoff);
  for (const Elf64_Shdr* each = sections; each != sections + header.e_shnum; ++each) {
    if (std::string_view{cubin + sections[header.e_shstrndx].sh_offset + each->sh_name} !=
        ".nv_debug_ptx_txt")
      continue;
    std::string text{cubin + each->sh_offset, each->sh_size};
    std::ranges::replace(text, '\0', '\n');
    return text;
  }
  throw Fault("the cubin has no PTX; compile it with debug_info");
}

void check_guards() {
  for (const auto& [memory, bytes] : gpu.allocations) {
    if (std::count(memory + bytes, memory + bytes + guard_bytes, guard) != guard_bytes)
      throw Fault("a kernel wrote past the end of an allocation");
  }
}

simulator::Launch launch_of(const cuda::LaunchConfig& config) {
  simulator::Launch launch{config.grid[0], config.block[0], 1, config.shared_bytes, false};
  for (u32 index = 0; index < config.attribute_count; ++index) {
    const cuda::LaunchAttribute& attribute = config.attributes[index];
    if (attribute.id == cuda::LaunchAttributeId::cluster) launch.cluster_size = attribute.value[0];
    launch.is_dependent |= attribute.id == cuda::LaunchAttributeId::programmatic_serialization;
  }
  return launch;
}

int blocks_per_multiprocessor(u32 threads, u64 shared_bytes) {
  constexpr u64 reserved = simulator::first_shared_address;
  return static_cast<int>(
      std::min<u64>((shared_bytes_per_block + reserved) / (shared_bytes + reserved), 512 / threads));
}

simulator::TensorMap& describe_array(void* to, cuda::MapType type, u32 rank, void* data, const u64* extents,
                                     const u64* strides, const u32* steps, cuda::MapSwizzle swizzle) {
  using enum cuda::MapType;
  static const std::map<cuda::MapType, u64> sizes{{u8, 1},  {f16, 2},  {bf16, 2}, {i32, 4},
                                                  {f32, 4}, {tf32, 4}, {f64, 8}};
  auto& map = *new (to) simulator::TensorMap{};
  map.data = reinterpret_cast<u64>(data);
  map.strides[0] = sizes.at(type);
  std::copy_n(strides, rank - 1, map.strides.begin() + 1);
  std::copy_n(extents, rank, map.extents.begin());
  std::copy_n(steps, rank, map.steps.begin());
  map.rank = rank;
  map.swizzle_bytes = swizzle == cuda::MapSwizzle::none ? 0 : 16U << static_cast<u32>(swizzle);
  map.rounds_to_tf32 = type == tf32;
  return map;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-named-parameter,misc-use-internal-linkage)
#pragma GCC visibility push(default)
extern "C" {

Result cuGetErrorName(Result, const char** name) { return give(name, "simulated"); }
Result cuGetErrorString(Result, const char** text) { return give(text, gpu.last_fault.c_str()); }
Result cuDeviceGetCount(int* count) { return give(count, 1); }
Result cuDeviceGet(int* device, int index) { return give(device, index); }
Result cuDevicePrimaryCtxRetain(void** context, int) { return give(context, &gpu); }
Result cuCtxGetCurrent(void** context) { return give(context, &gpu); }
Result cuMemPoolCreate(void** pool, const void*) { return give(pool, &gpu); }
Result cuEventCreate(void** event, unsigned) { return give(event, &gpu); }
Result cuEventElapsedTime(float* milliseconds, void*, void*) { return give(milliseconds, 1); }
Result cuStreamIsCapturing(void*, cuda::CaptureStatus* status) {
  return give(status, cuda::CaptureStatus::none);
}
Result cuModuleGetGlobal_v2() { return Result::not_found; }

#define TW_SUCCEEDS(name) \
  Result name() { return Result::success; }
TW_SUCCEEDS(cuInit)
TW_SUCCEEDS(cuCtxPushCurrent_v2)
TW_SUCCEEDS(cuCtxPopCurrent_v2)
TW_SUCCEEDS(cuFuncSetAttribute)
TW_SUCCEEDS(cuMemPoolSetAttribute)
TW_SUCCEEDS(cuStreamSynchronize)
TW_SUCCEEDS(cuThreadExchangeStreamCaptureMode)
TW_SUCCEEDS(cuEventDestroy_v2)
TW_SUCCEEDS(cuEventRecord)
TW_SUCCEEDS(cuEventQuery)
TW_SUCCEEDS(cuEventSynchronize)
#undef TW_SUCCEEDS

Result cuDeviceGetName(char* name, int size, int) {
  std::strncpy(name, "Simulated Hopper", size);
  return Result::success;
}

Result cuDeviceGetAttribute(int* value, cuda::DeviceAttribute which, int) {
  using enum cuda::DeviceAttribute;
  const std::map<cuda::DeviceAttribute, int> values{{multiprocessors, ::multiprocessors()},
                                                    {l2_bytes, 50 << 20},
                                                    {capability_major, 9},
                                                    {capability_minor, 0},
                                                    {max_shared_bytes, shared_bytes_per_block}};
  return give(value, values.at(which));
}

Result cuModuleLoadData(simulator::Module** module, const char* cubin) {
  return attempt([&] { *module = new simulator::Module{ptx_in(cubin)}; });
}

Result cuModuleUnload(simulator::Module* module) {
  return attempt([&] { delete module; });
}

Result cuModuleGetFunction(simulator::Kernel** kernel, simulator::Module* module, const char* name) {
  return module->kernels.contains(name) ? give(kernel, &module->kernels.at(name)) : Result::not_found;
}

Result cuFuncGetAttribute(int* value, cuda::FunctionAttribute which, const simulator::Kernel* kernel) {
  const bool wants_size = which == cuda::FunctionAttribute::max_block_size;
  return give(value, wants_size ? 1024 : static_cast<int>(kernel->static_shared_bytes));
}

Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count, void*, int threads, std::size_t shared_bytes) {
  return give(count, blocks_per_multiprocessor(threads, shared_bytes));
}

Result cuOccupancyMaxActiveClusters(int* count, void*, const cuda::LaunchConfig* config) {
  const simulator::Launch launch = launch_of(*config);
  const int blocks =
      multiprocessors() * blocks_per_multiprocessor(launch.threads, launch.dynamic_shared_bytes);
  return give(count, blocks / static_cast<int>(launch.cluster_size));
}

Result cuLaunchKernelEx(const cuda::LaunchConfig* config, const simulator::Kernel* kernel,
                        const void* const* arguments, void**) {
  return attempt([&] {
    const simulator::Launch launch = launch_of(*config);
    if (launch.blocks == 0 || launch.blocks % launch.cluster_size != 0)
      throw Fault("the grid is not whole clusters");
    for (const auto& [place, bytes] : kernel->parameters) std::memcpy(place, *arguments++, bytes);
    simulator::run(*kernel, launch, gpu.random);
    check_guards();
  });
}

Result cuMemAllocFromPoolAsync(std::byte** memory, std::size_t bytes, void*, void*) {
  return attempt([&] {
    *memory = new (std::align_val_t{guard_bytes}) std::byte[bytes + guard_bytes];
    std::fill_n(std::fill_n(*memory, bytes, std::byte{simulator::poison}), guard_bytes, guard);
    gpu.allocations[*memory] = bytes;
  });
}

Result cuMemFreeAsync(std::byte* memory, void*) {
  return attempt([&] {
    gpu.allocations.erase(memory);
    operator delete[](memory, std::align_val_t{guard_bytes});
  });
}

Result cuMemcpyAsync(void* to, const void* from, std::size_t bytes, void*) {
  return attempt([&] { std::memcpy(to, from, bytes); });
}

Result cuTensorMapEncodeTiled(void* to, cuda::MapType type, u32 rank, void* data, const u64* extents,
                              const u64* strides, const u32* box, const u32* steps, cuda::MapInterleave,
                              cuda::MapSwizzle swizzle) {
  std::copy_n(box, rank, describe_array(to, type, rank, data, extents, strides, steps, swizzle).box.begin());
  return Result::success;
}

Result cuTensorMapEncodeIm2col(void* to, cuda::MapType type, u32 rank, void* data, const u64* extents,
                               const u64* strides, const int* lower, const int* upper, u32 channels,
                               u32 pixels, const u32* steps, cuda::MapInterleave, cuda::MapSwizzle swizzle) {
  simulator::TensorMap& map = describe_array(to, type, rank, data, extents, strides, steps, swizzle);
  map.box[0] = channels;
  map.box[1] = pixels;
  std::copy_n(lower, rank - 2, map.lower.begin() + 1);
  std::copy_n(upper, rank - 2, map.upper.begin() + 1);
  return Result::success;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming,readability-named-parameter,misc-use-internal-linkage)
