// A ring of stages in shared memory, between the thread that fills them through TMA and the warps that read
// them.
#pragma once

#include <tilewright/ptx/launch.hpp>
#include <tilewright/ptx/sync.hpp>

namespace tilewright::kernels::operand {

/// A position in the ring. Each stage has a barrier that says it is full, and one that says it is empty.
/// `Sharers` is the number of blocks that a multicast reaches.
template <int Sharers>
class Ring {
 public:
  /// `data` and `barriers` are addresses in shared memory.
  TW_INLINE Ring(u32 data, u32 barriers, u32 stages, u32 stage_bytes)
      : data_(data), barriers_(barriers), stages_(stages), stage_bytes_(stage_bytes) {}

  TW_INLINE void initialise(u32 reading_warps) {
    for (u32 stage = 0; stage < stages_; ++stage) {
      ptx::mbarrier_init(full(), 1);
      // A multicast overwrites the stage in every block, so each waits for the warps of all.
      ptx::mbarrier_init(empty(), reading_warps * Sharers);
      advance();
    }
    ptx::fence_mbarrier_init();
  }

  TW_INLINE u32 stages() const { return stages_; }
  TW_INLINE u32 data() const { return data_ + (stage_ * stage_bytes_); }
  TW_INLINE u32 full() const { return barriers_ + (stage_ * 16); }
  TW_INLINE u32 empty() const { return full() + 8; }

  TW_INLINE void wait_until_full() const { ptx::mbarrier_wait(full(), phase_); }
  /// Passes at once on the first lap.
  TW_INLINE void wait_until_empty() const { ptx::mbarrier_wait(empty(), phase_ ^ 1); }

  /// Called by a whole warp that has finished reading the stage before this one.
  TW_INLINE void release_previous() const {
    const u32 barrier = stage_ == 0 ? empty() + ((stages_ - 1) * 16) : empty() - 16;
    const u32 lane = ptx::thread_x() % 32;
    if constexpr (Sharers == 1) {
      if (lane == 0) ptx::mbarrier_arrive(barrier);
    } else {
      if (lane < Sharers) ptx::mbarrier_arrive_cluster(ptx::mapa(barrier, lane));
    }
  }

  TW_INLINE void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      phase_ ^= 1;
    }
  }

  /// Called by a whole warp that has no use for its next stages.
  TW_INLINE void release_unread(u32 stages) {
    _Pragma("unroll 1") for (; stages > 0; --stages) {
      wait_until_full();
      advance();
      release_previous();
    }
  }

  TW_INLINE void skip(u32 stages) {
    stage_ += stages;
    phase_ ^= stage_ / stages_ % 2;
    stage_ %= stages_;
  }

  /// Called last by the filling thread. Other blocks signal this one's barriers, so it must outlive their
  /// final release.
  TW_INLINE void await_sharers() {
    if constexpr (Sharers > 1) {
      for (u32 stage = 0; stage < stages_; ++stage, advance()) wait_until_empty();
    }
  }

 private:
  u32 data_;
  u32 barriers_;
  u32 stages_;
  u32 stage_bytes_;
  u32 stage_ = 0;
  u32 phase_ = 0;
};

}  // namespace tilewright::kernels::operand
