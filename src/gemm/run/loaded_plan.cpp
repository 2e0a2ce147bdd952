#include "gemm/run/loaded_plan.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/plan/record.hpp"
#include "gemm/plan/tuner.hpp"
#include "runtime/driver.hpp"
#include "support/counters.hpp"
#include "support/log.hpp"
#include "support/parallel.hpp"

namespace tilewright::detail {
namespace {

bool takes_empty_k(const Family& family, KernelRequest request) {
  request.traits.k = 0;
  return !family.refusal(request);
}

Shortlist prepare(ResolvedCall& call, Device device) {
  const GemmOptions& options = call.bound().options();
  // The caller's family and configuration were meant for the real K.
  if (call.sizes().k == 0 && call.bound().alpha() == 0 && !call.bound().b().empty())
    return shortlist_for(make_request(call, device.target()), {});
  Shortlist shortlist = shortlist_for(make_request(call, device.target()), options);
  record(call, device.target(), device.name());
  if (!adopt_tuned(shortlist, options.config, device) && options.tune && !call.empty())
    tune(shortlist, call, device);
  return shortlist;
}

/// A class's kernels, all loaded, so that no later call in it waits. It belongs to one thread.
class LoadedClass {
 public:
  LoadedClass(Shortlist shortlist, Device device) : shortlist_(std::move(shortlist)) {
    const std::size_t count = shortlist_.kernels.size();
    // Holding the programs keeps them in memory until they are loaded.
    std::vector<std::optional<Program>> programs(count);
    if (count > 1) {
      run_in_parallel(
          count, count, [&](std::size_t index) { programs[index] = shortlist_.plan(index).compile(); },
          [](std::size_t /*done*/) {});
    }
    for (std::size_t index = 0; index < count; ++index) {
      log_info("plan for {}: {} {}", describe(shortlist_.request.traits), shortlist_.family->name(),
               describe(shortlist_.kernels[index].config));
      kernels_.emplace_back(shortlist_.plan(index), device);
    }
    picks_.resize(count > 1 ? remembered_picks : 0);
  }

  [[nodiscard]] const LoadedPlan& kernel_for(Extent extent) const {
    if (picks_.empty()) return kernels_.front();
    Pick& pick = picks_[static_cast<std::size_t>(extent.m) % remembered_picks];
    if (pick.extent != extent) pick = {extent, shortlist_.pick(extent)};
    return kernels_[pick.index];
  }

 private:
  struct Pick {
    Extent extent{-1, -1};
    std::size_t index = 0;
  };
  static constexpr std::size_t remembered_picks = 61;  // A prime, as M is often a multiple of 8.

  Shortlist shortlist_;
  std::vector<LoadedPlan> kernels_;
  mutable std::vector<Pick> picks_;
};

}  // namespace

LoadedPlan::LoadedPlan(KernelPlan plan, Device device)
    : plan_(std::move(plan)),
      device_(device),
      takes_empty_k_(detail::takes_empty_k(*plan_.family, plan_.request)) {
  const Program program = plan_.compile();
  const KernelRequest& request = plan_.request;
  launcher_ = plan_.family->launcher(request, plan_.config, program, device);
  if (request.traits.reduces())
    reducer_.emplace(request, plan_.family->partial_span(request, plan_.config), program, device);
}

void LoadedPlan::launch(ResolvedCall& call) const {
  launch(call.params_for(plan_.request.traits), call.bound().context);
}

const LoadedPlan& LoadedPlan::stand_in() const {
  if (stand_in_ != nullptr) return *stand_in_;
  // Without stream-K it needs no workspace, for which the caller has not provided.
  const GemmOptions options{.family = std::string{plan_.family->stand_in(plan_.request.target)},
                            .config = {{"stream_k", 0}}};
  log_info("{} stands in for {}: {}", options.family, plan_.family->name(), describe(plan_.request.traits));
  stand_in_ = std::make_unique<LoadedPlan>(shortlist_for(plan_.request, options).plan(), device_);
  return *stand_in_;
}

void LoadedPlan::launch(const CallParams& params, const LaunchContext& context) const {
  if (!launcher_->takes(params)) return stand_in().launch(params, context);
  const Stream stream = context.stream;
  const std::span workspace = context.workspace;
  const std::size_t own = launcher_->workspace_bytes(params);
  const std::size_t bytes = own + (reducer_ ? reducer_->scratch_bytes(params) : 0);
  const auto launch_with = [&](std::byte* memory) {
    if (reducer_) return reducer_->launch(*launcher_, params, memory, memory + own, stream);
    launcher_->launch(params, memory, stream);
  };
  if (bytes <= workspace.size()) return launch_with(workspace.data());
  // A workspace is sized by a plan, but on a CUDA device a call may take another kernel, which needs more.
  const std::size_t promised = plan_.request.language == Language::cuda ? bytes - own : bytes;
  if (!workspace.empty() && workspace.size() < promised)
    throw ShapeError(fmt::format("workspace has {} bytes; expected at least {}", workspace.size(), bytes));
  if (context.allocator == nullptr || !*context.allocator)
    return launch_with(DeviceBuffer{device_, bytes, stream}.data());
  void* const memory = (*context.allocator)(bytes);
  if (memory == nullptr)
    throw DeviceError(fmt::format("the allocator gave no memory for {} bytes of scratch", bytes));
  launch_with(static_cast<std::byte*>(memory));
}

const LoadedPlan& kernel_for(ResolvedCall& call, Device device) {
  thread_local ThreadMemo<LoadedClass> kernels;
  CallKey& key = kernels.new_key();
  key.add(call.signature().id, &device.driver(), tunings_finished(), code_settings_id(current_settings()));
  call.add_traits(key);
  bool is_new = false;
  const LoadedClass& loaded = kernels.find_or_make([&] {
    is_new = true;
    return LoadedClass{prepare(call, device), device};
  });
  if (!is_new) count(counters.memory_hits);
  return loaded.kernel_for(call.extent());
}

}  // namespace tilewright::detail
