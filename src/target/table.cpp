#include "target/table.hpp"

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

/// Architectures that differ in nothing recorded here.
struct Line {
  std::string_view names;    ///< Separated by spaces; each may be followed by "=alias".
  std::string_view aspects;  ///< Beyond those of the whole group.
  std::string_view sub_group_sizes;
  int local_kib;
  int compute_units;  ///< Of the usual device, as is `l2_kib`.
  int l2_kib;
};

struct Group {
  std::string_view vendor;
  BinaryFormat format;
  std::string_view aspects;
  int max_work_group_size;
  bool may_have_other_aspects;
  std::span<const Line> lines;
};

// clang-format off
#define TW_SM70 "fp16 atomic64 warp_matrix_f16"
#define TW_SM72 TW_SM70 " warp_matrix_i8"
#define TW_SM80 TW_SM72 " bf16 async_copy mma_f16 mma_bf16 mma_tf32 mma_i8 mma_f64"
#define TW_SM90 TW_SM80 " mma_fp8 tensor_map clusters dependent_launch"
constexpr auto nvidia = std::to_array<Line>({
    {"sm_50",                  "",                      "32",  48,   5,   2048},
    {"sm_52",                  "",                      "32",  48,  24,   3072},
    {"sm_53",                  "fp16",                  "32",  48,   2,    256},
    {"sm_60",                  "fp16 atomic64",         "32",  48,  56,   4096},
    {"sm_61",                  "fp16 atomic64",         "32",  48,  30,   3072},
    {"sm_62",                  "fp16 atomic64",         "32",  48,   2,    512},
    {"sm_70",                  TW_SM70,                 "32",  96,  80,   6144},
    {"sm_72",                  TW_SM72,                 "32",  96,   8,    512},
    {"sm_75",                  TW_SM72,                 "32",  64,  40,   4096},
    {"sm_80",                  TW_SM80,                 "32", 163, 108,  40960},
    {"sm_86",                  TW_SM80,                 "32",  99,  84,   6144},
    {"sm_87",                  TW_SM80,                 "32", 163,  16,   4096},
    {"sm_88",                  TW_SM80,                 "32",  99,  12,   1024},
    {"sm_89",                  TW_SM80 " mma_fp8",      "32",  99, 142,  98304},
    {"sm_90",                  TW_SM90,                 "32", 227, 132,  51200},
    {"sm_90a",                 TW_SM90 " wgmma",        "32", 227, 132,  51200},
    {"sm_100 sm_103",          TW_SM90,                 "32", 227, 148, 129024},
    {"sm_100a sm_100f sm_103a sm_103f", TW_SM90 " tcgen05", "32", 227, 148, 129024},
    {"sm_101 sm_110",          TW_SM90,                 "32", 227,  20,  32768},
    {"sm_101a sm_101f sm_110a sm_110f", TW_SM90 " tcgen05", "32", 227,  20,  32768},
    {"sm_120 sm_120a sm_120f", TW_SM90,                 "32",  99, 170,  98304},
    {"sm_121 sm_121a sm_121f", TW_SM90,                 "32",  99,  48,  24576},
});
#undef TW_SM90
#undef TW_SM80
#undef TW_SM72
#undef TW_SM70

