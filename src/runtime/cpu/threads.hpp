#pragma once

namespace tilewright::detail {

/// How many threads a launch from this thread may use: the setting, or else what OpenMP would take, within
/// the affinity mask.
[[nodiscard]] int cpu_thread_count();

/// Fixes this thread's `cpu_thread_count` while it lives, as each reading of the mask is a system call.
class CpuTeam {
 public:
  CpuTeam();
  ~CpuTeam();
  CpuTeam(const CpuTeam&) = delete;
  CpuTeam& operator=(const CpuTeam&) = delete;

 private:
  int outer_;
};

using ThreadBody = void(void* context, int thread) noexcept;

/// Runs `body` on up to `threads` threads, numbered from 0, and waits for them. Fewer may come, as inside
/// another parallel region. All compute in the caller's floating-point mode.
void run_on_threads(int threads, ThreadBody* body, void* context);

}  // namespace tilewright::detail
