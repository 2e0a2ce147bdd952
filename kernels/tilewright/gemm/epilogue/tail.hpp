// The rows past the last group of a ragged product, which no tile covers.
#pragma once

#include <tilewright/gemm/epilogue/access.hpp>
#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels {

/// If the call asks for it, writes zeros to the outputs' rows from `end` on. Each of `blocks` takes whole
/// rows, and its `threads` share their columns. The fold kernel does the same for reductions.
template <class Epilogue, int I = 0>
TW_INLINE void zero_tail(const ParamsOf<Epilogue>& params, i64 end, i64 block, i64 blocks, int thread,
                         int threads) {
  if constexpr (I < Epilogue::Outputs::size) {
    if (!params.groups.zeroes_tail) return;
    using Output = Item<I, typename Epilogue::Outputs>;
    if constexpr (Output::fold == Fold::none) {
      // Only arrays that the library allocates are zeroed, so their columns are neighbours.
      const Array& output = params.arrays[first_output<Epilogue> + I];
      for (i64 row = end + block; row < params.sizes.m; row += blocks) {
        auto* const line = static_cast<typename Output::Type*>(output.data) + (row * output.row_stride);
        for (i64 column = thread; column < params.sizes.n; column += threads) line[column] = {};
      }
    }
    zero_tail<Epilogue, I + 1>(params, end, block, blocks, thread, threads);
  }
}

}  // namespace tilewright::kernels
