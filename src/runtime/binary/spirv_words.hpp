// Reading a SPIR-V module, instruction by instruction.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::detail::sycl {

using Word = std::uint32_t;

// Numbers from the SPIR-V specification.
inline constexpr Word op_name = 5;
inline constexpr Word op_entry_point = 15;
inline constexpr Word op_type_bool = 20;
inline constexpr Word op_type_int = 21;
inline constexpr Word op_type_float = 22;
inline constexpr Word op_type_vector = 23;
inline constexpr Word op_type_array = 28;
inline constexpr Word op_type_struct = 30;
inline constexpr Word op_type_pointer = 32;
inline constexpr Word op_type_forward_pointer = 39;
inline constexpr Word op_constant = 43;
inline constexpr Word op_spec_constant = 50;
inline constexpr Word op_function = 54;
inline constexpr Word op_function_parameter = 55;
inline constexpr Word op_variable = 59;
inline constexpr Word op_decorate = 71;
inline constexpr Word op_type_untyped_pointer = 4417;
inline constexpr Word decoration_spec_id = 1;
inline constexpr Word decoration_packed = 10;
inline constexpr Word decoration_linkage = 41;
inline constexpr Word decoration_alignment = 44;
inline constexpr Word decoration_host_access = 6188;
inline constexpr Word decoration_host_access_preview = 6147;

/// Throws DeviceError unless the bytes start as SPIR-V does.
[[nodiscard]] std::vector<Word> words_of(std::string_view spirv);

/// Views of `words`, each with its opcode's word first. Throws DeviceError if one is cut short.
[[nodiscard]] std::vector<std::span<Word>> instructions_of(std::vector<Word>& words);

[[nodiscard]] inline Word opcode_of(std::span<const Word> instruction) { return instruction[0] & 0xffffU; }

/// 0 past the end.
[[nodiscard]] inline Word word_at(std::span<const Word> instruction, std::size_t index) {
  return index < instruction.size() ? instruction[index] : 0;
}

[[nodiscard]] std::string literal_string(std::span<const Word> words);

}  // namespace tilewright::detail::sycl
