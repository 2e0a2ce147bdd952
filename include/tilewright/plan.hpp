#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tilewright/gemm.hpp>
#include <tilewright/program.hpp>

namespace tilewright {

namespace detail {
struct PlanState;
}

/// What may change between the calls of one plan. Numbers that are left out keep their planned values.
struct CallOptions {
  std::optional<Value> c{};
  std::vector<Argument> args{};
  std::optional<Value> scale_a{};
  std::vector<Value> scale_b{};
  Stream stream{};
  std::span<std::byte> workspace{};
  Allocator allocator{};
};

/// The kernel chosen for a product. Needs no device until it is called.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const detail::PlanState> state) : state_(std::move(state)) {}

  [[nodiscard]] const Target& target() const;
  [[nodiscard]] std::string family() const;
  [[nodiscard]] const Config& config() const;
  /// Every legal configuration of the family, the most promising first.
  [[nodiscard]] std::vector<Config> configs() const;
  [[nodiscard]] const std::string& source() const;
  /// Why this family and configuration, for people to read.
  [[nodiscard]] std::string explain() const;
  [[nodiscard]] Program compile() const;

  /// For a call with `m` rows, or in a convolution `m` images.
  [[nodiscard]] std::vector<Spec> output_specs(std::int64_t m) const;
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t m) const;
  /// For a call on `a`.
  [[nodiscard]] std::vector<Spec> output_specs(const Spec& a) const;

  /// Runs the planned kernel with any number of rows. Anything else that differs from the plan is an error.
  void operator()(const TensorView& a, const OneOrMore<TensorView>& b, const OneOrMore<TensorView>& out,
                  const CallOptions& options = {}) const;

  [[nodiscard]] const detail::PlanState& state() const { return *state_; }

 private:
  std::shared_ptr<const detail::PlanState> state_;
};

/// Plans for `options.target`, else for `options.device`, else for the CPU. Outputs are taken to be
/// contiguous.
[[nodiscard]] Plan plan(const Spec& a, const OneOrMore<Spec>& b, const GemmOptions& options = {});

/// The same, for outputs with strides of their own.
[[nodiscard]] Plan plan(const Spec& a, const OneOrMore<Spec>& b, std::span<const Spec> out,
                        const GemmOptions& options);

}  // namespace tilewright
