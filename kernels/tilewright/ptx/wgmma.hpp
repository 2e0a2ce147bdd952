// Hopper's warpgroup matrix multiply.
#pragma once

#include <tilewright/platform.hpp>

namespace tilewright::kernels::ptx {

template <int Pending>
TW_INLINE void wgmma_wait_group() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving uses of an accumulator above the wait for it.
TW_INLINE void pin(f32& accumulator) { asm volatile("" : "+f"(accumulator)::"memory"); }
TW_INLINE void pin(i32& accumulator) { asm volatile("" : "+r"(accumulator)::"memory"); }

/// The low word of the descriptor of a tile with the 128-byte swizzle, in groups of 8 lines. `start` is its
/// shared address over 16. An MN-major tile continues, 64 elements on, after `box_bytes`.
TW_INLINE u32 wgmma_descriptor(u32 start, u32 box_bytes) { return start + (box_bytes >> 4 << 16); }

}  // namespace tilewright::kernels::ptx

/// Defines `multiply(d, a, b, accumulate, columns)`, which commits four instructions: 128 bytes of K. `width`
/// is the most columns, `constraint` that of an accumulator, and each step what a descriptor advances by.
/// `body` is any number of TW_WGMMA_ABOVE, the widest first, and then a TW_WGMMA.
///
/// It is one statement because the compiler's time grows with the number of accumulators that statements
/// list.
#define TW_DEFINE_WGMMA(width, constraint, a_step, b_step, body)                                            \
  template <class Accumulator>                                                                              \
  static TW_INLINE void multiply(Accumulator(&d)[(width) / 2], u32 a, u32 b, u32 accumulate, i32 columns) { \
    asm volatile(                                                                                           \
        "{\n.reg .pred p, narrow;\n.reg .b32 low;\n.reg .b64 a<4>, b<4>;\nsetp.ne.u32 p, %2, "              \
        "0;\n" TW_WGMMA_STEPS("a", "%0", a_step) TW_WGMMA_STEPS("b", "%1", b_step) body "done:\n}"          \
        : "+r"(a), "+r"(b), "+r"(accumulate),                                                               \
          "+r"(columns)TW_WGMMA_OPERANDS(constraint, 4, 5, 6, 7)                                            \
              TW_WGMMA_REST_##width(TW_WGMMA_OPERANDS, constraint)                                          \
        :                                                                                                   \
        : "memory");                                                                                        \
  }

/// `kind` is the instruction's name from K on, and `immediates` what follows its predicate.
#define TW_WGMMA(width, kind, immediates)                                         \
  TW_WGMMA_FOUR("wgmma.mma_async.sync.aligned.m64n" #width kind                   \
                " {%4, %5, %6, %7" TW_WGMMA_REST_##width(TW_WGMMA_NAMES, ) "}, ", \
                immediates)

/// The same, only if more than `least` columns are wanted.
#define TW_WGMMA_ABOVE(least, width, kind, immediates)                \
  "setp.le.s32 narrow, %3, " #least ";\n@narrow bra.uni under" #width \
  ";\n" TW_WGMMA(width, kind, immediates) "bra.uni done;\nunder" #width ":\n"

#define TW_WGMMA_FOUR(head, tail)                                                            \
  "wgmma.fence.sync.aligned;\n" head "a0, b0, p" tail ";\n" head "a1, b1, 1" tail ";\n" head \
  "a2, b2, 1" tail ";\n" head "a3, b3, 1" tail ";\nwgmma.commit_group.sync.aligned;\n"

// The high word says: the 128-byte swizzle, and 1,024 bytes from one group of lines to the next.
#define TW_WGMMA_STEP(name, first, step, i) \
  "add.u32 low, " first ", " #i " * " #step ";\nmov.b64 " name #i ", {low, 0x40000040};\n"
#define TW_WGMMA_STEPS(...)     \
  TW_WGMMA_STEP(__VA_ARGS__, 0) \
  TW_WGMMA_STEP(__VA_ARGS__, 1) TW_WGMMA_STEP(__VA_ARGS__, 2) TW_WGMMA_STEP(__VA_ARGS__, 3)

