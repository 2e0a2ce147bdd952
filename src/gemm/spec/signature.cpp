#include "gemm/spec/signature.hpp"

#include <atomic>
#include <map>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

namespace tilewright::detail {
namespace {

void add_flag(CallKey& key, bool flag) { key.add(flag); }
void add_flag(CallKey& key, const std::string& text) { key.add_text(text); }
void add_flag(CallKey& key, std::optional<Language> language) { key.add(*language); }

void add_flag(CallKey& key, const std::vector<DType>& types) {
  key.add_text({reinterpret_cast<const char*>(types.data()), types.size()});
}

void add_flag(CallKey& key, const Config& config) {
  key.add(config.size());
  for (const auto& [name, value] : config) {
    key.add_text(name);
    key.add(value);
  }
}

std::vector<Binding> bindings_of(const BoundCall& call) {
  std::multimap<Position, Binding> ordered;
  const auto add = [&](const auto& bound) -> Binding& {
    const SlotRule& rule = rule_of(bound.slot);
    const char* const key = rule.count == SlotRule::Count::named ? bound.name : nullptr;
    Binding binding{.role = rule.role, .name = key != nullptr ? key : ""};
    if (rule.part_of == SlotRule::PartOf::b && call.count(bound.slot) > 1) binding.weight = bound.index;
    return ordered.emplace(Position{bound.slot, bound.index, key}, std::move(binding))->second;
  };
  for (const BoundArray& array : call.inputs()) add(array).array = ArrayAccess{.dtype = array.dtype};
  for (const BoundNumber& number : call.numbers()) add(number).number = number.kind;
  std::vector<Binding> bindings;
  for (auto& [position, binding] : ordered) bindings.push_back(std::move(binding));
  return bindings;
}

void check_output_count(std::string_view argument, std::size_t given, std::size_t outputs) {
  if (given != 0 && given != outputs) {
    throw ShapeError(
        fmt::format("{} has {} entries; expected {}, one for each output", argument, given, outputs));
  }
}

std::vector<DType> output_types(const BoundCall& call, const Epilogue& epilogue) {
  const std::vector<DType>& asked = call.options().out_dtype;
  const std::span given = call.outputs();
  check_output_count("out_dtype", asked.size(), epilogue.outputs.size());
  check_output_count("out", given.size(), epilogue.outputs.size());

  std::vector<DType> types;
  for (const OutputType& inferred : epilogue.outputs) {
    const std::size_t index = types.size();
    const DType expected = asked.empty() ? inferred.dtype : asked[index];
    if (inferred.is_cast && expected != inferred.dtype) {
      throw DTypeError(fmt::format("out_dtype is {}; expected {}, which the epilogue casts to",
                                   to_string(expected), to_string(inferred.dtype)));
    }
    const DType type = given.empty() ? expected : given[index].dtype;
    // An `out` of another float type is a choice of precision, as i32 or i64 is for an integer. Any other
    // would drop fractions or digits unasked.
    const bool is_choice = is_float(type) || (inferred.is_integer && size_of(type) >= size_of(DType::i32));
    if (type != expected && (inferred.is_cast || !asked.empty() || !is_choice)) {
      throw DTypeError(fmt::format("out has type {}; expected {}", to_string(type), to_string(expected)));
    }
    types.push_back(type);
  }
  return types;
}

CallSignature make_signature(const BoundCall& call) {
  static std::atomic<std::uint64_t> made;
  Epilogue epilogue = check_epilogue(call.options().epilogue, call.a().dtype,
                                     static_cast<int>(call.weights().size()), bindings_of(call));
  std::vector<DType> types = output_types(call, epilogue);
  choose_arithmetic(epilogue, types);
  return {.id = ++made, .epilogue = std::move(epilogue), .output_types = std::move(types)};
}

}  // namespace

void add_signature(CallKey& key, const BoundCall& call) {
  // Flags at their defaults cost one bit each, in the last word.
  std::uint32_t flags_set = 0;
  for_each_flag(call.options(), [&](const char* /*name*/, const auto& flag) {
    flags_set = (flags_set << 1U) | (is_set(flag) ? 1U : 0U);
    if (is_set(flag)) add_flag(key, flag);
  });
  for (const BoundArray& array : call.arrays()) {
    key.add(array.slot, array.index, array.dtype, array.per_group);
    if (array.slot == Slot::args) key.add_text(array.name);
  }
  for (const BoundNumber& number : call.numbers()) {
    key.add(number.slot, number.index, number.kind);
    if (number.slot == Slot::args) key.add_text(number.name);
  }
  key.add(flags_set, static_cast<std::uint8_t>(call.arrays().size()),
          static_cast<std::uint8_t>(call.numbers().size()), call.a_rows());
}

const CallSignature& signature_of(const BoundCall& call) {
  thread_local ThreadMemo<CallSignature> signatures;
  add_signature(signatures.new_key(), call);
  return signatures.find_or_make([&] { return make_signature(call); });
}

}  // namespace tilewright::detail
