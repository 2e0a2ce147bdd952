#include <gtest/gtest.h>

#include <tilewright/errors.hpp>
#include <tilewright/tensor_map.hpp>

#include "error_message.hpp"
#include "fake_gpu.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#elif __has_include("/usr/local/cuda/include/cuda.h")
#include "/usr/local/cuda/include/cuda.h"
#endif

namespace tilewright::testing {
namespace {

using Parameters = FakeGpu;

alignas(32) constexpr std::array<char, 32> memory{};

TEST_F(Parameters, AllReachTheDriverForATiledMap) {
  const TensorView array{memory.data(), DType::f32, {1, 5, 4}, open(), {7, 8, 1}};
  (void)TensorMap::tiled(array, {.box = {1, 4, 8},
                                 .swizzle = 32,
                                 .l2_promotion = 256,
                                 .tf32 = true,
                                 .element_strides = {1, 2, 3},
                                 .interleave = 32,
                                 .fill = OutOfBounds::nan});
  EXPECT_EQ(gpu.map_type, cuda::MapType::tf32);
  EXPECT_EQ(gpu.stride_bytes, (std::vector<std::uint64_t>{32, 160}));
  EXPECT_EQ(gpu.element_strides, (std::vector{3U, 2U, 1U}));
  EXPECT_EQ(gpu.interleave, cuda::MapInterleave::bytes_32);
  EXPECT_EQ(gpu.swizzle, cuda::MapSwizzle::bytes_32);
  EXPECT_EQ(gpu.promotion, cuda::MapPromotion::bytes_256);
  EXPECT_EQ(gpu.fill, cuda::MapFill::nan);
}

TEST_F(Parameters, AllReachTheDriverForAnIm2colMap) {
  const TensorView array{memory.data(), DType::f16, {2, 7, 9, 64}, open()};
  (void)TensorMap::im2col(array, {.lower = {-1, -2},
                                  .upper = {-3, -4},
                                  .channels = 32,
                                  .pixels = 128,
                                  .swizzle = 64,
                                  .l2_promotion = 64,
                                  .element_strides = {1, 2, 3, 1},
                                  .interleave = 16,
                                  .fill = OutOfBounds::nan});
  EXPECT_EQ(gpu.map_address, memory.data());
  EXPECT_EQ(gpu.map_type, cuda::MapType::f16);
  EXPECT_EQ(gpu.extents, (std::vector<std::uint64_t>{64, 9, 7, 2}));
  EXPECT_EQ(gpu.stride_bytes, (std::vector<std::uint64_t>{128, 1152, 8064}));
  EXPECT_EQ(gpu.lower, (std::vector{-2, -1}));
  EXPECT_EQ(gpu.upper, (std::vector{-4, -3}));
  EXPECT_EQ(gpu.box, (std::vector{32U, 128U}));
  EXPECT_EQ(gpu.element_strides, (std::vector{1U, 3U, 2U, 1U}));
  EXPECT_EQ(gpu.interleave, cuda::MapInterleave::bytes_16);
  EXPECT_EQ(gpu.swizzle, cuda::MapSwizzle::bytes_64);
  EXPECT_EQ(gpu.promotion, cuda::MapPromotion::bytes_64);
  EXPECT_EQ(gpu.fill, cuda::MapFill::nan);
  EXPECT_TRUE(context_stack.empty());
}

TEST_F(Parameters, ALoadMustFitLocalMemory) {
  const TensorView array{memory.data(), DType::f32, {2, 300, 256}, open()};
  EXPECT_NO_THROW((void)TensorMap::tiled(array, {.box = {1, 256, 256}, .element_strides = {1, 2, 1}}));
  EXPECT_TRUE(throws_with<TensorMapError>([&] { return TensorMap::tiled(array, {.box = {1, 256, 256}}); },
                                          {"262144 bytes", "local memory"}));
  EXPECT_TRUE(throws_with<TensorMapError>(
      [&] { return TensorMap::im2col(array, {.lower = {0}, .upper = {0}, .channels = 64, .pixels = 1024}); },
      {"262144 bytes", "local memory"}));
}

TEST_F(Parameters, PackedTypesAndWideAtomsNeedCapabilityTen) {
  RawTensor array{memory.data(), MapElement::u4_align8, {128}, {}, open()};
  const auto make = [&] {
    return TensorMap::tiled(array, {.box = {128}, .swizzle = 128, .swizzle_atom = SwizzleAtom::bytes_32});
  };
  EXPECT_TRUE(throws_with<TensorMapError>(make, {"u4_align8", "10.0"}));
  array.element = MapElement::u8;
  EXPECT_TRUE(throws_with<TensorMapError>(make, {"swizzle_atom", "10.0"}));
}

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12080

static_assert(static_cast<int>(cuda::MapInterleave::bytes_16) == CU_TENSOR_MAP_INTERLEAVE_16B);
static_assert(static_cast<int>(cuda::MapInterleave::bytes_32) == CU_TENSOR_MAP_INTERLEAVE_32B);
static_assert(static_cast<int>(cuda::MapFill::nan) == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);

TEST_F(Parameters, TypesAndAtomsHaveTheToolkitsNumbers) {
  gpu.major = 10;
  RawTensor array{memory.data(), MapElement::u8, {128}, {}, open()};
  for (const auto& [atom, number] :
       {std::pair{SwizzleAtom::bytes_16, CU_TENSOR_MAP_SWIZZLE_128B},
        {SwizzleAtom::bytes_32, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B},
        {SwizzleAtom::bytes_32_flip_8, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B_FLIP_8B},
        {SwizzleAtom::bytes_64, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B}}) {
    (void)TensorMap::tiled(array, {.box = {128}, .swizzle = 128, .swizzle_atom = atom});
    EXPECT_EQ(static_cast<int>(gpu.swizzle), number);
  }
#define TW_TYPE(ours, theirs) std::pair<std::string_view, int>(#ours, CU_TENSOR_MAP_DATA_TYPE_##theirs)
  for (const auto& [name, number] :
       {TW_TYPE(u8, UINT8), TW_TYPE(u16, UINT16), TW_TYPE(u32, UINT32), TW_TYPE(i32, INT32),
        TW_TYPE(u64, UINT64), TW_TYPE(i64, INT64), TW_TYPE(f16, FLOAT16), TW_TYPE(f32, FLOAT32),
        TW_TYPE(f64, FLOAT64), TW_TYPE(bf16, BFLOAT16), TW_TYPE(f32_ftz, FLOAT32_FTZ),
        TW_TYPE(tf32, TFLOAT32), TW_TYPE(tf32_ftz, TFLOAT32_FTZ), TW_TYPE(u4_align8, 16U4_ALIGN8B),
        TW_TYPE(u4_align16, 16U4_ALIGN16B), TW_TYPE(u6_align16, 16U6_ALIGN16B)}) {
    array.element = parse_map_element(name);
    (void)TensorMap::tiled(array, {.box = {128}});
    EXPECT_EQ(static_cast<int>(gpu.map_type), number) << name;
  }
}

#endif

TEST(Enumerators, MustBeInRange) {
  const auto refused = [](MapElement element, const TiledOptions& options, std::string_view part) {
    return throws_with<TensorMapError>(
        [&] { return TensorMap::tiled(RawTensor{nullptr, element, {16}}, options); }, {part});
  };
  EXPECT_TRUE(refused(static_cast<MapElement>(16), {}, "element is 16"));
  EXPECT_TRUE(refused(MapElement::u8, {.swizzle_atom = static_cast<SwizzleAtom>(4)}, "swizzle_atom is 4"));
  EXPECT_TRUE(refused(MapElement::u8, {.fill = static_cast<OutOfBounds>(2)}, "fill is 2"));
}

}  // namespace
}  // namespace tilewright::testing
