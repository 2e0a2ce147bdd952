#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/gemm.hpp>
#include <tilewright/program.hpp>

#include "gemm/families/traits.hpp"

namespace tilewright::detail {

/// A problem, and where and in what language it is to run.
struct KernelRequest {
  KernelTraits traits;
  Target target;
  Language language;
};

struct Candidate {
  Config config;
  double microseconds;  ///< An estimate; only the order matters.
};

struct KernelSource {
  std::string text;
  std::vector<std::string> options{};
};

/// How many rows a kernel reduces to one partial result, and how many columns.
struct PartialSpan {
  static constexpr int least = 16;

  int rows = least;
  int columns = least;
};

/// A loaded kernel. Used from many threads at once, on the warm path: no formatting, no locks.
class Launcher {
 public:
  virtual ~Launcher() = default;

  virtual void launch(const CallParams& params, std::byte* workspace, Stream stream) const = 0;
};

/// One way of computing products. It decides from the target's aspects and limits, never from its name.
class Family {
 public:
  virtual ~Family() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  /// Why the family cannot take the request, as a clause such as "the target has no wgmma".
  [[nodiscard]] virtual std::optional<std::string> refusal(const KernelRequest& request) const = 0;

  /// Every legal configuration of a request that was not refused; at least one.
  [[nodiscard]] virtual std::vector<Candidate> candidates(const KernelRequest& request) const = 0;

  [[nodiscard]] virtual KernelSource source(const KernelRequest& request, const Config& config) const = 0;

  /// Device memory that a launch with `m` rows needs, uninitialised.
  [[nodiscard]] virtual std::size_t workspace_bytes(const KernelRequest& /*request*/,
                                                    const Config& /*config*/, std::int64_t /*m*/) const {
    return 0;
  }

  /// For a request that reduces.
  [[nodiscard]] virtual PartialSpan partial_span(const KernelRequest& /*request*/,
                                                 const Config& /*config*/) const {
    return {};
  }

  [[nodiscard]] virtual std::unique_ptr<Launcher> launcher(const KernelRequest& request, const Config& config,
                                                           const Program& program, Device device) const = 0;
};

/// In order of preference: the first that does not refuse a request takes it.
[[nodiscard]] std::span<const Family* const> families();

[[nodiscard]] const Family& cpu_family();
[[nodiscard]] const Family& cutlass_family();
[[nodiscard]] const Family& simt_family();
[[nodiscard]] const Family& sm80_family();
[[nodiscard]] const Family& sm90_family();

/// For a kernel whose sums come from matrix units. Which of an epilogue's multiplications a compiler fuses
/// with additions can differ between rows, so a batch-invariant kernel has none fused.
[[nodiscard]] std::vector<std::string> rounding_options(const KernelRequest& request);

/// The text that every family's source starts with: the include of `header`, `struct Config` with the
/// operands' traits and one constant for each entry of `config`, and `struct Epilogue`.
[[nodiscard]] std::string source_preamble(std::string_view header, const KernelTraits& traits,
                                          const Config& config);

}  // namespace tilewright::detail
