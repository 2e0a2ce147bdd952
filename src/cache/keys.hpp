#pragma once

#include <string>
#include <string_view>

#include "cache/entry.hpp"
#include "compile/job.hpp"

namespace tilewright::detail {

/// What all variants of a request share: toolchain, target, flags, embedded headers and source. Its digest is
/// their key on disk.
[[nodiscard]] Entry describe_request(const Job& job);

/// `request_digest`, joined with the headers that the search path gives now and the files that options name.
[[nodiscard]] std::string program_key(const Job& job, const std::string& request_digest);

[[nodiscard]] Entry describe_record(std::string_view kind, std::string_view identity);

/// The name of a record's file, under its key.
inline constexpr const char* record_name = "record";

[[nodiscard]] bool is_record(const Entry& entry);

/// The key that a whole entry belongs under.
[[nodiscard]] std::string key_of(const Entry& entry);

/// The key that people see: for a variant, its `program_key`.
[[nodiscard]] std::string_view public_key(const Entry& entry);

}  // namespace tilewright::detail
