#include "support/settings.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <set>
#include <tuple>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <tilewright/errors.hpp>

#include "support/text.hpp"

namespace tilewright {
namespace {

using detail::environment;

bool parse_switch(std::string_view text) {
  const std::string word = detail::lower_case(detail::trim(text));
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  throw OptionError(fmt::format("'{}' is not a switch; expected 1 or 0", text));
}

template <class Value, class Parse>
void read_variable(const char* name, Value& value, Parse parse) {
  const std::string text = environment(name);
  try {
    if (!text.empty()) value = parse(text);
  } catch (const OptionError& error) {
    throw OptionError(fmt::format("{}: {}", name, error.what()));
  }
}

std::filesystem::path default_cache_dir() {
  if (const std::filesystem::path base = environment("XDG_CACHE_HOME"); base.is_absolute())
    return base / "tilewright";
  return "~/.cache/tilewright";
}

/// So that a later change of working folder does not move it.
void anchor(std::filesystem::path& path) {
  const std::string home = environment("HOME");
  if (path.native().starts_with("~/"))
    path = std::filesystem::path{home.empty() ? "/" : home} / path.native().substr(2);
  std::error_code error;
  if (auto absolute = std::filesystem::absolute(path, error); !error) path = std::move(absolute);
}

void check_and_anchor(Settings& settings) {
  if (settings.cache_dir.empty()) throw OptionError("cache_dir is empty; expected a folder");
  if (settings.optimization_level < 0 || settings.optimization_level > 3)
    throw OptionError(fmt::format("optimization_level is {}; expected 0 to 3", settings.optimization_level));
  // OpenMP ends the process if it cannot start a thread.
  static const auto most_threads = std::max(1024L, sysconf(_SC_NPROCESSORS_CONF));
  if (settings.cpu.threads < 0 || settings.cpu.threads > most_threads) {
    throw OptionError(fmt::format("cpu.threads is {}; expected 1 to {}, or 0 for one on each core",
                                  settings.cpu.threads, most_threads));
  }
  if (settings.log > LogLevel::info)
    throw OptionError(
        fmt::format("log is {}; expected off, warning or info", static_cast<int>(settings.log)));
  if (std::isnan(settings.compile_timeout_seconds) || settings.compile_timeout_seconds <= 0)
    throw OptionError(fmt::format("compile_timeout_seconds is {}; expected a positive number",
                                  settings.compile_timeout_seconds));
  if (const double limit = settings.remote_timeout_seconds; std::isnan(limit) || limit <= 0 || limit > 3600)
    throw OptionError(
        fmt::format("remote_timeout_seconds is {}; expected a positive number, up to 3600", limit));
  anchor(settings.cache_dir);
  anchor(settings.cuda.home);
  anchor(settings.hip.home);
  anchor(settings.cutlass_dir);
  anchor(settings.record);
  for (std::filesystem::path* compiler : {&settings.cpu.compiler, &settings.sycl.compiler})
    if (compiler->has_parent_path()) anchor(*compiler);
}

Settings from_environment() {
  Settings settings;
  settings.cache_dir = environment("TILEWRIGHT_CACHE_DIR");
  if (settings.cache_dir.empty()) settings.cache_dir = default_cache_dir();
  read_variable("TILEWRIGHT_CACHE_MAX_SIZE", settings.cache_max_size, parse_size);
  read_variable("TILEWRIGHT_MEMORY_CACHE_SIZE", settings.memory_cache_size, parse_size);
  read_variable("TILEWRIGHT_CACHE_SHARED", settings.cache_shared, parse_switch);
  read_variable("TILEWRIGHT_NO_COMPILE", settings.no_compile, parse_switch);
  read_variable("TILEWRIGHT_LOG", settings.log, parse_log_level);
  settings.cpu.compiler = environment("TILEWRIGHT_CXX");
  settings.sycl.compiler = environment("TILEWRIGHT_DPCPP");
  settings.cuda.home = environment("CUDA_HOME");
  settings.hip.home = environment("ROCM_PATH");
  settings.cutlass_dir = environment("TILEWRIGHT_CUTLASS_DIR");
  settings.record = environment("TILEWRIGHT_RECORD");
  settings.remote_cache = environment("TILEWRIGHT_REMOTE_CACHE");
  settings.remote_secret = environment("TILEWRIGHT_REMOTE_SECRET");
  check_and_anchor(settings);
  return settings;
}

using detail::SettingsVersion;

std::atomic<const SettingsVersion*>& newest() {
  static std::atomic<const SettingsVersion*> version{new SettingsVersion{from_environment()}};
  return version;
}

auto code_part(const Settings& settings) {
  return std::tie(settings.optimization_level, settings.debug_info, settings.fast_math, settings.cutlass_dir,
                  settings.cpu.compiler, settings.sycl.compiler, settings.cuda.home, settings.hip.home);
}

/// Settings that are put back get their old number, and with it their loaded kernels.
std::uint32_t code_id_for(const SettingsVersion& next) {
  std::uint32_t highest = 0;
  for (const SettingsVersion* other = next.earlier; other != nullptr; other = other->earlier) {
    if (code_part(*other) == code_part(next)) return other->code_id;
    highest = std::max(highest, other->code_id);
  }
  return highest + 1;
}

}  // namespace

std::string detail::environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library never sets one
  return value == nullptr ? "" : value;
}

