// sycl-tla's main loop for Intel's matrix units: 2-D block loads straight to registers, and DPAS.
#pragma once

// One of these turns a warning into an error, for all that follows it.
#pragma GCC diagnostic push
#include <cute/tensor.hpp>
#include <cutlass/gemm/collective/collective_mma_decl.hpp>
#include <cutlass/gemm/collective/xe_mma.hpp>
#pragma GCC diagnostic pop

#include <tilewright/gemm/cutlass/finish.hpp>
#include <tilewright/sycl.hpp>

/// `TW_SYCL_KERNEL`, with the sub-group size that the loop is written for. `registers` is 128 or 256.
#define TW_XE_KERNEL(registers)                             \
  extern "C" [[__sycl_detail__::add_ir_attributes_function( \
      "sycl-nd-range-kernel", "sycl-sub-group-size", "sycl-grf-size", 3, 16, registers)]] SYCL_EXTERNAL

namespace tilewright::kernels::collective {

template <class Config>
struct Xe {
  using A = Operand<Config, true>;
  using B = Operand<Config, false>;
  using Across = cute::Int<Config::sub_groups_n>;
  using SubGroups = cute::Layout<cute::Shape<cute::Int<Config::sub_groups_m>, Across, cute::_1>,
                                 cute::Stride<Across, cute::_1, cute::_0>>;
  using Atom = cute::MMA_Atom<cute::XE_DPAS_TT<8, float, typename A::Element>>;
  using Mma = typename cute::TiledMMAHelper<Atom, cute::Layout<TileShape<Config>>, SubGroups>::TiledMMA;

  static constexpr int prefetched_tiles = 2;
  // `void` lets the library choose the loads.
  using Loop =
      cutlass::gemm::collective::CollectiveMma<cutlass::gemm::MainloopXeL1Staged<prefetched_tiles>,
                                               TileShape<Config>, typename A::Element, typename A::Stride,
                                               typename B::Element, typename B::Stride, Mma, void, void, void,
                                               cute::identity, void, void, void, cute::identity>;
  static_assert(Loop::SubgroupSize == 16 && Loop::MaxThreadsPerBlock == Config::threads);
};

/// The epilogue of the probe, which checks a card and its driver before a kernel's first use.
struct BareSums {
  using Real = f32;
  static constexpr int products = 1;
  using Inputs = List<>;
  using Outputs = List<Access<f32, Varies::by_element, true, 16>>;

  template <class V>
  static TW_INLINE void apply(const V* product, const V* /*input*/, const Scalar* /*scalar*/, V* output) {
    output[0] = product[0];
  }
};

template <class Config, class Epilogue>
TW_INLINE void gemm(const ParamsOf<Epilogue>& params, const tiled::Launch& launch, LocalMemory memory) {
  using A = typename Xe<Config>::A;
  using B = typename Xe<Config>::B;
  using Mma = typename Xe<Config>::Mma;
  using Loop = typename Xe<Config>::Loop;
  using cute::_;
  static_assert(sizeof(Band<Config, Epilogue>) <= Config::local_bytes);

  const Sizes& sizes = params.sizes;
  const tiled::Tile<Config> tile{sizes, launch.first + group_id()};
  const int thread = static_cast<int>(local_id());
  const int m = static_cast<int>(sizes.m);
  const int n = static_cast<int>(sizes.n);
  const int k = static_cast<int>(sizes.k);
  const int down = static_cast<int>(tile.row / Config::tile_m);
  const int across = static_cast<int>(tile.column / Config::tile_n);

  // Block loads take coordinates, and give zeros beyond the matrix.
  const auto a_places =
      cute::local_tile(cute::make_identity_tensor(cute::make_shape(m, k, 1)),
                       cute::select<0, 2>(TileShape<Config>{}), cute::make_coord(down, _, 0));
  const auto b_places =
      cute::local_tile(cute::make_identity_tensor(cute::make_shape(n, k, 1)),
                       cute::select<1, 2>(TileShape<Config>{}), cute::make_coord(across, _, 0));
  const auto depth = cute::make_shape(k);

  Sums<Config, Mma> sums[Epilogue::products];
  TW_UNROLL
  for (int w = 0; w < Epilogue::products; ++w) {
    const Array& a = params.arrays[0];
    const Array& b = params.arrays[first_weight + w];
    const typename Loop::Arguments arguments{A::first(a, sizes, tile), A::stride(a), B::first(b, sizes, tile),
                                             B::stride(b)};
    cute::clear(sums[w]);
    Loop{}(sums[w], a_places, b_places, sums[w], cute::make_coord_iterator(cute::idx2crd(0, depth), depth),
           cute::ceil_div(k, Config::tile_k), cute::make_coord(down, across, _, 0), k, thread,
           Loop::to_underlying_arguments(cute::make_shape(m, n, k, 1), arguments, nullptr));
  }
  finish<Config, Epilogue, Mma>(params, tile, sums, thread, *memory.as<Band<Config, Epilogue>>(),
                                [] { group_barrier(); });
}

}  // namespace tilewright::kernels::collective
