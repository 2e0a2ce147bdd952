#include "gemm/resolve/resolved_call.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>

#include "gemm/resolve/geometry.hpp"
#include "gemm/resolve/rows.hpp"
#include "support/arithmetic.hpp"

namespace tilewright::detail {
namespace {

using kernels::Array;
using kernels::i64;
using kernels::Sizes;

/// The alignment of the start of every line, when lines are `line_stride` elements apart.
std::uint8_t line_alignment(const BoundArray& named, const Array& array, i64 line_stride,
                            const Sizes& sizes) {
  i64 strides = line_stride;
  for (int axis = 0; axis < sizes.batch_rank; ++axis) strides |= array.batch_strides[axis];
  const auto bytes = static_cast<std::uint64_t>(strides) * static_cast<std::uint64_t>(size_of(named.dtype));
  return static_cast<std::uint8_t>(
      alignment_of(bytes | static_cast<unsigned>(named.alignment), Spec::max_alignment));
}

/// An operand seen as lines that run along the axis `major`.
struct Lines {
  i64 Array::* step;
  i64 Array::* stride;
  i64 length;
  i64 count;
};

Lines lines_of(std::size_t index, Major major, const Sizes& sizes) {
  const bool is_a = index == 0;
  const i64 rows = is_a ? sizes.m : sizes.k;
  const i64 columns = is_a ? sizes.k : sizes.n;
  if (is_a == (major == Major::k)) return {&Array::column_stride, &Array::row_stride, columns, rows};
  return {&Array::row_stride, &Array::column_stride, rows, columns};
}

/// No step is taken along an axis of extent 1, so it gets a stride that suits the layout.
Array with_natural_strides(Array array, const Lines& lines) {
  if (lines.length <= 1) array.*lines.step = 1;
  if (lines.count <= 1) array.*lines.stride = std::max<i64>({array.*lines.stride, lines.length, 1});
  return array;
}

bool satisfies(const std::optional<Operand>& given, const Operand& assumed) {
  return given && given->dtype == assumed.dtype && given->alignment >= assumed.alignment &&
         (given->forward || !assumed.forward);
}

bool satisfies(const ArrayAccess& given, const ArrayAccess& assumed, const Sizes& sizes) {
  if (given.fold != Fold::none || assumed.fold != Fold::none) return given == assumed;
  const auto along = [](Varies varies, Varies axis) {
    return varies == axis || varies == Varies::by_element;
  };
  const bool rows =
      sizes.m == 1 || along(given.varies, Varies::by_row) == along(assumed.varies, Varies::by_row);
  const bool columns = along(given.varies, Varies::by_column) == along(assumed.varies, Varies::by_column);
  return given.dtype == assumed.dtype && rows && columns && (given.unit_stride || !assumed.unit_stride) &&
         given.alignment >= assumed.alignment;
}

kernels::Scalar scalar_of(Number number, DType type) {
  const std::optional<std::int64_t> whole = number.integer();
  if (type == DType::f32) return {.as_f32 = whole ? static_cast<float>(*whole) : static_cast<float>(number)};
  if (type == DType::f64) return {.as_f64 = number};
  if (type == DType::i32) return {.as_i32 = static_cast<std::int32_t>(whole.value_or(0))};
  return {.as_i64 = whole.value_or(0)};
}

/// All that resolving a call reads, besides its signature and its pointers.
void add_layouts(CallKey& key, const BoundCall& call) {
  const auto add_array = [&](const BoundArray& array) {
    key.add(array.alignment, static_cast<std::int16_t>(array.shape->size()), array.slot, array.per_group);
    for (int axis = 0; axis < array.shape->size(); ++axis)
      key.add((*array.shape)[axis], (*array.strides)[axis]);
  };
  std::ranges::for_each(call.arrays(), add_array);
  if (call.unread_c()) add_array(*call.unread_c());
  if (call.a_rows() != RowSource::im2col) return;
  const Window& window = call.window();
  key.add(window.stride, window.padding, window.dilation, window.padding_after.value_or(window.padding));
}

/// All but the numbers, and the entries that the call does not use.
void copy_layout(const CallParams& from, const BoundCall& call, CallParams& to) {
  std::memcpy(&to, &from, offsetof(CallParams, scalars));
  std::copy_n(from.arrays, call.matrices().size(), to.arrays);
}

}  // namespace

ResolvedCall::ResolvedCall(const BoundCall& bound, const CallSignature& signature)
    : bound_(&bound), signature_(&signature) {
  struct Entry {
    CallKey key;
    CallParams params;
    Layout layout;
  };
  struct Recent {
    CallKey key;
    std::array<Entry, 61> entries;  // A key has one place, so a new layout costs no search.
  };
  thread_local const auto recent = std::make_unique_for_overwrite<Recent>();
  CallKey& key = recent->key;
  key.clear();
  key.add(signature.id);
  add_layouts(key, bound);
  Entry& entry = recent->entries[CallKey::Hash{}(key) % recent->entries.size()];
  if (entry.key == key) {
    copy_layout(entry.params, bound, params_);
    layout_ = entry.layout;
  } else {
    resolve();
    entry.key = key;
    copy_layout(params_, bound, entry.params);
    entry.layout = layout_;
  }

  kernels::Array* array = params_.arrays;
  for (const BoundArray& matrix : bound.matrices()) (array++)->data = matrix.data;
  if (const BoundArray* offsets = bound.index_array(Slot::offsets)) {
    params_.groups = {.offsets = static_cast<const kernels::i32*>(offsets->data),
                      .stride = (*offsets->strides)[0],
                      .first_row = 0,
                      .zeroes_tail = bound.context.has_new_outputs};
  }
}

void ResolvedCall::resolve() {
  const BoundCall& bound = *bound_;
  const std::span reductions{signature_->epilogue.reductions};
  lay_out(bound, reductions, params_);

  const auto first_that_holds = [](const auto& seen_as) {
    if (const std::optional<Operand> operand = seen_as(Major::k)) return *operand;
    if (const std::optional<Operand> operand = seen_as(Major::mn)) return *operand;
    return seen_as(Major::strided).value_or(Operand{});
  };
  layout_.a = first_that_holds([&](Major major) { return operand_as(0, major); });
  layout_.b = first_that_holds([&](Major major) { return weights_as(major); });

  std::size_t index = bound.first_input();
  ArrayAccess* access = layout_.accesses.data();
  for (const BoundArray& input : bound.inputs()) {
    // With one row, an (M, N) array looks like a (1, N) one. Its slot and rank say which it is.
    const int rank = input.shape->size() - (input.per_group ? 1 : 0);
    const SlotRule::PartOf part_of = rule_of(input.slot).part_of;
    *access++ = access_of(index++, rank > 1 && part_of != SlotRule::PartOf::b,
                          rank > 0 && part_of != SlotRule::PartOf::a);
  }
  for (const BoundArray& output : bound.outputs()) {
    const Fold fold = reductions[output.index].fold;
    *access++ = fold == Fold::none ? access_of(index, true, true) : partials_of(index, fold);
    layout_.reduces = layout_.reduces || fold != Fold::none;
    ++index;
  }
}

void ResolvedCall::add_traits(CallKey& key) const {
  const RowSource a_rows = bound_->a_rows();
  const bool grouped = bound_->ragged() != Ragged::none;
  key.add(a(), b(), canonical_rows(sizes().m, a_rows), sizes().n, sizes().k,
          grouped ? sizes().batches : canonical_batches(sizes().batches), sizes().batch_rank);
  for (const ArrayAccess& access : accesses()) key.add(access);
  if (a_rows == RowSource::im2col) key.add(filter_of(*bound_));
}

std::optional<Operand> ResolvedCall::operand_as(std::size_t index, Major major) const {
  const BoundArray& named = bound_->matrices()[index];
  if (major == Major::strided) {
    return Operand{named.dtype, major, static_cast<std::uint8_t>(size_of(named.dtype)), false};
  }
  if (bound_->a_rows() == RowSource::im2col) {
    if (index == 0) return image_as(major);
    if (!is_matrix(params_, static_cast<int>(index) - kernels::first_weight)) return std::nullopt;
  }
  const Lines lines = lines_of(index, major, sizes());
  const Array array = with_natural_strides(params_.arrays[index], lines);
  if (array.*lines.step != 1) return std::nullopt;
  const bool forward = array.*lines.stride >= lines.length &&
                       std::ranges::none_of(array.batch_strides, [](i64 stride) { return stride < 0; });
  // A group starts at any row, and so anywhere within a line that runs down the rows.
  const bool starts_anywhere = bound_->ragged() == Ragged::m && index == 0 && major == Major::mn;
  const std::uint8_t alignment =
      line_alignment(named, array, starts_anywhere ? 1 : array.*lines.stride, sizes());
  return Operand{named.dtype, major, std::max(alignment, static_cast<std::uint8_t>(size_of(named.dtype))),
                 forward};
}

std::optional<Operand> ResolvedCall::weights_as(Major major) const {
  std::optional<Operand> all = operand_as(1, major);
  if (!all || bound_->weights().size() == 1) return all;
  const std::optional<Operand> second = operand_as(2, major);
  if (!second) return std::nullopt;
  all->alignment = std::min(all->alignment, second->alignment);
  all->forward = all->forward && second->forward;
  return all;
}

/// A convolution's input is K-major if its channels are neighbours. Its lines are its pixels.
std::optional<Operand> ResolvedCall::image_as(Major major) const {
  if (major != Major::k || params_.arrays[0].column_stride != 1) return std::nullopt;
  const kernels::Convolution& shape = params_.convolution;
  const bool forward = (shape.x.inputs == 1 || shape.x.input_stride > 0) &&
                       (shape.y.inputs == 1 || shape.y.input_stride > 0) &&
                       (shape.images <= 1 || shape.image_stride > 0);
  const BoundArray& named = bound_->a();
  const i64 strides = shape.x.input_stride | shape.y.input_stride | shape.image_stride;
  const std::uint8_t alignment = line_alignment(named, {}, strides, sizes());
  return Operand{named.dtype, major, std::max(alignment, static_cast<std::uint8_t>(size_of(named.dtype))),
                 forward};
}

ArrayAccess ResolvedCall::partials_of(std::size_t index, Fold fold) const {
  const Array& array = params_.arrays[index];
  const Varies varies = array.column_stride == 0
                            ? Varies::by_row
                            : (array.row_stride == 0 ? Varies::by_column : Varies::by_element);
  const DType dtype = bound_->matrices()[index].dtype;
  return {dtype, varies, false, static_cast<std::uint8_t>(size_of(dtype)), fold};
}

ArrayAccess ResolvedCall::access_of(std::size_t index, bool one_row_varies, bool one_column_varies) {
  const BoundArray& named = bound_->matrices()[index];
  Array& array = params_.arrays[index];
  if (sizes().n <= 1 && one_column_varies) array.column_stride = 1;
  if (sizes().m <= 1 && one_row_varies) array.row_stride = std::max<i64>(sizes().n * array.column_stride, 1);

  const bool by_row = array.row_stride != 0;
  const bool by_column = array.column_stride != 0;
  const Varies varies = by_row ? (by_column ? Varies::by_element : Varies::by_row)
                               : (by_column ? Varies::by_column : Varies::never);
  const bool unit_stride = array.column_stride == 1;
  const auto element = static_cast<std::uint8_t>(size_of(named.dtype));
  const std::uint8_t alignment =
      unit_stride ? line_alignment(named, array, array.row_stride, sizes()) : element;
  return {named.dtype, varies, unit_stride, std::max(alignment, element)};
}

bool ResolvedCall::fits(const KernelTraits& traits) const {
  const std::span inputs{traits.epilogue.inputs};
  const std::span given = accesses();
  if (given.size() != inputs.size() + traits.outputs.size()) return false;
  for (std::size_t index = 0; index < given.size(); ++index) {
    const ArrayAccess& assumed =
        index < inputs.size() ? inputs[index] : traits.outputs[index - inputs.size()];
    if (!satisfies(given[index], assumed, sizes())) return false;
  }
  return sizes().batch_rank <= traits.batch_rank && satisfies(operand_as(0, traits.a.major), traits.a) &&
         satisfies(weights_as(traits.b.major), traits.b);
}

const char* ResolvedCall::operand_not_in(Major a, Major b) const {
  if (!operand_as(0, a)) return "a";
  return weights_as(b) ? nullptr : "b";
}

const CallParams& ResolvedCall::params_for(const KernelTraits& traits) {
  for (std::size_t index = 0; index < bound_->first_input(); ++index) {
    const Major major = index == 0 ? traits.a.major : traits.b.major;
    if (major == Major::strided || (index == 0 && traits.a_rows == RowSource::im2col)) continue;
    params_.arrays[index] = with_natural_strides(params_.arrays[index], lines_of(index, major, sizes()));
  }
  const std::span numbers = bound_->numbers();
  for (std::size_t index = 0; index < numbers.size(); ++index)
    params_.scalars[index] = scalar_of(numbers[index].value, traits.epilogue.scalar_types[index]);
  return params_;
}

}  // namespace tilewright::detail
