#include "gemm/families/size_classes.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace tilewright::detail {
namespace {

using kernels::RowSource;

/// A convolution has so few columns that it takes many more rows to fill a device.
std::span<const std::int64_t> class_names(RowSource a_rows) {
  static constexpr std::array<std::int64_t, 16> names{16,   32,   64,   128,  256,   384,   512,   768,
                                                      1024, 2048, 4096, 8192, 16384, 32768, 65536, 131072};
  return std::span{names}.first(a_rows == RowSource::im2col ? names.size() : 12);
}

/// The last stands for all that is larger.
auto first_at_least(std::span<const std::int64_t> steps, std::int64_t value) {
  return std::lower_bound(steps.begin(), steps.end() - 1, value);
}

}  // namespace

std::int64_t canonical_rows(std::int64_t m, RowSource a_rows) {
  return *first_at_least(class_names(a_rows), m);
}

std::int64_t canonical_batches(std::int64_t batches) {
  static constexpr std::array<std::int64_t, 5> names{1, 4, 16, 64, 256};
  return *first_at_least(names, batches);
}

RowRange class_of_rows(std::int64_t m, RowSource a_rows) {
  const std::span names = class_names(a_rows);
  const auto name = first_at_least(names, m);
  return {name == names.begin() ? 1 : name[-1] + 1, name + 1 == names.end() ? 2 * *name : *name};
}

RowBand band_of_rows(std::int64_t m, RowSource a_rows) {
  // Up to 16,384 rows, 16 kernels in all.
  static constexpr std::array<RowBand, 7> bands{{{{1, 16}, 1},
                                                 {{17, 32}, 1},
                                                 {{33, 64}, 1},
                                                 {{65, 256}, 3},
                                                 {{257, 1024}, 5},
                                                 {{1025, 16384}, 5},
                                                 {{16385, 262144}, 3}}};
  return *std::ranges::lower_bound(bands, canonical_rows(m, a_rows), {}, &RowBand::most);
}

}  // namespace tilewright::detail
