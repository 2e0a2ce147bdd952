#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include <tilewright/errors.hpp>

#include "epilogue/epilogue.hpp"

namespace tilewright::detail {
namespace {

Binding number(const char* name, NumberKind kind = NumberKind::real) {
  return {.name = name, .number = kind};
}
Binding array(const char* name, DType dtype = DType::f32) {
  return {.name = name, .array = ArrayAccess{.dtype = dtype}};
}

/// With outputs of their default types.
Epilogue check(std::string_view text, const std::vector<Binding>& bindings = {}, DType operands = DType::f32,
               int products = 1) {
  Epilogue epilogue = check_epilogue(text, operands, products, bindings);
  std::vector<DType> types;
  types.reserve(epilogue.outputs.size());
  for (const OutputType& output : epilogue.outputs) types.push_back(output.dtype);
  choose_arithmetic(epilogue, types);
  return epilogue;
}

/// The statements of `apply`.
std::string body_of(const Epilogue& epilogue) {
  const std::string text = emit_epilogue(epilogue, std::vector<ArrayAccess>(epilogue.outputs.size()));
  const std::size_t start = text.find("output) {\n") + 10;
  return text.substr(start, text.rfind("  }") - start);
}

std::vector<DType> types_of(std::string_view text, const std::vector<Binding>& bindings = {},
                            DType operands = DType::f32) {
  std::vector<DType> types;
  for (const OutputType& output : check(text, bindings, operands).outputs) types.push_back(output.dtype);
  return types;
}

/// The right-hand side of the last statement.
std::string last_output(std::string_view text, DType operands = DType::f32) {
  const std::string body = body_of(check(text, {array("x"), array("y")}, operands));
  const std::size_t start = body.rfind("] = ") + 4;
  return body.substr(start, body.size() - start - 2);
}

TEST(EpilogueLanguage, PrintsAReadableFunctor) {
  const std::vector bindings{array("bias", DType::bf16), number("s")};
  const std::array outputs{ArrayAccess{.dtype = DType::bf16, .unit_stride = true, .alignment = 16}};
  EXPECT_EQ(emit_epilogue(check("gelu(acc + bias) * s", bindings), outputs),
            R"(#include <tilewright/math/functions.hpp>

struct Epilogue {
  using Real = f32;
  static constexpr int products = 1;
  using Inputs = List<Access<bf16, Varies::by_element, false, 1>>;
  using Outputs = List<Access<bf16, Varies::by_element, true, 16>>;

  template <class V>
  static TW_INLINE void apply(const V* product, const V* input, const Scalar* scalar, V* output) {
    const V arg_bias = input[0];
    const V arg_s = splat<V>(scalar[0].as_f32);
    const V acc = product[0];
    output[0] = math::gelu(acc + arg_bias) * arg_s;
  }
};
)");
}

TEST(EpilogueLanguage, FormsTheAccumulatorFromTheRolesPresent) {
  const Binding c{.role = Role::c, .name = "", .array = ArrayAccess{}};
  EXPECT_EQ(body_of(check("", {c})), "    const V acc = product[0] + input[0];\n    output[0] = acc;\n");
  EXPECT_EQ(body_of(check(" ", {{.role = Role::beta, .name = ""}, c})),
            "    const V acc = product[0] + splat<V>(scalar[0].as_f32) * input[0];\n    output[0] = acc;\n");

  const std::vector<Binding> scales{{.role = Role::scale_b, .name = "", .weight = 1, .array = ArrayAccess{}},
                                    {.role = Role::scale_a, .name = "", .array = ArrayAccess{}}};
  EXPECT_EQ(body_of(check("", scales, DType::f32, 2)),
            "    const V v1 = input[1];\n"
            "    const V acc0 = v1 * product[0];\n"
            "    const V acc1 = v1 * input[0] * product[1];\n"
            "    output[0] = acc0;\n"
            "    output[1] = acc1;\n");
}

TEST(EpilogueLanguage, KeepsPythonsPrecedenceAndOrder) {
  EXPECT_EQ(last_output("acc - (x - y)"), "acc - (arg_x - arg_y)");
  EXPECT_EQ(last_output("acc + (x + y)"), "acc + (arg_x + arg_y)");
  EXPECT_EQ(last_output("(acc * x) * (y * y)"), "acc * arg_x * (arg_y * arg_y)");
  EXPECT_EQ(last_output("acc / x * y"), "math::divide(acc, arg_x) * arg_y");
  EXPECT_EQ(last_output("--acc * -(x + +y)"), "-(-acc) * -(arg_x + arg_y)");
  EXPECT_EQ(last_output("acc + x < y"), "math::truth<V>(acc + arg_x < arg_y)");
  EXPECT_EQ(last_output("x < acc <= y"), "math::truth<V>(arg_x < acc) * math::truth<V>(acc <= arg_y)");
}

TEST(EpilogueLanguage, ReprintsLiteralsExactly) {
  EXPECT_EQ(last_output("1_000"), "splat<V>(1000.0F)");
  EXPECT_EQ(last_output("-.0"), "splat<V>(-0.0F)");
  EXPECT_EQ(last_output("0.123456789012"), "splat<V>(0.12345679F)");
  EXPECT_EQ(last_output("0.123456789012", DType::f64), "splat<V>(0.123456789012)");
  EXPECT_EQ(last_output("1e39"), "math::infinity<V>()");
  EXPECT_EQ(last_output("-2147483648", DType::i8), "splat<V>(-2147483648)");
}

TEST(EpilogueLanguage, TakesTorchsKeywordArguments) {
  EXPECT_EQ(last_output("clamp(acc, min=x)"), "math::maximum(acc, arg_x)");
  EXPECT_EQ(last_output("clamp(acc, None, x)"), "math::minimum(acc, arg_x)");
  EXPECT_EQ(last_output("clamp(acc, max=y, min=x,)"), last_output("clamp(acc, x, y)"));
  EXPECT_EQ(last_output("leaky_relu(acc)"), last_output("leaky_relu(acc, negative_slope=0.01)"));
  EXPECT_EQ(last_output("gelu(acc, approximate='tanh')"), "math::gelu_tanh(acc)");
}

TEST(EpilogueLanguage, CastsToABooleanByEitherName) {
  EXPECT_EQ(types_of("cast(acc > 0, 'bool'), cast(acc > 1, 'boolean')"),
            (std::vector{DType::boolean, DType::boolean}));
}

TEST(EpilogueLanguage, TakesStatementsAndTuples) {
  for (const char* text : {"y = relu(acc); y, cast(y, 'e4m3')", "y = cast(acc, dtype=\"e4m3\"); (acc, y,);",
                           "\n  acc = relu(acc)  # twice\n  (acc), cast(\n acc, 'e4m3')\n"}) {
    EXPECT_EQ(types_of(text), (std::vector{DType::f32, DType::e4m3})) << text;
  }
}

TEST(EpilogueLanguage, StaysInIntegersUntilAFloatEnters) {
  const std::vector bindings{number("n", NumberKind::i32), number("s"), array("q", DType::i8),
                             array("h", DType::f16)};
  for (const char* text : {"", "relu(acc * n + q) - 3", "where(acc > 0, abs(acc), clamp(acc, -5, 5))",
                           "unused = acc * 0.5; acc, cast(acc, 'i8')"}) {
    EXPECT_EQ(types_of(text, bindings, DType::i8).front(), DType::i32) << text;
  }
  for (const char* text :
       {"acc * 1.0", "acc / 2", "acc * s", "acc + h", "sqrt(acc)", "acc, cast(acc, 'f16')"}) {
    EXPECT_EQ(types_of(text, bindings, DType::i8).front(), DType::f32) << text;
  }
  EXPECT_EQ(types_of("", {{.role = Role::scale_a, .name = "", .number = NumberKind::i32}}, DType::i8).front(),
            DType::f32);
}

TEST(EpilogueLanguage, HoldsIntegersInTheFewestBits) {
  const std::vector bindings{array("q", DType::i8), array("r", DType::i32), array("w", DType::i64)};
  const auto held = [&](const char* value) {
    const Graph graph = check(std::string{"sqrt("} + value + ")", bindings).graph;
    return graph.nodes[graph.nodes.back().operands.front()].held_as;
  };
  for (const char* value : {"q * q + 1", "w", "r > 5", "abs(w) * (q > 0)", "clamp(w, 0, 9) + q"})
    EXPECT_EQ(held(value), DType::f32) << value;
  for (const char* value : {"r > 16777216", "q * q * q * q", "relu(r) - 1"})
    EXPECT_EQ(held(value), DType::i32) << value;
  for (const char* value : {"r + 1", "r * r", "r < w"}) EXPECT_EQ(held(value), DType::i64) << value;
}

void expect_error(const std::string& text, std::size_t column, std::string_view cause,
                  const std::vector<Binding>& bindings = {array("bias", DType::i32)}) {
  try {
    (void)check(text, bindings);
    ADD_FAILURE() << "accepted: " << text;
  } catch (const EpilogueError& error) {
    EXPECT_EQ(error.column(), column) << error.what();
    EXPECT_NE(std::string_view{error.what()}.find(cause), std::string_view::npos) << error.what();
  }
}

TEST(EpilogueErrors, PointAtTheirCause) {
  expect_error("relu(acc + bais)", 12, "did you mean 'bias'?");
  expect_error("acc + + ", 9, "expected a value, found the end\n  acc + + \n          ^");
  expect_error("y = acc\ny + z", 5, "line 2, column 5");
  expect_error("gleu(acc)", 1, "did you mean 'gelu'?");
  expect_error("relu(acc", 9, "expected ',' or ')'");
  expect_error("relu(acc))", 10, "found ')'");
  expect_error("relu(acc, 1)", 11, "too many arguments for relu(input)");
  expect_error("where(acc, 1)", 1, "is missing 'other'");
  expect_error("clamp(acc)", 1, "needs min, max or both");
  expect_error("clamp(acc, low=1)", 12, "no parameter 'low'");
  expect_error("clamp(acc, 1, min=1)", 15, "given twice");
  expect_error("clamp(min=1, acc)", 14, "follows a keyword");
  expect_error("cast(acc, 'fp7')", 11, "'fp7' is not a type");
  expect_error("cast(acc, f16)", 11, "in quotes");
  expect_error("cast(acc, 'f16)", 11, "not closed");
  expect_error("acc ** 2", 5, "write x * x");
  expect_error("acc if bias else 0", 5, "write where(");
  expect_error("torch.relu(acc)", 6, "write functions plainly");
  expect_error("relu + 1", 1, "is a function");
  expect_error("1.2.3", 1, "not a decimal number");
  expect_error("y = acc;", 9, "no output");
  expect_error("acc; acc", 6, "nothing may follow");
  expect_error("acc - amax(acc, axis=-1)", 7, "can only be an output");
  expect_error("acc \xc3\x97 2", 5, "unexpected byte 0xc3");
  expect_error("acc); } void f() {", 4, "found ')'");
}

TEST(EpilogueErrors, RefuseBadArgumentNames) {
  for (const char* name : {"", "2x", "a b", "x;y", "None"})
    expect_error("acc", 0, "not a name", {number(name)});
  expect_error("acc", 0, "name of the product", {number("acc")});
  expect_error("acc", 0, "given twice", {number("x"), array("x")});
}

TEST(EpilogueErrors, LimitLengthAndNesting) {
  expect_error(std::string(1 << 20, '('), 0, "at most");
  expect_error(std::string(5000, '('), 101, "nested more than");
  expect_error(std::string(5000, '-') + "acc", 101, "nested more than");
  std::string sum = "acc";
  for (int i = 0; i < 5000; ++i) sum += "+acc";
  EXPECT_THROW((void)check(sum), EpilogueError);
}

}  // namespace
}  // namespace tilewright::detail
