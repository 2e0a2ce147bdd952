#include <bit>

#include <gtest/gtest.h>

#include <tilewright/errors.hpp>
#include <tilewright/tensor_map.hpp>

#include "error_message.hpp"
#include "fake_gpu.hpp"

namespace tilewright::testing {
namespace {

using Sizes = std::vector<std::uint64_t>;
using Tiled = FakeGpu;

alignas(16) constexpr std::array<char, 32> bytes{};

constexpr std::int64_t two_to(unsigned power) { return static_cast<std::int64_t>(1ULL << power); }

::testing::AssertionResult refused(const Spec& array, const TiledOptions& options,
                                   std::initializer_list<std::string_view> parts) {
  return throws_with<TensorMapError>([&] { return TensorMap::tiled(array, options); }, parts);
}

TEST_F(Tiled, ReversesTheAxesAndCountsStridesInBytes) {
  const TensorView array{bytes.data(), DType::bf16, {3, 100, 72}, open(), {8000, 80, 1}};
  const TensorMap map = TensorMap::tiled(array, {.box = {1, 128, 64}, .swizzle = 128, .l2_promotion = 128});
  EXPECT_EQ(gpu.map_address, bytes.data());
  EXPECT_EQ(gpu.map_type, cuda::MapType::bf16);
  EXPECT_EQ(gpu.extents, (Sizes{72, 100, 3}));
  EXPECT_EQ(gpu.stride_bytes, (Sizes{160, 16000}));
  EXPECT_EQ(gpu.box, (std::vector{64U, 128U, 1U}));
  EXPECT_EQ(gpu.swizzle, cuda::MapSwizzle::bytes_128);
  EXPECT_EQ(gpu.promotion, cuda::MapPromotion::bytes_128);
  EXPECT_EQ((std::bit_cast<std::array<char, 128>>(map).back()), 0x5a);
  EXPECT_TRUE(context_stack.empty());
}

TEST_F(Tiled, TakesRanksOneToFive) {
  const Device device = open();
  (void)TensorMap::tiled({bytes.data(), DType::e4m3, {1000}, device}, {.box = {256}});
  EXPECT_EQ(gpu.map_type, cuda::MapType::u8);
  EXPECT_EQ(gpu.extents, Sizes{1000});
  (void)TensorMap::tiled({bytes.data(), DType::f64, {6, 5, 4, 3, 2}, device}, {.box = {1, 1, 1, 1, 2}});
  EXPECT_EQ(gpu.stride_bytes, (Sizes{16, 48, 192, 960}));
}

TEST_F(Tiled, AnAxisOfExtentOneMayHaveAnyStride) {
  const Device device = open();
  (void)TensorMap::tiled({bytes.data(), DType::bf16, {1, 1, 63}, device, {-5, 63, 1}}, {.box = {1, 64, 64}});
  EXPECT_EQ(gpu.stride_bytes, (Sizes{128, 128}));
  (void)TensorMap::tiled({bytes.data(), DType::f32, {9, 1}, device, {4, 77}}, {.box = {8, 4}});
  EXPECT_EQ(gpu.stride_bytes, Sizes{16});
}

TEST_F(Tiled, OverlappingAxesMustBeAskedFor) {
  const TensorView heads{bytes.data(), DType::f16, {2, 10, 64}, open(), {64, 128, 1}};
  EXPECT_TRUE(refused(heads.spec(), {.box = {1, 8, 64}}, {"axis 0", "128-byte stride", "2560 bytes"}));
  (void)TensorMap::tiled(heads, {.box = {1, 8, 64}, .allow_overlap = true});
  EXPECT_EQ(gpu.stride_bytes, (Sizes{256, 128}));
}

TEST_F(Tiled, NeedsADeviceWithTheAspect) {
  gpu.major = 8;
  for (const Device device : {Device{}, open()}) {
    const TensorView array{bytes.data(), DType::f32, {8}, device};
    EXPECT_TRUE(throws_with<TensorMapError>([&] { return TensorMap::tiled(array, {.box = {8}}); },
                                            {device.name(), "tensor_map aspect"}));
  }
}

TEST(TiledRules, ComeBeforeTheDevice) {
  const auto make = [](const void* data, const Dims& shape) {
    return TensorMap::tiled({data, DType::bf16, shape}, {.box = {8, 64}});
  };
  EXPECT_TRUE(throws_with<TensorMapError>([&] { return make(bytes.data(), {8, 63}); },
                                          {"126-byte stride", "multiple of 16"}));
  EXPECT_TRUE(throws_with<TensorMapError>([&] { return make(&bytes[2], {8, 64}); }, {"address", "2 bytes"}));
}

TEST(TiledRules, AcceptTheirLimits) {
  EXPECT_NO_THROW((void)TensorMap::tiled(Spec{{2, two_to(32)}, DType::i8, Dims{two_to(40) - 16, 1}},
                                         {.box = {256, 32}, .swizzle = 32, .l2_promotion = 256}));
}

TEST(TiledRules, EachNamesItsValue) {
  const Spec square{{64, 64}, DType::f16};
  const auto strided = [](const Dims& strides) { return Spec{{64, 64}, DType::f16, strides}; };
  const TiledOptions box{.box = {8, 8}};
  EXPECT_TRUE(refused({Dims{}, DType::f16}, {}, {"rank 0", "1 to 5"}));
  EXPECT_TRUE(refused({{1, 1, 1, 1, 1, 8}, DType::f16}, {}, {"rank 6", "1 to 5"}));
  EXPECT_TRUE(refused({{64, 64}, DType::f16, Layout::row, 8}, box, {"address", "8 bytes"}));
  EXPECT_TRUE(refused({{0, 64}, DType::f16}, box, {"axis 0", "extent 0"}));
  EXPECT_TRUE(refused({{two_to(32) + 1, 64}, DType::f16}, box, {"4294967297", "2^32"}));
  EXPECT_TRUE(refused(strided({-64, 1}), box, {"-64"}));
  EXPECT_TRUE(refused(strided({two_to(39), 1}), box, {"549755813888", "2^40"}));
  EXPECT_TRUE(refused(strided({0, 1}), box, {"0-byte stride", "128 bytes"}));
  EXPECT_TRUE(refused(square.transposed(), box, {"last axis", "64", "contiguous"}));
  EXPECT_TRUE(refused(square, {.box = {8}}, {"box has rank 1"}));
  EXPECT_TRUE(refused(square, {.box = {257, 8}}, {"257", "1 to 256"}));
  EXPECT_TRUE(refused(square, {.box = {8, 0}}, {"axis 1 of the box", "extent 0"}));
  EXPECT_TRUE(refused(square, {.box = {8, 12}}, {"24 bytes", "multiple of 16"}));
  EXPECT_TRUE(refused(square, {.box = {8, 64}, .swizzle = 64}, {"128 bytes", "64-byte swizzle"}));
  EXPECT_TRUE(refused(square, {.box = {8, 8}, .swizzle = 16}, {"swizzle is 16", "32, 64 or 128"}));
  EXPECT_TRUE(refused(square, {.box = {8, 8}, .l2_promotion = 32}, {"l2_promotion is 32"}));
}

}  // namespace
}  // namespace tilewright::testing
