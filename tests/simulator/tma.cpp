// The tensor memory accelerator.
#include <cstring>

#include "floats.hpp"
#include "machine.hpp"
#include "tensor_map.hpp"

namespace simulator {
namespace {

using Place = std::array<i64, TensorMap::most_axes>;

/// The lines that one instruction moves between an array and shared memory.
class Transfer {
 public:
  /// `offsets` are im2col's, or null.
  Transfer(Warp& warp, int lane, const Operand& source, const Operand* offsets)
      : map_(*reinterpret_cast<const TensorMap*>(warp.global_at(warp.read(source, lane), 64))) {
    if (source.items.size() != map_.rank) throw Fault("the map has another rank");
    Place first{};
    Place by{};
    for (int axis = 0; axis < map_.rank; ++axis)
      first.at(axis) = static_cast<i32>(warp.read(source.items[axis], lane));
    if (first[0] * map_.strides[0] % 16 != 0) throw Fault("a line does not start on 16 bytes");
    if (offsets == nullptr) {
      walk_box(first);
      return;
    }
    for (int axis = 1; axis < map_.rank - 1; ++axis)
      by.at(axis) = static_cast<u16>(warp.read(offsets->items[axis - 1], lane));
    walk_pixels(first, by);
  }

  [[nodiscard]] u32 bytes() const { return lines_.size() * map_.box[0] * map_.strides[0]; }

  [[nodiscard]] std::byte* tile(Block& block, u64 address) const {
    return block.shared_at(address, bytes(), std::max(8 * map_.swizzle_bytes, 128));
  }

  void load(std::byte* tile) const {
    for_each_chunk(tile, [&](std::byte* near, const std::byte* far, u64 inside) {
      std::array<u32, 4> words{};
      if (inside > 0) std::memcpy(words.data(), far, inside);
      if (map_.rounds_to_tf32) std::ranges::transform(words, words.begin(), rounded_to_tf32);
      std::memcpy(near, words.data(), sizeof(words));
    });
  }

  /// The engine writes whole chunks, even where the array ends within one.
  void store(std::byte* tile) const {
    for_each_chunk(tile, [](const std::byte* near, std::byte* far, u64 inside) {
      if (inside > 0) std::memcpy(far, near, 16);
    });
  }

 private:
  void walk_box(const Place& first) {
    for (Place at = first;;) {
      lines_.push_back(at);
      int axis = 1;
      for (; axis < map_.rank && (at.at(axis) += map_.steps.at(axis)) >= first.at(axis) + map_.box.at(axis);
           ++axis)
        at.at(axis) = first.at(axis);
      if (axis >= map_.rank) return;
    }
  }

  /// The filter's corner walks the bounding box, and then goes on to the next image.
  void walk_pixels(Place at, const Place& by) {
    for (int pixel = 0; pixel < map_.box[1]; ++pixel) {
      std::ranges::transform(at, by, lines_.emplace_back().begin(), std::plus{});
      int axis = 1;
      for (; axis < map_.rank - 1 &&
             (at.at(axis) += map_.steps.at(axis)) >= i64{map_.extents.at(axis)} + map_.upper.at(axis);
           ++axis)
        at.at(axis) = map_.lower.at(axis);
      if (axis == map_.rank - 1) ++at.at(axis);
    }
  }

  /// Visits each 16 bytes of the tile, their place in the array, and how many of them the array has.
  template <class Visit>
  void for_each_chunk(std::byte* tile, const Visit& visit) const {
    const auto size = static_cast<i64>(map_.strides[0]);
    u64 offset = 0;
    for (const Place& line : lines_) {
      u64 start = map_.data;
      bool exists = true;
      for (int axis = 1; axis < map_.rank; ++axis) {
        exists = exists && line.at(axis) >= 0 && line.at(axis) < map_.extents.at(axis);
        start += line.at(axis) * map_.strides.at(axis);
      }
      for (i64 byte = line[0] * size; byte < (line[0] + map_.box[0]) * size; byte += 16, offset += 16) {
        const i64 inside = exists && byte >= 0 ? std::clamp<i64>((map_.extents[0] * size) - byte, 0, 16) : 0;
        const u64 swizzled = offset ^ (offset / 128 % std::max(map_.swizzle_bytes / 16, 1) * 16);
        visit(tile + swizzled, reinterpret_cast<std::byte*>(start + byte),
              inside);  // NOLINT(*-no-int-to-ptr)
      }
    }
  }

  TensorMap map_;
  std::vector<Place> lines_;
};

Action load(const Instruction& instruction) {
  return in_each_lane([&all = instruction.operands, gathers = instruction.has("im2col"),
                       shares = instruction.has("multicast::cluster")](Warp& warp, int lane) {
    const Transfer transfer{warp, lane, all[1], gathers ? &all[3] : nullptr};
    Block& block = *warp.block;
    const Lanes ranks = shares ? static_cast<u16>(warp.read(all[gathers ? 4 : 3], lane)) : 1U << block.rank;
    for_each_lane(ranks, [&](int rank) {
      const u64 to = in_block(warp.read(all[0], lane), rank);
      std::memset(transfer.tile(block, to), poison, transfer.bytes());
      block.cluster->loads_in_flight.emplace_back(
          [&owner = block.owner_of(to), transfer, to, barrier = in_block(warp.read(all[2], lane), rank)] {
            transfer.load(transfer.tile(owner, to));
            complete_bytes(owner, barrier, transfer.bytes());
          });
    });
  });
}

Action store(const Instruction& instruction) {
  return in_each_lane([&all = instruction.operands](Warp& warp, int lane) {
    const Transfer transfer{warp, lane, all[0], nullptr};
    warp.bulk_stores.at(lane).add(
        [transfer, tile = transfer.tile(*warp.block, warp.read(all[1], lane))] { transfer.store(tile); });
  });
}

}  // namespace

Action tma_action(const Instruction& instruction) {
  if (!instruction.has("bulk")) return {};
  if (instruction.has("prefetch")) return [](Warp&, Lanes) { return true; };
  if (instruction.has("commit_group"))
    return in_each_lane([](Warp& warp, int lane) { warp.bulk_stores.at(lane).commit(); });
  if (instruction.has("wait_group")) {
    return in_each_lane([pending = instruction.operands[0].constant](Warp& warp, int lane) {
      warp.bulk_stores.at(lane).wait(pending);
    });
  }
  return instruction.has("bulk_group") ? store(instruction) : load(instruction);
}

}  // namespace simulator
