// How the `cpu` family adds a vector of `count` values to a reduction's partial results.
#pragma once

#include <tilewright/gemm/cpu/schedule.hpp>
#include <tilewright/gemm/cpu/vector.hpp>
#include <tilewright/gemm/epilogue/fold.hpp>

namespace tilewright::kernels::cpu {

/// `running` holds the span's earlier vectors. `line` has the row's partial results, `stride` apart.
template <Fold How, class V>
TW_INLINE void fold_along_row(V values, i64 column, i64 count, V& running, Lane<V>* line, i64 stride) {
  constexpr int lanes = lane_count<V>;
  for (i64 lane = count; lane < lanes; ++lane) values[lane] = fold_identity<How, Lane<V>>();
  running = column % span_columns == 0 ? values : fold<How>(running, values);
  if (count > lanes && (column + lanes) % span_columns != 0) return;
  V all = running;
  TW_UNROLL
  for (int spread = lanes; spread > 1; spread /= 2)
    all = fold<How>(shuffle<EveryOther<0>>(all, all), shuffle<EveryOther<1>>(all, all));
  line[column / span_columns * stride] = all[0];
}

template <Fold How, class V>
TW_INLINE void fold_along_columns(V values, bool starts_span, i64 count, Lane<V>* partials) {
  if (!starts_span) values = fold<How>(load_lanes<lane_count<V>>(partials, 1, count), values);
  store_lanes(partials, 1, count, values);
}

}  // namespace tilewright::kernels::cpu
