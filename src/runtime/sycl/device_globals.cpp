// DPC++ emits a device_global as an unnamed struct. With device_image_scope its one member is the
// value. Without, it holds a pointer to the value, and then the initial value.
#include "runtime/sycl/device_globals.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "runtime/binary/spirv_types.hpp"

namespace tilewright::detail::sycl {
namespace {

/// What a module says of one of its ids.
struct Notes {
  std::string name;
  std::string host_name;
  std::size_t alignment = 0;
};

ModuleVariable describe_variable(const Notes& variable, const Notes& type, const TypeLayout& layout) {
  const auto& members = layout.member_bytes;
  const std::size_t offset = members.size() > 1 ? std::max(variable.alignment, sizeof(void*)) : 0;
  const auto value = members.find(offset);
  const std::string name = source_name(variable.name);
  if (value == members.end() || type.name.find("device_global") != std::string::npos) {
    throw DeviceError(
        fmt::format(R"(device_global "{}" has an unknown layout; expected that of DPC++ 2025.3)", name));
  }
  return {.name = name,
          .symbols = {variable.name, variable.host_name},
          .bytes = value->second,
          .initial_offset = offset};
}

}  // namespace

std::vector<ModuleVariable> device_globals(std::string_view spirv) {
  std::vector<Word> words = words_of(spirv);
  TypeLayouts layouts;
  std::map<Word, Notes> notes;
  std::vector<ModuleVariable> found;
  for (const std::span<const Word> instruction : instructions_of(words)) {
    layouts.read(instruction);
    const Word opcode = opcode_of(instruction);
    const auto word = [&](std::size_t index) { return word_at(instruction, index); };
    const bool gives_host_access =
        word(2) == decoration_host_access || word(2) == decoration_host_access_preview;
    if (opcode == op_name && word(2) != 0) {
      notes[word(1)].name = literal_string(instruction.subspan(2));
    } else if (opcode == op_decorate && word(2) == decoration_alignment) {
      notes[word(1)].alignment = word(3);
    } else if (opcode == op_decorate && gives_host_access && word(4) != 0) {
      notes[word(1)].host_name = literal_string(instruction.subspan(4));
    } else if (opcode == op_variable && !notes[word(2)].host_name.empty()) {
      const Word type = layouts[word(1)].pointee;
      found.push_back(describe_variable(notes[word(2)], notes[type], layouts[type]));
    }
  }
  return found;
}

}  // namespace tilewright::detail::sycl
