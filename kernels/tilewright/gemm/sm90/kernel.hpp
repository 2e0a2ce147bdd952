// The sm90 family. One producer thread feeds a ring of stages through TMA, and one or two consumer warpgroups
// multiply them with wgmma. Blocks are persistent: each walks its share of the tiles.
#pragma once

#include <tilewright/gemm/sm90/finisher.hpp>
#include <tilewright/gemm/sm90/producer.hpp>

namespace tilewright::kernels::sm90 {

template <class Epilogue>
struct Maps {
  OperandMaps operands[first_weight + Epilogue::products];
  ptx::TensorMap outputs[Epilogue::Outputs::size];
};

template <class Config, class Epilogue>
TW_INLINE void consume(const Work<Config>& work, const ptx::TensorMap* output_maps,
                       const ParamsOf<Epilogue>& params, u32 shared, u32 warp) {
  static constexpr Shape shape = Config::shape;
  constexpr u32 turns = shape.pingpong ? shape.consumers : 1;
  using Finish = Finisher<Config, Epilogue>;
  const u32 group = warp / group_warps;
  const u32 turn = group % turns;
  const u32 first_row = shape.pingpong ? 0 : group * shape.repeats * mma_rows;
  // A deferred tile leaves during the first stages of the next. Inputs arrive during the last, a slab with
  // each, and the final two cover the latency of memory. Promotion has no registers for them until it ends.
  constexpr u32 opening = shape.deferred ? shape.slabs : 0;
  constexpr u32 closing = Finish::lookahead + 2;
  const u32 closing_start = work.blocks <= opening + closing ? opening : work.blocks - closing;

  Finish finisher{params, work.schedule, output_maps,
                  shared, warp,          first_row + (warp % group_warps * warp_rows)};
  Ring<Config> ring{shared};
  ring.skip(turn * work.blocks);
  u32 unit = work.first_unit + (turn * work.unit_step);
  Tile next = work.tile(unit);
  ptx::griddepcontrol_wait();

  while (unit < work.units()) {
    const Tile tile = next;
    // Taking turns keeps one group's epilogue behind the other's multiplies, and each within a lap of the
    // ring.
    if (shape.pingpong && unit != work.first_unit) ptx::bar_sync(1 + turn, 2 * group_threads);

    const bool has_successor = unit + work.unit_step < work.units();
    unit += turns * work.unit_step;

    if (shape.rests_consumers && ptx::shfl_idx(tile.group_end - tile.row <= static_cast<i32>(first_row), 0)) {
      next = work.tile(unit);
      ring.release_unread(work.blocks);
      continue;
    }

    Mainloop<Config> product;
    if constexpr (shape.deferred) {
      product.add_stages(ring, first_row, 0, opening, [&](u32 block) { finisher.store_held(block); });
    }
    typename Finish::Fetched fetched{};
    product.add_stages(ring, first_row, opening, work.blocks, [&](u32 block) {
      if (shape.split_k == 1 && block == opening) next = work.tile(unit);
      if (!shape.promotes && block >= closing_start) {
        const auto slab = static_cast<i32>(block - closing_start);
        finisher.fetch_early(tile, slab, block + 1 == work.blocks ? shape.slabs : slab + 1, fetched);
      }
    });
    if (shape.pingpong && has_successor) ptx::bar_arrive(2 - turn, 2 * group_threads);
    if constexpr (shape.promotes) finisher.fetch_early(tile, 0, shape.slabs, fetched);
    product.complete(ring);

    if constexpr (shape.split_k > 1) {
      if (product.sum_across_cluster(shared, ptx::thread_x(), work.rank))
        finisher.finish(tile, product, fetched);
      ptx::cluster_wait();
      break;  // Such a launch has a cluster for each unit.
    }
    finisher.finish(tile, product, fetched);
    if constexpr (shape.pingpong) ring.skip(work.blocks);
  }
  finisher.drain();
}

template <class Config, class Epilogue>
TW_INLINE void gemm(const Maps<Epilogue>& maps, const Schedule& schedule, const ParamsOf<Epilogue>& params) {
  static constexpr Shape shape = Config::shape;
  constexpr u32 producer_warp = shape.consumers * group_warps;
  const u32 shared = ptx::dynamic_shared_address();
  // The shuffle tells the compiler that the value is uniform, so that descriptors stay in uniform registers.
  const u32 warp = ptx::shfl_idx(ptx::thread_x() / warp_threads, 0);
  Work<Config> work{schedule, ptx::block_x() % shape.cluster_size, ptx::block_x() / shape.cluster_size,
                    ptx::grid_x() / shape.cluster_size, GroupTable<Config>{shared}};

  if (warp == producer_warp && ptx::elect_sync()) {
    TW_UNROLL
    for (const OperandMaps& operand : maps.operands) {
      ptx::prefetch_tensormap(operand.whole);
      ptx::prefetch_tensormap(operand.edge);
    }
    Ring<Config>{shared}.initialise();
  }
  if (warp == 0 && (schedule.tma_outputs & 1) != 0 && ptx::elect_sync())
    ptx::prefetch_tensormap(maps.outputs[0]);
  if constexpr (shape.ragged == Ragged::m) {
    if (warp == 0) {
      ptx::griddepcontrol_wait();  // The kernel before may be what writes the offsets.
      work.groups.fill(params.groups, params.sizes);
    }
  }
  ptx::sync_block();
  if constexpr (shape.ragged == Ragged::m) work.count_group_units();
  if constexpr (shape.multicast > 1) {
    ptx::cluster_arrive_relaxed();
    ptx::cluster_wait();
  }

  if (warp >= producer_warp) {
    if constexpr (shape.consumers > 1) ptx::setmaxnreg_dec<shape.producer_registers>();
    if (warp == producer_warp && ptx::elect_sync())
      Producer<Config>{work, maps.operands, params.arrays, params.sizes, params.convolution}.run(
          Ring<Config>{shared});
  } else {
    if constexpr (shape.consumers > 1) ptx::setmaxnreg_inc<shape.consumer_registers>();
    consume<Config, Epilogue>(work, maps.outputs, params, shared, warp);
  }
}

}  // namespace tilewright::kernels::sm90
