#include "runtime/binary/elf_variables.hpp"

#include <algorithm>

#include "compile/variable_list.hpp"
#include "runtime/binary/elf.hpp"

namespace tilewright::detail {
namespace {

std::string text_at(std::string_view table, std::size_t offset) {
  return std::string{table.substr(offset, table.find('\0', offset) - offset)};
}

/// The objects in a table of symbols for which `wanted(section, symbol)` holds.
template <class Wanted>
std::vector<ModuleVariable> objects_in(std::string_view image, std::string_view table_name,
                                       std::string_view names_name, const Wanted& wanted) {
  const std::string_view symbols = find_section(image, table_name).value_or("");
  const std::string_view names = find_section(image, names_name).value_or("");
  const std::string_view section_names = find_section(image, ".shstrtab").value_or("");
  std::vector<ModuleVariable> found;
  for (std::size_t offset = 0; offset < symbols.size(); offset += sizeof(Elf64_Sym)) {
    const auto symbol = read_record<Elf64_Sym>(symbols, offset);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx >= SHN_LORESERVE) continue;
    if (!wanted(text_at(section_names, section_header(image, symbol.st_shndx).sh_name), symbol)) continue;
    const std::string name = text_at(names, symbol.st_name);
    found.push_back({.name = source_name(name), .symbols = {name}, .bytes = symbol.st_size});
  }
  return found;
}

// Not by a section's flags: the loader makes .data.rel.ro read-only.
bool is_writable(std::string_view section) { return section == ".data" || section == ".bss"; }

}  // namespace

std::vector<ModuleVariable> exported_globals(std::string_view image) {
  return objects_in(image, ".dynsym", ".dynstr",
                    [](std::string_view section, const Elf64_Sym&) { return is_writable(section); });
}

std::vector<ModuleVariable> gpu_globals(std::string_view image) {
  std::vector<ModuleVariable> objects =
      objects_in(image, ".symtab", ".strtab", [](std::string_view section, const Elf64_Sym& symbol) {
        // `__constant__` variables are in NVIDIA's bank 3, and in AMD's .rodata.
        return section.starts_with(".nv.global") || section == ".nv.constant3" || is_writable(section) ||
               (section == ".rodata" && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL);
      });
  const bool from_sycl = image.find(sycl_entry_prefix) != std::string_view::npos;
  if (!from_sycl)
    std::erase_if(objects, [](const ModuleVariable& each) { return is_reserved(each.symbols[0]); });
  if (!from_sycl && read_record<Elf64_Ehdr>(image, 0).e_machine != EM_CUDA) return objects;

  for (ModuleVariable& object : objects) object.is_used = false;
  for (const ListedVariable& listed : listed_variables(image)) {
    const auto object = std::ranges::find(objects, source_name(listed.mangled_name), &ModuleVariable::name);
    if (object == objects.end()) continue;
    object->is_used = true;
    if (listed.shared_bytes == 0) continue;
    // It is a pointer, padding up to the value's alignment, the value, and under 8 more bytes.
    object->initial_offset = (object->bytes - listed.shared_bytes) / sizeof(void*) * sizeof(void*);
    object->bytes = listed.shared_bytes;
  }
  if (from_sycl) std::erase_if(objects, [](const ModuleVariable& each) { return !each.is_used; });
  return objects;
}

}  // namespace tilewright::detail
