#include "gemm/run/ready_kernel.hpp"

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/plan/tuner.hpp"
#include "gemm/resolve/forms.hpp"
#include "gemm/run/warm_table.hpp"
#include "gemm/spec/record.hpp"
#include "runtime/driver.hpp"
#include "support/counters.hpp"
#include "support/log.hpp"

namespace tilewright::detail {
namespace {

/// All that the epilogue and the outputs' types depend on.
template <class Value>
void start_with_signature(WarmTable<Value>& table, const Call& call) {
  const Arguments& arguments = call.arguments();
  const GemmOptions& options = arguments.options();
  table.start_key();
  table.add(call.a(), call.b(), arguments.weights(), arguments.values().size(), call.accesses().size(),
            options.out_dtype.size(), arguments.a_rows(), arguments.ragged());
  for (const BoundValue& value : arguments.values())
    table.add(value.role, value.weight, value.array, value.integer);
  for (const ArrayAccess& access : call.accesses()) table.add(access);
  for (const DType type : options.out_dtype) table.add(type);
  for (const Argument& argument : options.args) table.add_text(argument.name);
  table.add_text(options.epilogue);
}

ReadyKernel prepare(Call& call, Device device) {
  const GemmOptions& options = call.arguments().options();
  Choice choice = choose(make_request(call, device.target()), options);
  record(call.arguments(), device.target(), device.name());
  if (!adopt_tuned(choice, options.config, device) && options.tune && !call.empty())
    tune(choice, call, device);
  log_info("plan for {}: {} {}", describe(choice.request.traits), choice.family->name(),
           describe(choice.config));
  return {std::move(choice), device};
}

}  // namespace

ReadyKernel::ReadyKernel(Choice choice, Device device) : choice_(std::move(choice)), device_(device) {
  const Program program = choice_.compile();
  const KernelRequest& request = choice_.request;
  launcher_ = choice_.family->launcher(request, choice_.config, program, device);
  if (request.traits.reduces())
    reducer_.emplace(request, choice_.family->partial_span(request, choice_.config), program, device);
}

void ReadyKernel::launch(Call& call) const {
  const GemmOptions& options = call.arguments().options();
  launch(call.params_for(choice_.request.traits), options.stream, options.workspace, options.allocator);
}

void ReadyKernel::launch(const CallParams& params, Stream stream, std::span<std::byte> workspace,
                         const Allocator& allocator) const {
  const std::size_t own = choice_.family->workspace_bytes(choice_.request, choice_.config, params.sizes.m);
  const std::size_t bytes = own + (reducer_ ? reducer_->scratch_bytes(params) : 0);
  const auto launch_with = [&](std::byte* memory) {
    if (reducer_) return reducer_->launch(*launcher_, params, memory, memory + own, stream);
    launcher_->launch(params, memory, stream);
  };
  if (bytes <= workspace.size()) return launch_with(workspace.data());
  if (!workspace.empty())
    throw ShapeError(fmt::format("workspace has {} bytes; expected at least {}", workspace.size(), bytes));
  if (!allocator) return launch_with(DeviceBuffer{device_, bytes, stream}.data());
  void* const memory = allocator(bytes);
  if (memory == nullptr)
    throw DeviceError(fmt::format("the allocator gave no memory for {} bytes of scratch", bytes));
  launch_with(static_cast<std::byte*>(memory));
}

const ReadyKernel& kernel_for(Call& call, Device device) {
  thread_local WarmTable<ReadyKernel> table;
  const GemmOptions& options = call.arguments().options();
  const kernels::Sizes& sizes = call.sizes();
  start_with_signature(table, call);
  table.add(reinterpret_cast<std::uintptr_t>(&device.driver()),
            canonical_rows(sizes.m, call.arguments().a_rows()), sizes.n, sizes.k,
            canonical_batches(sizes.batches), sizes.batch_rank, options.tf32, options.tune,
            options.language.value_or(device.driver().facts().language), code_settings_id(current_settings()),
            tunings_finished(), options.batch_invariant);
  if (call.arguments().ragged() == Ragged::m) table.add(sizes.batches);
  if (call.arguments().a_rows() == RowSource::im2col) table.add(filter_of(call.arguments()));
  table.add_text(options.family);
  for (const auto& [name, value] : options.config) {
    table.add_text(name);
    table.add(value);
  }

  if (const ReadyKernel* kernel = table.find()) {
    count(counters.memory_hits);
    return *kernel;
  }
  return table.insert([&] { return prepare(call, device); });
}

const std::vector<DType>& output_types_for(const Call& call) {
  thread_local WarmTable<std::vector<DType>> table;
  start_with_signature(table, call);
  const std::vector<DType>* types = table.find();
  return types != nullptr ? *types : table.insert([&] { return output_types(call); });
}

}  // namespace tilewright::detail
