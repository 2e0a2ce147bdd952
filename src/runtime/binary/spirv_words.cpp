#include "runtime/binary/spirv_words.hpp"

#include <cstring>

#include <tilewright/errors.hpp>

namespace tilewright::detail::sycl {
namespace {

constexpr Word magic = 0x07230203;
constexpr std::size_t header_words = 5;

}  // namespace

std::vector<Word> words_of(std::string_view spirv) {
  std::vector<Word> words(spirv.size() / sizeof(Word));
  if (words.size() < header_words) throw DeviceError("the program is too short to be SPIR-V");
  std::memcpy(words.data(), spirv.data(), words.size() * sizeof(Word));
  if (words.front() != magic) throw DeviceError("the program is not SPIR-V");
  return words;
}

std::vector<std::span<Word>> instructions_of(std::vector<Word>& words) {
  std::vector<std::span<Word>> instructions;
  for (auto rest = std::span{words}.subspan(header_words); !rest.empty();) {
    const std::size_t length = rest[0] >> 16U;
    if (length == 0 || length > rest.size()) throw DeviceError("the program's SPIR-V is cut short");
    instructions.push_back(rest.first(length));
    rest = rest.subspan(length);
  }
  return instructions;
}

std::string literal_string(std::span<const Word> words) {
  const std::string_view padded{reinterpret_cast<const char*>(words.data()), words.size_bytes()};
  return std::string{padded.substr(0, padded.find('\0'))};
}

}  // namespace tilewright::detail::sycl
