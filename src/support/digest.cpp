#include "support/digest.hpp"

#include <array>
#include <cstddef>

#include <tilewright/errors.hpp>

// libcrypto's one-call functions, which are the same in OpenSSL 1.1, 3 and later. They expose no structure,
// so the build needs no header.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
const struct evp_md_st* EVP_sha256();
unsigned char* SHA256(const unsigned char* bytes, std::size_t count, unsigned char* result);
unsigned char* HMAC(const struct evp_md_st* hash, const void* key, int key_count, const unsigned char* bytes,
                    std::size_t count, unsigned char* result, unsigned* result_count);
}
// NOLINTEND(readability-identifier-naming)

namespace tilewright::detail {
namespace {

using Sha256 = std::array<unsigned char, 32>;

const unsigned char* bytes_in(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.empty() ? "" : text.data());
}

std::string hexadecimal(const Sha256& hash, bool computed) {
  if (!computed) throw CacheError("OpenSSL could not compute SHA-256; check its configuration");
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : hash) text += {digits[byte / 16], digits[byte % 16]};
  return text;
}

}  // namespace

std::string digest(std::string_view bytes) {
  Sha256 hash{};
  return hexadecimal(hash, SHA256(bytes_in(bytes), bytes.size(), hash.data()) != nullptr);
}

std::string keyed_digest(std::string_view secret, std::string_view bytes) {
  Sha256 hash{};
  return hexadecimal(hash, HMAC(EVP_sha256(), bytes_in(secret), static_cast<int>(secret.size()),
                                bytes_in(bytes), bytes.size(), hash.data(), nullptr) != nullptr);
}

}  // namespace tilewright::detail
