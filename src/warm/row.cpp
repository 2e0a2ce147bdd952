// What the cells of a list mean. docs/deployment.md describes their spelling.
#include "warm/row.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/outputs.hpp"
#include "gemm/resolve/resolved_call.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

constexpr std::string_view between_items = " \t\n,;";

[[noreturn]] void refuse(std::string_view name, std::string_view value, std::string_view expected) {
  const std::string shown = value.empty() ? "empty" : fmt::format("'{}'", value.substr(0, 100));
  throw OptionError(fmt::format("{} is {}; expected {}", name, shown, expected));
}

template <class Number>
std::optional<Number> to_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// The digits of a number whose thousands are set apart by `separator`, or nothing if it is not written so.
std::optional<std::string> without_separator(std::string_view text, std::string_view separator) {
  const std::size_t lead = text.find(separator);
  if (lead == 0 || lead > 3 || text.starts_with('0')) return std::nullopt;
  std::string digits{text.substr(0, lead)};
  for (text.remove_prefix(lead); !text.empty(); text.remove_prefix(separator.size() + 3)) {
    if (!text.starts_with(separator) || text.size() < separator.size() + 3) return std::nullopt;
    digits += text.substr(separator.size(), 3);
  }
  return digits;
}

/// As spreadsheets save a whole number: 4096, 4096.00, "4,096", 4 096 or 4.096,0.
std::optional<std::int64_t> to_size(std::string_view text) {
  text = trim(text);
  for (const std::string_view zeros : {".0", ".00", ",0", ",00"})
    if (text.ends_with(zeros)) text.remove_suffix(zeros.size());
  if (text.ends_with(".000") && text.size() - 4 == text.find('.')) {
    if (text.find('.') <= 3) return std::nullopt;  // 32.000 could be 32 as well as 32000.
    text.remove_suffix(4);
  }
  std::optional<std::int32_t> size = to_number<std::int32_t>(text);
  // After the plain space come the no-break, thin and narrow no-break spaces.
  for (const std::string_view separator : {",", ".", "'", "\u2019", " ", "\u00A0", "\u2009", "\u202F"}) {
    if (const auto digits = without_separator(text, separator)) size = to_number<std::int32_t>(*digits);
  }
  if (!size || *size < 0) return std::nullopt;
  return *size;
}

DType to_type(std::string_view name, std::string_view text) {
  constexpr auto aliases = std::to_array<std::pair<std::string_view, DType>>({{"float64", DType::f64},
                                                                              {"fp64", DType::f64},
                                                                              {"float32", DType::f32},
                                                                              {"fp32", DType::f32},
                                                                              {"float16", DType::f16},
                                                                              {"fp16", DType::f16},
                                                                              {"bfloat16", DType::bf16},
                                                                              {"int8", DType::i8},
                                                                              {"int32", DType::i32},
                                                                              {"int64", DType::i64},
                                                                              {"uint8", DType::u8},
                                                                              {"float8_e4m3fn", DType::e4m3},
                                                                              {"float8_e5m2", DType::e5m2}});
  const std::string lower = lower_case(text);
  for (const auto& [alias, type] : aliases)
    if (lower == alias) return type;
  try {
    return parse_dtype(lower);
  } catch (const DTypeError& error) {
    throw DTypeError(fmt::format("{}: {}", name, error.what()));
  }
}

/// Values of M from `first` to `last` that between them have every class, and in each class every alignment.
/// Each class's largest comes first, as that is the one to tune on.
std::vector<std::int64_t> telling_rows(std::int64_t first, std::int64_t last) {
  std::vector<std::int64_t> rows;
  for (std::int64_t low = first; low <= last;) {
    const std::int64_t canonical = canonical_rows(low);
    const bool is_last_class = canonical_rows(canonical + 1) == canonical;
    const std::int64_t high =
        std::min(last, is_last_class ? std::max(canonical, low + Spec::max_alignment) : canonical);
    for (std::int64_t m = high; m > std::max(low, high - Spec::max_alignment); --m) rows.push_back(m);
    rows.push_back(low);  // One row has traits of its own.
    if (is_last_class) break;
    low = high + 1;
  }
  return rows;
}

