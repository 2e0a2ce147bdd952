#include "cache/code_cache.hpp"

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "cache/keys.hpp"
#include "cache/remote_slot.hpp"
#include "cache/store.hpp"
#include "cache/temporary_file.hpp"
#include "cache/variants.hpp"
#include "compile/compiler.hpp"
#include "support/counters.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "support/once.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

std::optional<Installation> find_installation(const Job& job) {
  const std::optional<std::filesystem::path> path = job.compiler.find();
  if (!path) return std::nullopt;
  const std::string identity = job.compiler.identity(*path, job.request);
  return Installation{.path = *path,
                      .identity = job.variables.empty() ? identity : digest(identity + job.variables)};
}

struct Variant {
  std::string name;
  Entry entry;
};

bool is_imported(std::string_view name) { return name.starts_with(Store::imported_prefix); }

std::string short_digest(std::string_view text) { return digest(text).substr(0, 16); }

/// A variant's name starts with what is known before compiling, so that a hit reads no other's file.
std::string name_prefix(std::string_view program, std::string_view compiler) {
  return short_digest(std::string{program}.append(compiler));
}

std::string name_of(const Entry& variant) {
  Entry inputs = Entry{}.add("header", variant.files("header")).add("system", variant.files("system-header"));
  for (const char* label : {"input", "system-input", "folder"}) inputs.add(label, variant.files(label));
  return name_prefix(variant.value("program"), variant.value("compiler")) + "-" +
         short_digest(inputs.digest());
}

/// A request's variants in one of the caches. The same rules choose among them in either.
struct Shelf {
  std::vector<std::string> names;
  std::function<std::optional<Entry>(const std::string&)> read;
};

Shelf shelf_of(const std::vector<Entry>& variants) {
  std::vector<std::string> names(variants.size());
  std::ranges::transform(variants, names.begin(), name_of);
  return {.names = names, .read = [names, &variants](const std::string& name) {
            return variants[static_cast<std::size_t>(std::ranges::find(names, name) - names.begin())];
          }};
}

/// One request's way through the caches.
class Fetch {
 public:
  explicit Fetch(const CompileRequest& request)
      : job_(resolve(request)),
        request_(describe_request(job_)),
        digest_(request_.digest()),
        key_(program_key(job_, digest_)),
        compiler_(find_installation(job_)),
        name_prefix_(name_prefix(key_, compiler_ ? compiler_->identity : "")) {}

  [[nodiscard]] std::string memory_key() const { return key_ + name_prefix_; }

  [[nodiscard]] bool is_current(const CachedBinary& code) const {
    if (!code.inputs) return false;
    const Verdict verdict = judge(code.imported, *code.inputs);
    return verdict.exact() || (verdict.differences.empty() && (code.imported || !can_compile()));
  }

  [[nodiscard]] CachedBinary run() const { return fetch().code; }

  [[nodiscard]] std::filesystem::path run_to_file() const {
    const auto [code, name] = fetch();
    const std::string_view extension = Store::extension_of(job_.request.kind.value_or(BuildKind::shared));
    if (auto path = store().unpack(digest_, name, extension, code.binary.bytes)) return *path;
    return temporary_file(std::string{extension}, code.binary.bytes);
  }

  [[nodiscard]] bool is_hit() const { return find(on_disk()).has_value(); }

 private:
  struct Fetched {
    CachedBinary code;
    std::string name;  ///< Of its entry; empty if it has none.
  };

  [[nodiscard]] Fetched fetch() const {
    check_remote_settings(settings_);  // Even if the disk has it, so that the fault shows at once.
    if (const std::optional<Variant> hit = find(on_disk())) return use(*hit);
    if (!can_compile()) return fetch_remotely();
    const FileLock building = store().lock(digest_);
    if (const std::optional<Variant> hit = find(on_disk())) return use(*hit);
    return fetch_remotely();
  }

  /// Looks again after taking the lease, as its last holder may just have finished.
  [[nodiscard]] Fetched fetch_remotely() const {
    for (RemoteSlot remote{settings_, digest_};; remote.seek_lease()) {
      std::vector<Entry> shared = remote.read();
      if (const std::optional<Variant> hit = find(shelf_of(shared))) return adopt(*hit);
      if (!can_compile()) refuse(shelf_of(shared));
      if (remote.may_compile()) return compile(remote, std::move(shared));
    }
  }

