// The file of TILEWRIGHT_RECORD: one JSON object a line. docs/deployment.md describes it.
#include "gemm/plan/record.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <system_error>
#include <unordered_set>
#include <utility>

#include <nlohmann/json.hpp>

#include <tilewright/errors.hpp>

#include "support/files.hpp"
#include "support/log.hpp"
#include "support/once.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

using Json = nlohmann::ordered_json;
using Integers = std::vector<std::int64_t>;

constexpr int record_version = 1;

Json encode(const Spec& array) {
  return {{"dtype", to_string(array.dtype)},
          {"shape", Integers{array.shape.begin(), array.shape.end()}},
          {"strides", Integers{array.strides.begin(), array.strides.end()}},
          {"alignment", std::max(array.alignment, size_of(array.dtype))}};
}

Json encode(const Window& window) {
  return {{"stride", window.stride},
          {"padding", window.padding},
          {"dilation", window.dilation},
          {"padding_after", window.padding_after.value_or(window.padding)}};
}

Window decode_window(const Json& window) {
  const auto pair = [&](const char* name) { return window.at(name).get<Window::Pair>(); };
  return {pair("stride"), pair("padding"), pair("dilation"), pair("padding_after")};
}

Spec decode_array(const Json& array) {
  return {Dims{array.at("shape").get<Integers>()}, parse_dtype(array.at("dtype").get<std::string>()),
          Dims{array.at("strides").get<Integers>()}, array.at("alignment").get<int>()};
}

/// A number's value stays out of the file: only its kind shapes the kernel.
Json encode(const Value& value) {
  if (const auto* array = std::get_if<Spec>(&value)) return encode(*array);
  if (const auto* whole = std::get_if<std::int64_t>(&value)) {
    const Interval number{*whole, *whole};
    return number.within(at_most_one) ? 1 : (number.within(any_i32) ? 2 : any_i32.high + 1);
  }
  const auto* grouped = std::get_if<PerGroup>(&value);
  if (grouped == nullptr) return 0.5;
  Json fields = encode(std::get<Spec>(grouped->array));
  fields["per_group"] = true;
  return fields;
}

Value decode_value(const Json& value) {
  if (value.contains("per_group")) return per_group(decode_array(value));
  if (value.is_object()) return decode_array(value);
  return value.is_number_integer() ? Value{value.get<std::int64_t>()} : Value{value.get<double>()};
}

/// A live device's sizes can differ from the table's, and they guide the choice of a kernel.
Json encode(const TargetRow& row) {
  return {{"arch", row.arch + row.features},
          {"aspects", row.aspects},
          {"sub_group_sizes", row.sub_group_sizes},
          {"compute_units", row.compute_units},
          {"max_work_group_size", row.max_work_group_size},
          {"local_memory_bytes", row.local_memory_bytes},
          {"cache_bytes", {row.l1_bytes, row.l2_bytes, row.l3_bytes}}};
}

Target decode_target(const Json& target) {
  auto row = std::make_shared<TargetRow>(Target{target.at("arch").get<std::string>()}.row());
  target.at("aspects").get_to(row->aspects);
  target.at("sub_group_sizes").get_to(row->sub_group_sizes);
  target.at("max_work_group_size").get_to(row->max_work_group_size);
  target.at("local_memory_bytes").get_to(row->local_memory_bytes);
  const Json& caches = target.at("cache_bytes");
  caches.at(0).get_to(row->l1_bytes);
  caches.at(1).get_to(row->l2_bytes);
  caches.at(2).get_to(row->l3_bytes);
  return Target{std::move(row)}.with_compute_units(target.at("compute_units").get<int>());
}

Json code_settings() {
  const Settings& settings = current_settings();
  return {{"optimization_level", settings.optimization_level},
          {"debug_info", settings.debug_info},
          {"fast_math", settings.fast_math}};
}

template <class Flag>
Json encode_flag(const Flag& flag) {
  return flag;
}

Json encode_flag(const std::optional<Language>& language) { return to_string(language.value()); }

Json encode_flag(const std::vector<DType>& types) {
  Json names;
  for (const DType type : types) names.push_back(to_string(type));
  return names;
}

template <class Flag>
void decode_flag(const Json& field, Flag& flag) {
  field.get_to(flag);
}

void decode_flag(const Json& field, std::optional<Language>& language) {
  language = parse_language(field.get<std::string>());
}

void decode_flag(const Json& field, std::vector<DType>& types) {
  for (const Json& name : field) types.push_back(parse_dtype(name.get<std::string>()));
}

Json encode(const GemmSpec& spec, bool reads_c) {
  Json line{{"tilewright-record", record_version}};
  for (const GemmSpec::Entry& entry : spec.entries) {
    if (!reads_c && (entry.slot == Slot::beta || entry.slot == Slot::c)) continue;
    const SlotRule& rule = rule_of(entry.slot);
    Json& field = line[rule.name];
    if (rule.count == SlotRule::Count::several) {
      field.push_back(encode(entry.value));
    } else {
      (rule.count == SlotRule::Count::named ? field[entry.key] : field) = encode(entry.value);
    }
  }
  if (spec.window) line["window"] = encode(*spec.window);
  for_each_flag(spec.options, [&](const char* name, const auto& flag) {
    if (is_set(flag)) line[name] = encode_flag(flag);
  });
  return line;
}

