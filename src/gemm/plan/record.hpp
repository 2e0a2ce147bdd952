#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gemm/resolve/resolved_call.hpp"

namespace tilewright::detail {

/// How every line of a record begins.
inline constexpr std::string_view record_mark = R"({"tilewright-record")";

/// Appends the call to the file that `Settings::record` names, if it names one, unless this process has
/// already put a call there that takes the same kernel. `device` may be empty.
void record(const ResolvedCall& call, const Target& target, std::string_view device);

struct RecordedProduct {
  GemmSpec spec;  ///< Its options have the target that it was planned for.
  std::string device;
};

/// Nothing if the line ends early, as when its writer was killed. Throws OptionError for any other fault.
[[nodiscard]] std::optional<RecordedProduct> parse_record(std::string_view line);

}  // namespace tilewright::detail
