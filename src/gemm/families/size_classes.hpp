// M and the number of batches are run-time arguments, but they guide the choice of a kernel. Calls are sorted
// into classes by them. A class is what is compiled together, recorded and tuned.
#pragma once

#include <cstdint>

#include <tilewright/gemm/params.hpp>

namespace tilewright::detail {

/// The sizes of a call that its class leaves open.
struct Extent {
  std::int64_t m;
  std::int64_t batches;  ///< 1 for groups, which share the M rows.

  friend bool operator==(const Extent&, const Extent&) = default;
};

/// Both ends are included. Where the range has no end, `most` stands for all that is larger.
struct RowRange {
  std::int64_t least;
  std::int64_t most;
};

/// Neighbouring classes that draw their kernels from one short list, which bounds the kernels of a weight.
struct RowBand : RowRange {
  int most_kernels;
};

/// The M that names `m`'s class.
[[nodiscard]] std::int64_t canonical_rows(std::int64_t m,
                                          kernels::RowSource a_rows = kernels::RowSource::dense);
[[nodiscard]] std::int64_t canonical_batches(std::int64_t batches);

[[nodiscard]] RowRange class_of_rows(std::int64_t m, kernels::RowSource a_rows);
[[nodiscard]] RowBand band_of_rows(std::int64_t m, kernels::RowSource a_rows);

}  // namespace tilewright::detail
