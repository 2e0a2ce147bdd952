#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <tilewright/devices.hpp>
#include <tilewright/language.hpp>
#include <tilewright/tensor.hpp>

namespace tilewright {

/// A family's tuning parameters by name. Names and values may differ between releases.
using Config = std::map<std::string, int>;

/// One array or several: the weights of a product, or its outputs.
template <class Array>
class OneOrMore {
 public:
  // NOLINTBEGIN(*-explicit-*): callers write `w` or `{gate, up}`
  OneOrMore(const Array& only) : only_(only) {}
  OneOrMore(std::initializer_list<Array> several) : several_(several) {}
  OneOrMore(std::vector<Array> several) : several_(std::move(several)) {}
  // NOLINTEND(*-explicit-*)

  [[nodiscard]] std::span<const Array> all() const {
    return only_ ? std::span<const Array>{&*only_, 1} : std::span<const Array>{several_};
  }

 private:
  std::optional<Array> only_;  // Apart, so that the usual call allocates nothing.
  std::vector<Array> several_;
};

/// In a grouped product, an array whose first axis is the group. Its other axes broadcast against the output.
struct PerGroup {
  std::variant<TensorView, Spec> array;
};

[[nodiscard]] inline PerGroup per_group(const TensorView& array) { return {array}; }
[[nodiscard]] inline PerGroup per_group(const Spec& array) { return {array}; }

/// An integer or a float, as it was written: with i8 operands, 2 keeps the product exact and 2.0 makes it
/// f32.
class Number {
 public:
  Number() = default;
  // NOLINTBEGIN(*-explicit-*): it stands in for a built-in number
  template <std::integral Integer>
  constexpr Number(Integer value)
      : real_(static_cast<double>(value)), whole_(static_cast<std::int64_t>(value)), is_integer_(true) {}
  template <std::floating_point Float>
  constexpr Number(Float value) : real_(static_cast<double>(value)), whole_(0), is_integer_(false) {}
  constexpr operator double() const { return real_; }
  // NOLINTEND(*-explicit-*)

  [[nodiscard]] constexpr std::optional<std::int64_t> integer() const {
    return is_integer_ ? std::optional{whole_} : std::nullopt;
  }

 private:
  double real_;
  std::int64_t whole_;
  bool is_integer_;
};

/// A number or an array that the epilogue reads. Planning also takes a Spec.
using Value = std::variant<std::int64_t, double, TensorView, Spec, PerGroup>;

/// Gives scratch memory on the call's device, which must last until the call's work on its stream is done.
using Allocator = std::function<void*(std::size_t bytes)>;

struct Argument {
  std::string name;
  Value value;
};

struct TuneProgress {
  int done;
  int total;
};

/// `acc = alpha * scale_a * scale_b * (a @ b) + beta * c`, and the outputs are `epilogue` of that.
struct GemmOptions {
  std::optional<Value> c{};
  Number alpha = 1;
  /// 1 when `c` is given. With 0, `c` is not read.
  std::optional<Number> beta{};
  std::string epilogue{};
  std::vector<Argument> args{};
  /// A number, or an array shaped (M, 1).
  std::optional<Value> scale_a{};
  /// A number, or an array shaped (1, N); one for all weights, or one for each.
  std::vector<Value> scale_b{};
  /// One for each output. Where outputs are given, they must agree.
  std::vector<DType> out_dtype{};
  /// The default is where the arrays live.
  std::optional<Device> device{};
  Stream stream{};
  /// Scratch memory on the device. If it is empty, or if a CUDA kernel other than the plan's needs more,
  /// scratch comes from `allocator`.
  std::span<std::byte> workspace{};
  /// Lets f32 operands be rounded to tf32 on matrix units.
  bool tf32 = false;
  /// Times the best candidates on first use, and keeps the winner in the cache.
  bool tune = false;
  /// Override the planner. `config` may be partial.
  std::string family{};
  Config config{};
  std::optional<Language> language{};
  /// For `plan`: what to plan for, in place of a device.
  std::optional<Target> target{};
  std::function<void(TuneProgress)> on_tune_progress{};
  /// A row's bits do not depend on M or on the other rows. Such a product is not tuned.
  bool batch_invariant = false;
  /// Without one, scratch is allocated in stream order.
  Allocator allocator{};
};

/// Computes the product of `a` and `b`, and its epilogue, in one kernel. Shapes are as in NumPy's `matmul`.
/// On host arrays it returns with the result complete; on device arrays it is ordered on `options.stream`.
/// If it throws over its arguments, nothing has been written.
void gemm(const TensorView& a, const OneOrMore<TensorView>& b, const OneOrMore<TensorView>& out,
          const GemmOptions& options = {});

/// The contiguous arrays that `gemm` would fill, for a caller that allocates them.
[[nodiscard]] std::vector<Spec> output_specs(const Spec& a, const OneOrMore<Spec>& b,
                                             const GemmOptions& options = {});

}  // namespace tilewright
