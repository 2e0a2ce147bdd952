// Takes a warp's accumulators through the epilogue to memory. Warps do so apart, with no barrier between
// them.
#pragma once

#include <tilewright/gemm/epilogue/values.hpp>
#include <tilewright/gemm/sm90/fragment.hpp>
#include <tilewright/gemm/sm90/mainloop.hpp>
#include <tilewright/ptx/tma.hpp>

namespace tilewright::kernels::sm90 {

template <class Config, class Epilogue>
class Finisher {
  static constexpr Shape shape = Config::shape;
  using Inputs = Fragments<Config, typename Epilogue::Inputs, false>;
  using Outputs = Fragments<Config, typename Epilogue::Outputs, true>;
  template <int I>
  using Input = Routed<Config, Item<I, typename Epilogue::Inputs>, false>;
  template <int I>
  using Output = Routed<Config, Item<I, typename Epilogue::Outputs>, true>;
  static constexpr int input_count = Epilogue::Inputs::size;
  static constexpr int output_count = Epilogue::Outputs::size;

  /// Inputs are fetched as many slabs ahead as the registers allow, after counters and addresses.
  static constexpr int spare_registers =
      shape.consumer_registers - shape.accumulators - 28 - (2 * shape.slabs);
  static constexpr int affordable = spare_registers / (Inputs::registers > 0 ? Inputs::registers : 1);

 public:
  static constexpr int lookahead =
      input_count == 0 || affordable < 0 ? 0 : (affordable < shape.slabs ? affordable : shape.slabs);

  /// The inputs of one tile.
  struct Fetched {
    Inputs slabs[shape.slabs];
  };

  /// `first_row` is the warp's within a tile, and `maps` are the outputs'.
  TW_INLINE Finisher(const ParamsOf<Epilogue>& params, const Schedule& schedule, const ptx::TensorMap* maps,
                     u32 shared, u32 warp, u32 first_row)
      : params_(params),
        schedule_(schedule),
        maps_(maps),
        buffers_(shared + shape.slabs_offset + (warp * shape.slab_buffers * shape.slab_bytes)),
        first_row_(static_cast<i32>(first_row)) {}

  /// Fetches those of the first `lookahead` slabs from `begin` to `end`. Registers cannot be indexed, so each
  /// has a branch.
  TW_INLINE void fetch_early(const Tile& tile, i32 begin, i32 end, Fetched& fetched) const {
    TW_UNROLL
    for (int slab = 0; slab < lookahead; ++slab) {
      if (slab >= begin && slab < end) fetch_slab(tile, slab, fetched);
    }
  }

  TW_INLINE void finish(const Tile& tile, const Mainloop<Config>& product, Fetched& fetched) {
    TW_UNROLL
    for (int slab = 0; slab < shape.slabs; ++slab) {
      if constexpr (lookahead == 0) fetch_slab(tile, slab, fetched);
      Outputs results = evaluate(tile, product, slab, fetched.slabs[slab]);
      if constexpr (shape.deferred) {
        held_[slab] = results;
      } else {
        store(results, corner(tile, slab));
      }
      // After the store, whose fence would wait for these loads.
      if (lookahead > 0 && slab + lookahead < shape.slabs) fetch_slab(tile, slab + lookahead, fetched);
    }
    held_tile_ = tile;
    holding_ = true;
  }

  /// Stores one slab of a deferred tile, if there is one.
  TW_INLINE void store_held(u32 wanted) {
    if constexpr (shape.deferred) {
      if (!holding_) return;
      const u32 buffer = free_buffer();
      TW_UNROLL
      for (int slab = 0; slab < shape.slabs; ++slab) {
        if (slab == wanted) stage(buffer, held_[slab][Index<0>{}].words);
      }
      send<0>(buffer, corner(held_tile_, wanted));
    }
  }

  /// Shared memory must last until the copy engine has read it.
  TW_INLINE void drain() {
    _Pragma("unroll 1") for (int slab = 0; slab < shape.deferred * shape.slabs; ++slab) store_held(slab);
    // In DPC++'s PTX, unless the consumers end with an election too, ptxas keeps the producer's values out of
    // uniform registers, and they spill.
    if ((shape.stages_output || ptx::from_sycl) && ptx::elect_sync()) ptx::bulk_wait_group_read<0>();
  }

 private:
  template <int I>
  TW_INLINE Matrix<Config, Input<I>> input() const {
    return {params_.arrays[first_input<Epilogue> + I], params_.sizes};
  }

  template <int I>
  TW_INLINE Matrix<Config, Output<I>> output() const {
    return {params_.arrays[first_output<Epilogue> + I], params_.sizes};
  }

  /// The warp's first element of a slab.
  TW_INLINE Tile corner(const Tile& tile, u32 slab) const {
    return {tile.row + first_row_ + static_cast<i32>(slab % shape.repeats * mma_rows),
            tile.column + static_cast<i32>(slab / shape.repeats * shape.slab_columns), tile.batch,
            tile.group_end};
  }

  TW_INLINE Tile of_thread(const Tile& corner) const {
    const i32 lane = ptx::laneid();
    return {corner.row + (lane >> 2), corner.column + (2 * (lane & 3)), corner.batch, corner.group_end};
  }

  TW_INLINE void fetch_slab(const Tile& tile, int slab, Fetched& fetched) const {
    for_each_index<input_count>([&](auto index) {
      fetched.slabs[slab][index].load(input<index.value>(), of_thread(corner(tile, slab)));
    });
  }

