#include <algorithm>
#include <set>

#include <tilewright/language.hpp>
#include <tilewright/target.hpp>

#include "sandbox.hpp"
#include "support/text.hpp"
#include "target/row.hpp"
#include "target/table.hpp"

namespace tilewright::testing {
namespace {

std::string parsed(std::string_view options) {
  std::vector<std::string> names;
  for (const Target& target : parse_targets(options)) names.push_back(target.arch());
  return detail::join(names, ",");
}

std::string refusal(std::string_view options) {
  return thrown_by<TargetError>([&] { parsed(options); }).what();
}

TEST(ParseTargets, AgreesWithCompilerDrivers) {
  const auto table = detail::read_file(TARGET_CASES);
  ASSERT_TRUE(table);
  const std::vector<std::string> lines = detail::split(*table, "\n");
  ASSERT_GT(lines.size(), 50U);
  for (const std::string& line : std::span{lines}.subspan(1)) {
    const std::vector<std::string> columns = detail::split(line, "\t");
    if (columns[1] == "ERROR") {
      EXPECT_THROW(parsed(columns[0]), TargetError) << line;
    } else {
      EXPECT_EQ(parsed(columns[0]), columns[1]) << line;
    }
  }
}

TEST(ParseTargets, ReadsNvccAndTorchSpellings) {
  EXPECT_EQ(parsed("8.0;9.0a"), "sm_80,sm_90a");
  EXPECT_EQ(parsed("7.5 8.6+PTX 12.0"), "sm_75,sm_86,sm_120");
  EXPECT_EQ(parsed("-Xarch_host -march=native -arch sm_80 -I include -x cu"), "sm_80");
  EXPECT_EQ(parsed("-arch=compute_80 -code=sm_80,sm_86"), "sm_80,sm_86");
  EXPECT_EQ(parsed("-gencode arch=compute_80,code=sm_86 -gencode=arch=compute_90a,code=[sm_90a,compute_90a]"),
            "sm_86,sm_90a");
  EXPECT_EQ(parsed(R"(--generate-code arch=compute_80,code=\"sm_80,sm_89\")"), "sm_80,sm_89");
}

TEST(ParseTargets, PassesEachBackEndItsOwnOptions) {
  EXPECT_EQ(parsed("-fsycl-targets=spir64_gen -Xs '-device pvc -options -O2 -device bmg-g21,12.55.8'"),
            "bmg_g21,acm_g10");
  EXPECT_EQ(parsed("-fsycl-targets=nvptx64-nvidia-cuda --cuda-gpu-arch=sm_80"), "sm_80");
  EXPECT_EQ(parsed("-fsycl-targets=spir64_x86_64 -Xs -march=avx2"), "core-avx2");
  EXPECT_EQ(parsed("-fsycl-targets=spir64 -fsycl-targets=intel_gpu_pvc"), "pvc");
  EXPECT_TRUE(mentions(refusal("-Xarch_nvptx64 --offload-arch=gfx90a"), "gfx90a cannot be chosen"));
  EXPECT_TRUE(mentions(refusal("-fsycl-targets=intel_gpu_pvc -Xs '-device dg1'"), "dg1 cannot be chosen"));
}

TEST(ParseTargets, RefusesWhatIsIncomplete) {
  EXPECT_TRUE(mentions(refusal(""), "names no target"));
  EXPECT_TRUE(mentions(refusal("-O3"), "names no target"));
  EXPECT_TRUE(mentions(refusal("-arch"), "no value"));
  EXPECT_TRUE(mentions(refusal("-Xs '-device pvc"), "unclosed quote"));
  EXPECT_TRUE(mentions(refusal("-gencode arch=compute_80"), "code=sm_80"));
  EXPECT_TRUE(mentions(refusal("gfx90a:xnack+:xnack-"), "twice"));
}

TEST(ParseTargets, OffersTheNearestName) {
  EXPECT_TRUE(mentions(refusal("sm_90aa"), "'sm_90a'"));
  EXPECT_TRUE(mentions(refusal("-fsycl-targets=intel_gpu_pcv"), "'intel_gpu_pvc'"));
  EXPECT_TRUE(mentions(refusal("gxf942"), "'gfx942'"));
  EXPECT_TRUE(mentions(refusal("-fsycl -fsycl-target=intel_gpu_pvc"), "'-fsycl-targets'"));
}

TEST(Target, IsTheSameHoweverItIsSpelled) {
  for (const char* name : {"SM_90A", "nvidia_gpu_sm_90a", "9.0a", "compute_90a", " sm90a ", "-arch=sm_90a"})
    EXPECT_EQ(Target{name}, Target{"sm_90a"}) << name;
  EXPECT_NE(Target{"sm_90"}, Target{"sm_90a"});
  EXPECT_EQ(Target{"gfx90a:xnack-:sramecc+"}, Target{"GFX90A:sramecc+:xnack-"});
  EXPECT_NE(Target{"gfx90a:xnack+"}, Target{"gfx90a:xnack-"});
  EXPECT_THROW(Target{"sm_80,sm_90"}, TargetError);
}

TEST(Target, EveryNameInTheTableLeadsToItsOwnRow) {
  std::set<std::string> seen;
  for (const detail::TableEntry& entry : detail::target_table()) {
    for (const std::string& name : entry.names) {
      EXPECT_TRUE(seen.insert(name).second) << name;
      EXPECT_EQ(Target{name}, entry.target) << name;
    }
  }
}

TEST(Target, DescribesItsArchitecture) {
  const Target hopper{"sm_90a"};
  EXPECT_EQ(hopper.vendor(), "nvidia");
  EXPECT_EQ(hopper.local_memory_bytes(), 232448);
  EXPECT_EQ(hopper.compute_units(), 132);
  EXPECT_TRUE(hopper.has("wgmma") && hopper.has("tensor_map"));
  EXPECT_FALSE(Target{"sm_90"}.has("wgmma") || Target{"sm_100a"}.has("wgmma") ||
               Target{"sm_89"}.has("tensor_map"));
  EXPECT_EQ(Target{"gfx803"}.sub_group_sizes(), std::vector{64});
  EXPECT_EQ(Target{"pvc"}.sub_group_sizes(), (std::vector{16, 32}));
  EXPECT_FALSE(Target{"acm_g10"}.has("fp64"));
}

TEST(Target, TakesAnotherCountOfComputeUnits) {
  const Target smaller = Target{"sm_90a"}.with_compute_units(114);
  EXPECT_EQ(smaller.compute_units(), 114);
  EXPECT_EQ(smaller, Target{"sm_90a"});
  EXPECT_THROW((void)smaller.with_compute_units(0), TargetError);
}

TEST(Target, TheHostHasWhatTheKernelReports) {
  const std::string text = detail::read_at(detail::open_file("/proc/cpuinfo", 0), 0, 8192).value_or("");
  const std::vector<std::string> words = detail::split(text, " \n");
  const auto reports = [&](const char* flag) { return std::ranges::count(words, flag) > 0; };
  const Target host{"host"};
  EXPECT_EQ(host.has("avx2"), reports("avx2"));
  EXPECT_EQ(host.has("avx512"), reports("avx512vl"));
  EXPECT_EQ(host.has("avx512_bf16"), reports("avx512_bf16"));
  EXPECT_EQ(host.has("amx"), reports("amx_bf16"));
  EXPECT_EQ(host.has("neon"), reports("asimd"));
}

TEST(Language, RoundTrips) {
  for (const char* name : {"sycl", "cuda", "hip", "c++"}) EXPECT_EQ(to_string(parse_language(name)), name);
  EXPECT_THROW((void)parse_language("opencl"), OptionError);
}

}  // namespace
}  // namespace tilewright::testing