#define TW_CDNA "fp16 xnack sramecc mfma_f32 mfma_f16 mfma_bf16 mfma_i8"
#define TW_WMMA "fp16 bf16 wmma_f16 wmma_bf16 wmma_i8"
constexpr auto amd = std::to_array<Line>({
    {"gfx700 gfx701 gfx702 gfx703 gfx704 gfx705", "",                     "64",     64,  44, 1024},
    {"gfx801 gfx810",                  "fp16 xnack",                      "64",     64,   8,  512},
    {"gfx802 gfx803 gfx805",           "fp16",                            "64",     64,  36, 2048},
    {"gfx900 gfx904",                  "fp16 xnack",                      "64",     64,  64, 4096},
    {"gfx902 gfx909 gfx90c",           "fp16 xnack",                      "64",     64,   8, 1024},
    {"gfx906",                         "fp16 xnack sramecc",              "64",     64,  60, 4096},
    {"gfx908",                         TW_CDNA " bf16",                   "64",     64, 120, 8192},
    {"gfx90a",                         TW_CDNA " bf16 mfma_f64",          "64",     64, 110, 8192},
    {"gfx940 gfx941 gfx942", TW_CDNA " bf16 mfma_f64 mfma_fp8 mfma_tf32", "64",     64, 304, 4096},
    {"gfx950",                         TW_CDNA " bf16 mfma_f64 mfma_fp8", "64",    160, 256, 4096},
    {"gfx1010 gfx1011 gfx1012 gfx1013", "fp16 xnack",                     "32 64",  64,  40, 4096},
    {"gfx1030",                        "fp16",                            "32 64",  64,  80, 4096},
    {"gfx1031 gfx1032 gfx1034",        "fp16",                            "32 64",  64,  32, 2048},
    {"gfx1033 gfx1035 gfx1036",        "fp16",                            "32 64",  64,  12, 2048},
    {"gfx1100",                        TW_WMMA,                           "32 64",  64,  96, 6144},
    {"gfx1101",                        TW_WMMA,                           "32 64",  64,  60, 4096},
    {"gfx1102",                        TW_WMMA,                           "32 64",  64,  32, 2048},
    {"gfx1151",                        TW_WMMA,                           "32 64",  64,  40, 2048},
    {"gfx1103 gfx1150 gfx1152 gfx1153", TW_WMMA,                          "32 64",  64,  12, 2048},
    {"gfx1200",                        TW_WMMA " wmma_fp8",               "32 64",  64,  32, 4096},
    {"gfx1201",                        TW_WMMA " wmma_fp8",               "32 64",  64,  64, 8192},
});
#undef TW_WMMA
#undef TW_CDNA

constexpr auto intel_gen9 = std::to_array<Line>({
    {"bdw=8_0_0 skl=9_0_9 kbl=9_1_9 cfl=9_2_9 apl=bxt=9_3_0 glk=9_4_0 whl=9_5_0 aml=9_6_0 cml=9_7_0",
                                       "fp64", "8 16 32", 64, 3,  768},
    {"icllp=icl=11_0_0 ehl=jsl=11_2_0", "",    "8 16 32", 64, 8, 3072},
});
constexpr auto intel_xe_lp = std::to_array<Line>({
    {"tgllp=tgl=12_0_0 adl_p=12_3_0 dg1=12_10_0",      "", "8 16 32", 64, 6, 3840},
    {"rkl=12_1_0 adl_s=rpl_s=12_2_0 adl_n=12_4_0",     "", "8 16 32", 64, 2, 1920},
});
#define TW_XMX "bf16 xmx_f16 xmx_bf16 xmx_i8"
#define TW_XE2 TW_XMX " fp64 xmx_tf32 block_2d"
constexpr auto intel_xe = std::to_array<Line>({
    {"acm_g10=dg2_g10=dg2=12_55_8",           TW_XMX,         "8 16 32",  64,  32,  16384},
    {"acm_g11=dg2_g11=12_56_5",               TW_XMX,         "8 16 32",  64,   8,   4096},
    {"acm_g12=dg2_g12=12_57_0",               TW_XMX,         "8 16 32",  64,  16,   8192},
    {"pvc=12_60_7",                           TW_XE2,         "16 32",   128,  64, 208896},
    {"pvc_vg=12_61_7",                        "fp64 block_2d", "16 32",  128,  64, 208896},
    {"mtl_u=mtl_s=arl_u=arl_s=mtl=12_70_4",   "fp64",         "8 16 32",  64,   4,   2048},
    {"mtl_h=12_71_4",                         "fp64",         "8 16 32",  64,   8,   4096},
    {"arl_h=12_74_4",                         TW_XMX " fp64", "8 16 32",  64,   8,   8192},
    {"bmg_g21=bmg=20_1_4",                    TW_XE2,         "16 32",   128,  20,  18432},
    {"bmg_g31=20_2_0",                        TW_XE2,         "16 32",   128,  32,  18432},
    {"lnl_m=20_4_4",                          TW_XE2,         "16 32",   128,   8,   8192},
    {"ptl_h=ptl=30_0_4",                      TW_XE2,         "16 32",   128,  12,  16384},
    {"ptl_u=30_1_1",                          TW_XE2,         "16 32",   128,   4,   4096},
});
#undef TW_XE2
#undef TW_XMX
// Only what every recent Intel GPU has.
constexpr auto intel_unspecified = std::to_array<Line>({
    {"wcl=30_3_0 nvl_s=nvl_hx=nvl_ul=30_4_0 nvl_u=nvl_h=30_5_0 nvl_p=35_10_0 cri=35_11_0", "", "16 32", 64, 4, 4096},
});

