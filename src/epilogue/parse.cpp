// A recursive-descent parser for the part of Python's grammar that epilogues use.
#include "epilogue/parse.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "epilogue/functions.hpp"
#include "epilogue/tokens.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

constexpr int max_nesting = 100;
constexpr int max_axis = 64;
constexpr std::size_t max_nodes = 2000;

constexpr std::array<std::string_view, 6> comparisons{"<", "<=", ">", ">=", "==", "!="};
constexpr std::array<std::string_view, 2> additions{"+", "-"};

/// What to write in place of Python that epilogues lack.
constexpr std::array<std::pair<std::string_view, std::string_view>, 12> alternatives{{
    {"**", "write x * x, sqrt(x) or exp(y * log(x))"},
    {"if", "write where(condition, x, y)"},
    {"and", "multiply the conditions"},
    {"&", "multiply the conditions"},
    {"or", "take the maximum of the conditions"},
    {"|", "take the maximum of the conditions"},
    {"not", "write condition == 0"},
    {"~", "write condition == 0"},
    {"[", "index the array before passing it"},
    {".", "write functions plainly, as in relu(x)"},
    {"max", "write maximum(x, y), or amax(x) to reduce"},
    {"min", "write minimum(x, y), or amin(x) to reduce"},
}};

std::optional<std::string_view> alternative_to(std::string_view text) {
  for (const auto& [lacking, advice] : alternatives) {
    if (lacking == text) return advice;
  }
  return std::nullopt;
}

/// One argument of a call: a value, a string, axes, or `None`.
struct Argument {
  Token first;
  std::optional<NodeId> value{};
  std::vector<int> axes{};
};
using Arguments = std::array<std::optional<Argument>, 3>;

// NOLINTBEGIN(misc-no-recursion): bounded by max_nesting
class Parser {
 public:
  Parser(std::string_view text, Scope names, Graph& graph)
      : text_(text), tokens_(tokenize(text)), names_(std::move(names)), graph_(graph) {}

  void program() {
    skip_separators();
    while (at_assignment()) {
      assignment();
      if (peek().kind != TokenKind::separator && peek().kind != TokenKind::end)
        unexpected("an operator or ';'");
      skip_separators();
    }
    if (peek().kind == TokenKind::end)
      fail(peek(), "there is no output; end with one, as in 'y = relu(acc); y'");
    outputs();
    if (peek().kind != TokenKind::separator && peek().kind != TokenKind::end)
      unexpected("an operator or ','");
    skip_separators();
    if (peek().kind != TokenKind::end)
      fail(peek(), "nothing may follow the outputs; separate outputs with ','");
    check_reductions_are_last();
  }

