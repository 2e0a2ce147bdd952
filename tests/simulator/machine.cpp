#include "machine.hpp"

#include <list>
#include <numeric>
#include <utility>

namespace simulator {
namespace {

/// Fewer than any GPU runs, so that a block that waits for a later one is a deadlock.
constexpr std::size_t resident_clusters = 3;

Action action_for(const Instruction& instruction) {
  for (const auto decode :
       {tma_action, tensor_core_action, synchronising_action, memory_action, arithmetic_action})
    if (Action action = decode(instruction)) return action;
  return [](Warp& /*warp*/, Lanes /*lanes*/) -> bool { throw Fault("the simulator lacks this instruction"); };
}

class Grid {
 public:
  Grid(const Kernel& kernel, const Launch& launch, std::mt19937& random)
      : kernel_(&kernel), launch_(launch), random_(&random) {
    for (const Instruction& instruction : kernel.instructions) {
      const std::string& name = instruction.words.front();
      const bool ends = name == "ret" || name == "exit";
      steps_.push_back({&instruction, name == "bra" || ends ? Action{} : action_for(instruction), ends});
    }
  }

  void run() {
    std::vector<u32> waiting(launch_.blocks / launch_.cluster_size);
    std::iota(waiting.begin(), waiting.end(), 0);
    std::ranges::shuffle(waiting, *random_);
    std::list<Cluster> running;
    while (!waiting.empty() || !running.empty()) {
      for (; !waiting.empty() && running.size() < resident_clusters; waiting.pop_back())
        start(running.emplace_back(), waiting.back());
      for (Cluster& cluster : running) advance(cluster);
      running.remove_if(
          [](const Cluster& each) { return each.threads == 0 && each.loads_in_flight.empty(); });
    }
  }

 private:
  struct Step {
    const Instruction* instruction;
    Action action;  // None for those that jump.
    bool ends;
  };

  void start(Cluster& cluster, u32 number) const {
    const u32 shared_bytes =
        first_shared_address + kernel_->static_shared_bytes + launch_.dynamic_shared_bytes;
    for (u32 rank = 0; rank < launch_.cluster_size; ++rank) {
      cluster.threads += launch_.threads;
      cluster.blocks.push_back({&cluster, rank, launch_.threads, {shared_bytes, std::byte{poison}}});
      for (u32 first = 0; first < launch_.threads; first += warp_size) {
        cluster.warps.push_back(
            {.block = &cluster.blocks.back(),
             .index = first / warp_size,
             .alive = ~0U >> (warp_size - std::min<u32>(launch_.threads - first, warp_size)),
             .registers = std::vector<u64>(std::size_t{warp_size} * kernel_->registers, ~u64{0}),
             .stacks = std::vector<std::byte>(std::size_t{warp_size} * stack_bytes()),
             .may_touch_memory = !launch_.is_dependent});
        Warp& warp = cluster.warps.back();
        warp.lanes_at[0] = warp.alive;
        for (int lane = 0; lane < warp_size; ++lane) {
          warp.at(zero, lane) = warp.at(cluster_phase, lane) = 0;
          warp.at(thread_x, lane) = first + lane;
          warp.at(lane_id, lane) = lane;
          warp.at(block_x, lane) = (number * launch_.cluster_size) + rank;
          warp.at(grid_x, lane) = launch_.blocks;
          warp.at(cluster_rank, lane) = rank;
          warp.at(stack, lane) = reinterpret_cast<u64>(warp.stacks.data()) + (lane * stack_bytes());
        }
      }
    }
  }

  [[nodiscard]] u64 stack_bytes() const { return (kernel_->stack_bytes + 15ULL) / 16 * 16; }

  /// Usually only some warps get a turn, so that the others fall far behind.
  void advance(Cluster& cluster) {
    bool moved = false;
    for (Warp& warp : cluster.warps) moved |= (*random_)() % 3 == 0 && take_turn(warp);
    for (auto warp = cluster.warps.begin(); !moved && warp != cluster.warps.end(); ++warp)
      moved = take_turn(*warp);

    std::vector<Task>& loads = cluster.loads_in_flight;
    if (!moved && loads.empty()) throw Fault("deadlock, with warps at" + places(cluster));
    while (!loads.empty() && (!std::exchange(moved, true) || (*random_)() % 2 == 0)) {
      std::swap(loads[(*random_)() % loads.size()], loads.back());
      loads.back()();
      loads.pop_back();
    }
  }

