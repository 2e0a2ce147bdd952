#include "gemm/run/reducer.hpp"

#include <array>

#include <fmt/format.h>

#include <tilewright/gemm/epilogue/fold_pass.hpp>
#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

using kernels::FoldPass;
using kernels::i64;

/// How many partial results one work-item folds. Several passes keep more of a long sum's digits too.
constexpr i64 fan_in = 128;
constexpr i64 line_bytes = 64;

std::string kernel_name(std::size_t output) { return fmt::format("tilewright_fold_{}", output); }

void run(const Kernel& kernel, const FoldPass& pass, std::uint32_t work_group_size, Stream stream) {
  if (pass.items == 0) return;
  const std::array<KernelArgument, 1> arguments{{{&pass, sizeof(pass)}}};
  const auto groups = static_cast<std::uint32_t>(ceil_div(pass.items, kernels::fold_group_items));
  kernel.launch({.grid = {.x = groups}, .block = {.x = work_group_size}, .stream = stream}, arguments);
}

}  // namespace

/// The axes that the output keeps are the innermost, so each of its elements has every so-many-th partial
/// result.
struct Reducer::Partials {
  kernels::Array array;  // What the product's kernel writes to.
  FoldPass last_pass;
  i64 bytes;
};

Reducer::Reducer(const KernelRequest& request, PartialSpan span, const Program& program, Device device)
    : span_(span),
      grouped_(request.traits.ragged == Ragged::m),
      work_group_size_(request.language == Language::cpp ? 1 : kernels::fold_group_items) {
  const KernelTraits& traits = request.traits;
  const int first = traits.array_count() - static_cast<int>(traits.outputs.size());
  for (std::size_t index = 0; index < traits.outputs.size(); ++index) {
    if (traits.outputs[index].fold == Fold::none) continue;
    outputs_.push_back({first + static_cast<int>(index), traits.outputs[index].varies,
                        size_of(traits.epilogue.value_type(index)),
                        program.kernel(kernel_name(index), device)});
  }
}

std::string Reducer::source(const KernelTraits& traits) {
  std::string text;
  for (std::size_t index = 0; index < traits.outputs.size(); ++index) {
    const ArrayAccess& output = traits.outputs[index];
    if (output.fold == Fold::none) continue;
    text +=
        fmt::format("\nTW_FOLD_KERNEL({}, Fold::{}, {}, {})\n", kernel_name(index), to_string(output.fold),
                    to_string(traits.epilogue.value_type(index)), to_string(output.dtype));
  }
  return text;
}

std::size_t Reducer::most_bytes(const KernelTraits& traits, std::int64_t rows, std::int64_t matrices) {
  i64 bytes = 0;
  for (std::size_t index = 0; index < traits.outputs.size(); ++index) {
    const ArrayAccess& output = traits.outputs[index];
    if (output.fold == Fold::none) continue;
    i64 count = rows * traits.n;
    if (output.varies == Varies::by_row) count = rows * ceil_div(traits.n, PartialSpan::least);
    if (output.varies == Varies::by_column)
      count = ((rows / PartialSpan::least) + matrices + traits.groups) * traits.n;
    bytes += (count * size_of(traits.epilogue.value_type(index))) + (2 * line_bytes);
  }
  return static_cast<std::size_t>(bytes);
}

Reducer::Partials Reducer::lay_out(const Output& output, const CallParams& params, std::byte* scratch) const {
  const kernels::Sizes& sizes = params.sizes;
  const kernels::Array& result = params.arrays[output.array];
  Partials partials{.array = {.data = scratch, .row_stride = 0, .column_stride = 0, .batch_strides = {}},
                    .last_pass = {},
                    .bytes = 0};
  FoldPass& pass = partials.last_pass;
  pass.partials = scratch;
  pass.output = result.data;
  pass.count = 1;

  // Spans of rows start anew with each group. Adding the group's number gives each a place of its own.
  const bool spans_rows = output.varies == Varies::by_column;
  const i64 rows = spans_rows ? ceil_div(sizes.m, span_.rows) + (grouped_ ? sizes.batches : 0) : sizes.m;
  const i64 columns = output.varies == Varies::by_row ? ceil_div(sizes.n, span_.columns) : sizes.n;
  for (const bool kept : {true, false}) {
    const auto add_axis = [&](i64 extent, i64 result_stride, i64& stride) {
      if ((result_stride != 0) != kept) return;
      stride = pass.count;
      pass.count *= extent;
      if (!kept) return;
      pass.shape[pass.rank] = extent;
      pass.strides[pass.rank++] = result_stride;
    };
    add_axis(columns, result.column_stride, partials.array.column_stride);
    add_axis(rows, result.row_stride, partials.array.row_stride);
    for (int axis = 0; axis < sizes.batch_rank && !grouped_; ++axis)
      add_axis(sizes.batch_shape[axis], result.batch_strides[axis], partials.array.batch_strides[axis]);
    if (kept) pass.items = pass.count;
  }
  if (grouped_) {
    if (spans_rows) partials.array.batch_strides[0] = partials.array.row_stride;
    pass.ends_with_groups = result.row_stride != 0;
    pass.group_count = sizes.batches;
    pass.groups = params.groups;
  }
  partials.bytes = round_up(pass.count * output.partial_bytes, line_bytes);
  return partials;
}

std::size_t Reducer::scratch_bytes(const CallParams& params) const {
  i64 bytes = line_bytes;
  for (const Output& output : outputs_) bytes += lay_out(output, params, nullptr).bytes;
  return static_cast<std::size_t>(bytes);
}

void Reducer::launch(const Launcher& product, const CallParams& params, std::byte* workspace,
                     std::byte* scratch, Stream stream) const {
  // The caller's memory may start anywhere.
  scratch += -reinterpret_cast<std::uintptr_t>(scratch) % line_bytes;
  const auto for_each_output = [&](const auto& visit) {
    std::byte* next = scratch;
    for (const Output& output : outputs_) {
      const Partials partials = lay_out(output, params, next);
      visit(output, partials);
      next += partials.bytes;
    }
  };
  const auto fold_in_place = [&](const Output& output, const Partials& partials, i64 count, i64 items) {
    FoldPass pass{};
    pass.partials = partials.array.data;
    pass.count = count;
    pass.items = items;
    run(output.kernel, pass, work_group_size_, stream);
  };

  CallParams redirected = params;
  for_each_output([&](const Output& output, const Partials& partials) {
    redirected.arrays[output.array] = partials.array;
    // Groups leave gaps, which a fold of nothing fills with a value that changes no result.
    if (grouped_) fold_in_place(output, partials, 0, partials.last_pass.count);
  });
  const kernels::Sizes& sizes = params.sizes;
  if (sizes.m > 0 && sizes.n > 0 && sizes.batches > 0) product.launch(redirected, workspace, stream);

  for_each_output([&](const Output& output, const Partials& partials) {
    FoldPass last = partials.last_pass;
    while (last.count > last.items * fan_in) {
      const i64 left = ceil_div(last.count / last.items, fan_in) * last.items;
      fold_in_place(output, partials, last.count, left);
      last.count = left;
    }
    run(output.kernel, last, work_group_size_, stream);
  });
}

}  // namespace tilewright::detail
