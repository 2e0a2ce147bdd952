#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tilewright::detail {

/// Facts about a call, packed into words and hashed as they come.
class CallKey {
 public:
  struct Hash {
    std::size_t operator()(const CallKey& key) const noexcept { return key.hash_; }
  };

  /// Keeps its memory, so that a key that is used again allocates nothing.
  void clear() {
    words_.clear();
    hash_ = 0;
  }

  template <class... Parts>
    requires(std::has_unique_object_representations_v<Parts> && ...)
  void add(const Parts&... parts) {
    std::array<std::uint64_t, ((sizeof(Parts) + ...) + 7) / 8> words{};
    auto* next = reinterpret_cast<char*>(words.data());
    ((std::memcpy(next, &parts, sizeof(Parts)), next += sizeof(Parts)), ...);
    for (const std::uint64_t word : words) add_word(word);
  }

  void add_text(std::string_view text) {
    add_word(text.size());
    std::uint64_t word = 0;
    for (; text.size() >= sizeof(word); text.remove_prefix(sizeof(word))) {
      std::memcpy(&word, text.data(), sizeof(word));
      add_word(word);
    }
    for (const char letter : text) word = (word << 8U) | static_cast<unsigned char>(letter);
    if (!text.empty()) add_word(word);
  }

  friend bool operator==(const CallKey&, const CallKey&) = default;

 private:
  void add_word(std::uint64_t word) {
    words_.push_back(word);
    hash_ = (std::rotl(hash_, 23) ^ word) * 0x9E3779B97F4A7C15U;
  }

  std::uint64_t hash_ = 0;
  std::vector<std::uint64_t> words_;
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
    CallKey key = key_;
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
