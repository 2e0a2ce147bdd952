#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#endif

#include <algorithm>
#include <array>
#include <memory>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "support/cores.hpp"
#include "support/settings.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

#if defined(__x86_64__)
/// Linux ends a process that uses AMX without having asked. It refuses if a thread's signal stack is too
/// small for the registers. The numbers are spelt out because headers older than Linux 5.16 lack them.
bool obtain_amx() {
  constexpr unsigned bf16_tile_int8 = 1U << 22U | 1U << 24U | 1U << 25U;
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;               // XFEATURE_XTILEDATA
  unsigned unused = 0;
  unsigned leaf7_edx = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &leaf7_edx);
  return (leaf7_edx & bf16_tile_int8) == bf16_tile_int8 &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

/// Not among the settings, since the host's target never changes. Empty if there is no limit.
std::string highest_level() {
  constexpr std::array levels{"", "x86-64-v1", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  std::string level = environment("TILEWRIGHT_CPU_LEVEL");
  if (std::ranges::count(levels, level) == 0)
    throw OptionError(
        fmt::format("TILEWRIGHT_CPU_LEVEL is '{}'; expected one of x86-64-v1 to x86-64-v4", level));
  return level;
}

/// Each test covers every instruction set that the host toolchain turns on for the aspect.
TargetRow instruction_set_row() {
  const std::string highest = highest_level();
  __builtin_cpu_init();
  unsigned unused = 0;
  unsigned leaf1_ecx = 0;
  __get_cpuid(1, &unused, &unused, &leaf1_ecx, &unused);
  if (highest == "x86-64-v1" || !__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt"))
    return Target{"x86-64-v1"}.row();
  if (highest == "x86-64-v2" || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2") || (leaf1_ecx & bit_F16C) == 0)
    return Target{"x86-64-v2"}.row();
  if (highest == "x86-64-v3" || !__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512cd"))
    return Target{"x86-64-v3"}.row();
  TargetRow row = Target{"x86-64-v4"}.row();
  if (highest == "x86-64-v4") return row;
  if (__builtin_cpu_supports("avx512vnni")) row.aspects.emplace_back("avx512_vnni");
  if (__builtin_cpu_supports("avx512bf16")) row.aspects.emplace_back("avx512_bf16");
  if (obtain_amx()) row.aspects.emplace_back("amx");
  return row;
}
#elif defined(__aarch64__)
TargetRow instruction_set_row() { return Target{"aarch64"}.row(); }
#else
#error "Tilewright needs an x86-64 or AArch64 processor"
#endif

void read_cache_size(int name, std::int64_t& bytes) {
  if (const auto reported = sysconf(name); reported > 0) bytes = reported;
}

std::shared_ptr<const TargetRow> host_row() {
  auto row = std::make_shared<TargetRow>(instruction_set_row());
  row->arch = "host";
  row->compute_units = usable_cores();
  read_cache_size(_SC_LEVEL1_DCACHE_SIZE, row->l1_bytes);
  read_cache_size(_SC_LEVEL2_CACHE_SIZE, row->l2_bytes);
  read_cache_size(_SC_LEVEL3_CACHE_SIZE, row->l3_bytes);
  return row;
}

}  // namespace

const Target& host_target() {
  static const auto* const host = new Target{host_row()};
  return *host;
}

}  // namespace tilewright::detail
