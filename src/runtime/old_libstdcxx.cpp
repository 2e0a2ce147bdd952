#include "runtime/old_libstdcxx.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/binary/elf.hpp"
#include "support/files.hpp"
#include "support/loaded_image.hpp"
#include "support/log.hpp"
#include "support/shared_library.hpp"

namespace tilewright::detail {
namespace {

constexpr std::string_view new_version = "CXXABI_1.3.15";
constexpr std::string_view new_function = "__cxa_call_terminate";

/// Edits a shared object's list of what it needs. Throws std::out_of_range if the file is malformed.
class Imports {
 public:
  explicit Imports(std::string& file) : file_(&file) {}

  /// Whatever else needs the version stays required, so the loader still refuses a library that uses more.
  void make_optional(std::string_view function, std::string_view version) {
    for (std::size_t index = 0; index < read<Elf64_Ehdr>(0).e_shnum; ++index) {
      const Elf64_Shdr table = section(index);
      if (table.sh_type == SHT_DYNSYM) weaken_symbol(table, function);
      if (table.sh_type == SHT_GNU_verneed) weaken_version(table, version);
    }
  }

  /// The sonames of the libraries that it needs.
  [[nodiscard]] std::vector<std::string> libraries() const {
    std::vector<std::string> names;
    for (std::size_t index = 0; index < read<Elf64_Ehdr>(0).e_shnum; ++index) {
      const Elf64_Shdr table = section(index);
      if (table.sh_type != SHT_DYNAMIC) continue;
      for (std::size_t at = table.sh_offset; at < table.sh_offset + table.sh_size; at += sizeof(Elf64_Dyn))
        if (const auto entry = read<Elf64_Dyn>(at); entry.d_tag == DT_NEEDED)
          names.emplace_back(name_in(table, entry.d_un.d_val));
    }
    return names;
  }

 private:
  template <class Record>
  [[nodiscard]] Record read(std::size_t offset) const {
    return read_record<Record>(*file_, offset);
  }

  template <class Record>
  void write(std::size_t offset, const Record& record) {
    file_->replace(offset, sizeof record, reinterpret_cast<const char*>(&record), sizeof record);
  }

  [[nodiscard]] Elf64_Shdr section(std::size_t index) const { return section_header(*file_, index); }

  [[nodiscard]] std::string_view name_in(const Elf64_Shdr& table, std::size_t offset) const {
    return &file_->at(section(table.sh_link).sh_offset + offset);
  }

  void weaken_symbol(const Elf64_Shdr& table, std::string_view function) {
    for (std::size_t at = table.sh_offset; at < table.sh_offset + table.sh_size; at += sizeof(Elf64_Sym)) {
      auto symbol = read<Elf64_Sym>(at);
      if (name_in(table, symbol.st_name) != function) continue;
      symbol.st_info = ELF64_ST_INFO(STB_WEAK, STT_FUNC);
      write(at, symbol);
    }
  }

  void weaken_version(const Elf64_Shdr& table, std::string_view version) {
    std::size_t library_at = table.sh_offset;
    for (std::size_t libraries = table.sh_info; libraries > 0; --libraries) {
      const auto library = read<Elf64_Verneed>(library_at);
      std::size_t at = library_at + library.vn_aux;
      for (int versions = library.vn_cnt; versions > 0; --versions) {
        auto needed = read<Elf64_Vernaux>(at);
        if (name_in(table, needed.vna_name) == version) needed.vna_flags |= VER_FLG_WEAK;
        write(at, needed);
        at += needed.vna_next;
      }
      library_at += library.vn_next;
    }
  }

  std::string* file_;
};

}  // namespace

void load_despite_old_libstdcxx(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.parent_path();
  std::string failure;
  if (dlopen(path.filename().c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr ||
      SharedLibrary::open(std::array{path.string()}, failure) ||
      failure.find(new_version) == std::string::npos)
    return;
  try {
    std::string file = read_file(path).value();
    // A copy in memory has no folder in which to seek its neighbours.
    for (const std::string& name : Imports{file}.libraries()) load_despite_old_libstdcxx(folder / name);
    Imports{file}.make_optional(new_function, new_version);
    LoadedImage{file}.keep();
    log_info("loaded a copy of {} that does not need {}", path.string(), new_version);
  } catch (const std::exception& error) {
    log_warning("{} needs a newer libstdc++; set LD_PRELOAD to {} ({})", path.string(),
                (folder / "libstdc++.so.6").string(), error.what());
  }
}

}  // namespace tilewright::detail
