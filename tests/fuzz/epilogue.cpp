// The text of an epilogue, for each kind of arithmetic.
#include "epilogue/epilogue.hpp"

#include <string>
#include <vector>

#include "harness.hpp"

namespace tilewright::fuzz {
namespace {

bool declares_a_value(std::string_view line) {
  for (const std::string_view start : {"    const V ", "    const I32 ", "    const I64 "}) {
    if (line.starts_with(start)) return line[start.size()] == 'a' || line[start.size()] == 'v';
  }
  return false;
}

/// An integer is held in a type that can hold it, or as a float.
void check_types(const detail::Graph& graph) {
  for (const detail::Node& node : graph.nodes) {
    require(!node.range || node.range->low <= node.range->high, "a range is not empty");
    require(is_float(node.held_as) || node.range, "a float is held as one");
    require(node.held_as != DType::i32 || node.range->within(detail::any_i32),
            "i32 arithmetic cannot overflow");
  }
}

/// What could start a comment, a string, a directive or a block is never in printed code. Every line is one
/// statement of a kind that the emitter writes.
void check_printed(std::string_view body) {
  require(body.find_first_of("#\"'\\{}/?") == std::string_view::npos, "the code has only plain characters");
  for (std::size_t end = 0; !body.empty(); body.remove_prefix(end + 1)) {
    end = body.find('\n');
    require(end != std::string_view::npos && body.find(';') == end - 1, "a line is one statement");
    require(body.starts_with("    output") || body.starts_with("    using I") || declares_a_value(body),
            "a statement sets an output or a variable with the library's prefix");
  }
}

}  // namespace

void try_input(std::string_view input) {
  using namespace detail;
  static const std::vector<Binding> bindings{{.name = "bias", .array = ArrayAccess{.dtype = DType::bf16}},
                                             {.name = "r", .array = ArrayAccess{.dtype = DType::i32}},
                                             {.name = "w", .array = ArrayAccess{.dtype = DType::i64}},
                                             {.name = "s"},
                                             {.name = "i", .number = NumberKind::i32}};
  const int products = input.find("acc1") == std::string_view::npos ? 1 : 2;
  for (const DType operands : {DType::f32, DType::f64, DType::i8}) {
    try {
      Epilogue epilogue = check_epilogue(input, operands, products, bindings);
      std::vector<DType> types;
      for (const OutputType& output : epilogue.outputs) types.push_back(output.dtype);
      choose_arithmetic(epilogue, types);
      check_types(epilogue.graph);
      const std::string text = emit_epilogue(epilogue, std::vector<ArrayAccess>(types.size()));
      constexpr std::string_view opening = "output) {\n";
      const std::size_t start = text.find(opening) + opening.size();
      check_printed(std::string_view{text}.substr(start, text.rfind("  }") - start));
    } catch (const EpilogueError& error) {
      require(error.column() <= input.size() + 1, "the fault is within the text");
    }
  }
}

}  // namespace tilewright::fuzz
