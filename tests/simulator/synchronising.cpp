// Barriers, and the exchanges among a warp's lanes. Memory is sequentially consistent, so fences do nothing.
#include <set>

#include "machine.hpp"

namespace simulator {
namespace {

struct Mbarrier {
  i32 bytes;  ///< Expected, less those that have landed.
  u16 pending;
  u16 arrivals : 15;
  u16 parity : 1;

  static Mbarrier& at(Block& block, u64 address) {
    auto& barrier = *reinterpret_cast<Mbarrier*>(block.shared_at(address, 8, 8));
    if (barrier.pending > barrier.arrivals)
      throw Fault("the mbarrier was not initialised, or was overwritten");
    return barrier;
  }

  void change(i32 more_bytes, u16 arriving) {
    if (arriving > pending) throw Fault("the mbarrier had too many arrivals");
    bytes += more_bytes;
    pending -= arriving;
    if (pending != 0 || bytes != 0) return;
    pending = arrivals;
    parity ^= 1U;
  }
};
static_assert(sizeof(Mbarrier) == 8);

Action mbarrier(const Instruction& instruction) {
  const std::vector<Operand>& all = instruction.operands;
  if (instruction.has("init")) {
    return in_each_lane([&](Warp& warp, int lane) {
      const auto count = static_cast<u16>(warp.read(all[1], lane));
      *reinterpret_cast<Mbarrier*>(warp.block->shared_at(warp.read(all[0], lane), 8, 8)) = {0, count, count,
                                                                                            0};
    });
  }
  if (instruction.has("arrive")) {
    return in_each_lane([&](Warp& warp, int lane) {
      const u32 bytes = all.size() > 2 ? warp.read32(all[2], lane) : 0;
      Mbarrier::at(*warp.block, warp.read(all[1], lane)).change(static_cast<i32>(bytes), 1);
    });
  }
  return [&](Warp& warp, Lanes lanes) {
    bool over = true;
    for_each_lane(lanes, [&](int lane) {
      over =
          over && Mbarrier::at(*warp.block, warp.read(all[1], lane)).parity != (warp.read(all[2], lane) & 1U);
    });
    if (over) for_each_lane(lanes, [&](int lane) { warp.write(all[0], lane, 1); });
    return over;
  };
}

void release_if_full(Barrier& barrier, u32 expected) {
  if (barrier.arrived >= expected) barrier = {.phase = barrier.phase + 1, .outcome = barrier.any_vote};
}

/// The parser puts an arrival before each instruction that also waits.
Action block_barrier(const Instruction& instruction) {
  const bool votes = instruction.has("red");
  if (votes && !instruction.has("or")) return {};
  return [&all = instruction.operands, votes, arrives = instruction.has("arrive")](Warp& warp, Lanes lanes) {
    const int leader = std::countr_zero(lanes);
    const std::size_t name = votes ? 1 : 0;
    Barrier& barrier = warp.block->barriers.at(warp.read32(all[name], leader));
    if (arrives) {
      if (lanes != warp.alive) return false;
      for_each_lane(lanes, [&](int lane) {
        warp.at(ticket, lane) = barrier.phase;
        barrier.any_vote |= votes && (warp.read(all.back(), lane) & 1U) != 0;
      });
      barrier.arrived += std::popcount(lanes);
    }
    release_if_full(barrier,
                    all.size() > (2 * name) + 1 ? warp.read32(all[name + 1], leader) : warp.block->threads);
    if (arrives) return true;
    if (barrier.phase == warp.at(ticket, leader)) return false;
    if (votes) for_each_lane(lanes, [&](int lane) { warp.write(all[0], lane, barrier.outcome ? 1 : 0); });
    return true;
  };
}

/// It waits for the threads that have not exited.
Action cluster_barrier(const Instruction& instruction) {
  if (instruction.has("arrive"))
    return in_each_lane([](Warp& warp, int lane) { ++warp.at(cluster_phase, lane); });
  return [](Warp& warp, Lanes lanes) {
    const u64 phase = warp.at(cluster_phase, std::countr_zero(lanes));
    bool over = true;
    for (Warp& other : warp.block->cluster->warps)
      for_each_lane(other.alive, [&](int lane) { over = over && other.at(cluster_phase, lane) >= phase; });
    return over;
  };
}

Action shuffle(const Instruction& instruction) {
  return in_whole_warp([&all = instruction.operands, &mode = instruction.words[2]](Warp& warp) {
    std::array<u64, warp_size> values{};
    for (int lane = 0; lane < warp_size; ++lane) values.at(lane) = warp.read(all[1], lane);
    for (int lane = 0; lane < warp_size; ++lane) {
      const int given = static_cast<int>(warp.read(all[2], lane) % warp_size);
      int source = given;
      if (mode == "up") source = lane - given;
      if (mode == "down") source = lane + given;
      if (mode == "bfly") source = lane ^ given;
      const bool exists = source >= 0 && source < warp_size;
      if (warp.read32(all[3], lane) >= warp_size) throw Fault("the simulator shuffles only whole warps");
      warp.write(all[0], lane, values.at(exists ? source : lane));
      for (const Operand& flag : all[0].items) warp.write(flag, lane, exists ? 1 : 0);
    }
  });
}

Action ballot(const Instruction& instruction) {
  return in_whole_warp([&all = instruction.operands](Warp& warp) {
    u64 votes = 0;
    for_each_lane(warp.alive, [&](int lane) { votes |= (warp.read(all[1], lane) & 1U) << lane; });
    for_each_lane(warp.alive, [&](int lane) { warp.write(all[0], lane, votes); });
  });
}

}  // namespace

void complete_bytes(Block& block, u64 barrier, u32 bytes) {
  Mbarrier::at(block, barrier).change(-static_cast<i32>(bytes), 0);
}

Action synchronising_action(const Instruction& instruction) {
  static const std::set<std::string> hints{"fence", "prefetch", "createpolicy"};
  const std::string& name = instruction.words.front();
  if (hints.contains(name) || instruction.has("launch_dependents")) return [](Warp&, Lanes) { return true; };
  if (name == "griddepcontrol")
    return in_each_lane([](Warp& warp, int /*lane*/) { warp.may_touch_memory = true; });
  if (name == "setmaxnreg" || (name == "bar" && instruction.has("warp")))
    return in_whole_warp([](Warp& /*warp*/) {});
  if (name == "mbarrier") return mbarrier(instruction);
  if (name.starts_with("bar"))
    return instruction.has("cluster") ? cluster_barrier(instruction) : block_barrier(instruction);
  if (name == "shfl") return shuffle(instruction);
  if (name == "vote" && instruction.has("ballot")) return ballot(instruction);
  if (name != "elect") return {};
  return in_whole_warp([&elected = instruction.operands[0].items.at(0)](Warp& warp) {
    for_each_lane(warp.alive,
                  [&](int lane) { warp.write(elected, lane, lane == std::countr_zero(warp.alive) ? 1 : 0); });
  });
}

}  // namespace simulator
