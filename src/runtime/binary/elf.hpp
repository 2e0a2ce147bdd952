#pragma once

#include <elf.h>

#include <cstddef>
#include <optional>
#include <string_view>

namespace tilewright::detail {

/// The record at `offset`, with zeros for what lies past the end. Throws std::out_of_range if it starts
/// there.
template <class Record>
[[nodiscard]] Record read_record(std::string_view bytes, std::size_t offset) {
  Record record{};
  bytes.copy(reinterpret_cast<char*>(&record), sizeof record, offset);
  return record;
}

[[nodiscard]] inline Elf64_Shdr section_header(std::string_view file, std::size_t index) {
  return read_record<Elf64_Shdr>(file,
                                 read_record<Elf64_Ehdr>(file, 0).e_shoff + (index * sizeof(Elf64_Shdr)));
}

/// The contents of a 64-bit ELF file's section. Throws std::out_of_range if the file is malformed.
[[nodiscard]] inline std::optional<std::string_view> find_section(std::string_view file,
                                                                  std::string_view name) {
  if (!file.starts_with(ELFMAG)) return std::nullopt;
  const auto header = read_record<Elf64_Ehdr>(file, 0);
  const std::string_view names = file.substr(section_header(file, header.e_shstrndx).sh_offset);
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr section = section_header(file, index);
    const std::string_view rest = names.substr(section.sh_name);
    if (rest.substr(0, rest.find('\0')) == name) return file.substr(section.sh_offset, section.sh_size);
  }
  return std::nullopt;
}

}  // namespace tilewright::detail
