#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/rows.hpp"

namespace tilewright::detail {

void check_groups(const BoundCall& call) {
  const Dims& a = *call.a().shape;
  const Dims& weights = *call.b().shape;
  const Dims& offsets = *call.index_array(Slot::offsets)->shape;
  if (a.size() != 2) throw ShapeError(fmt::format("a has shape {}; expected (rows, K)", to_string(a)));
  if (weights.size() != 3 || weights[1] != a[1]) {
    throw ShapeError(fmt::format("{} has shape {}; expected (groups, {}, N), as a has shape {}",
                                 call.b().name, to_string(weights), a[1], to_string(a)));
  }
  if (offsets.size() != 1 || offsets[0] != weights[0]) {
    throw ShapeError(fmt::format("offsets has shape {}; expected ({},), the end of each group's rows",
                                 to_string(offsets), weights[0]));
  }
}

void cut_into_groups(const BoundCall& call, CallParams& params) {
  kernels::Sizes& sizes = params.sizes;
  sizes.batch_rank = 1;
  sizes.batches = sizes.batch_shape[0] = (*call.b().shape)[0];
  for (const BoundArray& weight : call.weights()) {
    params.arrays[kernels::first_weight + weight.index].batch_strides[0] =
        stride_from_end(weight, weight_rank(call));
  }
}

void check_offsets_rise(const BoundArray& offsets) {
  if (offsets.device->backend() != Backend::cpu) return;
  const auto* const ends = static_cast<const std::int32_t*>(offsets.data);
  std::int32_t begin = 0;
  for (std::int64_t group = 0; group < (*offsets.shape)[0]; ++group) {
    const std::int32_t end = ends[group * (*offsets.strides)[0]];
    if (end < begin) {
      throw ShapeError(
          fmt::format("offsets[{}] is {}; expected at least {}: each offset is where its group's rows end, "
                      "not their count",
                      group, end, begin));
    }
    begin = end;
  }
}

}  // namespace tilewright::detail
