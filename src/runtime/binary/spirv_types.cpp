#include "runtime/binary/spirv_types.hpp"

#include <algorithm>
#include <bit>

namespace tilewright::detail::sycl {
namespace {

std::size_t aligned(std::size_t offset, std::size_t to) { return (offset + to - 1) / to * to; }

TypeLayout scalar(std::size_t bytes) {
  return {.bytes = bytes, .alignment = std::max<std::size_t>(bytes, 1)};
}

}  // namespace

void TypeLayouts::read(std::span<const Word> instruction) {
  const auto word = [&](std::size_t index) { return word_at(instruction, index); };
  if (instruction.size() < 2) return;
  const Word id = word(1);
  switch (opcode_of(instruction)) {
    case op_decorate:
      if (word(2) == decoration_packed) packed_.insert(id);
      break;
    case op_constant:
      integers_[word(2)] = word(3) | std::size_t{word(4)} << 32U;
      break;
    case op_type_bool:
      layouts_[id] = scalar(1);
      break;
    case op_type_int:
    case op_type_float:
      layouts_[id] = scalar(word(2) / 8);
      break;
    case op_type_vector:
      layouts_[id] = scalar(layouts_[word(2)].bytes * std::bit_ceil(std::size_t{word(3)}));
      break;
    case op_type_array:
      layouts_[id] = {.bytes = layouts_[word(2)].bytes * integers_[word(3)],
                      .alignment = layouts_[word(2)].alignment};
      break;
    case op_type_struct:
      layouts_[id] = lay_out(instruction.subspan(2), packed_.contains(id));
      break;
    case op_type_pointer:
    case op_type_untyped_pointer:
    case op_type_forward_pointer:
      layouts_[id] = {.bytes = sizeof(void*),
                      .alignment = sizeof(void*),
                      .storage = word(2),
                      .pointee = word(3),
                      .is_pointer = true};
      break;
    default:
      break;
  }
}

TypeLayout TypeLayouts::lay_out(std::span<const Word> members, bool packed) {
  TypeLayout whole;
  for (const Word member : members) {
    const TypeLayout& part = layouts_[member];
    if (part.bytes == 0) return {};
    const std::size_t alignment = packed ? 1 : part.alignment;
    const std::size_t offset = aligned(whole.bytes, alignment);
    whole.member_bytes[offset] = part.bytes;
    whole.bytes = offset + part.bytes;
    whole.alignment = std::max(whole.alignment, alignment);
  }
  whole.bytes = aligned(whole.bytes, whole.alignment);
  return whole;
}

}  // namespace tilewright::detail::sycl
