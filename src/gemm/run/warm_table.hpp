#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

namespace tilewright::detail {

/// What one thread has worked out before, by a key of raw bytes. Each thread has its own, so it takes no
/// lock.
template <class Value>
class WarmTable {
 public:
  /// Starts a key. Its buffer is kept, so that a warm look-up allocates nothing.
  void start_key() { key_.clear(); }

  template <class... Parts>
    requires(std::has_unique_object_representations_v<Parts> && ...)
  void add(const Parts&... parts) {
    char bytes[(sizeof(Parts) + ...)];  // NOLINT(*-avoid-c-arrays): one append in place of many
    char* next = bytes;
    ((next = std::copy_n(reinterpret_cast<const char*>(&parts), sizeof(Parts), next)), ...);
    key_.append(bytes, sizeof(bytes));
  }

  void add_text(std::string_view text) {
    add(text.size());
    key_.append(text);
  }

  [[nodiscard]] const Value* find() const {
    const auto found = values_.find(key_);
    return found == values_.end() ? nullptr : &found->second;
  }

  /// Keeps the result of `make`, which may use the table itself. References last until the next insertion.
  template <class Make>
  const Value& insert(const Make& make) {
    std::string key = key_;
    Value value = make();
    // Sizes are part of most keys, so a program can bring any number. Starting again costs no compile.
    if (values_.size() >= capacity) values_.clear();
    return values_.insert_or_assign(std::move(key), std::move(value)).first->second;
  }

 private:
  static constexpr std::size_t capacity = 4096;

  std::string key_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace tilewright::detail
