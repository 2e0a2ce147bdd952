#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tilewright::detail {

/// Facts about a call, packed into words.
class CallKey {
 public:
  struct Hash {
    std::size_t operator()(const CallKey& key) const {
      std::uint64_t hash = 0;
      for (const std::uint64_t word : key.words()) hash = (std::rotl(hash, 23) ^ word) * 0x9E3779B97F4A7C15U;
      return hash;
    }
  };

  /// Keeps its memory, so that a key that is used again allocates nothing.
  void clear() { size_ = 0; }

  template <class... Parts>
    requires(std::has_unique_object_representations_v<Parts> && ...)
  void add(const Parts&... parts) {
    char* next = extend((sizeof(Parts) + ...));
    ((std::memcpy(next, &parts, sizeof(Parts)), next += sizeof(Parts)), ...);
  }

  void add_text(std::string_view text) {
    add(text.size());
    if (!text.empty()) text.copy(extend(text.size()), text.size());
  }

  /// A copy with no spare memory.
  [[nodiscard]] CallKey trimmed() const {
    CallKey copy;
    copy.buffer_.assign(words().begin(), words().end());
    copy.size_ = size_;
    return copy;
  }

  friend bool operator==(const CallKey& left, const CallKey& right) {
    return left.size_ == right.size_ &&
           std::equal(left.buffer_.data(), left.buffer_.data() + left.size_, right.buffer_.data());
  }

 private:
  [[nodiscard]] std::span<const std::uint64_t> words() const { return {buffer_.data(), size_}; }

  /// Room for that many more bytes, padded with zeros to whole words.
  char* extend(std::size_t bytes) {
    const std::size_t begin = size_;
    const std::size_t end = size_ = begin + ((bytes + 7) / 8);
    if (end > buffer_.size()) [[unlikely]]
      buffer_.resize(end);
    std::uint64_t* const words = buffer_.data();
    words[end - 1] = 0;
    return reinterpret_cast<char*>(words + begin);
  }

  std::size_t size_ = 0;
  std::vector<std::uint64_t> buffer_;
};

/// What one thread has worked out before. Each thread has its own, so it takes no lock.
template <class Result>
class ThreadMemo {
 public:
  /// The key of the next `find_or_make`, empty.
  [[nodiscard]] CallKey& new_key() {
    key_.clear();
    return key_;
  }

  /// `make` may use this memo itself. The reference lasts for thousands of further results.
  template <class Make>
  const Result& find_or_make(const Make& make) {
    if (const auto found = results_.find(key_); found != results_.end()) return found->second;
    CallKey key = key_.trimmed();
    Result result = make();
    // Sizes are part of some keys, so a program can bring any number. Starting again costs no compile.
    if (results_.size() >= capacity) retired_ = std::exchange(results_, {});
    return results_.try_emplace(std::move(key), std::move(result)).first->second;
  }

 private:
  static constexpr std::size_t capacity = 4096;

  CallKey key_;
  std::unordered_map<CallKey, Result, CallKey::Hash> results_;
  decltype(results_) retired_;  // A call that is under way may still refer to one.
};

}  // namespace tilewright::detail