// The least that SYCL asks of a device, and a work-group size that every GPU allows.
constexpr auto generic_spirv = std::to_array<Line>({
    {"spir64 spirv64 spir64_gen", "", "", 32, 16, 4096},
});

#define TW_AVX512 "sse4_2 avx2 avx512"
constexpr auto sycl_processors = std::to_array<Line>({
    {"spir64_x86_64",                                       "",            "4 8 16 32 64", 32, 8,  512},
    {"corei7=sse4.2 westmere sandybridge=corei7-avx=avx ivybridge",    "sse4_2",      "4 8 16 32 64", 32, 8,  256},
    {"core-avx2=haswell=avx2 broadwell skylake coffeelake alderlake", "sse4_2 avx2", "4 8 16 32 64", 32, 8, 256},
    {"skylake-avx512=skx=avx512",                                  TW_AVX512,     "4 8 16 32 64", 32, 8, 1024},
    {"cascadelake icelake-client icelake-server", TW_AVX512 " avx512_vnni", "4 8 16 32 64", 32, 8, 1024},
    {"sapphirerapids graniterapids", TW_AVX512 " avx512_vnni avx512_bf16 amx", "4 8 16 32 64", 32, 8, 2048},
});
constexpr auto processors = std::to_array<Line>({
    {"x86-64-v1",         "x86_64",             "1", 0, 8,  256},
    {"x86-64-v2",         "x86_64 sse4_2",      "1", 0, 8,  256},
    {"x86-64-v3",         "x86_64 sse4_2 avx2", "1", 0, 8,  512},
    {"x86-64-v4",         "x86_64 " TW_AVX512,  "1", 0, 8, 1024},
    {"aarch64=armv8_a",   "aarch64 neon",       "1", 0, 8, 1024},
});
#undef TW_AVX512

constexpr auto groups = std::to_array<Group>({
    {"nvidia",  BinaryFormat::cubin,           "fp64",                   1024, false, nvidia},
    {"amd",     BinaryFormat::amd_code_object, "fp64 atomic64",          1024, false, amd},
    {"intel",   BinaryFormat::spirv,           "fp16 atomic64",           256, false, intel_gen9},
    {"intel",   BinaryFormat::spirv,           "fp16 atomic64",           512, false, intel_xe_lp},
    {"intel",   BinaryFormat::spirv,           "fp16 atomic64",          1024, false, intel_xe},
    {"intel",   BinaryFormat::spirv,           "fp16 atomic64",          1024, true,  intel_unspecified},
    {"generic", BinaryFormat::spirv,           "",                        256, true,  generic_spirv},
    {"cpu",     BinaryFormat::spirv,           "cpu fp16 fp64 atomic64", 8192, true,  sycl_processors},
    {"cpu",     BinaryFormat::shared_object,   "cpu fp64 atomic64",         1, false, processors},
});
// clang-format on

constexpr std::int64_t kib = 1024;

TargetRow unnamed_row(const Group& group, const Line& line) {
  TargetRow row;
  row.vendor = group.vendor;
  row.format = group.format;
  row.aspects = split(std::string{group.aspects} + " " + std::string{line.aspects}, " ");
  for (const std::string& size : split(line.sub_group_sizes, " "))
    row.sub_group_sizes.push_back(std::stoi(size));
  row.local_memory_bytes = line.local_kib * kib;
  row.max_work_group_size = group.max_work_group_size;
  row.compute_units = line.compute_units;
  row.l2_bytes = line.l2_kib * kib;
  row.may_have_other_aspects = group.may_have_other_aspects;
  if (group.vendor == "cpu") {
    row.l1_bytes = 32 * kib;
    row.l3_bytes = 16 * kib * kib;
  }
  return row;
}

std::vector<TableEntry> expand_table() {
  std::vector<TableEntry> entries;
  for (const Group& group : groups) {
    for (const Line& line : group.lines) {
      const TargetRow shared = unnamed_row(group, line);
      for (const std::string& spellings : split(line.names, " ")) {
        std::vector<std::string> names = split(spellings, "=");
        auto row = std::make_shared<TargetRow>(shared);
        row->arch = names.front();
        entries.push_back({.names = std::move(names), .target = Target{std::move(row)}});
      }
    }
  }
  return entries;
}

}  // namespace

std::span<const TableEntry> target_table() {
  static const auto* const entries = new std::vector<TableEntry>(expand_table());
  return *entries;
}

}  // namespace tilewright::detail
