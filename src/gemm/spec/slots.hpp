// The two tables that say what a product is made of: its slots, which hold arrays and numbers, and its flags.
// Keys, records, a plan's checks and Python's keywords are all derived from them.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include <tilewright/plan.hpp>

#include "epilogue/epilogue.hpp"

namespace tilewright::detail {

/// The role of an array or a number in a product. Kernels take them in this order.
enum class Slot : std::uint8_t { offsets, a, b, alpha, beta, c, scale_a, scale_b, args, out };

struct SlotRule {
  enum class Use : std::uint8_t {
    index,     ///< Integers that steer the kernel. All other arrays reach it as batches of matrices.
    operand,   ///< Multiplied in the main loop.
    epilogue,  ///< Read once the sums are complete. May be a number.
    output,
  };
  enum class Count : std::uint8_t { one, several, named };
  enum class PartOf : std::uint8_t { neither, a, b };

  const char* name;  ///< As a keyword, and as a field of a record.
  Use use;
  Count count = Count::one;
  PartOf part_of = PartOf::neither;  ///< A part of `a` follows its rows, and a part of `b` its columns.
  Role role = Role::argument;        ///< In the epilogue.
};

inline constexpr auto slot_rules = [] {
  using enum SlotRule::Use;
  using enum SlotRule::Count;
  using PartOf = SlotRule::PartOf;
  return std::to_array<SlotRule>({{"offsets", index},
                                  {"a", operand, one, PartOf::a},
                                  {"b", operand, several, PartOf::b},
                                  {"alpha", epilogue, one, PartOf::neither, Role::alpha},
                                  {"beta", epilogue, one, PartOf::neither, Role::beta},
                                  {"c", epilogue, one, PartOf::neither, Role::c},
                                  {"scale_a", epilogue, one, PartOf::a, Role::scale_a},
                                  {"scale_b", epilogue, several, PartOf::b, Role::scale_b},
                                  {"args", epilogue, named},
                                  {"out", output, several}});
}();
static_assert(slot_rules.size() == static_cast<std::size_t>(Slot::out) + 1);

inline constexpr auto all_slots = [] {
  std::array<Slot, slot_rules.size()> slots{};
  for (std::size_t index = 0; index < slots.size(); ++index) slots[index] = static_cast<Slot>(index);
  return slots;
}();

[[nodiscard]] constexpr const SlotRule& rule_of(Slot slot) {
  return slot_rules[static_cast<std::size_t>(slot)];
}

/// Visits the fields of GemmOptions or CallOptions that fill a slot, in the order of the slots.
template <class Options, class Visit>
void for_each_slot_field(Options& options, const Visit& visit) {
  visit(Slot::c, options.c);
  visit(Slot::scale_a, options.scale_a);
  visit(Slot::scale_b, options.scale_b);
  visit(Slot::args, options.args);
}

/// Visits each flag with its name: the fields of GemmOptions, other than slots, that can change the kernel.
template <class Options, class Visit>
void for_each_flag(Options& options, const Visit& visit) {
  // Names every field, so that a new one does not compile until it has been considered here.
  auto& [c, alpha, beta, epilogue, args, scale_a, scale_b, out_dtype, device, stream, workspace, tf32, tune,
         family, config, language, target, on_tune_progress, batch_invariant, allocator] = options;
  visit("epilogue", epilogue);
  visit("out_dtype", out_dtype);
  visit("tf32", tf32);
  visit("batch_invariant", batch_invariant);
  visit("tune", tune);
  visit("family", family);
  visit("config", config);
  visit("language", language);
}

/// Whether a flag differs from its default, which is always empty or false.
template <class Flag>
[[nodiscard]] bool is_set(const Flag& flag) {
  if constexpr (requires { flag.empty(); }) {
    return !flag.empty();
  } else {
    return static_cast<bool>(flag);
  }
}

/// Where one value stands in a product.
struct Position {
  Slot slot;
  std::uint8_t index = 0;     ///< In a slot that holds several.
  const char* key = nullptr;  ///< In a slot whose values have names.

  [[nodiscard]] const char* name() const { return key != nullptr ? key : rule_of(slot).name; }

  friend std::strong_ordering operator<=>(const Position& left, const Position& right) {
    if (left.slot != right.slot) return left.slot <=> right.slot;
    return left.key != nullptr ? std::strcmp(left.key, right.key) <=> 0 : left.index <=> right.index;
  }
  friend bool operator==(const Position& left, const Position& right) { return std::is_eq(left <=> right); }
};

/// The arrays that a function takes before its options. `Array` is TensorView or Spec.
template <class Array>
struct Operands {
  const Array& a;
  std::span<const Array> b;
  const Array* offsets = nullptr;
};

template <class Item, class Visit>
void for_each_in_slot(Slot slot, std::span<const Item> items, const Visit& visit) {
  std::uint8_t index = 0;
  for (const Item& item : items) visit(Position{slot, index++}, item);
}

template <class Visit>
void for_each_in_slot(Slot slot, const std::vector<Value>& values, const Visit& visit) {
  for_each_in_slot(slot, std::span{values}, visit);
}

template <class Visit>
void for_each_in_slot(Slot slot, const std::optional<Value>& value, const Visit& visit) {
  if (value) visit(Position{slot}, *value);
}

/// In the order of their names, so that the caller's order makes no other kernel. Allocates nothing.
template <class Visit>
void for_each_in_slot(Slot slot, const std::vector<Argument>& arguments, const Visit& visit) {
  const auto precedes = [](const Argument* left, const Argument* right) {
    const int order = left->name.compare(right->name);
    return order != 0 ? order < 0 : left < right;
  };
  const Argument* last = nullptr;
  for (std::size_t count = 0; count < arguments.size(); ++count) {
    const Argument* next = nullptr;
    for (const Argument& each : arguments) {
      if ((last == nullptr || precedes(last, &each)) && (next == nullptr || precedes(&each, next)))
        next = &each;
    }
    visit(Position{slot, 0, next->name.c_str()}, next->value);
    last = next;
  }
}

/// Visits the position and the value of every input of a call, in order.
template <class Array, class Options, class Visit>
void for_each_input(const Operands<Array>& operands, const Options& options, const Visit& visit) {
  if (operands.offsets != nullptr) visit(Position{Slot::offsets}, *operands.offsets);
  visit(Position{Slot::a}, operands.a);
  for_each_in_slot(Slot::b, operands.b, visit);
  if constexpr (std::is_same_v<Options, GemmOptions>) {
    const auto visit_factor = [&](Slot slot, Number factor) {
      const std::optional<std::int64_t> whole = factor.integer();
      visit(Position{slot}, whole ? Value{*whole} : Value{static_cast<double>(factor)});
    };
    visit_factor(Slot::alpha, options.alpha);
    if (options.c || options.beta.value_or(0) != 0) visit_factor(Slot::beta, options.beta.value_or(1));
  }
  for_each_slot_field(options, [&](Slot slot, const auto& field) { for_each_in_slot(slot, field, visit); });
}

}  // namespace tilewright::detail
