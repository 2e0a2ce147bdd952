#include <gtest/gtest.h>

#include <tilewright/tilewright.hpp>

#include "gemm/families/cutlass/probe.hpp"
#include "gemm/families/cutlass/rules.hpp"
#include "sandbox.hpp"
#include "sycl_device.hpp"

namespace tilewright::testing {
namespace {

using detail::CallParams;
using detail::KernelTraits;
using detail::Major;
using detail::cutlass::Loads;

KernelTraits problem_with(Major a) {
  KernelTraits traits;
  traits.a = {.dtype = DType::bf16, .major = a, .alignment = 16};
  traits.b = {.dtype = DType::bf16, .major = Major::k, .alignment = 16};
  traits.epilogue.products = 2;
  return traits;
}

/// Whether 2-D block loads and `cp.async` can read two batches of 64x64 matrices after `change`.
template <class Change>
std::pair<bool, bool> readable(Major a, Change change) {
  CallParams params{};
  params.sizes = {.m = 64, .n = 64, .k = 64, .batches = 2, .batch_rank = 1, .batch_shape = {2}};
  for (kernels::Array& array : params.arrays) array = {nullptr, 1, 64, {4096}};
  if (a == Major::k) std::swap(params.arrays[0].row_stride, params.arrays[0].column_stride);
  change(params);
  return {can_read(problem_with(a), params, Loads::blocks), can_read(problem_with(a), params, Loads::runs)};
}

TEST(CutlassRules, EachCallIsChecked) {
  constexpr std::pair both{true, true};
  constexpr std::pair not_intel{false, true};
  constexpr std::pair neither{false, false};
  const auto rows = [](kernels::i64 m) { return [m](CallParams& call) { call.sizes.m = m; }; };
  EXPECT_EQ(readable(Major::k, rows(1)), both);
  EXPECT_EQ(readable(Major::k, rows((1 << 24) - 1)), both);
  EXPECT_EQ(readable(Major::k, rows(1 << 24)), not_intel);
  EXPECT_EQ(readable(Major::k, rows(1LL << 31)), neither);
  EXPECT_EQ(readable(Major::mn, rows(32)), both);
  EXPECT_EQ(readable(Major::mn, rows(24)), not_intel);
  EXPECT_EQ(readable(Major::mn, rows(36)), neither);

  alignas(64) static std::array<char, 128> memory;
  for (int index = 0; index < 3; ++index) {
    EXPECT_EQ(readable(Major::k, [&](CallParams& call) { call.arrays[index].data = &memory[64]; }), both);
    EXPECT_EQ(readable(Major::k, [&](CallParams& call) { call.arrays[index].data = &memory[32]; }),
              not_intel);
    EXPECT_EQ(readable(Major::k, [&](CallParams& call) { call.arrays[index].batch_strides[0] += 16; }),
              not_intel);
    EXPECT_EQ(readable(Major::mn, [&](CallParams& call) { call.arrays[index].column_stride = 1 << 23; }),
              not_intel);
  }
  EXPECT_EQ(readable(Major::k, [](CallParams& call) { call.arrays[0].row_stride = 1 << 23; }), not_intel);
}

struct CutlassProbe : Sandbox {
  /// Loads the SYCL bridge from the usual cache, where other tests have built it.
  static void SetUpTestSuite() { (void)devices(); }
};

TEST_F(CutlassProbe, NoticesAKernelWhoseInstructionsWereLeftOut) {
  TW_NEEDS_SYCL_CPU();
  const Program program = compile(R"(
    #include <tilewright/gemm/params.hpp>
    #include <tilewright/sycl.hpp>
    using namespace tilewright::kernels;
    TW_SYCL_KERNEL void tilewright_cutlass_probe(const Params<3> params, LocalMemory) {
      for (i64 i = 0; i < params.sizes.m * params.sizes.n; ++i) static_cast<float*>(params.arrays[2].data)[i] = 0;
    })",
                                  {.language = Language::sycl, .target = Target{"spir64"}});
  const Config constants{{"tile_m", 16}, {"tile_n", 64}, {"tile_k", 32}, {"threads", 1}, {"local_bytes", 16}};
  const auto failure = detail::cutlass::probe_failure(problem_with(Major::k), constants, program, "sycl:cpu");
  EXPECT_NE(failure.value_or("").find("a trial product gave 0 for"), std::string::npos);
}

}  // namespace
}  // namespace tilewright::testing
