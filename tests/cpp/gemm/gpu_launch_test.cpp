// The families' real cubins, launched on a stand-in: `Kernel::launch` compares what each launcher passes with
// the kernel's parameters and the device's limits.
#include <array>

#include <gtest/gtest.h>

#include <tilewright/tilewright.hpp>

#include "compile/compiler.hpp"
#include "fake_gpu.hpp"
#include "runtime/binary/elf_variables.hpp"

namespace tilewright::testing {
namespace {

using GpuLaunch = FakeGpu;

Device stand_in(cuda::Api table) {
  table.find_function = [](cuda::Function**, cuda::Module*, const char*) { return cuda::Result::success; };
  // The process's programs refer to these for good.
  static const auto* const drivers = new std::vector{cuda::discover_devices(table)};
  return Device{*drivers->front()};
}

TEST_F(GpuLaunch, EachFamilyPassesWhatItsKernelTakes) {
  if (!detail::compiler_for(Language::cuda, "sm_90a").find()) GTEST_SKIP() << "needs NVRTC";
  const Device device = stand_in(api());

  constexpr std::int64_t size = 64;
  alignas(16) static std::array<std::array<short, size * size>, 3> memory;
  const TensorView a{memory[0].data(), DType::bf16, {size, size}, device};
  const TensorView bias{memory[1].data(), DType::bf16, {size}, device};
  const TensorView out{memory[2].data(), DType::bf16, {size, size}, device};
  for (const char* family : {"sm90", "sm80", "simt"}) {
    const Plan planned = plan(a.spec(), a.transposed().spec(),
                              {.epilogue = "gelu(acc + bias) * s",
                               .args = {{"bias", bias}, {"s", 0.5}},
                               .device = device,
                               .family = family});
    const std::uint64_t launches = stats().launches;
    planned(a, a.transposed(), out, {.args = {{"bias", bias}, {"s", 0.5}}});
    EXPECT_EQ(stats().launches, launches + 1) << family;
    // A variable would keep it from ever being evicted.
    for (const auto& each : detail::gpu_globals(planned.compile().binary()))
      EXPECT_FALSE(each.is_used) << each.name;
  }
}

TEST_F(GpuLaunch, SoDoGroupsConvolutionsAndReductions) {
  if (!detail::compiler_for(Language::cuda, "sm_90a").find()) GTEST_SKIP() << "needs NVRTC";
  const Device device = stand_in(api());

  constexpr std::int64_t size = 64;
  alignas(16) static std::array<std::array<short, size * size>, 3> memory;
  const TensorView a{memory[0].data(), DType::bf16, {size, size}, device};
  const TensorView weights{memory[0].data(), DType::bf16, {1, size, size}, device};
  const TensorView offsets{memory[1].data(), DType::i32, {1}, device};
  const TensorView sums{memory[2].data(), DType::f32, {size}, device};
  const TensorView image{memory[0].data(), DType::bf16, {1, size, 8, 8}, device, {0, 1, 8 * size, size}};
  const TensorView filtered{memory[2].data(), DType::bf16, {1, 1, 3, 3}, device};
  std::vector<std::byte> scratch(size * size);

  const std::uint64_t launches = stats().launches;
  grouped_gemm(a, weights, offsets, sums,
               {.epilogue = "sum(acc, -1)", .workspace = scratch, .family = "sm90"});
  conv2d(image, image, filtered, {.padding = {1, 1}}, {.family = "sm90"});
  EXPECT_EQ(stats().launches, launches + 4);  // The reduction adds a fill and a fold.
}

}  // namespace
}  // namespace tilewright::testing