/// Visits the flags that are columns: those that are on or off. `warm` has its own way to ask for tuning.
template <class Visit>
void for_each_switch(GemmOptions& options, const Visit& visit) {
  for_each_flag(options, [&]<class Flag>(const char* name, Flag& flag) {
    if constexpr (std::is_same_v<Flag, bool>) {
      if (&flag != &options.tune) visit(name, flag);
    }
  });
}

class Row {
 public:
  explicit Row(const TableRow& row) : row_(row) {}

  [[nodiscard]] std::vector<GemmSpec> products() const {
    const std::string_view range = cell("m");
    const std::size_t dots = range.find("..");
    const std::optional<std::int64_t> first = to_size(range.substr(0, dots));
    const std::optional<std::int64_t> last =
        dots == std::string_view::npos ? first : to_size(range.substr(dots + 2));
    if (!first || !last || *first > *last)
      refuse("m", range, "a whole number such as 4096, or a rising range such as 1..8192");

    std::vector<GemmSpec> found;
    std::vector<CallKey> seen;
    for (const std::int64_t m : telling_rows(std::max<std::int64_t>(*first, 1), *last)) {
      GemmSpec spec = with_rows(m);
      const BoundCall call{spec};
      CallKey key;
      ResolvedCall{call, signature_of(call)}.add_traits(key);
      if (std::ranges::find(seen, key) != seen.end()) continue;
      seen.push_back(std::move(key));
      found.push_back(std::move(spec));
    }
    return found;
  }

 private:
  [[nodiscard]] std::string_view cell(std::string_view column, std::string_view otherwise = "") const {
    const auto found = row_.cells.find(column);
    return found == row_.cells.end() ? otherwise : found->second;
  }

  [[nodiscard]] std::int64_t size(std::string_view column) const {
    if (const std::optional<std::int64_t> value = to_size(cell(column))) return *value;
    refuse(column, cell(column), "a whole number such as 4096");
  }

  [[nodiscard]] std::optional<Number> number(std::string_view column) const {
    if (const auto whole = to_number<std::int64_t>(cell(column))) return *whole;
    const std::optional<double> value = to_number<double>(cell(column));
    if (!value && !cell(column).empty()) refuse(column, cell(column), "a number such as 0.5");
    return value;
  }

  /// The place of a cell's value among `choices`, of which the first is the default.
  [[nodiscard]] std::ptrdiff_t choice(std::string_view column,
                                      const std::vector<std::string>& choices) const {
    const auto found = std::ranges::find(choices, lower_case(cell(column, choices.front())));
    if (found == choices.end()) refuse(column, cell(column), "one of " + join(choices, ", "));
    return found - choices.begin();
  }

  [[nodiscard]] bool flag(std::string_view column) const {
    return choice(column, {"0", "1", "false", "true", "no", "yes"}) % 2 == 1;
  }

  [[nodiscard]] std::vector<DType> types(std::string_view column, std::string_view otherwise = "") const {
    std::vector<DType> found;
    for (const std::string& name : split(cell(column, otherwise), between_items))
      found.push_back(to_type(column, name));
    return found;
  }

  /// A number, or SHAPE[:TYPE].
  [[nodiscard]] Value value(std::string_view name, std::string_view text, std::int64_t m, DType usual) const {
    if (const auto integer = to_number<std::int64_t>(text)) return *integer;
    if (const auto real = to_number<double>(text)) return *real;
    const std::size_t colon = text.find(':');
    const std::int64_t n = size("n");
    const std::map<std::string, Dims> shapes{{"n", {n}},      {"1xn", {1, n}}, {"mx1", {m, 1}},
                                             {"mxn", {m, n}}, {"1x1", {1, 1}}, {"scalar", {}}};
    const std::string given = lower_case(text.substr(0, colon));
    const bool by_group = given == "g" || given.starts_with("gx");
    const auto shape = shapes.find(by_group ? (given == "g" ? "scalar" : given.substr(2)) : given);
    if (shape == shapes.end()) {
      refuse(name, text,
             "a number, or a shape (n, 1xn, mx1, mxn, 1x1, scalar, g or gxn) with an optional type, as in "
             "n:f32");
    }
    const DType type = colon == std::string_view::npos ? usual : to_type(name, text.substr(colon + 1));
    if (!by_group) return Spec{shape->second, type};
    Dims with_groups{size("groups")};
    for (const std::int64_t extent : shape->second) with_groups.push_back(extent);
    return per_group(Spec{with_groups, type});
  }