  [[nodiscard]] Shelf on_disk() const {
    const Store disk = store();
    return {.names = disk.names(digest_),
            .read = [this, disk](const std::string& name) { return disk.read(digest_, name); }};
  }

  [[nodiscard]] std::string subject() const {
    return fmt::format("{} for {} ({})", to_string(job_.request.language), job_.request.target.arch(),
                       key_.substr(0, 12));
  }

  [[nodiscard]] Store store() const { return Store{settings_}; }

  [[nodiscard]] bool can_compile() const { return compiler_ && !settings_.no_compile; }

  [[nodiscard]] Fetched use(const Variant& variant) const {
    store().mark_used(digest_, variant.name);
    count(counters.disk_hits);
    return contents(variant);
  }

  [[nodiscard]] Fetched adopt(const Variant& variant) const {
    log_info("fetched {} from the remote cache", subject());
    store().write(digest_, variant.name, variant.entry);
    count(counters.remote_hits);
    return contents(variant);
  }

  [[nodiscard]] Fetched contents(const Variant& variant) const {
    return {.code = {.key = key_,
                     .binary = {.bytes = std::string{variant.entry.value("binary")},
                                .log = std::string{variant.entry.value("log")}},
                     .inputs = std::make_shared<const Entry>(variant.entry.before("log")),
                     .imported = is_imported(variant.name)},
            .name = variant.name};
  }

  [[nodiscard]] std::optional<Variant> find(const Shelf& shelf) const {
    for (const std::string& name : shelf.names) {
      if (!name.starts_with(name_prefix_)) continue;
      std::optional<Entry> entry = shelf.read(name);
      if (entry && assess(*entry, job_, compiler_).exact()) return Variant{name, std::move(*entry)};
    }
    return find_unchecked(shelf);
  }

  /// An imported variant stands whatever compiler is here, with whatever headers of its own. That does not
  /// hold for host code from DPC++, which is tied to its libsycl: that is built again if it can be.
  [[nodiscard]] Verdict judge(bool imported, const Entry& entry) const {
    const bool links_libsycl =
        job_.request.language == Language::sycl && (job_.request.kind || request_.value("target") == "cpu");
    const bool stands =
        imported && (!can_compile() || (entry.value("compiler") != compiler_->identity && !links_libsycl));
    return assess(entry, job_, stands ? std::nullopt : compiler_, imported);
  }

  /// Takes a variant that nothing is known to be wrong with, if there is no doubt which. Where a compile is
  /// possible, it must be an imported one.
  [[nodiscard]] std::optional<Variant> find_unchecked(const Shelf& shelf) const {
    std::vector<Variant> doubtful;
    for (const std::string& name : shelf.names) {
      if (can_compile() && !is_imported(name)) continue;
      std::optional<Entry> entry = shelf.read(name);
      if (!entry) continue;
      const Verdict verdict = judge(is_imported(name), *entry);
      if (verdict.exact()) return Variant{name, std::move(*entry)};
      if (verdict.differences.empty()) doubtful.push_back({name, std::move(*entry)});
    }
    if (doubtful.empty()) return std::nullopt;
    for (const Variant& other : doubtful) {
      if (const std::optional<std::string> input = conflicting_input(doubtful.front().entry, other.entry)) {
        throw CacheError(
            fmt::format("the cache has several builds of {} that differ in {}; expected that file here too, "
                        "to choose among them",
                        subject(), *input));
      }
    }
    return std::move(doubtful.front());
  }

  [[noreturn]] void refuse(const Shelf& remote) const {
    const std::string miss =
        fmt::format("{} is not in the cache {}: {}", subject(), store().folder().native(), reason(remote));
    if (settings_.no_compile)
      throw CacheError(fmt::format("compiling is off (TILEWRIGHT_NO_COMPILE), and {}", miss));
    throw CompileError(fmt::format("no {} compiler was found; {}.\n{}", to_string(job_.request.language),
                                   job_.compiler.how_to_get(), miss));
  }

