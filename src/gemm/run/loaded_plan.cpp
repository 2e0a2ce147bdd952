#include "gemm/run/loaded_plan.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/plan/record.hpp"
#include "gemm/plan/tuner.hpp"
#include "runtime/driver.hpp"
#include "support/counters.hpp"
#include "support/log.hpp"

namespace tilewright::detail {
namespace {

bool takes_empty_k(const Family& family, KernelRequest request) {
  request.traits.k = 0;
  return !family.refusal(request);
}

LoadedPlan prepare(ResolvedCall& call, Device device) {
  const GemmOptions& options = call.bound().options();
  // The caller's family and configuration were meant for the real K.
  if (call.sizes().k == 0 && call.bound().alpha() == 0 && !call.bound().b().empty())
    return {choose(make_request(call, device.target()), {}), device};
  KernelPlan plan = choose(make_request(call, device.target()), options);
  record(call, device.target(), device.name());
  if (!adopt_tuned(plan, options.config, device) && options.tune && !call.empty()) tune(plan, call, device);
  log_info("plan for {}: {} {}", describe(plan.request.traits), plan.family->name(), describe(plan.config));
  return {std::move(plan), device};
}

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

void LoadedPlan::launch(const CallParams& params, const LaunchContext& context) const {
  const Stream stream = context.stream;
  const std::span workspace = context.workspace;
  const std::size_t own = plan_.family->workspace_bytes(plan_.request, plan_.config, params.sizes.m);
  const std::size_t bytes = own + (reducer_ ? reducer_->scratch_bytes(params) : 0);
  const auto launch_with = [&](std::byte* memory) {
    if (reducer_) return reducer_->launch(*launcher_, params, memory, memory + own, stream);
    launcher_->launch(params, memory, stream);
  };
  if (bytes <= workspace.size()) return launch_with(workspace.data());
  if (!workspace.empty())
    throw ShapeError(fmt::format("workspace has {} bytes; expected at least {}", workspace.size(), bytes));
  if (context.allocator == nullptr || !*context.allocator)
    return launch_with(DeviceBuffer{device_, bytes, stream}.data());
  void* const memory = (*context.allocator)(bytes);
  if (memory == nullptr)
    throw DeviceError(fmt::format("the allocator gave no memory for {} bytes of scratch", bytes));
  launch_with(static_cast<std::byte*>(memory));
}

const LoadedPlan& kernel_for(ResolvedCall& call, Device device) {
  thread_local ThreadMemo<LoadedPlan> kernels;
  CallKey& key = kernels.new_key();
  key.add(call.signature().id, &device.driver(), tunings_finished(), code_settings_id(current_settings()));
  call.add_traits(key);
  bool is_new = false;
  const LoadedPlan& kernel = kernels.find_or_make([&] {
    is_new = true;
    return prepare(call, device);
  });
  if (!is_new) count(counters.memory_hits);
  return kernel;
}

}  // namespace tilewright::detail
