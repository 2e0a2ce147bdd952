// Loads, stores and copies by threads. Every address outside shared memory is the host's own.
#include <cstring>

#include "machine.hpp"

namespace simulator {
namespace {

/// Finds the bytes of an instruction's access, which must be aligned to their size.
auto locator(const Instruction& instruction) {
  const bool is_shared = instruction.text.find(".shared") != std::string::npos;
  return [is_shared, is_global = instruction.has("global")](Warp& warp, u64 address, u64 bytes) {
    if (is_shared) return warp.block->shared_at(address, bytes, bytes);
    return is_global ? warp.global_at(address, bytes)
                     : reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  };
}

Action load_or_store(const Instruction& instruction, bool loads) {
  const Operand& address = instruction.operands[loads ? 1 : 0];
  const Operand& given = instruction.operands[loads ? 0 : 1];
  const std::vector<Operand> items = given.items.empty() ? std::vector{given} : given.items;
  const std::size_t size = bits_of(instruction.words.back()) / 8;
  const std::size_t sign_shift = instruction.words.back().starts_with('s') ? 64 - (8 * size) : 0;
  return in_each_lane([=, locate = locator(instruction)](Warp& warp, int lane) {
    std::byte* place = locate(warp, warp.read(address, lane), size * items.size());
    for (const Operand& item : items) {
      u64 value = loads ? 0 : warp.read(item, lane);
      if (loads) {
        std::memcpy(&value, place, size);
        warp.write(item, lane, static_cast<i64>(value << sign_shift) >> sign_shift);
      } else {
        std::memcpy(place, &value, size);
      }
      place += size;
    }
  });
}

Action atomic(const Instruction& instruction) {
  const bool swaps = instruction.has("cas");
  if (bits_of(instruction.words.back()) != 64 || instruction.has("f64") || !(swaps || instruction.has("add")))
    return {};
  return in_each_lane(
      [&all = instruction.operands, swaps, locate = locator(instruction)](Warp& warp, int lane) {
        u64& word = *reinterpret_cast<u64*>(locate(warp, warp.read(all[1], lane), 8));
        const u64 before = word;
        if (!swaps) word += warp.read(all[2], lane);
        if (swaps && before == warp.read(all[2], lane)) word = warp.read(all[3], lane);
        warp.write(all[0], lane, before);
      });
}

Action asynchronous_copy(const Instruction& instruction) {
  const std::vector<Operand>& all = instruction.operands;
  if (instruction.has("commit_group"))
    return in_each_lane([](Warp& warp, int lane) { warp.copies.at(lane).commit(); });
  if (instruction.has("wait_group"))
    return in_each_lane([&](Warp& warp, int lane) { warp.copies.at(lane).wait(all[0].constant); });
  return in_each_lane([&](Warp& warp, int lane) {
    const u32 bytes = all[2].constant;
    const u32 present = warp.read32(all[3], lane);
    if (present > bytes) throw Fault("more bytes are present than are copied");
    std::byte* const to = warp.block->shared_at(warp.read(all[0], lane), bytes, bytes);
    const std::byte* const from = present > 0 ? warp.global_at(warp.read(all[1], lane), bytes) : to;
    std::memset(to, poison, bytes);
    warp.copies.at(lane).add([=] {
      std::memset(to, 0, bytes);
      std::memcpy(to, from, present);
    });
  });
}

/// `ldmatrix` and `stmatrix`. Lane `8 * i + r` gives the address of row `r` of matrix `i`.
Action matrix_move(const Instruction& instruction, bool loads) {
  const Operand& address = instruction.operands[loads ? 1 : 0];
  const std::vector<Operand>& words = instruction.operands[loads ? 0 : 1].items;
  return in_whole_warp([&, loads, transposes = instruction.has("trans")](Warp& warp) {
    std::array<u16*, warp_size> rows{};
    for (std::size_t lane = 0; lane < 8 * words.size(); ++lane)
      rows.at(lane) =
          reinterpret_cast<u16*>(warp.block->shared_at(warp.read(address, static_cast<int>(lane)), 16, 16));
    for (std::size_t matrix = 0; matrix < words.size(); ++matrix) {
      for (int lane = 0; lane < warp_size; ++lane) {
        const auto element = [&](int side) -> u16& {
          const int column = (lane % 4 * 2) + side;
          return transposes ? rows[(8 * matrix) + column][lane / 4] : rows[(8 * matrix) + (lane / 4)][column];
        };
        if (loads) {
          warp.write(words[matrix], lane, element(0) | (u32{element(1)} << 16U));
        } else {
          element(0) = warp.read32(words[matrix], lane);
          element(1) = warp.read32(words[matrix], lane) >> 16U;
        }
      }
    }
  });
}

}  // namespace

Action memory_action(const Instruction& instruction) {
  const std::string& name = instruction.words.front();
  const std::vector<Operand>& all = instruction.operands;
  if (name == "ld" || name == "st") return load_or_store(instruction, name == "ld");
  if (name == "ldmatrix" || name == "stmatrix") return matrix_move(instruction, name == "ldmatrix");
  if (name == "atom") return atomic(instruction);
  if (name == "cp") return asynchronous_copy(instruction);
  if (name == "mapa") {
    return in_each_lane([&](Warp& warp, int lane) {
      warp.write(all[0], lane, in_block(warp.read(all[1], lane), warp.read32(all[2], lane)));
    });
  }
  if (name != "cvta") return {};
  return in_each_lane(
      [&, is_shared = instruction.has("shared"), to = instruction.has("to")](Warp& warp, int lane) {
        const u64 window = is_shared ? reinterpret_cast<u64>(warp.block->shared.data()) : 0;
        warp.write(all[0], lane, warp.read(all[1], lane) + (to ? 0 - window : window));
      });
}

}  // namespace simulator