  [[nodiscard]] std::string places(const Cluster& cluster) const {
    std::string text;
    for (const Warp& warp : cluster.warps)
      for (const auto& [place, lanes] : warp.lanes_at) text += "\n" + describe(warp, place);
    return text;
  }

  [[nodiscard]] std::string describe(const Warp& warp, std::size_t place) const {
    return steps_[place].instruction->text + " (instruction " + std::to_string(place) + ", block " +
           std::to_string(warp.read({block_x}, 0)) + ", warp " + std::to_string(warp.index) + ")";
  }

  /// The lanes that are furthest behind go first, so that those that have parted meet again.
  bool take_turn(Warp& warp) {
    bool moved = false;
    auto next = warp.lanes_at.begin();
    for (u32 budget = 1U << ((*random_)() % 13); budget > 0 && next != warp.lanes_at.end(); --budget) {
      const auto [place, lanes] = *next;
      const auto after = std::next(next);
      const std::size_t limit = after == warp.lanes_at.end() ? steps_.size() : after->first;
      if (run_straight(warp, place, lanes, limit, budget)) {
        moved = true;
        next = warp.lanes_at.begin();
      } else {
        next = after;
        ++budget;
      }
    }
    return moved;
  }

  /// Until the lanes jump, wait, reach `limit` or have spent the budget. Returns whether they moved.
  bool run_straight(Warp& warp, const std::size_t first, Lanes lanes, std::size_t limit, u32& budget) {
    std::size_t place = first;
    Lanes jumping = 0;
    try {
      while (place < limit && jumping == 0) {
        const Step& step = steps_[place];
        const Lanes active = guarded(*step.instruction, warp, lanes);
        if (active != 0 && step.action && !step.action(warp, active)) break;
        jumping = step.action ? 0 : active;
        ++place;
        if (budget == 1) break;
        --budget;
      }
      if (place == first) return false;
      warp.lanes_at.erase(first);
      if (jumping != lanes) warp.lanes_at[place] |= lanes & ~jumping;
      if (jumping == 0) return true;
      const Step& jump = steps_[--place];
      if (jump.ends) {
        retire(warp, jumping);
      } else {
        warp.lanes_at[jump.instruction->operands.at(0).constant] |= jumping;
      }
      return true;
    } catch (const Fault& fault) {
      throw Fault(describe(warp, place) + ": " + fault.what());
    }
  }

  static Lanes guarded(const Instruction& instruction, Warp& warp, Lanes lanes) {
    if (instruction.guard == zero) return lanes;
    Lanes set = 0;
    for (int lane = 0; lane < warp_size; ++lane) set |= (warp.at(instruction.guard, lane) & 1U) << lane;
    return lanes & (instruction.negated ? ~set : set);
  }

  static void retire(Warp& warp, Lanes lanes) {
    for_each_lane(lanes, [&](int lane) {
      if (!warp.bulk_stores.at(lane).empty()) throw Fault("a store is still reading shared memory");
    });
    warp.alive &= ~lanes;
    warp.block->threads -= std::popcount(lanes);
    warp.block->cluster->threads -= std::popcount(lanes);
  }

  const Kernel* kernel_;
  Launch launch_;
  std::mt19937* random_;
  std::vector<Step> steps_;
};

}  // namespace

Block& Block::owner_of(u64 address) {
  const u32 mark = static_cast<u32>(address) >> 24U;
  if (mark > cluster->blocks.size()) throw Fault("the cluster has no such block");
  Block& owner = mark == 0 ? *this : cluster->blocks[mark - 1];
  if (owner.threads == 0) throw Fault("shared memory was used after its block had exited");
  return owner;
}

std::byte* Block::shared_at(u64 address, u64 bytes, u64 alignment) {
  const u64 offset = address & 0xFFFFFFU;
  if (offset < first_shared_address || offset + bytes > shared.size() || offset % alignment != 0)
    throw Fault("the shared address " + std::to_string(offset) + " is out of range or misaligned");
  return &owner_of(address).shared[offset];
}

std::byte* Warp::global_at(u64 address, u64 alignment) const {
  if (!may_touch_memory) throw Fault("memory was used before the kernel ahead had ended");
  if (address % alignment != 0 || address < 4096 || address >> 48U != 0)
    throw Fault("the address is misaligned or wild");
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void run(const Kernel& kernel, const Launch& launch, std::mt19937& random) {
  Grid{kernel, launch, random}.run();
}

}  // namespace simulator