std::string detail::environment_like(std::string_view names) {
  const std::vector<std::string> patterns = split(names, " ");
  std::set<std::string> lines;
  for (char* const* item = environ; item != nullptr && *item != nullptr; ++item) {
    const std::string_view variable = *item;
    const std::string name{variable.substr(0, variable.find('='))};
    const auto matches = [&](const std::string& pattern) {
      return name[0] == pattern[0] && fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    };
    if (variable.size() > name.size() + 1 && std::ranges::any_of(patterns, matches)) lines.emplace(variable);
  }
  return lines.empty() ? "" : fmt::format("{}\n", fmt::join(lines, "\n"));
}

const Settings& detail::current_settings() { return *newest().load(std::memory_order_acquire); }

Settings settings() { return detail::current_settings(); }

void update_settings(const std::function<void(Settings&)>& change) {
  auto next = std::make_unique<SettingsVersion>();
  next->earlier = newest().load();
  do {  // NOLINT(*-avoid-do-while): a compare-and-swap loop
    static_cast<Settings&>(*next) = *next->earlier;
    change(*next);
    check_and_anchor(*next);
    next->code_id = code_id_for(*next);
  } while (!newest().compare_exchange_strong(next->earlier, next.get()));
  [[maybe_unused]] const SettingsVersion* published = next.release();
}

std::uint64_t parse_size(std::string_view text) {
  const std::string lower = detail::lower_case(detail::trim(text));
  double number = -1;
  const char* end = std::from_chars(lower.data(), lower.data() + lower.size(), number).ptr;
  std::string_view unit = detail::trim(end);
  constexpr std::string_view prefixes = "kmgt";
  if (const std::size_t power = unit.empty() ? std::string_view::npos : prefixes.find(unit.front());
      power != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(power + 1));
    unit.remove_prefix(unit.substr(1) == "ib" ? 2 : 1);
  }
  if (number >= 0 && number < 0x1p63 && (unit.empty() || unit == "b"))
    return static_cast<std::uint64_t>(number);
  throw OptionError(fmt::format("'{}' is not a size; expected bytes, or a size such as 500M or 5G", text));
}

std::string_view to_string(LogLevel level) noexcept {
  if (level == LogLevel::off) return "off";
  return level == LogLevel::warning ? "warning" : "info";
}

LogLevel parse_log_level(std::string_view name) {
  for (const LogLevel level : {LogLevel::off, LogLevel::warning, LogLevel::info})
    if (detail::lower_case(detail::trim(name)) == to_string(level)) return level;
  throw OptionError(fmt::format("'{}' is not a log level; expected off, warning or info", name));
}

}  // namespace tilewright