// The other operands are listed as outputs so that they come first, and no operand's number depends on the
// width.
#define TW_WGMMA_NAMES(c, i, j, k, l) ", %" #i ", %" #j ", %" #k ", %" #l
#define TW_WGMMA_OPERANDS(c, i, j, k, l) , c(d[(i) - 4]), c(d[(j) - 4]), c(d[(k) - 4]), c(d[(l) - 4])
#define TW_WGMMA_REST_8(F, c)
#define TW_WGMMA_REST_16(F, c) TW_WGMMA_REST_8(F, c) F(c, 8, 9, 10, 11)
#define TW_WGMMA_REST_24(F, c) TW_WGMMA_REST_16(F, c) F(c, 12, 13, 14, 15)
#define TW_WGMMA_REST_32(F, c) TW_WGMMA_REST_24(F, c) F(c, 16, 17, 18, 19)
#define TW_WGMMA_REST_40(F, c) TW_WGMMA_REST_32(F, c) F(c, 20, 21, 22, 23)
#define TW_WGMMA_REST_48(F, c) TW_WGMMA_REST_40(F, c) F(c, 24, 25, 26, 27)
#define TW_WGMMA_REST_56(F, c) TW_WGMMA_REST_48(F, c) F(c, 28, 29, 30, 31)
#define TW_WGMMA_REST_64(F, c) TW_WGMMA_REST_56(F, c) F(c, 32, 33, 34, 35)
#define TW_WGMMA_REST_72(F, c) TW_WGMMA_REST_64(F, c) F(c, 36, 37, 38, 39)
#define TW_WGMMA_REST_80(F, c) TW_WGMMA_REST_72(F, c) F(c, 40, 41, 42, 43)
#define TW_WGMMA_REST_88(F, c) TW_WGMMA_REST_80(F, c) F(c, 44, 45, 46, 47)
#define TW_WGMMA_REST_96(F, c) TW_WGMMA_REST_88(F, c) F(c, 48, 49, 50, 51)
#define TW_WGMMA_REST_104(F, c) TW_WGMMA_REST_96(F, c) F(c, 52, 53, 54, 55)
#define TW_WGMMA_REST_112(F, c) TW_WGMMA_REST_104(F, c) F(c, 56, 57, 58, 59)
#define TW_WGMMA_REST_120(F, c) TW_WGMMA_REST_112(F, c) F(c, 60, 61, 62, 63)
#define TW_WGMMA_REST_128(F, c) TW_WGMMA_REST_120(F, c) F(c, 64, 65, 66, 67)
#define TW_WGMMA_REST_136(F, c) TW_WGMMA_REST_128(F, c) F(c, 68, 69, 70, 71)
#define TW_WGMMA_REST_144(F, c) TW_WGMMA_REST_136(F, c) F(c, 72, 73, 74, 75)
#define TW_WGMMA_REST_152(F, c) TW_WGMMA_REST_144(F, c) F(c, 76, 77, 78, 79)
#define TW_WGMMA_REST_160(F, c) TW_WGMMA_REST_152(F, c) F(c, 80, 81, 82, 83)
#define TW_WGMMA_REST_168(F, c) TW_WGMMA_REST_160(F, c) F(c, 84, 85, 86, 87)
#define TW_WGMMA_REST_176(F, c) TW_WGMMA_REST_168(F, c) F(c, 88, 89, 90, 91)
#define TW_WGMMA_REST_184(F, c) TW_WGMMA_REST_176(F, c) F(c, 92, 93, 94, 95)
#define TW_WGMMA_REST_192(F, c) TW_WGMMA_REST_184(F, c) F(c, 96, 97, 98, 99)
#define TW_WGMMA_REST_200(F, c) TW_WGMMA_REST_192(F, c) F(c, 100, 101, 102, 103)
#define TW_WGMMA_REST_208(F, c) TW_WGMMA_REST_200(F, c) F(c, 104, 105, 106, 107)
#define TW_WGMMA_REST_216(F, c) TW_WGMMA_REST_208(F, c) F(c, 108, 109, 110, 111)
#define TW_WGMMA_REST_224(F, c) TW_WGMMA_REST_216(F, c) F(c, 112, 113, 114, 115)
#define TW_WGMMA_REST_232(F, c) TW_WGMMA_REST_224(F, c) F(c, 116, 117, 118, 119)
#define TW_WGMMA_REST_240(F, c) TW_WGMMA_REST_232(F, c) F(c, 120, 121, 122, 123)
#define TW_WGMMA_REST_248(F, c) TW_WGMMA_REST_240(F, c) F(c, 124, 125, 126, 127)
#define TW_WGMMA_REST_256(F, c) TW_WGMMA_REST_248(F, c) F(c, 128, 129, 130, 131)