  void read(const char* column, std::int64_t m, DType usual, std::optional<Value>& field) const {
    if (!cell(column).empty()) field = value(column, cell(column), m, usual);
  }

  void read(const char* column, std::int64_t m, DType usual, std::vector<Value>& field) const {
    for (const std::string& item : split(cell(column), between_items))
      field.push_back(value(column, item, m, usual));
  }

  void read(const char* column, std::int64_t m, DType usual, std::vector<Argument>& field) const {
    for (const std::string& item : split(cell(column), between_items)) {
      const std::vector<std::string> sides = split(item, "=");
      if (sides.size() != 2) refuse(column, cell(column), "NAME=VALUE for each, as in 'bias=n s=0.5'");
      field.push_back({sides[0], value(sides[0], sides[1], m, usual)});
    }
  }

  [[nodiscard]] GemmOptions options(std::int64_t m, DType operands) const {
    const DType usual = is_float8(operands) ? DType::bf16 : operands == DType::i8 ? DType::f32 : operands;
    GemmOptions options{.alpha = number("alpha").value_or(1),
                        .beta = number("beta"),
                        .epilogue = std::string{cell("epilogue")},
                        .out_dtype = types("out_dtype")};
    for_each_switch(options, [&](const char* column, bool& on) { on = flag(column); });
    for_each_slot_field(options, [&](Slot slot, auto& field) {
      const bool is_scale = rule_of(slot).part_of != SlotRule::PartOf::neither;
      read(rule_of(slot).name, m, is_scale ? DType::f32 : usual, field);
    });
    return options;
  }

  [[nodiscard]] GemmSpec with_rows(std::int64_t m) const {
    const std::vector<DType> operands = types("dtype", "f32");
    if (operands.empty() || operands.size() > 2)
      refuse("dtype", cell("dtype"), "one type, or that of a and that of b");
    // As a BLAS with column-major matrices names them, to which b comes first.
    const std::ptrdiff_t layout = choice("layout", {"nn", "nt", "tn", "tt"});
    const Spec a{{m, size("k")}, operands.front(), layout % 2 == 1 ? Layout::col : Layout::row};
    const bool grouped = !cell("groups").empty() && size("groups") > 0;
    const Spec b{grouped ? Dims{size("groups"), size("k"), size("n")} : Dims{size("k"), size("n")},
                 operands.back(), layout >= 2 ? Layout::col : Layout::row};
    const bool two_weights = cell("weights").empty() ? cell("epilogue").find("acc1") != std::string_view::npos
                                                     : choice("weights", {"1", "2"}) == 1;
    const std::vector weights(two_weights ? 2 : 1, b);
    const Spec offsets{{grouped ? size("groups") : 0}, DType::i32};
    const GemmOptions given = options(m, a.dtype);
    BoundCall call{Operands<Spec>{a, weights, grouped ? &offsets : nullptr}, given};
    const std::vector<Spec> outputs = dense_outputs(signature_of(call), call);
    call.add_outputs<Spec>(outputs);
    return call.spec();
  }

  const TableRow& row_;
};

}  // namespace

std::span<const std::string> list_columns() {
  static const std::vector<std::string> columns = [] {
    std::vector<std::string> names =
        split("m n k name dtype layout epilogue groups weights alpha beta out_dtype", " ");
    GemmOptions options;
    for_each_slot_field(options,
                        [&](Slot slot, const auto& /*field*/) { names.emplace_back(rule_of(slot).name); });
    for_each_switch(options, [&](const char* name, bool /*on*/) { names.emplace_back(name); });
    return names;
  }();
  return columns;
}

std::vector<GemmSpec> products_of(const TableRow& row) { return Row{row}.products(); }

}  // namespace tilewright::detail
