#include "gemm/run/reducer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include <fmt/format.h>

#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

using kernels::FoldPass;
using kernels::FoldWrite;
using kernels::i64;

/// How many partial results one work-item folds. Several passes keep more of a long sum's digits too.
constexpr i64 fan_in = 128;
constexpr i64 line_bytes = 64;
/// A product with more partial results runs in slices. Those of a slice take half as much, which leaves as
/// much again for the running totals of its outputs.
constexpr i64 most_partial_bytes = i64{96} << 20;
constexpr i64 slice_bytes = most_partial_bytes / 2;
/// The rows of a slice are a multiple of this, so that its tiles are whole.
constexpr i64 row_unit = 256;

i64 count_of(const PerAxis& extents) {
  return std::reduce(extents.begin(), extents.end(), i64{1}, std::multiplies{});
}

/// `extents` with 1 along the axes that `result` reduces.
PerAxis kept_by(const kernels::Array& result, PerAxis extents) {
  const PerAxis strides = strides_of(result);
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    if (strides[axis] == 0) extents[axis] = 1;
  return extents;
}

/// The most columns of a slice: so few that its fewest rows fit, whatever is reduced. M plays no part, nor do
/// groups in usual numbers, so that a batch-invariant row is summed alike in any company.
i64 widest_slice(const KernelTraits& traits) {
  constexpr i64 usual_groups = 1024;
  i64 element_bytes = 0;
  for (std::size_t index = 0; index < traits.outputs.size(); ++index)
    if (traits.outputs[index].fold != Fold::none) element_bytes += size_of(traits.epilogue.value_type(index));
  const i64 rows = row_unit + (traits.ragged == Ragged::m ? std::max<i64>(traits.groups, usual_groups) : 0);
  const i64 columns = std::max<i64>(slice_bytes / (rows * element_bytes), Spec::max_alignment);
  return static_cast<i64>(std::bit_floor(static_cast<std::uint64_t>(columns)));
}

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

/// How a call is cut into slices.
struct Reducer::Cut {
  PerAxis whole;
  PerAxis piece;  // The extents of a slice, except at the far ends.
  /// The axes as nested loops, the outermost first.
  std::array<std::size_t, PerAxis{}.size()> loops{};

  [[nodiscard]] bool is_whole() const { return piece == whole; }
  [[nodiscard]] Box first() const { return {{}, piece}; }

  /// Moves on to the next slice, unless this is the last.
  bool advance(Box& slice) const {
    for (std::size_t depth = loops.size(); depth-- > 0;) {
      const std::size_t axis = loops[depth];
      std::int64_t& origin = slice.origin[axis];
      origin = origin + piece[axis] < whole[axis] ? origin + piece[axis] : 0;
      slice.extents[axis] = std::min(piece[axis], whole[axis] - origin);
      if (origin != 0) return true;
    }
    return false;
  }
};

/// Where slices that reduce to the same elements of an output add up, in the type of the partial results.
struct Reducer::Totals {
  bool are_needed;  // Otherwise each slice completes its elements.
  Box box;          // The part of the product that the totals of this slice stand for.
  bool is_first;    // Of the slices that reduce to its elements.
  bool is_last;     // Of the slices in `box`.
  i64 bytes;
};