 private:
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }

  Token take() {
    const Token token = peek();
    ++next_;
    return token;
  }

  bool accept(std::string_view symbol) {
    if (peek().text != symbol) return false;
    ++next_;
    return true;
  }

  std::optional<std::string_view> accept_any(std::span<const std::string_view> symbols) {
    for (const std::string_view symbol : symbols) {
      if (accept(symbol)) return symbol;
    }
    return std::nullopt;
  }

  void skip_separators() {
    while (peek().kind == TokenKind::separator) ++next_;
  }

  [[nodiscard]] bool at_assignment() const { return peek().kind == TokenKind::name && peek(1).text == "="; }

  [[noreturn]] void fail(const Token& token, std::string_view cause) const {
    fail_at(text_, token.text, cause);
  }

  [[noreturn]] void fail_if_lacking(const Token& token, std::string_view otherwise) const {
    const auto advice = alternative_to(token.text);
    fail(token, advice ? fmt::format("'{}' is not supported; {}", token.text, *advice) : otherwise);
  }

  [[noreturn]] void unexpected(std::string_view expected) const {
    const Token& token = peek();
    const bool ends = token.kind == TokenKind::end || token.text == "\n";
    fail_if_lacking(token, fmt::format("expected {}, found {}", expected,
                                       ends ? "the end" : fmt::format("'{:.40}'", token.text)));
  }

  /// A reduction's value exists only once the whole product does.
  void check_reductions_are_last() const {
    for (const Node& node : graph_.nodes) {
      for (const NodeId operand : node.operands) {
        const auto found = reductions_.find(operand);
        if (found == reductions_.end()) continue;
        fail(found->second,
             "a reduction can only be an output, as in 'y, amax(y, axis=-1)'; nothing may be computed from "
             "it");
      }
    }
  }

  void assignment() {
    const Token name = take();
    if (is_reserved_word(name.text)) fail(name, fmt::format("'{}' cannot be assigned to", name.text));
    take();
    const NodeId value = expression();
    std::string& label = graph_.nodes[value].label;
    if (label.empty()) label = fmt::format("v{}_{}", value, name.text);
    names_.insert_or_assign(std::string{name.text}, value);
  }

  /// Whether the outputs are a tuple in brackets, not an expression that starts with a bracket.
  [[nodiscard]] bool at_tuple() const {
    if (peek().text != "(") return false;
    int depth = 1;
    for (std::size_t ahead = 1; depth > 0 && peek(ahead).kind != TokenKind::end; ++ahead) {
      const std::string_view text = peek(ahead).text;
      if (text == "(") ++depth;
      if (text == ")") --depth;
      if (text == "," && depth == 1) return true;
    }
    return false;
  }

  void outputs() {
    const bool bracketed = at_tuple() && accept("(");
    graph_.outputs.push_back(expression());
    while (accept(",") && peek().text != ")" && peek().kind != TokenKind::separator &&
           peek().kind != TokenKind::end) {
      graph_.outputs.push_back(expression());
    }
    if (bracketed && !accept(")")) unexpected("',' or ')'");
  }

  /// As in Python, `a < b < c` means that both comparisons hold.
  NodeId expression() {
    NodeId left = sum();
    std::optional<NodeId> all;
    while (const auto symbol = accept_any(comparisons)) {
      const NodeId right = sum();
      const NodeId holds = graph_.add(
          {.operation = Operation::comparison, .symbol = *symbol, .operands = {left, right}, .cost = 1});
      all = all ? graph_.add_arithmetic("*", *all, holds) : holds;
      left = right;
    }
    return all.value_or(left);
  }

  NodeId sum() {
    NodeId left = term();
    while (const auto symbol = accept_any(additions)) left = graph_.add_arithmetic(*symbol, left, term());
    return left;
  }

  NodeId term() {
    NodeId left = factor();
    while (true) {
      if (accept("*")) {
        left = graph_.add_arithmetic("*", left, factor());
      } else if (accept("/")) {
        left = add_call(division, {left, factor()});
      } else {
        return left;
      }
    }
  }

  NodeId factor() {
    if (++nesting_ > max_nesting) fail(peek(), fmt::format("nested more than {} deep", max_nesting));
    if (graph_.nodes.size() > max_nodes) fail(peek(), fmt::format("more than {} operations", max_nodes));
    const NodeId result = signed_atom();
    --nesting_;
    return result;
  }

  NodeId signed_atom() {
    if (accept("+")) return factor();
    if (!accept("-")) return atom();
    if (peek().kind != TokenKind::number) {
      return graph_.add({.operation = Operation::negate, .operands = {factor()}});
    }
    return graph_.add(number(take(), "-"));  // Folded, so that the lowest i64 can be written.
  }

  NodeId atom() {
    if (peek().kind == TokenKind::number) return graph_.add(number(take()));
    if (peek().kind == TokenKind::name) return peek(1).text == "(" ? call() : variable(take());
    if (!accept("(")) unexpected("a value");
    const NodeId inner = expression();
    if (!accept(")")) unexpected("an operator or ')'");
    return inner;
  }

  [[nodiscard]] Node number(const Token& token, std::string digits = "") const {
    digits += token.text;
    std::erase(digits, '_');
    double value = 0;
    const char* last = std::to_address(digits.end());
    std::int64_t whole = 0;
    if (const auto read = std::from_chars(digits.data(), last, whole);
        read.ptr == last && read.ec == std::errc{})
      return {.range = Interval{whole, whole}};
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    if (end != last) fail(token, fmt::format("'{:.40}' is not a decimal number", token.text));
    if (error != std::errc{}) fail(token, fmt::format("{:.40} is beyond the range of f64", token.text));
    return {.value = value};
  }

  NodeId add_float(double value) { return graph_.add({.value = value}); }

  NodeId variable(const Token& name) {
    if (const auto found = names_.find(name.text); found != names_.end()) return found->second;
    if (name.text == "inf") return add_float(std::numeric_limits<double>::infinity());
    if (name.text == "nan") return add_float(std::numeric_limits<double>::quiet_NaN());
    if (name.text == "True" || name.text == "False")
      return graph_.add({.range = name.text == "True" ? Interval{1, 1} : Interval{0, 0}});
    if (find_function(name.text) != nullptr) {
      fail(name, fmt::format("'{0}' is a function; call it, as in {0}(acc)", name.text));
    }
    if (name.text == "not") fail_if_lacking(name, {});
    if (peek().text == ".") unexpected("an operator");
    std::vector<std::string> known;
    known.reserve(names_.size());
    for (const auto& entry : names_) known.push_back(entry.first);
    fail(name, fmt::format("unknown name '{:.40}'; did you mean '{}'? The names are {}, and args adds more",
                           name.text, nearest_name(name.text, known), join(known, ", ")));
  }

  [[nodiscard]] const Function& function_named(const Token& name) const {
    if (const Function* function = find_function(name.text)) return *function;
    std::vector<std::string> known;
    known.reserve(functions.size());
    for (const Function& function : functions) known.emplace_back(function.name);
    fail_if_lacking(name, fmt::format("unknown function '{:.40}'; did you mean '{}'? The functions are {}",
                                      name.text, nearest_name(name.text, known), join(known, ", ")));
  }

  static std::string signature(const Function& function) {
    std::vector<std::string> parameters(function.parameters.begin(), function.parameters.end());
    std::erase(parameters, "");
    return fmt::format("{}({})", function.name, join(parameters, ", "));
  }

  int axis() {
    const bool negative = accept("-");
    const Token token = peek();
    const std::optional<Interval> whole =
        token.kind == TokenKind::number ? number(token).range : std::nullopt;
    if (!whole || whole->low > max_axis) unexpected("an axis such as -1, a tuple of them, or None");
    take();
    return static_cast<int>(negative ? -whole->low : whole->low);
  }

  std::vector<int> axes() {
    if (accept("None")) return {};
    if (!accept("(")) return {axis()};
    std::vector<int> all{axis()};
    while (accept(",") && peek().text != ")") all.push_back(axis());
    if (!accept(")")) unexpected("',' or ')'");
    return all;
  }

  Argument argument(std::string_view parameter) {
    const Token first = peek();
    if (parameter == "dtype" || parameter == "approximate") {
      if (first.kind != TokenKind::string) unexpected(fmt::format("the {} in quotes", parameter));
      return {.first = take()};
    }
    if (parameter == "axis") return {.first = first, .axes = axes()};
    if ((parameter == "min" || parameter == "max") && accept("None")) return {.first = first};
    return {.first = first, .value = expression()};
  }

  Arguments arguments(const Function& function) {
    const auto& parameters = function.parameters;
    Arguments given;
    bool by_name = false;
    for (std::size_t count = 0; !accept(")"); ++count) {
      const Token first = peek();
      std::size_t slot = count;
      if (at_assignment()) {
        by_name = true;
        slot = static_cast<std::size_t>(std::ranges::find(parameters, first.text) - parameters.begin());
        if (slot == parameters.size()) {
          fail(first, fmt::format("{} has no parameter '{:.40}'", signature(function), first.text));
        }
        if (given.at(slot)) fail(first, fmt::format("'{}' is given twice", first.text));
        next_ += 2;
      } else if (first.kind == TokenKind::end) {
        unexpected("an argument or ')'");
      } else if (by_name) {
        fail(first, "a positional argument follows a keyword argument");
      } else if (slot == parameters.size() || parameters.at(slot).empty()) {
        fail(first, fmt::format("too many arguments for {}", signature(function)));
      }
      given.at(slot) = argument(parameters.at(slot));
      if (!accept(",") && peek().text != ")") unexpected("',' or ')'");
    }
    return given;
  }

  NodeId add_call(const Function& function, std::vector<NodeId> operands) {
    return graph_.add({.operation = Operation::call,
                       .function = &function,
                       .operands = std::move(operands),
                       .cost = function.cost});
  }

  static std::string_view unquoted(const Token& string) {
    return string.text.substr(1, string.text.size() - 2);
  }

  NodeId add_cast(const Function& cast, NodeId input, const Token& type_name) {
    DType type{};
    try {
      type = parse_dtype(unquoted(type_name));
    } catch (const DTypeError& error) {
      fail(type_name, error.what());
    }
    return graph_.add(
        {.operation = Operation::cast, .operands = {input}, .cast_to = type, .cost = cast.cost});
  }

  NodeId add_clamp(const Token& name, NodeId input, const Arguments& given) {
    NodeId result = input;
    const auto limit = [&](std::string_view function, const std::optional<Argument>& bound) {
      if (bound && bound->value) result = add_call(*find_function(function), {result, *bound->value});
    };
    limit("maximum", given[1]);
    limit("minimum", given[2]);
    if (result == input) fail(name, "clamp needs min, max or both");
    return result;
  }

  [[nodiscard]] const Function& form_of_gelu(const Token& approximate) const {
    if (unquoted(approximate) == "tanh") return *find_function("gelu_tanh");
    if (unquoted(approximate) == "none") return *find_function("gelu");
    fail(approximate, fmt::format(R"(approximate is {:.40}; expected "none" or "tanh")", approximate.text));
  }

  NodeId call() {
    const Token name = take();
    const Function& function = function_named(name);
    take();
    const Arguments given = arguments(function);
    std::vector<NodeId> values;
    for (std::size_t slot = 0; slot < given.size(); ++slot) {
      const auto& argument = given.at(slot);
      if (argument && argument->value) values.push_back(*argument->value);
      if (!argument && slot < function.required) {
        fail(name, fmt::format("{} is missing '{}'", signature(function), function.parameters.at(slot)));
      }
    }
    const auto& second = given[1];
    if (function.fold != Fold::none) {
      const NodeId id = graph_.add({.operation = Operation::reduction,
                                    .function = &function,
                                    .operands = values,
                                    .reduction = {function.fold, second ? second->axes : std::vector<int>{}},
                                    .cost = function.cost});
      reductions_.emplace(id, name);
      return id;
    }
    if (function.name == "clamp") return add_clamp(name, values.front(), given);
    if (function.name == "cast" && second) return add_cast(function, values.front(), second->first);
    if (function.name == "gelu" && second) return add_call(form_of_gelu(second->first), values);
    if (function.name == "leaky_relu" && !second) values.push_back(add_float(default_negative_slope));
    return add_call(function, values);
  }

  std::string_view text_;
  std::vector<Token> tokens_;
  Scope names_;
  Graph& graph_;
  std::map<NodeId, Token> reductions_;
  std::size_t next_ = 0;
  int nesting_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void parse_epilogue(std::string_view text, Scope names, Graph& graph) {
  Parser{text, std::move(names), graph}.program();
}

}  // namespace tilewright::detail
