#include "warm/table.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "support/text.hpp"

namespace tilewright::detail {
namespace {

using Cells = std::vector<std::string>;

/// As many as a spreadsheet has. Some save every one of them.
constexpr std::size_t most_columns = 16'384;

/// Takes one row off `text`, which may be several lines if a quoted cell is. Nothing if a quote stays open.
std::optional<Cells> take_row(std::string_view& text, char separator) {
  Cells cells(1);
  bool quoted = false;
  while (!text.empty()) {
    const char letter = text.front();
    text.remove_prefix(1);
    if (quoted && letter == '"') {
      quoted = text.starts_with('"');  // Two stand for one.
      if (!quoted) continue;
      cells.back() += letter;
      text.remove_prefix(1);
    } else if (letter == '"' && trim(cells.back()).empty()) {
      quoted = true;
    } else if (!quoted && letter == separator) {
      cells.emplace_back();
    } else if (!quoted && letter == '\n') {
      break;
    } else {
      cells.back() += letter;
    }
  }
  if (quoted) return std::nullopt;
  for (std::string& cell : cells) cell = std::string{trim(cell)};
  return cells;
}

class Reader {
 public:
  Reader(std::string_view text, std::string_view file) : rest_(text), file_(file) {}

  std::vector<TableRow> read(std::span<const std::string> required) {
    find_header(required);
    std::vector<TableRow> rows;
    while (!rest_.empty()) {
      if (trim(next_line()).starts_with('#')) {
        skip(next_line().size() + 1);
        continue;
      }
      std::string_view after = rest_;
      const std::optional<Cells> cells = take_row(after, separator_);
      if (!cells) fail("a quote is opened and never closed");
      if (TableRow row = labelled(*cells); !row.cells.empty()) rows.push_back(std::move(row));
      skip(rest_.size() - after.size());
    }
    return rows;
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    throw OptionError(fmt::format("{}, line {}: {}", file_, line_, cause));
  }

  [[nodiscard]] std::string_view next_line() const { return rest_.substr(0, rest_.find('\n')); }

  void skip(std::size_t count) {
    const std::string_view skipped = rest_.substr(0, count);
    line_ += static_cast<std::size_t>(std::ranges::count(skipped, '\n'));
    rest_.remove_prefix(skipped.size());
  }

  /// Moves past it. What stands above it is a title.
  void find_header(std::span<const std::string> required) {
    std::size_t likeliest_line = 1;
    Cells fewest_missing{required.begin(), required.end()};
    for (; !rest_.empty(); skip(next_line().size() + 1)) {
      const std::string names = lower_case(next_line());
      for (const char separator : {'\t', ',', ';'}) {
        std::string_view row = names;
        columns_ = take_row(row, separator).value_or(Cells{});
        Cells missing{required.begin(), required.end()};
        for (const std::string& column : columns_) std::erase(missing, column);
        if (missing.empty()) return accept_header(separator);
        if (missing.size() >= fewest_missing.size()) continue;
        fewest_missing = missing;
        likeliest_line = line_;
      }
    }
    line_ = likeliest_line;
    fail(fmt::format(
        "there is no column {}; expected a header with {}, separated by commas, semicolons or tabs",
        fewest_missing.front(), join(required, ", ")));
  }

  void accept_header(char separator) {
    if (columns_.size() > most_columns)
      fail(fmt::format("there are {} columns; expected at most {}", columns_.size(), most_columns));
    std::set<std::string_view> seen;
    for (const std::string& column : columns_)
      if (!column.empty() && !seen.insert(column).second)
        fail(fmt::format("there are two columns named {}", column));
    separator_ = separator;
    skip(next_line().size() + 1);
  }

  [[nodiscard]] TableRow labelled(const Cells& cells) const {
    TableRow row{.line = line_, .cells = {}};
    for (std::size_t index = 0; index < cells.size(); ++index) {
      if (cells[index].empty()) continue;
      if (index >= columns_.size()) {
        fail(fmt::format(
            "there are {} cells; expected {}, as in the header. Put a cell that holds '{}' in double quotes",
            cells.size(), columns_.size(), separator_));
      }
      if (!columns_[index].empty()) row.cells[columns_[index]] = cells[index];
    }
    return row;
  }

  std::string_view rest_;
  std::string_view file_;
  std::size_t line_ = 1;
  char separator_ = ',';
  Cells columns_;
};

}  // namespace

std::vector<TableRow> read_table(std::string_view text, std::string_view file,
                                 std::span<const std::string> required) {
  return Reader{text, file}.read(required);
}

}  // namespace tilewright::detail
