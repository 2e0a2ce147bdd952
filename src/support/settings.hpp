#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <tilewright/settings.hpp>

namespace tilewright::detail {

/// The settings as they were between two changes. Readers take no lock, so earlier versions stay alive.
struct SettingsVersion : Settings {
  const SettingsVersion* earlier = nullptr;
  std::uint32_t code_id = 0;
};

/// The settings in force, with no lock or copy. The object never changes and is never freed.
[[nodiscard]] const Settings& current_settings();

/// A number for the key of a table of kernels. It is equal for settings that give the same code: the same
/// compilers, flags and CUTLASS. `current` must come from `current_settings`.
[[nodiscard]] inline std::uint32_t code_settings_id(const Settings& current) {
  return static_cast<const SettingsVersion&>(current).code_id;  // NOLINT(*-static-cast-downcast)
}

/// The value of an environment variable; empty if it is not set.
[[nodiscard]] std::string environment(const char* name);

/// A line "NAME=value" for each variable that is set and matches one of `names`, in sorted order. The names
/// are separated by spaces, and may hold `*`.
[[nodiscard]] std::string environment_like(std::string_view names);

}  // namespace tilewright::detail