  /// Why there was no hit.
  [[nodiscard]] std::string reason(const Shelf& remote) const {
    constexpr std::size_t most_phrases = 5;
    constexpr std::size_t most_entries = 256;
    const Shelf local = on_disk();
    const Shelf& shelf = local.names.empty() ? remote : local;
    if (shelf.names.empty()) return nearest_difference(request_, store().recent(most_entries));
    std::vector<std::string> fewest;
    for (const std::string& name : shelf.names) {
      const std::optional<Entry> variant = shelf.read(name);
      if (!variant) continue;
      const Verdict verdict = judge(is_imported(name), *variant);
      const auto& phrases = verdict.differences.empty() ? verdict.unchecked : verdict.differences;
      if (fewest.empty() || phrases.size() < fewest.size()) fewest = phrases;
    }
    fewest.resize(std::min(fewest.size(), most_phrases));
    return fewest.empty() ? "its entry is damaged or cannot be read" : join(fewest, "; ");
  }

  [[nodiscard]] Fetched compile(const RemoteSlot& remote, std::vector<Entry> shared) const {
    if (logs(LogLevel::info)) log_info("cache miss on {}: {}", subject(), reason(shelf_of(shared)));
    count(counters.compiles);
    const auto start = std::chrono::steady_clock::now();
    Compiled compiled = detail::run(job_, compiler_->path);
    log_info("compiled {} in {:.2f} s", subject(),
             std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count());
    std::string name;
    std::shared_ptr<const Entry> inputs;
    if (compiled.doubt.empty()) {
      Entry variant = describe_variant(request_, key_, job_, *compiler_, compiled.used, compiled.binary);
      inputs = std::make_shared<const Entry>(variant.before("log"));
      name = name_of(variant);
      store().write(digest_, name, variant);
      std::erase_if(shared, [&](const Entry& other) { return name_of(other) == name; });
      shared.insert(shared.begin(), std::move(variant));
      remote.write(shared);
    } else {
      log_info("not keeping {}: {}", subject(), compiled.doubt);
    }
    return {.code = {.key = key_,
                     .binary = std::move(compiled.binary),
                     .compiled = true,
                     .inputs = std::move(inputs)},
            .name = std::move(name)};
  }

  const Settings& settings_ = current_settings();
  Job job_;
  Entry request_;
  std::string digest_;
  std::string key_;
  std::optional<Installation> compiler_;
  std::string name_prefix_;
};

/// Records that the disk would not take, by cache folder and key. Guarded by `lock_tables`.
auto& unsaved_records() {
  static auto* const records = new std::map<std::filesystem::path, std::string>;
  return *records;
}

}  // namespace

Lookup look_up(const CompileRequest& request) {
  const auto fetch = std::make_shared<const Fetch>(request);
  return {.key = fetch->memory_key(),
          .is_current = std::bind_front(&Fetch::is_current, fetch),
          .fetch = std::bind_front(&Fetch::run, fetch)};
}

std::string request_key(const CompileRequest& request) {
  const Job job = resolve(request);
  return program_key(job, describe_request(job).digest());
}

CachedBinary fetch_or_compile(const CompileRequest& request) { return Fetch{request}.run(); }

std::filesystem::path fetch_or_build(const CompileRequest& request) { return Fetch{request}.run_to_file(); }

bool is_on_disk(const CompileRequest& request) { return Fetch{request}.is_hit(); }

std::optional<std::string> find_record(std::string_view kind, std::string_view identity) {
  const Store store{current_settings()};
  const std::string key = describe_record(kind, identity).digest();
  {
    const auto lock = lock_tables();
    auto& unsaved = unsaved_records();
    if (const auto found = unsaved.find(store.folder() / key); found != unsaved.end()) return found->second;
  }
  for (const std::string_view prefix : {std::string_view{}, Store::imported_prefix}) {
    const std::string name = std::string{prefix} + record_name;
    if (const std::optional<Entry> entry = store.read(key, name)) {
      store.mark_used(key, name);
      return std::string{entry->value("bytes")};
    }
  }
  return std::nullopt;
}

void store_record(std::string_view kind, std::string_view identity, std::string_view bytes) {
  const Store store{current_settings()};
  Entry entry = describe_record(kind, identity);
  const std::string key = entry.digest();
  const bool saved = store.write(key, record_name, entry.add("bytes", bytes));
  const auto lock = lock_tables();
  auto& unsaved = unsaved_records();
  if (saved) {
    unsaved.erase(store.folder() / key);
  } else {
    unsaved[store.folder() / key] = bytes;
  }
}

}  // namespace tilewright::detail
