// The text of a PTX module, parsed. Only what NVRTC writes for kernels that call no function.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace simulator {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

/// What a kernel did wrong, or what the simulator lacks.
using Fault = std::runtime_error;

/// The first registers of every kernel.
enum Special : u8 {
  zero,
  sink,
  thread_x,
  lane_id,
  block_x,
  grid_x,
  cluster_rank,
  stack,
  ticket,
  cluster_phase,
  specials
};

/// A register plus a constant, which serves for numbers, labels and addresses too.
struct Operand {
  int reg = zero;
  u64 constant = 0;
  std::vector<Operand> items{};  ///< Those of a vector, both sides of `a|b`, or an address's coordinates.
};

struct Instruction {
  std::string text;
  std::vector<std::string> words;  ///< Of its name, which dots separate.
  std::vector<Operand> operands{};
  int guard = zero;
  bool negated = true;

  [[nodiscard]] bool has(std::string_view word) const { return std::ranges::count(words, word) > 0; }
};

struct alignas(128) Parameters {
  std::byte bytes[32768];  // NOLINT(*-avoid-c-arrays)
};

struct Kernel {
  struct Parameter {
    std::byte* place;
    std::size_t bytes;
  };

  std::vector<Parameter> parameters;
  std::vector<Instruction> instructions;
  int registers = specials;
  u32 static_shared_bytes = 0;
  u32 stack_bytes = 0;
};

/// Instructions hold the addresses of its variables and parameters, so it cannot move.
class Module {
 public:
  explicit Module(std::string_view ptx);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::map<std::string, Kernel> kernels;
  std::deque<std::vector<std::byte>> variables;
  Parameters parameters{};
};

/// Where a block's dynamic shared memory starts, if it has no static memory. As on Hopper.
inline constexpr u32 first_shared_address = 1024;

/// Of a type such as "u32" or "bf16x2".
[[nodiscard]] int bits_of(std::string_view type);

}  // namespace simulator
