// The `cpu` family: one serial function for the host's processor and for the SYCL CPU device.
//
// Threads share nothing: each takes whole tiles of the output. Sums stay in the thread's own buffers until K
// is done, so an input of the epilogue may be the very memory of an output.
#pragma once

#include <tilewright/gemm/cpu/mainloop.hpp>
#include <tilewright/gemm/cpu/scheduler.hpp>
#include <tilewright/gemm/cpu/store.hpp>
#include <tilewright/gemm/epilogue/tail.hpp>

#ifdef __SYCL_DEVICE_ONLY__
#include <tilewright/sycl.hpp>
#else
#include <tilewright/host.hpp>
#endif

namespace tilewright::kernels::cpu {

template <class Config, class Epilogue>
TW_INLINE void compute_share(const ParamsOf<Epilogue>& params, const Schedule& schedule, void* buffers,
                             i64 share, i64 shares) {
  Scheduler<Config> scheduler{params, schedule, share, shares};
  if constexpr (Config::ragged == Ragged::m)
    zero_tail<Epilogue>(params, scheduler.rows(), share, shares, 0, 1);
  Lookahead lookahead;
  for (Work work; scheduler.next(work);) {
    const Matrices<Epilogue> matrices{params, work.batch};
    Mainloop<Config, Epilogue> mainloop{matrices, schedule,
                                        static_cast<typename Config::Accumulator*>(buffers), lookahead};
    mainloop.run(work, {matrices, schedule});
  }
}

#ifdef __SYCL_DEVICE_ONLY__
/// A work-group is one work-item, with its own part of the workspace: local memory is too small for a block.
template <class Config, class Epilogue>
TW_INLINE void gemm(const ParamsOf<Epilogue>& params, const Schedule& schedule, char* workspace) {
  compute_share<Config, Epilogue>(params, schedule, workspace + (group_id() * schedule.buffer_bytes),
                                  group_id(), group_count());
}
#else
template <class Config, class Epilogue>
void gemm(const WorkGroup& group, const ParamsOf<Epilogue>& params, const Schedule& schedule) {
  if constexpr (Config::amx) amx::claim_registers();
  compute_share<Config, Epilogue>(params, schedule, group.local_memory, group.id[0], group.count[0]);
  if constexpr (Config::amx) amx::release_registers();
}
#endif

}  // namespace tilewright::kernels::cpu
