#include "gemm/product_options.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <limits>

namespace tilewright::detail {
namespace {

std::string epilogue_text(nb::handle given, nb::handle args, std::size_t weights) {
  nb::object epilogue = nb::borrow(given);
  if (PyCallable_Check(epilogue.ptr()) != 0)
    epilogue = callbacks.trace(epilogue, weights, args ? args : nb::dict());
  return std::string{
      to_text<EpilogueError>(epilogue, "epilogue", "an expression as a string, or a function")};
}

// One of each pair for every type that a flag has.

void read_flag(nb::handle given, const char* name, bool& flag) { flag = to_flag(given, name); }
nb::object as_keyword(bool flag) { return nb::bool_(flag); }

void read_flag(nb::handle given, const char* name, std::string& text) { text = to_text(given, name); }
nb::object as_keyword(const std::string& text) { return to_python(text); }

void read_flag(nb::handle given, const char* /*name*/, Config& config) { config = to_config(given); }
nb::object as_keyword(const Config& config) { return nb::cast(config); }

void read_flag(nb::handle given, const char* name, std::optional<Language>& language) {
  language = parse_language(to_text(given, name));
}
nb::object as_keyword(const std::optional<Language>& language) {
  return to_python(to_string(language.value()));
}

void read_flag(nb::handle given, const char* name, std::vector<DType>& types) {
  for_one_or_more(given, [&](nb::handle dtype) { types.push_back(to_dtype(dtype, name)); });
}
nb::object as_keyword(const std::vector<DType>& types) {
  nb::list names;
  for (const DType type : types) names.append(to_python(to_string(type)));
  return names;
}

nb::object as_keyword(const Value& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return nb::cast(*integer);
  if (const auto* real = std::get_if<double>(&value)) return nb::cast(*real);
  if (const auto* grouped = std::get_if<PerGroup>(&value))
    return nb::cast(MarkedPerGroup{nb::cast(Spec{std::get<Spec>(grouped->array)})});
  return nb::cast(Spec{std::get<Spec>(value)});
}

Number to_factor(nb::handle value, std::string_view name) {
  const std::optional<Value> number = as_number(value, name);
  if (!number) throw DTypeError(mismatch(name, value, "a number on the host"));
  const auto* whole = std::get_if<std::int64_t>(&*number);
  return whole != nullptr ? Number{*whole} : Number{std::get<double>(*number)};
}

void show_tuning(TuneProgress progress) {
  const nb::gil_scoped_acquire held;
  callbacks.show_progress("tuning", progress.done, progress.total);
}

Window::Pair to_pair(nb::handle value, std::string_view name) {
  std::vector<std::int64_t> numbers;
  for_one_or_more(value, [&](nb::handle each) { numbers.push_back(to_integer<std::int64_t>(each, name)); });
  if (numbers.empty() || numbers.size() > 2)
    throw OptionError(mismatch(name, value, "an integer, or (height, width)"));
  return {numbers.front(), numbers.back()};
}

/// As torch does: an odd pixel goes after the image.
void pad_to_same_size(Window& window, const Dims& filter) {
  if (window.stride != Window::Pair{1, 1})
    throw OptionError(R"(padding is "same", which needs a stride of 1)");
  if (filter.size() != 4) return;  // The library refuses it, with the better message.
  Window::Pair after{};
  for (const int axis : {0, 1}) {
    const std::int64_t step =
        std::clamp<std::int64_t>(window.dilation[axis], 0, std::numeric_limits<int>::max());
    const std::int64_t reach = std::max<std::int64_t>(filter[2 + axis] - 1, 0) * step;
    window.padding[axis] = reach / 2;
    after[axis] = reach - (reach / 2);
  }
  window.padding_after = after;
}

}  // namespace

void read_flags(const Keywords& given, std::size_t weights, GemmOptions& options) {
  std::size_t number = Parameter::first_flag;
  for_each_flag(options, [&](const char* name, auto& flag) {
    const nb::handle value = given[Parameter{number++}];
    if (!value) return;
    if (static_cast<void*>(&flag) != &options.epilogue) return read_flag(value, name, flag);
    options.epilogue = epilogue_text(value, given[Slot::args], weights);
  });
  if (options.tune) options.on_tune_progress = show_tuning;
  if (const nb::handle alpha = given[Slot::alpha]) options.alpha = to_factor(alpha, "alpha");
  if (const nb::handle beta = given[Slot::beta]) options.beta = to_factor(beta, "beta");
  if (const nb::handle device = given[Extra::device]) options.device = to_device(device);
  if (const nb::handle target = given[Extra::target]) options.target = to_target(target);
}

std::optional<Window> read_window(const Keywords& given, const Dims& filter) {
  if (given.function.a_rows != RowSource::im2col) return std::nullopt;
  Window window;
  if (const nb::handle stride = given[Extra::stride]) window.stride = to_pair(stride, "stride");
  if (const nb::handle dilation = given[Extra::dilation]) window.dilation = to_pair(dilation, "dilation");
  const nb::handle padding = given[Extra::padding];
  if (!padding) return window;
  if (!PyUnicode_Check(padding.ptr())) {
    window.padding = to_pair(padding, "padding");
  } else if (const std::string_view name = to_text(padding, "padding"); name == "same") {
    pad_to_same_size(window, filter);
  } else if (name != "valid") {
    throw OptionError(mismatch("padding", padding, R"(an integer, (height, width), "valid" or "same")"));
  }
  return window;
}

nb::dict keywords_of(const GemmSpec& spec) {
  nb::dict keywords;
  for (const GemmSpec::Entry& entry : spec.entries) {
    const SlotRule& rule = rule_of(entry.slot);
    if (rule.count == SlotRule::Count::several) {
      keywords.attr("setdefault")(rule.name, nb::list()).attr("append")(as_keyword(entry.value));
    } else if (rule.count == SlotRule::Count::named) {
      keywords.attr("setdefault")(rule.name, nb::dict())[to_python(entry.key)] = as_keyword(entry.value);
    } else {
      keywords[rule.name] = as_keyword(entry.value);
    }
  }
  if (!keywords.contains("args")) keywords["args"] = nb::dict();
  for_each_flag(spec.options, [&]<class Flag>(const char* name, const Flag& flag) {
    if (is_set(flag) || std::is_same_v<Flag, bool>) keywords[name] = as_keyword(flag);
  });
  if (const std::optional<Window>& window = spec.window) {
    keywords["stride"] = window->stride;
    keywords["dilation"] = window->dilation;
    const bool is_even = window->padding_after.value_or(window->padding) == window->padding;
    keywords["padding"] = is_even ? nb::cast(window->padding) : nb::str("same");
  }
  return keywords;
}

}  // namespace tilewright::detail
