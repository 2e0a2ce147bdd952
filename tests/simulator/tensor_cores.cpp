// `mma` and `wgmma`, with the layouts of the PTX manual. Their sums are rounded, where a GPU's are truncated.
#include <cstring>

#include "floats.hpp"
#include "machine.hpp"

namespace simulator {
namespace {

constexpr int rows = 16;
constexpr int depth_bytes = 32;

/// The values of an operand's type, in a type that holds them and their sums.
class Element {
 public:
  explicit Element(const std::string& type) : bytes(bits_of(type) / 8) {
    static std::map<std::string, std::vector<double>> tables;
    std::vector<double>& table = tables[type];
    const auto format = FloatFormat::named(type);
    for (u64 code = table.size(); bytes <= 2 && code < u64{1} << (8 * bytes); ++code)
      table.push_back(format ? format->value(code) : static_cast<float>(static_cast<std::int8_t>(code)));
    table_ = table.data();
  }

  /// From the low bits.
  [[nodiscard]] double value(u64 bits) const {
    if (bytes <= 2) return table_[bytes == 1 ? bits & 0xFFU : bits & 0xFFFFU];
    return bytes == 4 ? as_float<float>(bits & ~0x1FFFU) : as_float<double>(bits);
  }

  int bytes;

 private:
  const double* table_;
};

/// One warp's share of an instruction: 16 rows, by any number of columns, over 32 bytes of K.
class Multiply {
 public:
  explicit Multiply(const Instruction& instruction)
      : a(type(instruction, 1)),
        b(type(instruction, 2)),
        depth(depth_bytes / a.bytes),
        columns(2 * static_cast<int>(instruction.operands[0].items.size())),
        is_exact_(type(instruction, 0) == "s32") {}

  /// `a_values` is indexed by row and then K, and `b_values` by K and then column.
  void add(Warp& warp, const std::vector<double>& a_values, const std::vector<double>& b_values,
           const Operand& to, const Operand* from) const {
    std::vector<double> line(columns);
    for (int row = 0; row < rows; ++row) {
      std::ranges::fill(line, 0);
      for (int k = 0; k < depth; ++k) {
        const double x = a_values[(row * depth) + k];
        const double* const y = &b_values[static_cast<std::size_t>(k) * columns];
        for (int column = 0; column < columns; ++column) line[column] += x * y[column];
      }
      for (int column = 0; column < columns; ++column) {
        const int lane = (row % 8 * 4) + (column % 8 / 2);
        const int item = (column / 8 * 4) + (row / 8 * 2) + (column % 2);
        warp.write(to.items[item], lane,
                   sum(from != nullptr ? warp.read(from->items[item], lane) : 0, line[column]));
      }
    }
  }

  Element a;
  Element b;
  int depth;
  int columns;

 private:
  /// Of the result, `a` and `b`. `mma` names the result's again, last.
  static const std::string& type(const Instruction& instruction, int which) {
    return instruction.words.end()[which - (instruction.words.front() == "mma" ? 4 : 3)];
  }

  [[nodiscard]] u64 sum(u64 before, double more) const {
    if (is_exact_) return before + static_cast<i64>(more);
    return a.bytes == 8 ? as_bits(as_float<double>(before) + more)
                        : as_bits(static_cast<float>(as_float<float>(before) + more));
  }

