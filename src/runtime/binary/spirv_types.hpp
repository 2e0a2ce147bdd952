#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>

#include "runtime/binary/spirv_words.hpp"

namespace tilewright::detail::sycl {

struct TypeLayout {
  std::size_t bytes = 0;  ///< 0 if the type, or a part of it, is of a kind that is not known here.
  std::size_t alignment = 1;
  std::map<std::size_t, std::size_t> member_bytes{};  ///< Of a struct, by offset.
  Word storage = 0;                                   ///< Of a pointer: its storage class.
  Word pointee = 0;
  bool is_pointer = false;
};

/// How the types of a SPIR-V module lie in memory, by OpenCL's rules.
class TypeLayouts {
 public:
  /// Takes each instruction in turn: SPIR-V gives decorations first, then each type before its uses.
  void read(std::span<const Word> instruction);

  [[nodiscard]] const TypeLayout& operator[](Word type) { return layouts_[type]; }

 private:
  [[nodiscard]] TypeLayout lay_out(std::span<const Word> members, bool packed);

  std::map<Word, TypeLayout> layouts_;
  std::map<Word, std::size_t> integers_;
  std::set<Word> packed_;
};

}  // namespace tilewright::detail::sycl
