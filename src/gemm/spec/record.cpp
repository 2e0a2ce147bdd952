// The file of TILEWRIGHT_RECORD: one JSON object a line. docs/deployment.md describes it.
#include "gemm/spec/record.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <system_error>
#include <utility>

#include <nlohmann/json.hpp>

#include <tilewright/errors.hpp>

#include "support/files.hpp"
#include "support/log.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

using Json = nlohmann::ordered_json;  // The order of `args` shapes the kernel.
using Integers = std::vector<std::int64_t>;

constexpr int record_version = 1;

Json encode(const NamedArray& array) {
  Json fields{{"dtype", to_string(array.dtype)},
              {"shape", Integers{array.shape->begin(), array.shape->end()}},
              {"strides", Integers{array.strides->begin(), array.strides->end()}},
              {"alignment", std::max(array.alignment, size_of(array.dtype))}};
  if (array.per_group) fields["per_group"] = true;
  return fields;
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

/// Of a number, only whether it is an integer shapes the kernel.
Json encode(const BoundValue& value, const Arguments& arguments) {
  if (value.array >= 0) return encode(arguments.arrays()[static_cast<std::size_t>(value.array)]);
  return value.integer ? Json(1) : Json(0.5);
}

Value decode_value(const Json& value) {
  if (value.contains("per_group")) return per_group(decode_array(value));
  if (value.is_object()) return decode_array(value);
  return value.is_number_integer() ? Value{value.get<std::int64_t>()} : Value{value.get<double>()};
}

/// With what a live device knows better than the table, as that guides the choice of a kernel.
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

/// Arrays come from `arguments`, not from its options: host arrays may have been copied to the device.
Json encode(const Arguments& arguments) {
  Json line{{"tilewright-record", record_version}, {"a", encode(arguments.a())}};
  for (const NamedArray& weight : arguments.arrays().subspan(1, arguments.first_input() - 1))
    line["b"].push_back(encode(weight));
  for (const NamedArray& output : arguments.outputs()) line["out"].push_back(encode(output));
  for (const BoundValue& value : arguments.values()) {
    if (value.role == Role::scale_b) {
      line["scale_b"].push_back(encode(value, arguments));
    } else {
      (value.role == Role::argument ? line["args"] : line)[value.name] = encode(value, arguments);
    }
  }
  if (arguments.ragged() == Ragged::m) line["offsets"] = encode(arguments.offsets());
  if (arguments.a_rows() == RowSource::im2col) line["window"] = encode(arguments.window());
  const GemmOptions& options = arguments.options();
  if (!options.epilogue.empty()) line["epilogue"] = options.epilogue;
  for (const DType type : options.out_dtype) line["out_dtype"].push_back(to_string(type));
  if (options.tf32) line["tf32"] = true;
  if (options.batch_invariant) line["batch_invariant"] = true;
  if (options.tune) line["tune"] = true;
  if (!options.family.empty()) line["family"] = options.family;
  if (!options.config.empty()) line["config"] = options.config;
  if (options.language) line["language"] = to_string(*options.language);
  return line;
}

GemmOptions decode_options(const Json& line) {
  GemmOptions options{.alpha = line.at("alpha").get<double>(),
                      .beta = line.value("beta", 0.0),
                      .epilogue = line.value("epilogue", ""),
                      .tf32 = line.value("tf32", false),
                      .tune = line.value("tune", false),
                      .family = line.value("family", ""),
                      .config = line.value("config", Config{}),
                      .target = decode_target(line.at("target")),
                      .batch_invariant = line.value("batch_invariant", false)};
  if (line.contains("c")) options.c = decode_value(line["c"]);
  if (line.contains("scale_a")) options.scale_a = decode_value(line["scale_a"]);
  for (const Json& scale : line.value("scale_b", Json::array()))
    options.scale_b.push_back(decode_value(scale));
  const Json args = line.value("args", Json::object());
  for (const auto& argument : args.items())
    options.args.push_back({argument.key(), decode_value(argument.value())});
  for (const Json& type : line.value("out_dtype", Json::array()))
    options.out_dtype.push_back(parse_dtype(type.get<std::string>()));
  if (line.contains("language")) options.language = parse_language(line["language"].get<std::string>());
  return options;
}

/// One write keeps the lines of many processes apart on a local disk; the lock does so on NFS.
std::error_code append(const std::filesystem::path& path, std::string_view line) {
  const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
  if (!file) return {errno, std::generic_category()};
  flock(file.get(), LOCK_EX);
  errno = ENOSPC;  // What a short write means.
  const int error = std::cmp_equal(write(file.get(), line.data(), line.size()), line.size()) ? 0 : errno;
  flock(file.get(), LOCK_UN);  // Closing is not enough if a fork has copied the descriptor.
  return {error, std::generic_category()};
}

}  // namespace

void record(const Arguments& arguments, const Target& target, std::string_view device) {
  const std::filesystem::path& path = current_settings().record;
  if (path.empty()) return;
  Json line = encode(arguments);
  line["device"] = device;
  line["target"] = encode(target.row());
  line["settings"] = code_settings();
  const std::error_code error =
      append(path, line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
  static std::atomic_flag warned;
  if (error && !warned.test_and_set())
    log_warning("cannot write to {} ({}), so TILEWRIGHT_RECORD misses products", path.native(),
                error.message());
}

Product parse_record(std::string_view line) try {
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
  Product product{.a = decode_array(fields.at("a")),
                  .weights = {},
                  .outputs = {},
                  .options = decode_options(fields),
                  .device = fields.value("device", "")};
  for (const Json& weight : fields.at("b")) product.weights.push_back(decode_array(weight));
  for (const Json& output : fields.at("out")) product.outputs.push_back(decode_array(output));
  if (fields.contains("offsets")) product.offsets = decode_array(fields["offsets"]);
  if (fields.contains("window")) product.window = decode_window(fields["window"]);
  return product;
} catch (const Json::exception& error) {
  throw OptionError(fmt::format("this is not a line that TILEWRIGHT_RECORD wrote ({})", error.what()));
}

}  // namespace tilewright::detail
