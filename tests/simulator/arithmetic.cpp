// The instructions that compute registers from registers.
#include "floats.hpp"
#include "machine.hpp"

namespace simulator {
namespace {

/// Holds every 64-bit integer, signed or not.
__extension__ using Wide = __int128;

struct IntegerType {
  explicit IntegerType(std::string_view name) : bits(bits_of(name)), is_signed(name.starts_with('s')) {}

  Wide operator()(u64 value) const {
    value <<= 64 - bits;
    return is_signed ? Wide{static_cast<i64>(value) >> (64 - bits)} : Wide{value >> (64 - bits)};
  }
  [[nodiscard]] Wide least() const { return is_signed ? -(Wide{1} << (bits - 1)) : 0; }
  [[nodiscard]] Wide most() const { return least() + (Wide{1} << bits) - 1; }

  int bits;
  bool is_signed;
};

/// `function` takes the bits of four operands. Those that the instruction lacks are zero.
template <class Function>
Action of_bits(const Instruction& instruction, Function function) {
  std::vector<Operand> all = instruction.operands;
  all.resize(5);
  return in_each_lane([=](Warp& warp, int lane) {
    warp.write(all[0], lane,
               static_cast<u64>(function(warp.read(all[1], lane), warp.read(all[2], lane),
                                         warp.read(all[3], lane), warp.read(all[4], lane))));
  });
}

template <class Read>
Action comparison(const Instruction& instruction, Read read) {
  // The outcomes that give true: less, equal, greater, unordered.
  static const std::map<std::string, u32> outcomes{
      {"lt", 1},  {"lo", 1},   {"eq", 2},   {"le", 3},   {"ls", 3},   {"gt", 4},
      {"hi", 4},  {"ne", 5},   {"ge", 6},   {"hs", 6},   {"num", 7},  {"nan", 8},
      {"ltu", 9}, {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}};
  if (instruction.operands.size() != 3) return {};
  return of_bits(instruction, [read, wanted = outcomes.at(instruction.words[1])](u64 a, u64 b, auto...) {
    const auto x = read(a);
    const auto y = read(b);
    const u32 outcome = (x < y ? 1U : 0U) | (x == y ? 2U : 0U) | (x > y ? 4U : 0U);
    return ((outcome != 0 ? outcome : 8) & wanted) != 0;
  });
}

u64 permuted_bytes(u64 a, u64 b, u64 selectors, u64 /*unused*/) {
  const u64 bytes = (b << 32U) | static_cast<u32>(a);
  u64 result = 0;
  for (int place = 0; place < 4; ++place, selectors >>= 4U) {
    const u64 byte = bytes >> (8 * (selectors & 7U)) & 0xFFU;
    result |= ((selectors & 8U) != 0 ? (byte >> 7U) * 0xFF : byte) << (8 * place);
  }
  return result;
}

Action bitwise_action(const Instruction& instruction, IntegerType type) {
  const std::string& name = instruction.words.front();
  const auto with = [&](auto function) { return of_bits(instruction, function); };
  const auto ones = [](u64 count) {
    return static_cast<u64>((Wide{1} << std::min<u64>(count & 0xFFU, 64)) - 1);
  };
  if (name == "and") return with([](u64 a, u64 b, auto...) { return a & b; });
  if (name == "or") return with([](u64 a, u64 b, auto...) { return a | b; });
  if (name == "xor") return with([](u64 a, u64 b, auto...) { return a ^ b; });
  if (name == "not") return with([](u64 a, auto...) { return ~a; });
  if (name == "shl") return with([](u64 a, u32 b, auto...) { return b < 64 ? a << b : 0; });
  if (name == "shr") return with([=](u64 a, u32 b, auto...) { return type(a) >> std::min(b, 64U); });
  if (name == "popc") return with([=](u64 a, auto...) { return std::popcount(static_cast<u64>(type(a))); });
  if (name == "clz")
    return with([=](u64 a, auto...) { return type.bits - std::bit_width(static_cast<u64>(type(a))); });
  if (name == "prmt" && instruction.words.size() == 2) return with(permuted_bytes);
  if (name == "bfi")
    return with(
        [=](u64 a, u64 b, u8 place, u64 count) { return b ^ ((b ^ (a << place)) & (ones(count) << place)); });
  if (name == "bfe") {
    return with([=](u64 a, u8 place, u8 count, auto...) {
      IntegerType field = type;
      field.bits = count;
      return field(static_cast<u64>(type(a) >> place));
    });
  }
  if (name == "shf" && instruction.has("wrap")) {
    return with([left = instruction.has("l")](u32 a, u64 b, u32 count, auto...) {
      return ((b << 32U) | a) >> (left ? 32 - (count % 32) : count % 32);
    });
  }
  return {};
}

Action integer_action(const Instruction& instruction) {
  const std::string& name = instruction.words.front();
  const IntegerType type{instruction.words.back()};
  const auto with = [&](auto function) { return of_bits(instruction, function); };
  if (instruction.has("cc") || instruction.has("sat")) return {};
  if (name == "setp") return comparison(instruction, type);
  if (name == "add") return with([](u64 a, u64 b, auto...) { return a + b; });
  if (name == "sub") return with([](u64 a, u64 b, auto...) { return a - b; });
  if (name == "neg") return with([](u64 a, auto...) { return 0 - a; });
  if (name == "abs") return with([=](u64 a, auto...) { return std::max(type(a), -type(a)); });
  if (name == "min") return with([=](u64 a, u64 b, auto...) { return std::min(type(a), type(b)); });
  if (name == "max") return with([=](u64 a, u64 b, auto...) { return std::max(type(a), type(b)); });
  // A GPU does not trap on a division by zero.
  if (name == "div")
    return with([=](u64 a, u64 b, auto...) { return type(b) != 0 ? type(a) / type(b) : -1; });
  if (name == "rem")
    return with([=](u64 a, u64 b, auto...) { return type(b) != 0 ? type(a) % type(b) : -1; });
  if (name == "mul" || name == "mad") {
    return with([=, shift = instruction.has("hi") ? type.bits : 0](u64 a, u64 b, u64 c, auto...) {
      Wide product = 0;
      __builtin_mul_overflow(type(a), type(b), &product);
      return static_cast<u64>(product >> shift) + c;
    });
  }
  return bitwise_action(instruction, type);
}

template <class Float>
Action float_action(const Instruction& instruction) {
  const std::string& name = instruction.words.front();
  const auto with = [&](auto function) {
    return of_bits(instruction, [function](u64 a, u64 b, u64 c, u64 /*unused*/) {
      return as_bits(
          static_cast<Float>(function(as_float<Float>(a), as_float<Float>(b), as_float<Float>(c))));
    });
  };
  if (instruction.has("rz") || instruction.has("rm") || instruction.has("rp") || instruction.has("sat"))
    return {};
  if (name == "setp") return comparison(instruction, as_float<Float>);
  if (name == "add") return with([](Float a, Float b, Float) { return a + b; });
  if (name == "sub") return with([](Float a, Float b, Float) { return a - b; });
  if (name == "mul") return with([](Float a, Float b, Float) { return a * b; });
  if (name == "div") return with([](Float a, Float b, Float) { return a / b; });
  if (name == "fma") return with([](Float a, Float b, Float c) { return std::fma(a, b, c); });
  if (name == "copysign") return with([](Float a, Float b, Float) { return std::copysign(b, a); });
  if (name == "min" || name == "max") {
    return with([least = name == "min", keeps_nan = instruction.has("NaN")](Float a, Float b, Float) {
      if (keeps_nan && std::isunordered(a, b)) return a + b;
      return least ? std::fmin(a, b) : std::fmax(a, b);
    });
  }
  static const std::map<std::string, Float (*)(Float)> functions{
      {"neg", [](Float a) { return -a; }},
      {"abs", [](Float a) { return std::abs(a); }},
      {"rcp", [](Float a) { return 1 / a; }},
      {"ex2", [](Float a) { return std::exp2(a); }},
      {"lg2", [](Float a) { return std::log2(a); }},
      {"tanh", [](Float a) { return std::tanh(a); }},
      {"sqrt", [](Float a) { return std::sqrt(a); }},
      {"rsqrt", [](Float a) { return 1 / std::sqrt(a); }}};
  if (!functions.contains(name)) return {};
  return with([function = functions.at(name)](Float a, Float, Float) { return function(a); });
}

/// A long double holds every value of every type.
std::function<long double(u64)> reader_of(const std::string& type) {
  if (const auto format = FloatFormat::named(type)) return [=](u64 bits) { return format->value(bits); };
  if (type == "f32") return as_float<float>;
  if (type == "f64") return as_float<double>;
  return [integer = IntegerType{type}](u64 bits) { return static_cast<long double>(integer(bits)); };
}

std::function<u64(long double)> writer_of(const std::string& type, bool saturates) {
  if (const auto format = FloatFormat::named(type))
    return [=](long double value) { return format->code(static_cast<double>(value), saturates); };
  if (type == "tf32")
    return [](long double value) { return rounded_to_tf32(as_bits(static_cast<float>(value))); };
  if (type == "f32") return [](long double value) { return as_bits(static_cast<float>(value)); };
  if (type == "f64") return [](long double value) { return as_bits(static_cast<double>(value)); };
  return [integer = IntegerType{type}](long double value) {
    value = std::clamp(value, static_cast<long double>(integer.least()),
                       static_cast<long double>(integer.most()));
    return std::isnan(value) ? 0 : static_cast<u64>(static_cast<Wide>(value));
  };
}

bool is_integer(std::string_view type) {
  return type == "pred" || type.starts_with('u') || type.starts_with('s') ||
         (type.starts_with('b') && type[1] != 'f');
}

Action conversion(const Instruction& instruction) {
  const std::string& from = instruction.words.back();
  const std::string& to = instruction.words[instruction.words.size() - 2];
  if (instruction.has("rz") || instruction.has("relu") || (instruction.has("sat") && !is_integer(to)))
    return {};
  if (is_integer(from) && is_integer(to) && !instruction.has("sat")) {
    return of_bits(instruction, [source = IntegerType{from}, result = IntegerType{to}](u64 a, auto...) {
      return result(static_cast<u64>(source(a)));
    });
  }
  long double (*round)(long double) = [](long double value) { return value; };
  if (instruction.has("rni")) round = [](long double value) { return std::nearbyint(value); };
  if (instruction.has("rzi")) round = [](long double value) { return std::trunc(value); };
  if (instruction.has("rmi")) round = [](long double value) { return std::floor(value); };
  if (instruction.has("rpi")) round = [](long double value) { return std::ceil(value); };
  const auto one = [round, read = reader_of(from), write = writer_of(to, instruction.has("satfinite"))](
                       u64 a) { return write(round(read(a))); };
  if (!to.ends_with("x2")) return of_bits(instruction, [=](u64 a, auto...) { return one(a); });
  return of_bits(instruction,
                 [=, half = bits_of(to) / 2, packed = from.ends_with("x2") ? bits_of(from) / 2 : 0](
                     u64 a, u64 b, auto...) { return (one(a >> packed) << half) | one(packed > 0 ? a : b); });
}

Action move(const Instruction& instruction) {
  const Operand& to = instruction.operands[0];
  const Operand& from = instruction.operands[1];
  if (to.items.empty() && from.items.empty()) return of_bits(instruction, [](u64 a, auto...) { return a; });
  const auto part_bits = bits_of(instruction.words.back()) / (to.items.size() + from.items.size());
  return in_each_lane([&, part_bits](Warp& warp, int lane) {
    u64 bits = warp.read(from, lane);
    for (std::size_t part = 0; part < from.items.size(); ++part)
      bits |= (warp.read(from.items[part], lane) & ((u64{1} << part_bits) - 1)) << (part * part_bits);
    if (to.items.empty()) warp.write(to, lane, bits);
    for (std::size_t part = 0; part < to.items.size(); ++part)
      warp.write(to.items[part], lane, bits >> (part * part_bits));
  });
}

}  // namespace

Action arithmetic_action(const Instruction& instruction) {
  const std::string& name = instruction.words.front();
  const std::string& type = instruction.words.back();
  if (name == "mov") return move(instruction);
  if (name == "cvt") return conversion(instruction);
  if (name == "selp")
    return of_bits(instruction, [](u64 a, u64 b, u64 c, auto...) { return (c & 1U) != 0 ? a : b; });
  if (type == "f32") return float_action<float>(instruction);
  if (type == "f64") return float_action<double>(instruction);
  return instruction.words.size() > 1 && is_integer(type) ? integer_action(instruction) : Action{};
}

}  // namespace simulator