GemmSpec decode_spec(const Json& line) {
  GemmSpec spec;
  for (const Slot slot : all_slots) {
    const SlotRule& rule = rule_of(slot);
    const bool is_needed = slot == Slot::alpha || rule.use == SlotRule::Use::operand || slot == Slot::out;
    if (!is_needed && !line.contains(rule.name)) continue;
    const Json& field = line.at(rule.name);
    if (rule.count == SlotRule::Count::one) {
      spec.add({slot}, decode_value(field));
      continue;
    }
    if (field.size() > kernels::max_arrays + kernels::max_scalars || (is_needed && field.empty()))
      throw OptionError(
          fmt::format("the record's {} has {} values, which no call has", rule.name, field.size()));
    if (rule.count == SlotRule::Count::named) {
      for (const auto& item : field.items())
        spec.add({slot, 0, item.key().c_str()}, decode_value(item.value()));
    } else {
      std::uint8_t index = 0;
      for (const Json& value : field) spec.add({slot, index++}, decode_value(value));
    }
  }
  if (line.contains("window")) spec.window = decode_window(line["window"]);
  for_each_flag(spec.options, [&](const char* name, auto& flag) {
    if (line.contains(name)) decode_flag(line[name], flag);
  });
  spec.options.target = decode_target(line.at("target"));
  return spec;
}

/// Whether this process has yet to write `key`'s product to a record that is now `size` bytes long.
bool is_unwritten(CallKey key, std::int64_t size) {
  static auto& written = *new std::unordered_set<CallKey, CallKey::Hash>;  // Threads may outlive statics.
  const auto lock = lock_tables();
  if (size == 0) written.clear();  // The file is new, or has been moved away.
  return written.insert(std::move(key)).second;
}

/// One write keeps the lines of many processes apart on a local disk; the lock does so on NFS.
std::error_code append(const std::filesystem::path& path, CallKey key, std::string line) {
  const Descriptor file = open_file(path, O_RDWR | O_CREAT | O_APPEND, 0666);
  if (!file) return {errno, std::generic_category()};
  flock(file.get(), LOCK_EX);
  int error = 0;
  if (const std::int64_t size = lseek(file.get(), 0, SEEK_END); is_unwritten(std::move(key), size)) {
    if (size > 0 && read_at(file, size - 1, 1) != "\n") line.insert(0, "\n");  // The last line is torn.
    errno = ENOSPC;                                                            // What a short write means.
    if (!std::cmp_equal(write(file.get(), line.data(), line.size()), line.size())) error = errno;
  }
  flock(file.get(), LOCK_UN);  // Closing is not enough if a fork has copied the descriptor.
  return {error, std::generic_category()};
}

}  // namespace

void record(const ResolvedCall& call, const Target& target, std::string_view device) {
  const std::filesystem::path& path = current_settings().record;
  if (path.empty()) return;
  const Json where{{"device", device}, {"target", encode(target.row())}, {"settings", code_settings()}};
  CallKey key;
  key.add_text(path.native());
  key.add_text(where.dump());
  call.add_traits(key);
  add_signature(key, call.bound());

  Json line = encode(call.bound().spec(), call.bound().reads_c());
  line.update(where);
  const std::error_code error =
      append(path, std::move(key), line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
  static std::atomic_flag warned;
  if (error && !warned.test_and_set())
    log_warning("cannot write to {} ({}), so TILEWRIGHT_RECORD misses products", path.native(),
                error.message());
}

std::optional<RecordedProduct> parse_record(std::string_view line) try {
  const Json fields = Json::parse(line, [](int depth, Json::parse_event_t /*event*/, const Json& value) {
    constexpr int max_depth = 16;  // Copying and printing a value recurse.
    if (depth > max_depth)
      throw OptionError(fmt::format("the record is nested more than {} deep", max_depth));
    // Reading it as an integer would be undefined.
    if (value.is_number_float() && std::abs(value.get<double>()) >= 0x1p31)
      throw OptionError(
          fmt::format("the record has the number {}; expected an integer or a small fraction", value.dump()));
    return true;
  });
  if (const Json& version = fields.at("tilewright-record"); version != record_version)
    throw OptionError(
        fmt::format("the record is of version {}; expected {}", version.dump(), record_version));
  for (const Json here = code_settings(); const auto& setting : here.items()) {
    if (const Json& then = fields.at("settings").at(setting.key()); then != setting.value()) {
      throw OptionError(fmt::format("the run had settings.{} = {}, which is {} here; set it, then call warm",
                                    setting.key(), then.dump(), setting.value().dump()));
    }
  }
  return RecordedProduct{.spec = decode_spec(fields), .device = fields.value("device", "")};
} catch (const Json::exception& error) {
  const auto* unparsed = dynamic_cast<const Json::parse_error*>(&error);
  if (unparsed != nullptr && unparsed->byte > line.size()) return std::nullopt;
  throw OptionError(fmt::format("this is not a line that TILEWRIGHT_RECORD wrote ({})", error.what()));
}

}  // namespace tilewright::detail
