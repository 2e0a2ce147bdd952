#include "runtime/binary/spirv.hpp"

#include "runtime/binary/spirv_types.hpp"

namespace tilewright::detail::sycl {
namespace {

using bridge::ArgumentKind;

// Numbers from the SPIR-V specification.
constexpr Word workgroup_storage = 4;
constexpr Word function_storage = 7;

Parameter parameter_of(Word type, TypeLayouts& layouts) {
  const TypeLayout& layout = layouts[type];
  if (!layout.is_pointer) return {ArgumentKind::value, layout.bytes};
  // A struct passed by value appears as a pointer to the function's own copy.
  if (layout.storage == function_storage) return {ArgumentKind::value, layouts[layout.pointee].bytes};
  return {layout.storage == workgroup_storage ? ArgumentKind::local_memory : ArgumentKind::pointer,
          layout.bytes};
}

}  // namespace

std::map<std::string, Signature> entry_points(std::string_view spirv) {
  std::vector<Word> words = words_of(spirv);
  std::map<Word, std::string> names;
  TypeLayouts layouts;
  std::map<std::string, Signature> found;
  Signature* current = nullptr;
  for (const std::span<const Word> instruction : instructions_of(words)) {
    layouts.read(instruction);
    if (instruction.size() < 3) continue;
    const Word opcode = opcode_of(instruction);
    if (opcode == op_entry_point) {
      names[instruction[2]] = literal_string(instruction.subspan(3));
    } else if (opcode == op_function) {
      const auto name = names.find(instruction[2]);
      current = name == names.end() ? nullptr : &found[name->second];
    } else if (opcode == op_function_parameter && current != nullptr) {
      current->push_back(parameter_of(instruction[1], layouts));
    }
  }
  return found;
}

}  // namespace tilewright::detail::sycl
