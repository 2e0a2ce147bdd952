// Programs as files. docs/targets.md describes the format.
#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>
#include <tilewright/program.hpp>

#include "cache/entry.hpp"
#include "runtime/program_cache.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "target/live.hpp"

namespace tilewright {
namespace {

using detail::Entry;
using detail::SharedProgram;

constexpr std::string_view signature = "tilewright-program ";
constexpr std::string_view version = "1";

std::string encode(std::span<const SharedProgram> parts) {
  Entry entry;
  entry.add("common-key", parts.front()->common_key);
  for (const SharedProgram& part : parts) {
    entry.add("target", part->target.name())
        .add("aspects", detail::join(part->target.aspects(), " "))
        .add("key", part->code.key)
        .add("log", part->code.binary.log)
        .add("binary", part->code.binary.bytes);
  }
  return fmt::format("{}{}\n{}", signature, version, entry.encode());
}

/// The name alone is not enough: "host" was another machine, and a live device may be in no table.
Target target_from(const std::string& name, std::string_view aspects) {
  auto row = std::make_shared<detail::TargetRow>();
  try {
    *row = Target{name}.row();
  } catch (const TargetError&) {
    if (!name.starts_with("gfx") && !name.starts_with("sm_")) throw;
    *row = name.starts_with("gfx") ? detail::amd_row(name) : Target{"sm_50"}.row();
    row->arch = name.substr(0, name.find(':'));
  }
  row->aspects = detail::split(aspects, " ");
  return Target{std::move(row)};
}

Program decode(std::string_view bytes, std::string_view origin) {
  if (!bytes.starts_with(signature))
    throw CacheError(fmt::format("{} is not a program; expected what `tilewright compile` writes", origin));
  bytes.remove_prefix(signature.size());
  const std::string_view found = bytes.substr(0, bytes.find_first_not_of("0123456789"));
  if (!found.empty() && found != version)
    throw CacheError(
        fmt::format("{} has version {:.9} of the program format; expected {}", origin, found, version));

  const std::string_view rest = bytes.substr(found.size());
  const Entry entry =
      Entry::decode(!found.empty() && rest.starts_with('\n') ? rest.substr(1) : "").value_or(Entry{});
  const std::array columns{entry.values("target"), entry.values("aspects"), entry.values("key"),
                           entry.values("log"), entry.values("binary")};
  const auto& [names, aspects, keys, logs, binaries] = columns;
  const std::size_t count = names.size();
  if (count == 0 || std::ranges::any_of(columns, [&](const auto& column) { return column.size() != count; }))
    throw CacheError(fmt::format("{} is damaged or cut short; copy or compile it again", origin));

  std::vector<SharedProgram> parts;
  parts.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    parts.push_back(detail::program_cache().adopt(std::make_shared<const detail::ProgramState>(
        detail::CachedBinary{.key = keys[i], .binary = {.bytes = binaries[i], .log = logs[i]}},
        std::string{entry.value("common-key")}, target_from(names[i], aspects[i]))));
  }
  return Program{detail::combine(std::move(parts))};
}

}  // namespace

SharedProgram detail::combine(std::vector<SharedProgram> parts) {
  if (parts.size() == 1) return parts.front();
  std::vector<std::string> keys;
  std::string log;
  for (const SharedProgram& part : parts) {
    keys.push_back(part->code.key);
    if (!part->code.binary.log.empty())
      log += fmt::format("{}:\n{}\n", part->target.name(), trim(part->code.binary.log));
  }
  std::ranges::sort(keys);
  CachedBinary code{.key = digest(join(keys, " ")),
                    .binary = {.bytes = encode(parts), .log = std::move(log)}};
  const SharedProgram first = parts.front();
  return std::make_shared<const ProgramState>(std::move(code), first->common_key, first->target,
                                              std::move(parts));
}

std::string Program::serialize() const {
  return state_->parts.empty() ? encode({&state_, 1}) : state_->code.binary.bytes;
}

void Program::save(const std::filesystem::path& path) const {
  try {
    // A rename would replace a pipe or /dev/null itself, and miss the file that a descriptor has open.
    const bool is_descriptor = path == "/dev/stdout" || path.parent_path().filename() == "fd";
    if ((exists(path) && !is_regular_file(path)) || (is_descriptor && is_symlink(path)))
      return detail::write_file(path, serialize());
    detail::NewFile file{path};
    file.append(serialize());
    file.publish();
  } catch (const std::system_error& error) {
    throw CacheError(fmt::format("could not write {}: {}", path.native(), error.code().message()));
  }
}

Program load(const std::filesystem::path& path) {
  const std::optional<std::string> bytes = detail::read_file(path);
  if (!bytes) throw CacheError(fmt::format("could not read {}: {}", path.native(), detail::read_failure()));
  return decode(*bytes, path.native());
}

Program load_bytes(std::string_view bytes) { return decode(bytes, "the data"); }

}  // namespace tilewright
