#pragma once

#include "gemm/families/sm90/shapes.hpp"

namespace tilewright::detail::sm90 {

/// How one launch covers its product. A unit is the tiles of one cluster.
struct Coverage {
  int tile_m;  ///< An elastic kernel's may be less than its shape's.
  int stages;
  int stage_bytes;
  std::int64_t units_m;
  std::int64_t units_n;
  std::int64_t units;
  kernels::schedule::Tolls tolls;
  kernels::schedule::Split split;
};

/// Estimates a shape's launches from the product's sizes and the target's limits alone.
class Model {
 public:
  Model(const KernelRequest& request, const Shape& shape);

  /// The width of tile with which an elastic kernel is fastest.
  [[nodiscard]] int best_tile_m(Extent extent) const { return best(extent).tile_m; }
  /// `workers` is the number of clusters that run at once.
  [[nodiscard]] Coverage cover(Extent extent, int tile_m, int workers) const;

  /// As a CostModel.
  double operator()(Extent extent) const;

 private:
  class Launch;
  struct Estimate {
    int tile_m;
    double cycles;
  };

  [[nodiscard]] Estimate best(Extent extent) const;

  Shape shape_;
  ProductSize size_;
  int multiprocessors_;
  int resident_;
  int workers_;
  std::int64_t k_blocks_;
  int epilogue_cost_;
  int large_inputs_;
};

}  // namespace tilewright::detail::sm90
