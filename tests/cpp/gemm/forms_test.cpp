#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include <gtest/gtest.h>

#include <tilewright/tilewright.hpp>

namespace tilewright {
namespace {

using Floats = std::vector<float>;

TensorView view(const Floats& values, const Dims& shape) { return {values.data(), DType::f32, shape}; }

TEST(GroupedGemm, MultipliesEachRunByItsOwnWeights) {
  const Floats a{1, 2, 3, 4};
  const Floats weights{10, 100};
  const Floats biases{0.5, 0.25};
  const std::array<std::int32_t, 2> ends{1, 3};
  const TensorView offsets{ends.data(), DType::i32, {2}};
  const std::vector<Argument> args{{"bias", per_group(view(biases, {2}))}};
  const GemmOptions options{.epilogue = "acc + bias", .args = args};
  const Floats expected{10.5, 200.25, 300.25, -1};

  Floats out(4, -1);
  grouped_gemm(view(a, {4, 1}), view(weights, {2, 1, 1}), offsets, view(out, {4, 1}), options);
  EXPECT_EQ(out, expected);

  Floats again(4, -1);
  const GroupedPlan planned =
      plan_grouped({{9, 1}, DType::f32}, Spec{{2, 1, 1}, DType::f32}, offsets.spec(), options);
  planned(view(a, {4, 1}), view(weights, {2, 1, 1}), offsets, view(again, {4, 1}), {.args = args});
  EXPECT_EQ(again, expected);
}

TEST(Conv2d, PadsEachSideAsAsked) {
  Floats x(6);
  std::iota(x.begin(), x.end(), 1);
  const Floats w{1, 10};
  const Window window{.padding = {0, 1}, .padding_after = {{1, 0}}};
  const Spec spec =
      conv2d_output_specs({{1, 2, 3}, DType::f32}, Spec{{1, 1, 1, 2}, DType::f32}, window).front();
  ASSERT_EQ(spec.shape, (Dims{1, 3, 3}));
  Floats out(9, -1);
  conv2d(view(x, {1, 2, 3}), view(w, {1, 1, 1, 2}), view(out, spec.shape), window);
  EXPECT_EQ(out, (Floats{10, 21, 32, 40, 54, 65, 0, 0, 0}));
}

TEST(Reductions, TakeScratchFromTheWorkspaceOrTheAllocator) {
  constexpr std::int64_t m = 100;
  constexpr std::int64_t n = 130;
  const Floats ones(m + n, 1);
  const Plan planned =
      plan({{1, 1}, DType::f32}, Spec{{1, n}, DType::f32}, {.epilogue = "sum(acc, -1), sum(acc, -2)"});
  const auto expect_right_with = [&](const CallOptions& options) {
    Floats rows(m);
    Floats columns(n);
    planned(view(ones, {m, 1}), view(ones, {1, n}), {view(rows, {m}), view(columns, {n})}, options);
    EXPECT_EQ(rows, Floats(m, n));
    EXPECT_EQ(columns, Floats(n, m));
  };

  std::vector<std::byte> scratch(planned.workspace_bytes(m) + 1);
  expect_right_with({.workspace = std::span{scratch}.subspan(1)});
  EXPECT_THROW(expect_right_with({.workspace = std::span{scratch}.first(8)}), ShapeError);

  scratch.clear();
  expect_right_with({.allocator = [&](std::size_t bytes) {
    scratch.resize(bytes);
    return scratch.data();
  }});
  EXPECT_FALSE(scratch.empty());
}

TEST(Reductions, OverBatchesFitTheWorkspaceOfAPlanForOneRow) {
  constexpr std::int64_t batches = 64;
  constexpr std::int64_t m = 8;
  constexpr std::int64_t n = 32;
  const Floats ones(batches * m, 1);
  Floats sums(m * n);
  const Plan planned =
      plan({{batches, 1, 1}, DType::f32}, Spec{{1, n}, DType::f32}, {.epilogue = "sum(acc, axis=0)"});
  std::vector<std::byte> scratch(planned.workspace_bytes(m));
  planned(view(ones, {batches, m, 1}), view(ones, {1, n}), view(sums, {m, n}), {.workspace = scratch});
  EXPECT_EQ(sums, Floats(m * n, batches));
}

TEST(Reductions, InSlicesFitAWorkspaceOfBoundedSize) {
  constexpr std::int64_t batches = 128;
  constexpr std::int64_t m = 512;
  const Floats ones(batches * m, 1);
  Floats sums(m * m);
  const Plan planned =
      plan({{batches, m, 1}, DType::f32}, Spec{{1, m}, DType::f32}, {.epilogue = "sum(acc, axis=0)"});
  EXPECT_LT(planned.workspace_bytes(1'000'000), 128'000'000U);
  std::vector<std::byte> scratch(planned.workspace_bytes(m));
  planned(view(ones, {batches, m, 1}), view(ones, {1, m}), view(sums, {m, m}), {.workspace = scratch});
  EXPECT_EQ(sums, Floats(m * m, batches));
}

}  // namespace
}  // namespace tilewright
