// For kernel source in any language. Needs no vendor header.
#pragma once

#include <tilewright/constant.hpp>

// The tests are 0 or 1, in `#if` and in code. A name that is no aspect does not compile.

/// Whether the target being compiled has the aspect: `#if TW_HAS(tensor_map)`.
#define TW_HAS(aspect) TW_KNOWN_ASPECT_##aspect(TW_IS_SET(TW_ASPECT_##aspect))

/// Whether every target of this compile has it.
#define TW_ALL_HAVE(aspect) \
  TW_KNOWN_ASPECT_##aspect((TW_IS_SET(TW_ASPECT_##aspect) && !TW_IS_SET(TW_OTHERS_LACK_##aspect)))

/// Whether a device of any target of this compile can have it.
#define TW_ANY_HAS(aspect)                                                                      \
  TW_KNOWN_ASPECT_##aspect((TW_IS_SET(TW_ASPECT_##aspect) || TW_IS_SET(TW_POSSIBLE_##aspect) || \
                            TW_IS_SET(TW_OTHERS_HAVE_##aspect)))

/// Refuses a target whose devices lack the aspect: `TW_REQUIRE(fp64);`.
#define TW_REQUIRE(aspect)                                                                                  \
  static_assert(TW_KNOWN_ASPECT_##aspect(TW_IS_SET(TW_ASPECT_##aspect) || TW_IS_SET(TW_POSSIBLE_##aspect)), \
                "the source requires " #aspect ", which the target lacks");

// 1 if `flag` is defined as 1, which puts one more argument before the 1; otherwise 0.
#define TW_IS_SET(flag) TW_IS_ONE(flag)
#define TW_IS_ONE(value) TW_SECOND_OF(TW_SHIFT_IF_##value 1, 0, 0)
#define TW_SHIFT_IF_1 0,
#define TW_SECOND_OF(...) TW_SECOND(__VA_ARGS__)
#define TW_SECOND(first, second, ...) second

#define TW_KNOWN_ASPECT_aarch64(test) test
#define TW_KNOWN_ASPECT_async_copy(test) test
#define TW_KNOWN_ASPECT_atomic64(test) test
#define TW_KNOWN_ASPECT_avx2(test) test
#define TW_KNOWN_ASPECT_avx512(test) test
#define TW_KNOWN_ASPECT_avx512_bf16(test) test
#define TW_KNOWN_ASPECT_amx(test) test
#define TW_KNOWN_ASPECT_avx512_vnni(test) test
#define TW_KNOWN_ASPECT_bf16(test) test
#define TW_KNOWN_ASPECT_block_2d(test) test
#define TW_KNOWN_ASPECT_clusters(test) test
#define TW_KNOWN_ASPECT_cpu(test) test
#define TW_KNOWN_ASPECT_dependent_launch(test) test
#define TW_KNOWN_ASPECT_fp16(test) test
#define TW_KNOWN_ASPECT_fp64(test) test
#define TW_KNOWN_ASPECT_mfma_bf16(test) test
#define TW_KNOWN_ASPECT_mfma_f16(test) test
#define TW_KNOWN_ASPECT_mfma_f32(test) test
#define TW_KNOWN_ASPECT_mfma_f64(test) test
#define TW_KNOWN_ASPECT_mfma_fp8(test) test
#define TW_KNOWN_ASPECT_mfma_i8(test) test
#define TW_KNOWN_ASPECT_mfma_tf32(test) test
#define TW_KNOWN_ASPECT_mma_bf16(test) test
#define TW_KNOWN_ASPECT_mma_f16(test) test
#define TW_KNOWN_ASPECT_mma_f64(test) test
#define TW_KNOWN_ASPECT_mma_fp8(test) test
#define TW_KNOWN_ASPECT_mma_i8(test) test
#define TW_KNOWN_ASPECT_mma_tf32(test) test
#define TW_KNOWN_ASPECT_neon(test) test
#define TW_KNOWN_ASPECT_sramecc(test) test
#define TW_KNOWN_ASPECT_sse4_2(test) test
#define TW_KNOWN_ASPECT_tcgen05(test) test
#define TW_KNOWN_ASPECT_tensor_map(test) test
#define TW_KNOWN_ASPECT_warp_matrix_f16(test) test
#define TW_KNOWN_ASPECT_warp_matrix_i8(test) test
#define TW_KNOWN_ASPECT_wgmma(test) test
#define TW_KNOWN_ASPECT_wmma_bf16(test) test
#define TW_KNOWN_ASPECT_wmma_f16(test) test
#define TW_KNOWN_ASPECT_wmma_fp8(test) test
#define TW_KNOWN_ASPECT_wmma_i8(test) test
#define TW_KNOWN_ASPECT_x86_64(test) test
#define TW_KNOWN_ASPECT_xmx_bf16(test) test
#define TW_KNOWN_ASPECT_xmx_f16(test) test
#define TW_KNOWN_ASPECT_xmx_i8(test) test
#define TW_KNOWN_ASPECT_xmx_tf32(test) test
#define TW_KNOWN_ASPECT_xnack(test) test

#include <tilewright/tma.hpp>
