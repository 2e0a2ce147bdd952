#pragma once

#include <array>
#include <cstdint>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <tilewright/conv.hpp>

#include "gemm/families/traits.hpp"

namespace tilewright::detail {

/// A TensorView or a Spec of the caller's, by reference. Trivial, so that tables of them cost nothing to set
/// up.
struct NamedArray {
  const char* name;  ///< As messages call it.
  void* data;
  const Dims* shape;
  const Dims* strides;
  const Device* device;  ///< Null for a Spec.
  DType dtype;
  int alignment;
  bool per_group;
};

/// One of the values that the epilogue is bound to.
struct BoundValue {
  const char* name;
  Role role;
  int weight;  ///< For `scale_b`; -1 for all weights.
  int array;   ///< Its index among the arrays; -1 for a number.
  bool integer;
};

/// A call's arguments in the order that kernels take them, with their types checked. Refers to the caller's
/// objects.
class Arguments {
 public:
  /// `Array` is TensorView or Spec. `offsets` make the product grouped, and a `window` a convolution.
  template <class Array>
  Arguments(const Array& a, std::span<const Array> weights, const GemmOptions& options,
            const Array* offsets = nullptr, const Window* window = nullptr);

  template <class Array>
  void add_outputs(std::span<const Array> outputs);

  /// Puts a copy of an array in its place.
  void replace(std::size_t index, const NamedArray& copy) { arrays_[index] = copy; }
  void replace_offsets(const NamedArray& copy) { offsets_ = copy; }

  /// `a`, the weights, the epilogue's inputs, its outputs.
  [[nodiscard]] std::span<const NamedArray> arrays() const { return {arrays_.data(), array_count_}; }
  [[nodiscard]] std::span<const NamedArray> outputs() const { return arrays().subspan(first_output_); }
  [[nodiscard]] std::span<const BoundValue> values() const { return {values_.data(), value_count_}; }
  [[nodiscard]] std::span<const double> numbers() const { return {numbers_.data(), number_count_}; }
  [[nodiscard]] const NamedArray& a() const { return arrays_[0]; }
  [[nodiscard]] const NamedArray& b() const { return arrays_[1]; }
  [[nodiscard]] std::size_t first_input() const { return first_input_; }
  [[nodiscard]] std::size_t first_output() const { return first_output_; }
  [[nodiscard]] int weights() const { return static_cast<int>(first_input_) - 1; }
  [[nodiscard]] DType accumulator() const;
  [[nodiscard]] const GemmOptions& options() const { return *options_; }
  [[nodiscard]] RowSource a_rows() const { return window_ != nullptr ? RowSource::im2col : RowSource::dense; }
  [[nodiscard]] Ragged ragged() const { return ragged_; }
  /// Of a grouped product.
  [[nodiscard]] const NamedArray& offsets() const { return offsets_; }
  /// Of a convolution.
  [[nodiscard]] const Window& window() const { return *window_; }

 private:
  void add_array(const NamedArray& array);
  void bind(const char* name, Role role, const Value& value, int weight = -1);
  void bind_factor(const char* name, Role role, double factor);
  void bind_all();
  void check_operand_types() const;

  // Left uninitialised: only the counted entries are read, and clearing the rest would slow every call.
  std::array<NamedArray, kernels::max_arrays> arrays_;
  std::array<BoundValue, kernels::max_arrays + kernels::max_scalars> values_;
  std::array<double, kernels::max_scalars> numbers_;
  std::size_t array_count_ = 0;
  std::size_t value_count_ = 0;
  std::size_t number_count_ = 0;
  std::size_t first_input_ = 0;
  std::size_t first_output_ = 0;
  const GemmOptions* options_;
  Ragged ragged_;
  NamedArray offsets_;
  const Window* window_;
};

[[nodiscard]] NamedArray named(const char* name, const TensorView& view);
[[nodiscard]] NamedArray named(const char* name, const Spec& spec);
/// Nothing for a number.
[[nodiscard]] std::optional<NamedArray> named(const char* name, const Value& value);

[[nodiscard]] bool is_empty(const NamedArray& array);
/// Throws ShapeError unless its elements lie at multiples of their size.
void check_alignment(const NamedArray& array);

}  // namespace tilewright::detail
