// The state of a simulated GPU, and what instructions may do to it.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <memory>
#include <random>

#include "ptx.hpp"

namespace simulator {

inline constexpr int warp_size = 32;
/// What memory holds until it is written, and while a copy to it is in flight: NaN in every float type.
inline constexpr int poison = 0xFF;

using Lanes = u32;
using Task = std::function<void()>;

template <class Visit>
void for_each_lane(Lanes lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// Asynchronous work that ends as late as the program lets it: when it is waited for.
class Commitments {
 public:
  void add(Task task) { groups_.back().push_back(std::move(task)); }
  void commit() { groups_.emplace_back(); }
  void wait(u64 pending) {
    for (; groups_.size() > pending + 1; groups_.pop_front())
      for (const Task& task : groups_.front()) task();
  }
  [[nodiscard]] bool empty() const { return std::ranges::all_of(groups_, &std::vector<Task>::empty); }

 private:
  std::deque<std::vector<Task>> groups_{1};
};

struct Barrier {
  u32 arrived = 0;
  u64 phase = 0;
  bool any_vote = false;
  bool outcome = false;  ///< Of the last phase's vote.
};

struct Cluster;

struct Block {
  Cluster* cluster;
  u32 rank;
  u32 threads;  ///< That have not exited.
  std::vector<std::byte> shared;
  std::array<Barrier, 16> barriers{};

  /// An address from `mapa` may be another block's.
  [[nodiscard]] Block& owner_of(u64 address);
  /// Checks that the bytes exist, and that `address` is a multiple of `alignment`.
  [[nodiscard]] std::byte* shared_at(u64 address, u64 bytes, u64 alignment);
};

/// As `mapa`.
[[nodiscard]] constexpr u64 in_block(u64 address, u64 rank) {
  return (address & 0xFFFFFFU) | ((rank + 1) << 24U);
}

struct Warp {
  Block* block;
  u32 index;  ///< In its block.
  Lanes alive;
  std::vector<u64> registers;
  std::vector<std::byte> stacks;
  std::map<std::size_t, Lanes> lanes_at{};  ///< By their next instruction.
  bool may_touch_memory;                    ///< False until a dependent launch has waited for the one before.
  std::array<Commitments, warp_size> copies{};
  std::array<Commitments, warp_size> bulk_stores{};
  Commitments multiplies{};

  /// The bits above an instruction's type are arbitrary, so each reader drops them.
  [[nodiscard]] u64 read(const Operand& operand, int lane) const {
    return registers[(operand.reg * warp_size) + lane] + operand.constant;
  }
  [[nodiscard]] u32 read32(const Operand& operand, int lane) const { return read(operand, lane); }
  [[nodiscard]] u64& at(int reg, int lane) { return registers[(reg * warp_size) + lane]; }
  void write(const Operand& operand, int lane, u64 value) { at(operand.reg, lane) = value; }

  [[nodiscard]] std::byte* global_at(u64 address, u64 alignment) const;
};

struct Cluster {
  std::deque<Block> blocks;
  std::deque<Warp> warps;
  std::vector<Task> loads_in_flight;  ///< They end at random times, and in any order.
  u32 threads = 0;                    ///< That have not exited.
};

/// Carries an instruction out for those lanes, or returns false, having done nothing, if they must wait.
using Action = std::function<bool(Warp&, Lanes)>;

/// An action that never waits, from what it does in one lane.
template <class Each>
[[nodiscard]] Action in_each_lane(Each each) {
  return [each](Warp& warp, Lanes lanes) {
    for_each_lane(lanes, [&](int lane) { each(warp, lane); });
    return true;
  };
}

/// An action that waits until every lane of the warp has reached it.
template <class All>
[[nodiscard]] Action in_whole_warp(All all) {
  return [all](Warp& warp, Lanes lanes) {
    if (lanes == warp.alive) all(warp);
    return lanes == warp.alive;
  };
}

// Each returns no action for an instruction that is not of its kind. An action refers to its instruction.
[[nodiscard]] Action arithmetic_action(const Instruction& instruction);
[[nodiscard]] Action memory_action(const Instruction& instruction);
[[nodiscard]] Action synchronising_action(const Instruction& instruction);
[[nodiscard]] Action tensor_core_action(const Instruction& instruction);
[[nodiscard]] Action tma_action(const Instruction& instruction);

/// Tells an mbarrier that those bytes have landed.
void complete_bytes(Block& block, u64 barrier, u32 bytes);

struct Launch {
  u32 blocks;
  u32 threads;
  u32 cluster_size;
  u32 dynamic_shared_bytes;
  bool is_dependent;
};

/// Runs a few clusters at a time, chosen at random, as are the turns of their warps.
void run(const Kernel& kernel, const Launch& launch, std::mt19937& random);

}  // namespace simulator
