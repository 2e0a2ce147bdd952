#pragma once

#include <cstddef>
#include <functional>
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

/// A class of calls, and where and in what language they are to run.
struct KernelRequest {
  KernelTraits traits;
  Target target;
  Language language;
  Extent extent;  ///< Of the call that is being planned. Families ignore it.
};

/// Estimates a launch, in microseconds. It refers to nothing else, and takes well under a microsecond itself.
using CostModel = std::function<double(Extent)>;

struct Candidate {
  Config config;
  CostModel microseconds;
};

struct KernelSource {
  std::string text;
  std::vector<std::string> options{};
};

/// The shapes of `a` and of a weight, and the rows of all the output's matrices together.
struct LargestCall {
  Dims a;
  Dims b;
  std::int64_t rows;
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

  /// If not, the call goes to the family's stand-in.
  [[nodiscard]] virtual bool takes(const CallParams& /*params*/) const { return true; }

  /// The device memory that this launch needs, uninitialised.
  [[nodiscard]] virtual std::size_t workspace_bytes(const CallParams& /*params*/) const { return 0; }

  virtual void launch(const CallParams& params, std::byte* workspace, Stream stream) const = 0;
};

/// How a family is treated when the caller names none.
enum class Standing : std::uint8_t {
  competes,   ///< On cost.
  preferred,  ///< Over those after it in the list, whatever the costs: its own cannot be compared with
              ///< theirs.
  if_asked,
};

/// One way of computing products. It decides from the target's aspects and limits, never from its name.
class Family {
 public:
  virtual ~Family() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  /// Why the family cannot take the request, as a clause such as "the target has no wgmma".
  [[nodiscard]] virtual std::optional<std::string> refusal(const KernelRequest& request) const = 0;

  [[nodiscard]] virtual Standing standing(const Target& /*target*/) const { return Standing::competes; }

  /// What this machine lacks to compile its kernels, as a clause. Unlike the rest, this may read the disk.
  [[nodiscard]] virtual std::optional<std::string> missing_tools(const KernelRequest& /*request*/) const {
    return std::nullopt;
  }

  /// The name of the family that runs the calls which this one's launcher does not take.
  [[nodiscard]] virtual std::string_view stand_in(const Target& /*target*/) const { return {}; }

  /// Every legal configuration of a request that was not refused; at least one.
  [[nodiscard]] virtual std::vector<Candidate> candidates(const KernelRequest& request) const = 0;

  [[nodiscard]] virtual KernelSource source(const KernelRequest& request, const Config& config) const = 0;

  /// Enough device memory for that call, and for any with fewer rows.
  [[nodiscard]] virtual std::size_t workspace_bytes(const KernelRequest& /*request*/,
                                                    const Config& /*config*/,
                                                    const LargestCall& /*call*/) const {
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

/// A batch-invariant product goes to the first that takes it.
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
