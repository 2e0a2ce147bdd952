// The sm90 family. One producer thread fills a ring of stages through TMA, and one to three consumer
// warpgroups multiply them with wgmma. Blocks are persistent: each walks its share of the tiles.
#pragma once

#include <tilewright/gemm/epilogue/tail.hpp>
#include <tilewright/gemm/operand/tma_loader.hpp>
#include <tilewright/gemm/sm90/finisher.hpp>
#include <tilewright/gemm/sm90/scheduler.hpp>

namespace tilewright::kernels::sm90 {

template <class Epilogue>
struct Maps {
  operand::Maps operands[first_weight + Epilogue::products];
  operand::Maps outputs[Epilogue::Outputs::size];
};

template <class Config>
TW_INLINE Ring<Config> ring_at(u32 shared, const Schedule& launch) {
  constexpr Shape shape = Config::shape;
  return {shared, shared + shape.barriers_offset, shape.elastic ? launch.stages : shape.stages,
          shape.elastic ? launch.stage_bytes : shape.stage.bytes};
}

template <class Config, class Epilogue>
TW_INLINE void produce(const Scheduler<Config>& scheduler, const Schedule& launch, const operand::Maps* maps,
                       const ParamsOf<Epilogue>& params, Ring<Config> ring) {
  static constexpr Shape shape = Config::shape;
  const operand::TmaLoader<Config> loader{maps,
                                          params.arrays,
                                          params.sizes,
                                          params.convolution,
                                          static_cast<i32>(scheduler.row_rank()),
                                          static_cast<i32>(scheduler.column_rank()),
                                          static_cast<i32>(scheduler.tile_columns())};
  u32 job = scheduler.first();
  Corner tile = scheduler.corner(job);
  if constexpr ((!shape.transposed || shape.elastic) && !shape.grouped && !shape.convolves) {
    // L2 is coherent, so it can be asked for the first lap while the kernel before is still writing.
    const Piece piece = scheduler.piece(job);
    const u32 lap_end = piece.k_begin + ring.stages();
    if (job < scheduler.end())
      loader.prefetch(tile, piece.k_begin, lap_end < piece.k_end ? lap_end : piece.k_end);
  }
  ptx::griddepcontrol_wait();
  ptx::griddepcontrol_launch_dependents();

  // With few tokens the weights are read once, and would only push the tokens out of L2.
  const u64 weight_policy =
      launch.streams_weights != 0 ? ptx::createpolicy_evict_first() : ptx::default_policy;
  while (job < scheduler.end()) {
    const Piece piece = scheduler.piece(job);
    job = scheduler.after(job);
    loader.load(ring, tile, piece.k_begin, piece.k_end, weight_policy);
    tile = scheduler.corner(job);
  }
  ring.await_sharers();
}

template <class Config, class Epilogue>
TW_INLINE void consume(const Scheduler<Config>& scheduler, const Schedule& launch,
                       const operand::Maps* output_maps, const ParamsOf<Epilogue>& params, u32 shared,
                       u32 warp) {
  static constexpr Shape shape = Config::shape;
  using Finish = Finisher<Config, Epilogue>;
  const u32 warpgroup = warp / warpgroup_warps;
  const u32 turn = shape.pingpong ? warpgroup : 0;
  const u32 share = shape.pingpong ? 0 : warpgroup;
  const u32 first_row = share * shape.repeats * mma_rows;
  // A deferred tile leaves during the first stages of the next. Inputs arrive during the last, a slab with
  // each, and the final two cover the latency of memory. Promotion has no registers for them until it ends.
  constexpr u32 opening = shape.deferred ? shape.slabs : 0;
  constexpr u32 closing = Finish::lookahead + 2;

  Finish finisher{params, launch, output_maps,
                  shared, warp,   first_row + (warp % warpgroup_warps * warp_rows)};
  Ring<Config> ring = ring_at<Config>(shared, launch);
  u32 job = scheduler.first();
  if (turn != 0) {
    ring.skip(scheduler.stages(job));
    job = scheduler.after(job);
  }
  Corner next = scheduler.corner(job);
  ptx::griddepcontrol_wait();

  while (job < scheduler.end()) {
    Corner tile = next;
    if (shape.elastic && tile.m_end > params.sizes.m) tile.m_end = static_cast<i32>(params.sizes.m);
    const u32 present = job;
    const u32 stages = scheduler.stages(present);
    const u32 closing_start = stages <= opening + closing ? opening : stages - closing;
    // Taking turns keeps one warpgroup's epilogue behind the other's multiplies, and each within a lap of the
    // ring.
    if (shape.pingpong && job != scheduler.first()) ptx::bar_sync(turn_barrier + turn, 2 * warpgroup_threads);

    const u32 successor = scheduler.after(job);
    job = shape.pingpong ? scheduler.after(successor) : successor;

    if (shape.rests_consumers && ptx::shfl_idx(tile.m_end - tile.row <= static_cast<i32>(first_row), 0)) {
      next = scheduler.corner(job);
      ring.release_unread(stages);
      continue;
    }

    Mainloop<Config> mainloop{shape.elastic ? tile.m_end - tile.column : shape.mma_columns};
    // In a loop of their own, the first stages need no registers for inputs. An elastic kernel has only one
    // loop, as each takes long to compile.
    constexpr u32 apart = shape.elastic ? 0 : opening;
    if constexpr (apart > 0)
      mainloop.add_stages(ring, first_row, 0, apart, [&](u32 stage) { finisher.store_held(stage); });
    typename Finish::Fetched fetched{};
    mainloop.add_stages(ring, first_row, apart, stages, [&](u32 stage) {
      if (apart < opening && stage < opening) finisher.store_held(stage);
      if (shape.split_k == 1 && stage == opening) next = scheduler.corner(job);
      if (!shape.promotes && stage >= closing_start) {
        const auto slab = static_cast<i32>(stage - closing_start);
        finisher.fetch_early(tile, slab, stage + 1 == stages ? shape.slabs : slab + 1, fetched);
      }
    });
    if (shape.pingpong && successor < scheduler.end())
      ptx::bar_arrive(turn_barrier + 1 - turn, 2 * warpgroup_threads);
    if constexpr (shape.promotes) finisher.fetch_early(tile, 0, shape.slabs, fetched);
    mainloop.complete(ring);

    if constexpr (shape.split_k > 1) {
      if (mainloop.add_across_cluster(shared, ptx::thread_x(), scheduler.rank()))
        finisher.finish(tile, mainloop, fetched);
      ptx::cluster_wait();
      break;  // Such a launch has a cluster for each unit.
    }
    const schedule::Team team{(scheduler.rank() * shape.warpgroups_per_tile) + share,
                              shape.cluster_size * shape.warpgroups_per_tile,
                              ptx::thread_x() % warpgroup_threads, warpgroup_barrier + warpgroup};
    if (!scheduler.is_cut(present) ||
        mainloop.add_slices(scheduler.split(), scheduler.piece(present), team, launch.scratch)) {
      finisher.finish(tile, mainloop, fetched);
    } else {
      finisher.hold_nothing();
    }
    if constexpr (shape.pingpong) ring.skip(scheduler.stages(successor));
  }
  finisher.drain();
}

template <class Config, class Epilogue>
TW_INLINE void gemm(const Maps<Epilogue>& maps, const Schedule& launch, const ParamsOf<Epilogue>& params) {
  static constexpr Shape shape = Config::shape;
  constexpr u32 producer_warp = shape.consumers * warpgroup_warps;
  const u32 shared = ptx::dynamic_shared_address();
  // The shuffle tells the compiler that the value is uniform, so that descriptors stay in uniform registers.
  const u32 warp = ptx::shfl_idx(ptx::thread_x() / warp_threads, 0);
  const typename Scheduler<Config>::Groups groups{shared + shape.groups_offset};
  Scheduler<Config> scheduler{launch, groups};

  if (warp == producer_warp && ptx::elect_sync()) {
    TW_UNROLL
    for (const operand::Maps& each : maps.operands) {
      ptx::prefetch_tensormap(each.whole);
      ptx::prefetch_tensormap(each.edge);
    }
    ring_at<Config>(shared, launch).initialise(shape.warpgroups_per_tile * warpgroup_warps);
  }
  if (warp == 0 && (launch.tma_outputs & 1) != 0 && ptx::elect_sync()) {
    ptx::prefetch_tensormap(maps.outputs[0].whole);
    if constexpr (shape.elastic) ptx::prefetch_tensormap(maps.outputs[0].edge);
  }
  if constexpr (shape.grouped) {
    if (warp == 0) {
      ptx::griddepcontrol_wait();  // The kernel before may be what writes the offsets.
      groups.fill(params.groups, params.sizes);
    }
  }
  ptx::sync_block();
  if constexpr (shape.grouped) scheduler.count_units_of_groups();
  if constexpr (shape.multicast > 1) {
    ptx::cluster_arrive_relaxed();
    ptx::cluster_wait();
  }

  if (warp >= producer_warp) {
    if constexpr (shape.consumers > 1) ptx::setmaxnreg_dec<shape.producer_registers>();
    if (warp == producer_warp && ptx::elect_sync())
      produce<Config, Epilogue>(scheduler, launch, maps.operands, params, ring_at<Config>(shared, launch));
  } else {
    if constexpr (shape.consumers > 1) ptx::setmaxnreg_inc<shape.consumer_registers>();
    consume<Config, Epilogue>(scheduler, launch, maps.outputs, params, shared, warp);
    if constexpr (shape.grouped) {
      zero_tail<Epilogue>(params, groups.first_row(shape.group_slots), ptx::block_x(), ptx::grid_x(),
                          static_cast<int>(ptx::thread_x()), shape.consumers * warpgroup_threads);
    }
  }
}

}  // namespace tilewright::kernels::sm90