  bool is_exact_;
};

Action mma(const Instruction& instruction) {
  if (!instruction.words[3].starts_with("m16n8")) return {};
  return in_whole_warp([&all = instruction.operands, multiply = Multiply{instruction}](Warp& warp) {
    const int depth = multiply.depth;
    const int each = std::max(4 / multiply.a.bytes, 1);  // Elements in a register.
    std::vector<double> a(std::size_t{rows} * depth);
    std::vector<double> b(std::size_t{8} * depth);
    for (int k = 0; k < depth; ++k) {
      const int word = k / each;
      const int shift = 8 * multiply.a.bytes * (k % each);
      for (int line = 0; line < rows; ++line) {
        const int lane = (line % 8 * 4) + (word % 4);
        a[(line * depth) + k] =
            multiply.a.value(warp.read(all[1].items[(word / 4 * 2) + (line / 8)], lane) >> shift);
        if (line < 8) b[(k * 8) + line] = multiply.b.value(warp.read(all[2].items[word / 4], lane) >> shift);
      }
    }
    multiply.add(warp, a, b, all[0], &all[3]);
  });
}

/// What a descriptor with the 128-byte swizzle points to: 32 bytes of K for each of `lines` lines from
/// `first`.
std::vector<std::byte> fetch(Block& block, u64 descriptor, bool mn_major, int first, int lines) {
  if (descriptor >> 62U != 1) throw Fault("the simulator has only the 128-byte swizzle");
  const auto field = [&](u32 place) { return (descriptor >> place & 0x3FFFU) * 16; };
  const auto chunk = [&](u64 offset) {
    const u64 address = field(0) + offset;
    return block.shared_at(address ^ (address >> 3U & 0x70U), 16, 16);
  };
  std::vector<std::byte> bytes(static_cast<std::size_t>(lines) * depth_bytes);
  for (u64 index = 0; index < bytes.size() / 16; ++index) {
    if (mn_major) {
      const u64 k = index % 16;
      const u64 line = first + (index / 16 * 8);
      const std::byte* from =
          chunk((line / 64 * field(16)) + (k / 8 * field(32)) + (k % 8 * 128) + (line % 64 * 2));
      for (u64 i = 0; i < 8; ++i)
        std::memcpy(&bytes[((line - first + i) * depth_bytes) + (2 * k)], from + (2 * i), 2);
    } else {
      const u64 line = first + (index / 2);
      std::memcpy(&bytes[16 * index], chunk((line / 8 * field(32)) + (line % 8 * 128) + (index % 2 * 16)),
                  16);
    }
  }
  return bytes;
}

std::vector<double> values_of(const std::vector<std::byte>& bytes, const Element& element, bool by_k) {
  const std::size_t lines = bytes.size() / depth_bytes;
  const std::size_t depth = depth_bytes / element.bytes;
  std::vector<double> values(lines * depth);
  for (std::size_t line = 0; line < lines; ++line) {
    std::array<u64, depth_bytes / 8> words{};
    std::memcpy(words.data(), &bytes[line * depth_bytes], depth_bytes);
    for (std::size_t k = 0, bit = 0; k < depth; ++k, bit += 8ULL * element.bytes)
      values[by_k ? (k * lines) + line : (line * depth) + k] = element.value(words[bit / 64] >> (bit % 64));
  }
  return values;
}

Action wgmma(const Instruction& instruction) {
  const std::vector<Operand>& all = instruction.operands;
  if (instruction.has("fence")) return in_whole_warp([](Warp& /*warp*/) {});
  if (instruction.has("commit_group")) return in_whole_warp([](Warp& warp) { warp.multiplies.commit(); });
  if (instruction.has("wait_group"))
    return in_whole_warp([&](Warp& warp) { warp.multiplies.wait(all[0].constant); });
  if (!all[1].items.empty()) return {};
  return in_whole_warp([&all, multiply = Multiply{instruction}](Warp& warp) {
    const auto mn_major = [&](std::size_t place) { return all.size() > place && all[place].constant != 0; };
    const auto operands = [&block = *warp.block, a = warp.read(all[1], 0), b = warp.read(all[2], 0),
                           a_major = mn_major(6), b_major = mn_major(7),
                           row = static_cast<int>(warp.index % 4) * rows, columns = multiply.columns] {
      return std::pair{fetch(block, a, a_major, row, rows), fetch(block, b, b_major, 0, columns)};
    };
    auto bytes = operands();
    multiply.add(warp, values_of(bytes.first, multiply.a, false), values_of(bytes.second, multiply.b, true),
                 all[0], (warp.read(all[3], 0) & 1U) != 0 ? all.data() : nullptr);
    warp.multiplies.add([operands, before = std::move(bytes)] {
      if (operands() != before) throw Fault("shared memory changed under a wgmma");
    });
  });
}

}  // namespace

Action tensor_core_action(const Instruction& instruction) {
  if (instruction.words.front() == "mma") return mma(instruction);
  return instruction.words.front() == "wgmma" ? wgmma(instruction) : Action{};
}

}  // namespace simulator
