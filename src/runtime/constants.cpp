#include "runtime/constants.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <set>

#include <fmt/format.h>

#include <tilewright/constant.hpp>
#include "runtime/binary/spirv_words.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

// Indexed by `kernels::constant_type`; 0 stands for a name that is not declared.
constexpr auto type_names =
    std::to_array<std::string_view>({"", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16",
                                     "uint32", "uint64", "float", "double"});
constexpr std::size_t undeclared = 0;
constexpr std::size_t bool_type = kernels::constant_type<bool>;
constexpr std::size_t first_signed = kernels::constant_type<std::int8_t>;
constexpr std::size_t first_unsigned = kernels::constant_type<std::uint8_t>;
constexpr std::size_t float_type = kernels::constant_type<float>;
constexpr std::size_t double_type = kernels::constant_type<double>;

std::string to_text(const Constant& constant) {
  if (const auto* real = std::get_if<double>(&constant.value())) return fmt::format("{:#}", *real);
  return std::visit([](auto value) { return fmt::to_string(value); }, constant.value());
}

template <class To>
To converted(const Constant& constant) {
  return std::visit([](auto value) { return static_cast<To>(value); }, constant.value());
}

/// The value as a constant of `type` holds it; nothing if it cannot.
std::optional<std::uint64_t> bits_as(std::size_t type, const Constant& constant) {
  const Constant::Value& value = constant.value();
  if (type == undeclared || (type == bool_type) != std::holds_alternative<bool>(value)) return std::nullopt;
  if (type == double_type) return std::bit_cast<std::uint64_t>(converted<double>(constant));
  if (type == float_type) {
    const auto rounded = converted<float>(constant);
    if (std::isinf(rounded) && !std::isinf(converted<double>(constant))) return std::nullopt;
    return std::bit_cast<std::uint32_t>(rounded);
  }
  if (std::holds_alternative<double>(value)) return std::nullopt;
  const auto bits = converted<std::uint64_t>(constant);
  if (type == bool_type) return bits;
  const bool is_signed = type < first_unsigned;
  const bool negative = converted<double>(constant) < 0;
  const std::size_t width =
      (8U << (type - (is_signed ? first_signed : first_unsigned))) - (is_signed ? 1 : 0);
  const bool fits = (is_signed || !negative) && (width == 64 || (negative ? ~bits : bits) >> width == 0);
  return fits ? std::optional{bits} : std::nullopt;
}

[[noreturn]] void refuse(const std::string& name, const Constant& constant, std::size_t type) {
  if (type == undeclared) {
    throw OptionError(fmt::format(
        R"(constants has "{}"; expected a name that the source declares with TW_CONSTANT)", name));
  }
  throw DTypeError(fmt::format(R"(constant "{}" is {}; expected a value of its type, {})", name,
                               to_text(constant), type_names.at(type)));
}

bool is_identifier(std::string_view name) {
  const auto is_part = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !name.empty() && std::ranges::all_of(name, is_part);
}

std::string assertion_message(std::string_view name, std::size_t type) {
  return fmt::format("tw_constant:{}:{}:", name, type);
}

}  // namespace

std::string describe(const Constants& constants) {
  std::string text;
  for (const auto& [name, constant] : constants) {
    text += fmt::format("{}:{}={}/{}\n", name.size(), name, to_text(constant),
                        bits_as(double_type, constant).value_or(0));
  }
  return text;
}

std::string specialize_spirv(std::string_view spirv, const Constants& constants) {
  using namespace sycl;
  constexpr std::string_view export_prefix = "tw_constant_";
  constexpr Word type_mask = 15;
  std::vector<Word> words = words_of(spirv);
  std::map<Word, const Constants::value_type*> given;  // By id, without the type.
  std::set<std::string> missing;
  for (const auto& entry : constants) missing.insert(entry.first);

  std::map<Word, Word> ids;
  const std::vector<std::span<Word>> instructions = instructions_of(words);
  for (const std::span<Word> instruction : instructions) {
    if (opcode_of(instruction) != op_decorate || instruction.size() < 4) continue;
    if (instruction[2] == decoration_spec_id) ids[instruction[1]] = instruction[3];
    if (instruction[2] != decoration_linkage) continue;
    const std::string symbol = literal_string(instruction.subspan(3));
    if (!symbol.starts_with(export_prefix)) continue;
    const auto entry = constants.find(symbol.substr(export_prefix.size()));
    if (entry == constants.end()) continue;
    const auto id = kernels::constant_id(entry->first.c_str(), 0);
    given[static_cast<Word>(id)] = &*entry;
  }
  for (const std::span<Word> instruction : instructions) {
    if (opcode_of(instruction) != op_spec_constant || instruction.size() != 5) continue;
    const Word id = ids[instruction[2]];
    const auto entry = given.find(id & ~type_mask);
    if (entry == given.end()) continue;
    const auto& [name, constant] = *entry->second;
    const std::optional<std::uint64_t> bits = bits_as(id & type_mask, constant);
    if (!bits) refuse(name, constant, id & type_mask);
    instruction[3] = static_cast<Word>(*bits);
    instruction[4] = static_cast<Word>(*bits >> 32U);
    missing.erase(name);
  }
  for (const std::string& name : missing) refuse(name, constants.at(name), undeclared);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word)};
}

void add_constants(CompileRequest& request, const Constants& constants) {
  if (constants.empty()) return;
  request.source += "\n\nconstexpr int tw_constant_type(const void*) { return 0; }\n";
  for (const auto& [name, constant] : constants) {
    if (!is_identifier(name)) refuse(name, constant, undeclared);
    const auto define = [&, &name = name](std::string_view kind, std::optional<std::uint64_t> bits) {
      request.options.push_back(fmt::format("-DTW_{}_{}={}ULL", kind, name, bits.value_or(0)));
    };
    request.options.push_back(fmt::format("-DTW_GIVEN_{}=1", name));
    const bool is_real = std::holds_alternative<double>(constant.value());
    define("INTEGER", is_real ? 0 : converted<std::uint64_t>(constant));
    define("FLOAT", bits_as(float_type, constant));
    define("DOUBLE", bits_as(double_type, constant));
    request.source += fmt::format("struct tw_declared_{};\n", name);
    for (std::size_t type = 0; type < type_names.size(); ++type) {
      if (bits_as(type, constant)) continue;
      // The message is split, so that a log that only quotes the line does not hold it.
      const std::string message = assertion_message(name, type);
      request.source += fmt::format(
          "static_assert(tw_constant_type(static_cast<tw_declared_{}*>(nullptr)) != {}, \"{}\" \"{}\");\n",
          name, type, message.front(), message.substr(1));
    }
  }
}

void throw_if_constant_failed(const CompileError& failure, const Constants& constants) {
  const std::string& log = failure.log();
  for (const auto& [name, constant] : constants) {
    for (std::size_t type = 0; type < type_names.size(); ++type) {
      const std::size_t at = log.find(assertion_message(name, type));
      if (at == std::string::npos) continue;
      // An earlier error may be the reason that the declaration is missing.
      if (log.find("error") >= log.rfind('\n', at) + 1) refuse(name, constant, type);
      if (type != undeclared) refuse(name, constant, type);
    }
  }
}

}  // namespace tilewright::detail
