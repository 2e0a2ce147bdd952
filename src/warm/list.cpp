#include "warm/list.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <tilewright/errors.hpp>

#include "gemm/plan/record.hpp"
#include "support/files.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "warm/row.hpp"

namespace tilewright::detail {
namespace {

// Many processes may each have added their lines to a record. A table is written by hand.
constexpr std::uintmax_t largest_record_mib = 256;
constexpr std::uintmax_t largest_table_mib = 4;

void check_size(const std::string& file, std::uintmax_t bytes, std::uintmax_t most_mib) {
  if (bytes <= most_mib << 20U) return;
  throw OptionError(
      fmt::format("{} has {} bytes; expected a table of at most {} MiB, or a record of at most {}", file,
                  bytes, largest_table_mib, largest_record_mib));
}

/// With every line ended by a line feed alone.
std::string with_line_feeds(std::string_view raw) {
  std::string text;
  for (std::size_t at = 0; at < raw.size(); ++at)
    if (raw.substr(at, 2) != "\r\n") text += raw[at] == '\r' ? '\n' : raw[at];
  return text;
}

std::vector<ListedProduct> recorded_products(std::string_view text, const std::string& file) {
  std::vector<ListedProduct> products;
  std::set<std::string_view> seen;  // Each process writes its own lines.
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    // Files that were concatenated may have a torn entry and a whole one on the same line.
    for (std::string_view entry; !line.empty(); line.remove_prefix(entry.size())) {
      entry = line.substr(0, line.find(record_mark, 1));
      // After a crash, a file can end in zeros.
      const std::string_view written = trim(entry.substr(0, entry.find('\0')));
      if (written.empty() || !seen.insert(written).second) continue;
      const std::string origin = fmt::format("{}, line {}", file, number);
      blaming(origin, [&] {
        std::optional<RecordedProduct> product = parse_record(written);
        if (!product) return log_warning("{}: skipping a product whose line ends early", origin);
        products.push_back({std::move(product->spec), origin, std::move(product->device)});
      });
    }
  }
  return products;
}

/// A spreadsheet's sums of M, N and K read as a product that nobody runs.
bool names_a_total(std::string_view name) {
  constexpr auto totals = std::to_array<std::string_view>({"total", "totals", "subtotal", "grand total"});
  if (name.ends_with(':')) name.remove_suffix(1);
  return std::ranges::find(totals, lower_case(name)) != totals.end();
}

std::vector<ListedProduct> listed_products(std::string_view text, const std::string& file) {
  if (text.find('\0') != std::string_view::npos)
    throw OptionError(
        fmt::format("{} is UTF-16, or not text; expected a CSV or TSV file saved as UTF-8", file));
  check_size(file, text.size(), largest_table_mib);
  const std::span<const std::string> known = list_columns();
  std::set<std::string> columns{known.begin(), known.end()};
  std::vector<ListedProduct> products;
  for (const TableRow& row : read_table(with_line_feeds(text), file, known.first(3))) {
    for (const auto& [column, cell] : row.cells)
      if (columns.insert(column).second)
        log_warning("{}: ignoring the column '{}'; those known are {}", file, column, join(known, ", "));
    std::string origin = fmt::format("{}, line {}", file, row.line);
    if (row.cells.contains("name")) {
      origin += fmt::format(" ({})", row.cells.at("name"));
      if (names_a_total(row.cells.at("name"))) {
        log_warning("{}: skipping this row as a total; rename it if it is a product", origin);
        continue;
      }
    }
    blaming(origin, [&] {
      for (GemmSpec& spec : products_of(row)) products.push_back({std::move(spec), origin});
    });
  }
  return products;
}

}  // namespace

std::vector<ListedProduct> read_list(const std::filesystem::path& path) {
  std::error_code no_size;  // Reading then fails, and says why.
  const std::uintmax_t size = std::filesystem::file_size(path, no_size);
  if (!no_size) check_size(path, size, largest_record_mib);
  const std::optional<std::string> bytes = read_file(path);
  if (!bytes) throw OptionError(fmt::format("cannot read the list {}: {}", path.native(), read_failure()));
  const std::string_view text = without_byte_order_mark(*bytes);
  std::vector<ListedProduct> products =
      trim(text).starts_with('{') ? recorded_products(text, path) : listed_products(text, path);
  if (products.empty()) throw OptionError(fmt::format("{} lists no product", path.native()));
  return products;
}

void blaming(std::string_view origin, const std::function<void()>& action) {
  const auto placed = [&](const Error& error) { return fmt::format("{}: {}", origin, error.what()); };
  try {
    action();
  } catch (const ShapeError& error) {
    throw ShapeError(placed(error));
  } catch (const DTypeError& error) {
    throw DTypeError(placed(error));
  } catch (const EpilogueError& error) {
    throw EpilogueError(placed(error), error.column());
  } catch (const OptionError& error) {
    throw OptionError(placed(error));
  } catch (const TargetError& error) {
    throw TargetError(placed(error));
  }
}

}  // namespace tilewright::detail
