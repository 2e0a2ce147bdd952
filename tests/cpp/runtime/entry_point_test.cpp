// Real compilers' binaries, with a module that only records.
#include "runtime/binary/entry_point.hpp"

#include <cstdint>

#include <gtest/gtest.h>

#include <tilewright/errors.hpp>

#include "compile/compiler.hpp"
#include "error_message.hpp"

namespace tilewright::testing {
namespace {

using Sizes = std::vector<std::size_t>;

Sizes launched;

struct RecordingKernel final : detail::LoadedKernel {
  void launch(const LaunchOptions& /*options*/, std::span<const KernelArgument> arguments) const override {
    launched.clear();
    for (const KernelArgument& argument : arguments) launched.push_back(argument.bytes);
  }
  [[nodiscard]] int resident_clusters(const LaunchOptions& /*options*/) const override { return 1; }
};

struct RecordingModule final : detail::LoadedModule {
  [[nodiscard]] std::unique_ptr<detail::LoadedKernel> kernel(const std::string& /*name*/) const override {
    return std::make_unique<RecordingKernel>();
  }
  [[nodiscard]] void* address_of(const detail::ModuleVariable& /*variable*/) const override {
    return nullptr;
  }
};

void check_parameters(Language language, const Target& target) {
  if (!detail::compiler_for(language, target).find())
    GTEST_SKIP() << "needs a compiler for " << target.arch();
  const Program program = compile(R"(struct Three { int values[3]; };
      extern "C" __global__ void mixed(char, Three, double* out, short) { *out = blockDim.x; }
      extern "C" __global__ void empty() {}
      extern "C" __global__ void __sycl_kernel_lowered(float*, unsigned) {})",
                                  {.language = language, .target = target});
  const auto kernel = [&](const std::string& name) {
    return Kernel{
        detail::find_kernel(RecordingModule{}, std::string{program.binary()}, target.row().format, name), {}};
  };
  EXPECT_EQ(kernel("mixed").loaded().parameter_bytes, (Sizes{1, 12, 8, 2}));
  EXPECT_EQ(kernel("empty").loaded().parameter_bytes, Sizes{});

  float* const address = nullptr;
  EXPECT_TRUE(throws_with<OptionError>([&] { kernel("mixed")({}, address); }, {"1 arguments; expected 4"}));
  EXPECT_TRUE(throws_with<OptionError>([&] { kernel("lowered")({}, address); }, {"1 arguments; expected 2"}));
  kernel("lowered")({.local_bytes = 64}, address);
  EXPECT_EQ(launched, (Sizes{8, 4}));
  EXPECT_TRUE(
      throws_with<OptionError>([&] { kernel("lowered")({}, address, 1.0); }, {"8 bytes; expected 4"}));
}

void check_unused_argument(const Target& target) {
  if (!detail::compiler_for(Language::sycl, target).find())
    GTEST_SKIP() << "needs DPC++ for " << target.arch();
  const Program program = compile(R"(#include <tilewright/sycl.hpp>
      TW_SYCL_KERNEL void fill(short ignored, double* out, tilewright::kernels::LocalMemory scratch) {
        *out = *scratch.as<double>();
      })",
                                  {.target = target});
  const Kernel kernel{
      detail::find_kernel(RecordingModule{}, std::string{program.binary()}, target.row().format, "fill"), {}};
  kernel({.local_bytes = 8}, short{}, static_cast<double*>(nullptr));
  EXPECT_EQ(launched, (Sizes{2, 8, 4}));
}

TEST(EntryPoint, SyclForNvidiaKeepsAnUnusedArgument) { check_unused_argument("sm_90a"); }
TEST(EntryPoint, SyclForAmdKeepsAnUnusedArgument) { check_unused_argument("gfx90a"); }
TEST(EntryPoint, ACubinTellsItsParameters) { check_parameters(Language::cuda, "sm_90a"); }
TEST(EntryPoint, ACodeObjectTellsItsParameters) { check_parameters(Language::hip, "gfx90a"); }

}  // namespace
}  // namespace tilewright::testing