Reducer::Reducer(const KernelRequest& request, PartialSpan span, const Program& program, Device device)
    : slicer_(request.traits),
      span_(span),
      first_input_(kernels::first_weight + request.traits.weights()),
      first_output_(request.traits.array_count() - static_cast<int>(request.traits.outputs.size())),
      grouped_(request.traits.ragged == Ragged::m),
      batch_invariant_(request.traits.batch_invariant),
      widest_slice_(widest_slice(request.traits)),
      work_group_size_(request.language == Language::cpp ? 1 : kernels::fold_group_items) {
  const KernelTraits& traits = request.traits;
  for (std::size_t index = 0; index < traits.outputs.size(); ++index) {
    if (traits.outputs[index].fold == Fold::none) continue;
    outputs_.push_back({first_output_ + static_cast<int>(index), traits.outputs[index].varies,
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

std::size_t Reducer::most_bytes(const KernelTraits& traits, std::int64_t rows, std::int64_t matrices,
                                std::span<const std::int64_t> elements) {
  if (!traits.reduces()) return 0;
  const std::vector<Reduction>& reductions = traits.epilogue.reductions;
  std::size_t largest = 0;
  for (std::size_t index = 0; index < reductions.size(); ++index) {
    const bool is_larger = reductions[largest].fold == Fold::none || elements[index] > elements[largest];
    if (reductions[index].fold != Fold::none && is_larger) largest = index;
  }
  i64 bytes = 0;
  i64 whole_totals = 0;
  for (std::size_t index = 0; index < traits.outputs.size(); ++index) {
    const ArrayAccess& output = traits.outputs[index];
    if (output.fold == Fold::none) continue;
    i64 count = rows * traits.n;
    if (output.varies == Varies::by_row) count = rows * ceil_div(traits.n, PartialSpan::least);
    if (output.varies == Varies::by_column)
      count = ((rows / PartialSpan::least) + matrices + traits.groups) * traits.n;
    bytes += (count * size_of(traits.epilogue.value_type(index))) + (2 * line_bytes);
    // Slices are ordered to suit the largest output. One that reduces other axes may need all its totals.
    if (reductions[index].axes != reductions[largest].axes)
      whole_totals += elements[index] * size_of(traits.epilogue.value_type(index));
  }
  const bool may_be_sliced =
      bytes > most_partial_bytes || (traits.batch_invariant && traits.n > widest_slice(traits));
  // The margin is for padding, and for an output that is also an input.
  constexpr i64 margin = i64{8} << 20;
  return static_cast<std::size_t>(
      may_be_sliced ? std::min(2 * bytes, most_partial_bytes + margin) + whole_totals : bytes);
}

PerAxis Reducer::partial_extents(const Output& output, PerAxis extents, std::int64_t groups) const {
  // Spans of rows start anew with each group. Adding the group's number gives each a place of its own.
  if (output.varies == Varies::by_column)
    extents[row_axis] = ceil_div(extents[row_axis], span_.rows) + (grouped_ ? groups : 0);
  if (output.varies == Varies::by_row) extents[column_axis] = ceil_div(extents[column_axis], span_.columns);
  return extents;
}

std::int64_t Reducer::partial_bytes(const PerAxis& extents, std::int64_t groups) const {
  i64 bytes = 0;
  for (const Output& output : outputs_)
    bytes += round_up(count_of(partial_extents(output, extents, groups)) * output.partial_bytes, line_bytes);
  return bytes;
}

/// A pass that has an item for each element of `result`, which is an output of the call `params`.
FoldPass Reducer::pass_into(const kernels::Array& result, const CallParams& params) const {
  FoldPass pass{};
  pass.output = result.data;
  pass.items = 1;
  const PerAxis extents = slicer_.extents(params.sizes);
  const PerAxis strides = strides_of(result);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (strides[axis] == 0) continue;
    pass.items *= extents[axis];
    pass.shape[pass.rank] = extents[axis];
    pass.strides[pass.rank++] = strides[axis];
  }
  if (grouped_) {
    pass.ends_with_groups = result.row_stride != 0;
    pass.group_count = params.sizes.batches;
    pass.groups = params.groups;
  }
  return pass;
}

Reducer::Partials Reducer::lay_out(const Output& output, const CallParams& params, std::byte* scratch) const {
  const kernels::Array& result = params.arrays[output.array];
  const PerAxis extents = partial_extents(output, slicer_.extents(params.sizes), params.sizes.batches);
  const PerAxis result_strides = strides_of(result);
  const std::size_t rank =
      first_batch_axis + (grouped_ ? 0 : static_cast<std::size_t>(params.sizes.batch_rank));
  PerAxis strides{};
  i64 count = 1;
  for (const bool kept : {true, false}) {
    for (std::size_t axis = 0; axis < rank; ++axis)
      if ((result_strides[axis] != 0) == kept) strides[axis] = std::exchange(count, count * extents[axis]);
  }
  if (grouped_ && output.varies == Varies::by_column) strides[first_batch_axis] = strides[row_axis];

  FoldPass pass = pass_into(result, params);
  pass.partials = scratch;
  pass.count = count;
  return {array_with(scratch, strides), pass, round_up(count * output.partial_bytes, line_bytes)};
}

Reducer::Cut Reducer::cut(const CallParams& params) const {
  const i64 groups = params.sizes.batches;
  const PerAxis whole = slicer_.extents(params.sizes);
  Cut cut{.whole = whole, .piece = whole};
  const bool is_too_wide = batch_invariant_ && whole[column_axis] > widest_slice_;
  if (count_of(whole) == 0 || (partial_bytes(whole, groups) <= most_partial_bytes && !is_too_wide))
    return cut;

  // From the least slice, each axis in turn grows as far as it can.
  cut.piece.fill(1);
  cut.piece[column_axis] = std::min<i64>(whole[column_axis], widest_slice_);
  cut.piece[row_axis] = std::min<i64>(whole[row_axis], row_unit);
  for (std::size_t axis = row_axis; axis < whole.size(); ++axis) {
    const i64 times = std::max<i64>(slice_bytes / partial_bytes(cut.piece, groups), 1);
    cut.piece[axis] = std::min<i64>(whole[axis], cut.piece[axis] * times);
    if (cut.piece[axis] < whole[axis]) break;  // A convolution's slice must be one run of pixels.
  }

  // The axes that large outputs keep go outermost, so that those outputs need totals for one slice only.
  PerAxis largest_keeper{};
  PerAxis keepers{};
  for (const Output& output : outputs_) {
    const PerAxis kept = kept_by(params.arrays[output.array], whole);
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if (kept[axis] == 1) continue;
      largest_keeper[axis] = std::max<i64>(largest_keeper[axis], count_of(kept));
      ++keepers[axis];
    }
  }
  std::iota(cut.loops.begin(), cut.loops.end(), 0);
  std::ranges::sort(cut.loops, std::greater{},
                    [&](std::size_t axis) { return std::tuple{largest_keeper[axis], keepers[axis], axis}; });
  return cut;
}

Reducer::Totals Reducer::totals_of(const Output& output, const CallParams& params, const Cut& cut,
                                   const Box& slice) const {
  const kernels::Array& result = params.arrays[output.array];
  const PerAxis strides = strides_of(result);
  // As in `v = sum(acc * v, axis=-1)`, later slices may read what this one would overwrite.
  const bool is_read_later = std::any_of(
      &params.arrays[first_input_], &params.arrays[first_output_],
      [&](const kernels::Array& input) { return input.data == result.data && strides_of(input) != strides; });

  Totals totals{.are_needed = is_read_later, .box = slice, .is_first = true, .is_last = true, .bytes = 0};
  PerAxis largest = cut.piece;
  for (const std::size_t axis : cut.loops) {
    // The totals span this loop if it, or one around it, comes back to the same elements.
    totals.are_needed = totals.are_needed || (strides[axis] == 0 && cut.piece[axis] != cut.whole[axis]);
    if (!totals.are_needed) continue;
    totals.box.origin[axis] = 0;
    totals.box.extents[axis] = largest[axis] = cut.whole[axis];
    totals.is_first = totals.is_first && (strides[axis] != 0 || slice.origin[axis] == 0);
    totals.is_last = totals.is_last && slice.origin[axis] + slice.extents[axis] == cut.whole[axis];
  }
  if (totals.are_needed)
    totals.bytes = round_up(count_of(kept_by(result, largest)) * output.partial_bytes, line_bytes);
  return totals;
}

std::size_t Reducer::scratch_bytes(const CallParams& params) const {
  const Cut cut = this->cut(params);
  i64 bytes = line_bytes + partial_bytes(cut.piece, params.sizes.batches);
  if (cut.is_whole()) return static_cast<std::size_t>(bytes);
  for (const Output& output : outputs_) bytes += totals_of(output, params, cut, cut.first()).bytes;
  return static_cast<std::size_t>(bytes);
}

void Reducer::launch(const Launcher& product, const CallParams& params, std::byte* workspace,
                     std::byte* scratch, Stream stream) const {
  // The caller's memory may start anywhere.
  scratch += -reinterpret_cast<std::uintptr_t>(scratch) % line_bytes;
  std::array<FoldWrite, kernels::max_arrays> writes{};
  const Cut cut = this->cut(params);
  if (cut.is_whole()) return launch_slice(product, params, writes, workspace, scratch, stream);

  std::byte* const first_totals = scratch + partial_bytes(cut.piece, params.sizes.batches);
  const auto for_each_totals = [&](const Box& slice, const auto& visit) {
    std::byte* memory = first_totals;
    for (const Output& output : outputs_) {
      const Totals totals = totals_of(output, params, cut, slice);
      if (totals.are_needed) visit(output, totals, memory);
      memory += totals.bytes;
    }
  };
  Box slice = cut.first();
  do {  // NOLINT(*-avoid-do-while)
    CallParams sliced = slicer_.slice(params, slice);
    for_each_totals(slice, [&](const Output& output, const Totals& totals, std::byte* memory) {
      PerAxis strides = strides_of(params.arrays[output.array]);
      PerAxis within{};
      i64 count = 1;
      for (std::size_t axis = 0; axis < strides.size(); ++axis) {
        if (strides[axis] != 0) strides[axis] = std::exchange(count, count * totals.box.extents[axis]);
        within[axis] = slice.origin[axis] - totals.box.origin[axis];
      }
      sliced.arrays[output.array] = shifted(array_with(memory, strides), within, output.partial_bytes);
      writes[static_cast<std::size_t>(output.array)] =
          totals.is_first ? FoldWrite::new_total : FoldWrite::total;
    });
    launch_slice(product, sliced, writes, workspace, scratch, stream);
    for_each_totals(slice, [&](const Output& output, const Totals& totals, std::byte* memory) {
      if (!totals.is_last) return;
      const CallParams finished = slicer_.slice(params, totals.box);
      FoldPass pass = pass_into(finished.arrays[output.array], finished);
      pass.partials = memory;
      pass.count = pass.items;
      run(output.kernel, pass, work_group_size_, stream);
    });
  } while (cut.advance(slice));
}

void Reducer::launch_slice(const Launcher& product, const CallParams& params,
                           std::span<const FoldWrite> writes, std::byte* workspace, std::byte* scratch,
                           Stream stream) const {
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
    last.write = writes[static_cast<std::size_t>(output.array)];
    while (last.count > last.items * fan_in) {
      const i64 left = ceil_div(last.count / last.items, fan_in) * last.items;
      fold_in_place(output, partials, last.count, left);
      last.count = left;
    }
    run(output.kernel, last, work_group_size_, stream);
  });
}

}  // namespace tilewright::detail
