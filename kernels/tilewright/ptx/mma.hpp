// Ampere's asynchronous copies and warp-wide matrix instructions. A u32 address is in the shared window.
#pragma once

#include <tilewright/platform.hpp>

namespace tilewright::kernels::ptx {

/// The same value, of which the compiler knows nothing, so that it leaves the arithmetic around it as
/// written.
template <class T>
TW_INLINE T opaque(T value) {
  if constexpr (sizeof(T) == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}

/// If `wanted`, writes `Bytes` bytes: `present` of them from global memory, then zeros. A `present` that is
/// not constant takes several more instructions.
template <int Bytes>
TW_INLINE void cp_async_if(bool wanted, u32 to, const void* from, u32 present) {
#define TW_CP_ASYNC(level)                                                  \
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %4, 0;\n@p cp.async" level \
               ".shared.global.L2::128B [%0], [%1], %2, %3;\n}" ::"r"(to),  \
               "l"(from), "n"(Bytes), "r"(present), "r"(u32{wanted}))
  if constexpr (Bytes == 16) {
    TW_CP_ASYNC(".cg");
  } else {
    TW_CP_ASYNC(".ca");
  }
#undef TW_CP_ASYNC
}

TW_INLINE void cp_async_commit_group() { asm volatile("cp.async.commit_group;"); }

template <int Pending>
TW_INLINE void cp_async_wait_group() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Four 8x8 matrices of 16-bit elements. Lane `l` gives the address of row `l % 8` of matrix `l / 8`.
template <bool Transposed>
TW_INLINE void ldmatrix_x4(u32 from, u32* words) {
#define TW_LDMATRIX(form)                                                                 \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
               : "r"(from))
  if constexpr (Transposed) {
    TW_LDMATRIX(".trans");
  } else {
    TW_LDMATRIX("");
  }
#undef TW_LDMATRIX
}

TW_INLINE u32 cvt_rna_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %0;" : "+r"(bits));
  return bits;
}

/// Adds the product of 16 rows and 8 columns, over 4 places along K. A lane has one value from each half of
/// the rows.
TW_INLINE void mma_f64(f64 (&sums)[4], f64 upper, f64 lower, f64 b) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper), "d"(lower), "d"(b));
#else
  TW_UNROLL
  for (int half = 0; half < 4; half += 2) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums[half]), "+d"(sums[half + 1])
                 : "d"(half == 0 ? upper : lower), "d"(b));
  }
#endif
}

/// Adds the product of 16 rows and 8 columns, over 32 bytes of K, to `sums`. f32 operands stand for tf32.
template <class A, class B, class Accumulator>
TW_INLINE void mma(Accumulator (&sums)[4], const u32* a, const u32* b) {
#define TW_MMA(TypeA, TypeB, kind, k, types)                                      \
  if constexpr (is_same<A, TypeA> && is_same<B, TypeB>)                           \
  asm volatile("mma.sync.aligned.m16n8k" k ".row.col." types                      \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  TW_MMA(f32, f32, "+f", "8", "f32.tf32.tf32.f32");
  TW_MMA(f16, f16, "+f", "16", "f32.f16.f16.f32");
  TW_MMA(bf16, bf16, "+f", "16", "f32.bf16.bf16.f32");
  TW_MMA(e4m3, e4m3, "+f", "32", "f32.e4m3.e4m3.f32");
  TW_MMA(e4m3, e5m2, "+f", "32", "f32.e4m3.e5m2.f32");
  TW_MMA(e5m2, e4m3, "+f", "32", "f32.e5m2.e4m3.f32");
  TW_MMA(e5m2, e5m2, "+f", "32", "f32.e5m2.e5m2.f32");
  TW_MMA(i8, i8, "+r", "32", "s32.s8.s8.s32");
#undef TW_MMA
  if constexpr (is_same<A, f64>) {
    const auto value = [](const u32* words) {
      return __hiloint2double(static_cast<int>(words[1]), static_cast<int>(words[0]));
    };
    mma_f64(sums, value(a), value(a + 2), value(b));
  }
}

}  // namespace tilewright::kernels::ptx
