#pragma once

#include <span>
#include <string_view>

namespace tilewright::detail {

/// A file of `kernels/`, carried inside the library. The views end in a null character.
struct EmbeddedFile {
  std::string_view name;  ///< As source includes it: "tilewright/gemm/simt/kernel.hpp".
  std::string_view text;
  std::string_view digest;  ///< Of `text`.
};

[[nodiscard]] std::span<const EmbeddedFile> embedded_files();

/// The bytes of the program built from runner/hiprtc.cpp.
[[nodiscard]] std::string_view hiprtc_runner();

}  // namespace tilewright::detail
