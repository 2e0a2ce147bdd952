// CUTLASS's warp-specialised main loop for Hopper: one warpgroup copies with `cp.async`, and the others issue
// `wgmma`. Unlike the loop with TMA, it needs no arguments that CUTLASS's own host code must prepare.
#pragma once

#include <cutlass/gemm/collective/collective_builder.hpp>

#include <tilewright/gemm/cutlass/finish.hpp>

namespace tilewright::kernels::collective {

template <class Config, class Epilogue>
class Sm90 {
  using A = Operand<Config, true>;
  using B = Operand<Config, false>;
  static constexpr int per_copy = 8;  // Elements in 16 bytes.
  using Loop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, typename A::Element, typename A::Layout, per_copy,
      typename B::Element, typename B::Layout, per_copy, float, TileShape<Config>,
      cute::Shape<cute::_1, cute::_1, cute::_1>, cutlass::gemm::collective::StageCount<Config::stages>,
      cutlass::gemm::KernelCpAsyncWarpSpecializedCooperative>::CollectiveOp;
  using Mma = typename Loop::TiledMma;
  using Pipeline = typename Loop::MainloopPipeline;

  static constexpr int producers = decltype(cute::size(typename Loop::GmemTiledCopyA{}))::value;
  static constexpr int consumers = decltype(cute::size(Mma{}))::value;
  static_assert(producers + consumers == Config::threads);

 public:
  struct Shared {
    union {
      typename Loop::TensorStorage stages;
      Band<Config, Epilogue> band;
    };
    alignas(16) typename Loop::PipelineStorage barriers;
  };
  static_assert(sizeof(Shared) <= Config::local_bytes);

  TW_INLINE static void run(const ParamsOf<Epilogue>& params, const tiled::Tile<Config>& tile,
                            Shared& shared) {
    const bool produces = cutlass::canonical_warp_group_idx() * cutlass::NumThreadsPerWarpGroup < producers;
    typename Pipeline::Params roles;
    roles.role = produces ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
    roles.producer_arv_count = producers;
    roles.consumer_arv_count = consumers;
    const Pipeline pipeline(shared.barriers, roles);
    __syncthreads();

    const int laps = cute::ceil_div(static_cast<int>(params.sizes.k), Config::tile_k);
    if (produces) {
      produce(params, tile, laps, pipeline, shared);
    } else {
      consume(params, tile, laps, pipeline, shared);
    }
  }

 private:
  /// The operand's tiles along K, from its row or column `origin` on.
  template <class Side>
  TW_INLINE static auto tiles_of(const Array& array, const Sizes& sizes, const tiled::Tile<Config>& tile,
                                 i64 extent, i64 origin) {
    using cute::_;
    const auto shape = cute::make_shape(static_cast<int>(extent), static_cast<int>(sizes.k), 1);
    const auto matrix =
        cute::make_tensor(cute::make_gmem_ptr(Side::first(array, sizes, tile)), shape, Side::stride(array));
    return cute::local_tile(matrix(_, _, 0),
                            cute::Shape<cute::Int<Side::Ours::extent>, cute::Int<Config::tile_k>>{},
                            cute::make_coord(static_cast<int>(origin / Side::Ours::extent), _));
  }

  TW_INLINE static void produce(const ParamsOf<Epilogue>& params, const tiled::Tile<Config>& tile, int laps,
                                const Pipeline& pipeline, Shared& shared) {
    const Sizes& sizes = params.sizes;
    // The rows and columns that exist, and what K falls short of whole tiles, negated.
    const auto residue =
        cute::make_tuple(tile.rows, tile.columns, static_cast<int>(sizes.k) - (laps * Config::tile_k));
    const auto a = tiles_of<A>(params.arrays[0], sizes, tile, sizes.m, tile.row);
    const auto depth = cute::shape<2>(a);
    auto state = cutlass::make_producer_start_state<Pipeline>();
#pragma unroll 1
    for (int w = 0; w < Epilogue::products; ++w) {
      const auto b = tiles_of<B>(params.arrays[first_weight + w], sizes, tile, sizes.n, tile.column);
      Loop{}.load(pipeline, state, a, b, cute::make_coord_iterator(depth), laps, residue,
                  static_cast<int>(threadIdx.x), shared.stages);
      state.advance(laps);
    }
    Loop{}.load_tail(pipeline, state);
  }

  TW_INLINE static void consume(const ParamsOf<Epilogue>& params, const tiled::Tile<Config>& tile, int laps,
                                const Pipeline& pipeline, Shared& shared) {
    const int thread = static_cast<int>(threadIdx.x) - producers;
    Sums<Config, Mma> sums[Epilogue::products];
    typename Loop::PipelineState state;
    TW_UNROLL
    for (int w = 0; w < Epilogue::products; ++w) {
      Loop{}.mma(pipeline, state, sums[w], laps, thread, shared.stages, {});
      Loop{}.mma_tail(pipeline, state, laps);
      // Nothing else keeps the compiler from reading the sums before the wait in `mma_tail`.
      cute::warpgroup_fence_operand(sums[w]);
      state.advance(laps);
    }
    finish<Config, Epilogue, Mma>(params, tile, sums, thread, shared.band,
                                  [] { cutlass::arch::NamedBarrier::sync(consumers, 0); });
  }
};

template <class Config, class Epilogue>
TW_INLINE void gemm(const ParamsOf<Epilogue>& params, const tiled::Launch& launch) {
  using Kernel = Sm90<Config, Epilogue>;
  extern __shared__ __align__(1024) char memory[];
  Kernel::run(params, {params.sizes, launch.first + blockIdx.x},
              *reinterpret_cast<typename Kernel::Shared*>(memory));
}

}  // namespace tilewright::kernels::collective