  TW_INLINE Outputs evaluate(const Tile& tile, const Mainloop<Config>& product, int slab,
                             Inputs& inputs) const {
    constexpr int groups = shape.slab_columns / 8;
    Outputs results;
    for_each_index<output_count>([&](auto index) {
      if constexpr (Output<index.value>::fold != Fold::none)
        results[index].start(output<index.value>(), of_thread(corner(tile, slab)));
    });
    TW_UNROLL
    for (int pair = 0; pair < 2 * groups; ++pair) {
      const int half = pair % 2;
      const int group = pair / 2;
      Evaluation<Epilogue> sides[2];
      TW_UNROLL
      for (int side = 0; side < 2; ++side) {
        TW_UNROLL
        for (int weight = 0; weight < shape.weights; ++weight) {
          sides[side].set_product(weight, product.at(weight, slab % shape.repeats, half,
                                                     (slab / shape.repeats * groups) + group, side));
        }
        for_each_index<input_count>([&](auto index) {
          sides[side].input(index) =
              inputs[index].template get<InputValue<Epilogue, index.value>>(half, group, side);
        });
        sides[side].apply(params_.scalars);
      }
      for_each_index<output_count>([&](auto index) {
        results[index].set(half, group, sides[0].output(index), sides[1].output(index));
      });
    }
    return results;
  }

  TW_INLINE void store(Outputs& results, const Tile& corner) {
    for_each_index<output_count>([&](auto index) {
      if constexpr (Output<index.value>::staged) {
        const u32 buffer = free_buffer();
        stage(buffer, results[index].words);
        send<index.value>(buffer, corner);
      } else {
        results[index].store(output<index.value>(), of_thread(corner));
      }
    });
  }

  /// Where the swizzle that spans one row of a slab puts an element.
  TW_INLINE static u32 swizzled(u32 row, u32 column) {
    const u32 offset = ((row * shape.slab_columns) + column) * 2;
    return offset ^ (((offset >> 7) % (shape.slab_columns / 8)) << 4);
  }

  TW_INLINE u32 free_buffer() {
    constexpr int buffers = shape.slab_buffers > 0 ? shape.slab_buffers : 1;
    if (ptx::elect_sync()) ptx::bulk_wait_group_read<buffers - 1>();
    ptx::bar_warp_sync();
    return buffers_ + (next_buffer_++ % buffers * shape.slab_bytes);
  }

  TW_INLINE static void stage(u32 buffer, const u32* words) {
    const i32 lane = ptx::laneid();
    TW_UNROLL
    for (int column = 0; column < shape.slab_columns; column += 16) {
      // The swizzle is an exclusive or, so one address serves every column.
      ptx::stmatrix_x4(buffer + (swizzled(lane & 15, (lane >> 4) * 8) ^ (column * 2)), words + (column / 4));
    }
  }

  template <int I>
  TW_INLINE void send(u32 buffer, const Tile& corner) const {
    ptx::fence_proxy_async();
    ptx::bar_warp_sync();

    // The engine knows where the array ends, but not where a group does.
    constexpr bool grouped = shape.ragged == Ragged::m;
    if ((schedule_.tma_outputs >> I & 1) != 0 && (!grouped || corner.row + warp_rows <= corner.group_end)) {
      if (ptx::elect_sync())
        ptx::tma_store<3>(maps_[I], {corner.column, corner.row, grouped ? 0 : corner.batch}, buffer);
    } else {
      copy_out<I>(buffer, corner);
    }
    if (ptx::elect_sync()) ptx::bulk_commit_group();
  }

  /// For rows that the copy engine cannot address: each access of the warp still covers one run of memory.
  template <int I>
  TW_INLINE void copy_out(u32 buffer, const Tile& corner) const {
    constexpr int run = shape.slab_columns < warp_threads ? shape.slab_columns : warp_threads;
    const auto target = output<I>();
    const i32 lane = ptx::laneid();
    const i32 column = lane % run;
    const i32 room = target.columns() - corner.column - column;
    const i32 rows =
        target.rows(corner) - corner.row < warp_rows ? target.rows(corner) - corner.row : warp_rows;
    auto* line = target.at(corner.batch, corner.row + (lane / run), corner.column + column);
    _Pragma("unroll 1") for (i32 row = lane / run; row < rows; row += warp_threads / run) {
      u32 bits[shape.slab_columns / run];
      TW_UNROLL
      for (int part = 0; part < shape.slab_columns / run; ++part) {
        bits[part] = ptx::ld_shared_u16(buffer + swizzled(row, column + (part * run)));
      }
      TW_UNROLL
      for (int part = 0; part < shape.slab_columns / run; ++part) {
        ptx::st_global_if<2>(part * run < room, line + (part * run), bits[part]);
      }
      line += target.row_step() * (warp_threads / run);
    }
    ptx::bar_warp_sync();
  }

  const ParamsOf<Epilogue>& params_;
  const Schedule& schedule_;
  const ptx::TensorMap* maps_;
  u32 buffers_;
  i32 first_row_;

  u32 next_buffer_ = 0;

  Outputs held_[shape.deferred ? shape.slabs : 1];
  Tile held_tile_{};
  bool holding_ = false;
};

}  // namespace tilewright::kernels::sm90
