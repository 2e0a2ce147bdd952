// The epilogue store of sm90: takes a warp's accumulators through the epilogue to memory, a slab at a time.
#pragma once

#include <tilewright/gemm/epilogue/values.hpp>
#include <tilewright/gemm/sm90/fragment.hpp>
#include <tilewright/gemm/sm90/stager.hpp>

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
  TW_INLINE Finisher(const ParamsOf<Epilogue>& params, const Schedule& launch, const operand::Maps* maps,
                     u32 shared, u32 warp, u32 first_row)
      : params_(params),
        launch_(launch),
        maps_(maps),
        stager_(shared, warp),
        first_row_(static_cast<i32>(first_row)) {}

  /// Fetches those of the first `lookahead` slabs from `begin` to `end`. Registers cannot be indexed, so each
  /// has a branch.
  TW_INLINE void fetch_early(const Corner& tile, i32 begin, i32 end, Fetched& fetched) const {
    TW_UNROLL
    for (int slab = 0; slab < lookahead; ++slab) {
      if (slab >= begin && slab < end) fetch_slab(tile, slab, fetched);
    }
  }

  TW_INLINE void finish(const Corner& tile, const Mainloop<Config>& mainloop, Fetched& fetched) {
    TW_UNROLL
    for (int slab = 0; slab < shape.slabs; ++slab) {
      if (!exists(tile, slab)) {
        if constexpr (shape.deferred) held_[slab] = {};
        continue;
      }
      if constexpr (lookahead == 0) fetch_slab(tile, slab, fetched);
      Outputs results = evaluate(tile, mainloop, slab, fetched.slabs[slab]);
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

  /// In place of `finish`. Overwriting the results tells the compiler that their registers were free until
  /// now.
  TW_INLINE void hold_nothing() {
    TW_UNROLL
    for (Outputs& results : held_) results = {};
    holding_ = false;
  }

  /// Stores one slab of a deferred tile, if there is one.
  TW_INLINE void store_held(u32 wanted) {
    if constexpr (shape.deferred) {
      if (!holding_ || !exists(held_tile_, wanted)) return;
      const u32 buffer = stager_.take_buffer();
      TW_UNROLL
      for (int slab = 0; slab < shape.slabs; ++slab) {
        if (slab == wanted) stager_.fill(buffer, held_[slab][Index<0>{}].words);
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
  TW_INLINE Corner corner(const Corner& tile, u32 slab) const {
    return {tile.row + first_row_ + static_cast<i32>(slab % shape.repeats * mma_rows),
            tile.column + static_cast<i32>(slab / shape.repeats * shape.slab_columns), tile.batch,
            tile.m_end};
  }

  /// An elastic tile may end before its last slabs.
  TW_INLINE bool exists(const Corner& tile, u32 slab) const {
    return !shape.elastic || corner(tile, slab).column < tile.m_end;
  }

  TW_INLINE Corner of_thread(const Corner& corner) const {
    const i32 lane = ptx::laneid();
    return {corner.row + (lane >> 2), corner.column + (2 * (lane & 3)), corner.batch, corner.m_end};
  }

  TW_INLINE void fetch_slab(const Corner& tile, int slab, Fetched& fetched) const {
    for_each_index<input_count>([&](auto index) {
      fetched.slabs[slab][index].load(input<index.value>(), of_thread(corner(tile, slab)));
    });
  }

  TW_INLINE Outputs evaluate(const Corner& tile, const Mainloop<Config>& mainloop, int slab,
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
          sides[side].set_product(weight, mainloop.at(weight, slab % shape.repeats, half,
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

  TW_INLINE void store(Outputs& results, const Corner& corner) {
    for_each_index<output_count>([&](auto index) {
      if constexpr (Output<index.value>::staged) {
        const u32 buffer = stager_.take_buffer();
        stager_.fill(buffer, results[index].words);
        send<index.value>(buffer, corner);
      } else {
        results[index].store(output<index.value>(), of_thread(corner));
      }
    });
  }

  template <int I>
  TW_INLINE void send(u32 buffer, const Corner& corner) const {
    stager_.send(buffer, corner, (launch_.tma_outputs >> I & 1) != 0, maps_[I], output<I>().array,
                 params_.sizes);
  }

  const ParamsOf<Epilogue>& params_;
  const Schedule& launch_;
  const operand::Maps* maps_;
  Stager<Config> stager_;
  i32 first_row_;

  Outputs held_[shape.deferred ? shape.slabs : 1];
  Corner held_tile_{};
  bool holding_ = false;
};

}  // namespace tilewright::kernels::sm90
