// Loads and stores that the compiler may neither move nor turn into branches.
#pragma once

#include <tilewright/platform.hpp>

namespace tilewright::kernels::ptx {

template <int Bytes>
struct RegisterFor {
  using Type = u32;
};
template <>
struct RegisterFor<8> {
  using Type = u64;
};
/// Holds 1, 2, 4 or 8 bytes in its low bits.
template <int Bytes>
using Register = typename RegisterFor<Bytes>::Type;

#define TW_IF(condition, instruction) \
  "{\n.reg .pred p;\nsetp.ne.u32 p, " condition ", 0;\n@p " instruction "\n}"

/// Zero unless `inside`.
template <int Bytes>
TW_INLINE Register<Bytes> ld_global_if(bool inside, const void* from) {
  Register<Bytes> bits = 0;
  const u32 go = inside;
  if constexpr (Bytes == 1)
    asm volatile(TW_IF("%2", "ld.global.u8 %0, [%1];") : "+r"(bits) : "l"(from), "r"(go));
  if constexpr (Bytes == 2)
    asm volatile(TW_IF("%2", "ld.global.u16 %0, [%1];") : "+r"(bits) : "l"(from), "r"(go));
  if constexpr (Bytes == 4)
    asm volatile(TW_IF("%2", "ld.global.u32 %0, [%1];") : "+r"(bits) : "l"(from), "r"(go));
  if constexpr (Bytes == 8)
    asm volatile(TW_IF("%2", "ld.global.u64 %0, [%1];") : "+l"(bits) : "l"(from), "r"(go));
  return bits;
}

template <int Bytes>
TW_INLINE void st_global_if(bool inside, void* to, Register<Bytes> bits) {
  const u32 go = inside;
  if constexpr (Bytes == 1) asm volatile(TW_IF("%2", "st.global.u8 [%0], %1;")::"l"(to), "r"(bits), "r"(go));
  if constexpr (Bytes == 2) asm volatile(TW_IF("%2", "st.global.u16 [%0], %1;")::"l"(to), "r"(bits), "r"(go));
  if constexpr (Bytes == 4) asm volatile(TW_IF("%2", "st.global.u32 [%0], %1;")::"l"(to), "r"(bits), "r"(go));
  if constexpr (Bytes == 8) asm volatile(TW_IF("%2", "st.global.u64 [%0], %1;")::"l"(to), "l"(bits), "r"(go));
}

#undef TW_IF

TW_INLINE u32 ld_shared_u16(u32 from) {
  u32 bits;
  asm volatile("ld.shared.u16 %0, [%1];" : "=r"(bits) : "r"(from));
  return bits;
}

TW_INLINE u32 ld_shared_u32(u32 from) {
  u32 bits;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(bits) : "r"(from));
  return bits;
}

TW_INLINE void st_shared_u32(u32 to, u32 bits) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(to), "r"(bits) : "memory");
}

TW_INLINE void st_shared_v4(u32 to, const u32* words) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(words[0]), "r"(words[1]),
               "r"(words[2]), "r"(words[3]));
}

/// `from` comes from `mapa`.
TW_INLINE void ld_shared_cluster_v4(u32 from, u32* words) {
  asm volatile("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(from));
}

/// Four 8x8 matrices of 16-bit elements. Lane `l` gives the address of row `l % 8` of matrix `l / 8`.
template <bool Transposed>
TW_INLINE void stmatrix_x4(u32 to, const u32* words) {
#define TW_STMATRIX(form)                                                                            \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to), \
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]))
  if constexpr (Transposed) {
    TW_STMATRIX(".trans");
  } else {
    TW_STMATRIX("");
  }
#undef TW_STMATRIX
}

// Between blocks. These bypass L1, and move 16 bytes of f32, i32 or f64.

template <class T>
TW_INLINE void st_global_cg(void* to, const T* values) {
#define TW_STORE(kind)                                                                                    \
  asm volatile("st.global.cg.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), kind(values[0]), kind(values[1]), \
               kind(values[2]), kind(values[3]))
  if constexpr (is_same<T, f32>) TW_STORE("f");
  if constexpr (is_same<T, i32>) TW_STORE("r");
  if constexpr (is_same<T, f64>)
    asm volatile("st.global.cg.v2.f64 [%0], {%1, %2};" ::"l"(to), "d"(values[0]), "d"(values[1]));
#undef TW_STORE
}

template <class T>
TW_INLINE void ld_global_cg(const void* from, T* values) {
#define TW_LOAD(kind)                                                               \
  asm volatile("ld.global.cg.v4.b32 {%0, %1, %2, %3}, [%4];"                        \
               : kind(values[0]), kind(values[1]), kind(values[2]), kind(values[3]) \
               : "l"(from))
  if constexpr (is_same<T, f32>) TW_LOAD("=f");
  if constexpr (is_same<T, i32>) TW_LOAD("=r");
  if constexpr (is_same<T, f64>)
    asm volatile("ld.global.cg.v2.f64 {%0, %1}, [%2];" : "=d"(values[0]), "=d"(values[1]) : "l"(from));
#undef TW_LOAD
}

TW_INLINE void fence_gpu() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

TW_INLINE u64 ld_relaxed(const u64* word) {
  u64 value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

/// These two return the old value. They release this thread's earlier writes and acquire those of others.
TW_INLINE u64 atom_cas(u64* word, u64 expected, u64 value) {
  asm volatile("atom.acq_rel.gpu.global.cas.b64 %0, [%1], %0, %2;"
               : "+l"(expected)
               : "l"(word), "l"(value)
               : "memory");
  return expected;
}

TW_INLINE u64 atom_add(u64* word, u64 value) {
  asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %0;" : "+l"(value) : "l"(word) : "memory");
  return value;
}

}  // namespace tilewright::kernels::ptx
