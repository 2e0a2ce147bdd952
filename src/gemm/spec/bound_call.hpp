#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "gemm/families/traits.hpp"
#include "gemm/spec/gemm_spec.hpp"

namespace tilewright::detail {

/// Refers to a TensorView or a Spec of the caller's. Trivial, so that tables of them cost nothing to set up.
struct BoundArray {
  const char* name;  ///< As messages call it.
  void* data;
  const Dims* shape;
  const Dims* strides;
  const Device* device;  ///< Null for a Spec.
  Slot slot;
  std::uint8_t index;
  DType dtype;
  bool per_group;
  int alignment;

  [[nodiscard]] bool empty() const { return std::ranges::find(*shape, 0) != shape->end(); }
  /// Throws ShapeError unless its elements lie at multiples of their size.
  void check_alignment() const;
};

[[nodiscard]] inline BoundArray bind_array(Position position, const TensorView& view) {
  const int alignment = alignment_of(reinterpret_cast<std::uintptr_t>(view.data), Spec::max_alignment);
  return {position.name(), view.data,      &view.shape, &view.strides, &view.device,
          position.slot,   position.index, view.dtype,  false,         alignment};
}
[[nodiscard]] BoundArray bind_array(Position position, const Spec& spec);
/// Nothing for a number.
[[nodiscard]] std::optional<BoundArray> bind_array(Position position, const Value& value);

struct BoundNumber {
  const char* name;
  Slot slot;
  std::uint8_t index;
  NumberKind kind;
  Number value;
};

/// What a call brings besides its product. None of it changes the kernel.
struct LaunchContext {
  Stream stream{};
  std::span<std::byte> workspace{};
  const Allocator* allocator = nullptr;
  /// The outputs were allocated for this call, so every element must be written.
  bool has_new_outputs = false;
};

/// A call's arrays and numbers in their slots, with their types checked. It is a GemmSpec by reference: it
/// points into the caller's objects, and allocates nothing.
class BoundCall {
 public:
  /// With its inputs. A `window` makes it a convolution.
  template <class Array>
  BoundCall(const Operands<Array>& operands, const GemmOptions& options, const Window* window = nullptr);
  explicit BoundCall(const GemmSpec& spec);
  /// With no values yet. `add` them in order, and then call `check_inputs`.
  BoundCall(const GemmOptions& options, const Window* window) : options_(&options), window_(window) {}

  void add(Position position, const Value& value);
  void add(Position position, const TensorView& view) { add(bind_array(position, view)); }
  void add(Position position, const Spec& spec) { add(bind_array(position, spec)); }
  void check_inputs();
  template <class Array>
  void add_outputs(std::span<const Array> outputs);

  /// A copy that refers to nothing of the caller's.
  [[nodiscard]] GemmSpec spec() const;

  [[nodiscard]] std::span<const BoundArray> arrays() const { return {&arrays_[begin_], end_ - begin_}; }
  /// So that copies can take their place.
  [[nodiscard]] std::span<BoundArray> arrays() { return {&arrays_[begin_], end_ - begin_}; }
  /// All but the index arrays, as kernels take them: `a`, the weights, the epilogue's inputs, the outputs.
  [[nodiscard]] std::span<const BoundArray> matrices() const {
    return {&arrays_[index_slots], end_ - index_slots};
  }
  /// Where the epilogue's inputs, and the outputs, begin among the matrices.
  [[nodiscard]] std::size_t first_input() const { return operand_count_; }
  [[nodiscard]] std::size_t first_output() const { return matrices().size() - output_count_; }

  [[nodiscard]] const BoundArray& a() const { return arrays_[index_slots]; }
  [[nodiscard]] const BoundArray& b() const { return arrays_[index_slots + 1]; }
  [[nodiscard]] std::span<const BoundArray> weights() const { return {&b(), operand_count_ - 1}; }
  [[nodiscard]] std::span<const BoundArray> inputs() const {
    return matrices().subspan(first_input(), first_output() - first_input());
  }
  [[nodiscard]] std::span<const BoundArray> outputs() const { return matrices().last(output_count_); }
  /// Null if the slot is empty.
  [[nodiscard]] const BoundArray* index_array(Slot slot) const {
    for (std::size_t at = begin_; at < index_slots; ++at)
      if (arrays_[at].slot == slot) return &arrays_[at];
    return nullptr;
  }
  /// With a `beta` of 0, no kernel sees `c` or `beta`.
  [[nodiscard]] bool reads_c() const { return reads_c_; }
  [[nodiscard]] const std::optional<BoundArray>& unread_c() const { return unread_c_; }
  [[nodiscard]] std::span<const BoundNumber> numbers() const { return {numbers_.data(), number_count_}; }
  [[nodiscard]] double alpha() const { return numbers_[0].value; }
  /// The arrays and numbers that were given for a slot.
  [[nodiscard]] std::size_t count(Slot slot) const { return counts_[static_cast<std::size_t>(slot)]; }

  /// Read only its flags, device and target: a plan's call has other values than its options.
  [[nodiscard]] const GemmOptions& options() const { return *options_; }
  [[nodiscard]] DType accumulator() const;
  [[nodiscard]] RowSource a_rows() const { return window_ != nullptr ? RowSource::im2col : RowSource::dense; }
  [[nodiscard]] Ragged ragged() const {
    return index_array(Slot::offsets) != nullptr ? Ragged::m : Ragged::none;
  }
  /// Only if the rows come from im2col.
  [[nodiscard]] const Window& window() const { return *window_; }

  LaunchContext context;

 private:
  static constexpr std::size_t index_slots =
      std::ranges::count(slot_rules, SlotRule::Use::index, &SlotRule::use);

  void add(const BoundArray& array);
  void add_number(Position position, const Value& value);
  void name_operands();
  void check_operand_types() const;

  // Left uninitialised: only the entries in use are read, and clearing the rest would slow every call.
  std::array<BoundArray, index_slots + kernels::max_arrays>
      arrays_;  // Index arrays fill the front, backwards.
  std::array<BoundNumber, kernels::max_scalars> numbers_;
  std::size_t begin_ = index_slots;
  std::size_t end_ = index_slots;
  std::size_t operand_count_ = 0;
  std::size_t output_count_ = 0;
  std::size_t number_count_ = 0;
  std::array<std::uint8_t, slot_rules.size()> counts_{};
  bool reads_c_ = true;
  std::optional<BoundArray> unread_c_;
  const GemmOptions* options_;
  const Window* window_;
};

/// What the public functions call `a` or `b`.
[[nodiscard]] const char* operand_name(Slot slot, RowSource a_rows, Ragged ragged);

}  // namespace tilewright::detail
