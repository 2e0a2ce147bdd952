#include "warm/list.hpp"

#include <set>

#include <tilewright/plan.hpp>
#include <tilewright/warm.hpp>

#include "gemm/plan/plan_state.hpp"
#include "gemm/plan/shortlist.hpp"
#include "sandbox.hpp"

namespace tilewright::testing {
namespace {

using detail::Slot;
using Product = detail::ListedProduct;

class List : public Sandbox {
 protected:
  std::vector<Product> read(std::string_view text) { return detail::read_list(write("list.csv", text)); }

  template <class Thrown = OptionError>
  std::string refusal(std::string_view text) {
    return thrown_by<Thrown>([&] { read(text); }).what();
  }

  static std::string source_of(const Product& product) {
    detail::GemmSpec spec = product.spec;
    spec.options.target = "sm_90a";
    return detail::make_plan(detail::BoundCall{spec})->source;
  }
};

TEST_F(List, IsReadAsPeopleSaveIt) {
  for (const char* text : {
           "m,n,k,epilogue\n3,5,7,\"clamp(acc, 0, 6)\"\n",
           "\xEF\xBB\xBFM,N,K,Epilogue\r\n\r\n3,5,7,\"clamp(acc, 0, 6)\"\r\n,,,\r\n",
           "sep=;\rm;n;k;epilogue\r3;5;7;clamp(acc, 0, 6)",
           "Our shapes\n\nepilogue\tk\tn\tm\t\n# the first layer\nclamp(acc, 0, 6)\t7\t5\t3\t\n",
           "\"m\", \"n\" , k ,epilogue,dtype\n 3.0 , \"5\",7, \"clamp(acc, 0, 6)\" ,Float32,\n",
       }) {
    SCOPED_TRACE(text);
    const std::vector<Product> products = read(text);
    ASSERT_EQ(products.size(), 1U);
    EXPECT_EQ(products[0].spec.array(Slot::a).shape, (Dims{3, 7}));
    EXPECT_EQ(products[0].spec.array(Slot::a).dtype, DType::f32);
    EXPECT_EQ(products[0].spec.array(Slot::b).shape, (Dims{7, 5}));
    EXPECT_EQ(products[0].spec.options.epilogue, "clamp(acc, 0, 6)");
  }
}

TEST_F(List, ARowOfTotalsIsNoProduct) {
  const std::vector<Product> products =
      read("name,m,n,k\nup,3,5,7\nSubtotal,,,\ntotal_up,3,5,7\nTOTAL:,6,10,14\n");
  ASSERT_EQ(products.size(), 2U);
  EXPECT_TRUE(products[1].origin.ends_with("line 4 (total_up)"));
}

TEST_F(List, AQuotedCellMayHoldQuotesAndLines) {
  const std::vector<Product> products = read(R"x(m,n,k,epilogue,name
3,5,7,"y = relu(acc);
cast(y, ""f16"")"
3,5,7,,last)x");
  EXPECT_EQ(products.at(0).spec.array(Slot::out).dtype, DType::f16);
  EXPECT_TRUE(products.at(1).origin.ends_with("list.csv, line 4 (last)"));
}

TEST_F(List, AFaultNamesItsLineAndCause) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"title\nm,n,depth\n1,2,3", "line 2: there is no column k"},
           {"m,n,k,N\n1,2,3,4", "line 1: there are two columns named n"},
           {"m,n,k\n\n1,2", "line 3: k is empty"},
           {"m;n;k\n1;32.000;3", "line 2: n is '32.000'"},
           {"m,n,k\n1,2,-3", "line 2: k is '-3'"},
           {"m,n,k\n1,99999999999,3", "line 2: n is '99999999999'"},
           {"m,n,k\n9..1,2,3", "line 2: m is '9..1'"},
           {"m,n,k,epilogue\n1,2,3,maximum(acc, 0)", "line 2: there are 5 cells; expected 4"},
           {"m,n,k,epilogue\n1,2,3,\"acc\n4,5,6,acc", "line 2: a quote is opened and never closed"},
           {"m,n,k,layout\n1,2,3,row", "line 2: layout is 'row'; expected one of nn, nt, tn, tt"},
           {"m,n,k,groups\n1,2,3,many", "line 2: groups is 'many'"},
           {"m,n,k,epilogue,args\n1,2,3,acc+b,b", "line 2: args is 'b'; expected NAME=VALUE"},
           {"m,n,k,epilogue,args\n1,2,3,acc+b,b=m", "line 2: b is 'm'; expected a number, or a shape"},
           {"m,n,k\n", "lists no product"},
           {std::string{"\xFF\xFEm\0,\0", 6}, "is UTF-16"},
           {"\n{\"tilewright-record\":1,\"a\":{]", "line 2: this is not a line that TILEWRIGHT_RECORD wrote"},
           {"{\"tilewright-record\":2}", "line 1: the record is of version 2; expected 1"},
       })
    EXPECT_TRUE(mentions(refusal(text), message));
  EXPECT_TRUE(mentions(refusal<DTypeError>("m,n,k,dtype\n1,2,3,f17"), "line 2: dtype: 'f17' is not a type"));
  EXPECT_TRUE(mentions(refusal<EpilogueError>("name,m,n,k,epilogue\nup,1,2,3,acc+bias"), "line 2 (up): "));
}

TEST_F(List, LayoutsAreThoseOfBlas) {
  std::vector<std::pair<Dims, Dims>> strides;
  for (const Product& each : read("m,n,k,layout\n3,5,7,nn\n3,5,7,tn\n3,5,7,nt\n3,5,7,TT"))
    strides.emplace_back(each.spec.array(Slot::a).strides, each.spec.array(Slot::b).strides);
  EXPECT_EQ(strides, (std::vector<std::pair<Dims, Dims>>{
                         {{7, 1}, {5, 1}}, {{7, 1}, {1, 7}}, {{1, 3}, {5, 1}}, {{1, 3}, {1, 7}}}));
}

TEST_F(List, ColumnsSpellEveryPartOfACall) {
  const std::vector<Product> products = read(
      "m;n;k;dtype;layout;epilogue;args;scale_a;scale_b;c;out_dtype\n"
      "32;64;128;e4m3 e5m2;tn;acc * s + b + r;s=0.5, b=n, r=mxn:f32;mx1;1xn;mxn:f16;f16\n"
      "32;64;128;bf16;tn;silu(acc0) * acc1\n");
  const Spec w{{128, 64}, DType::e5m2, Layout::col};
  EXPECT_EQ(source_of(products.at(0)),
            plan({{32, 128}, DType::e4m3}, w,
                 {.c = Spec{{32, 64}, DType::f16},
                  .epilogue = "acc * s + b + r",
                  .args = {{"s", 2.0}, {"b", Spec{{64}, DType::bf16}}, {"r", Spec{{32, 64}, DType::f32}}},
                  .scale_a = Spec{{32, 1}, DType::f32},
                  .scale_b = {Spec{{1, 64}, DType::f32}},
                  .out_dtype = {DType::f16},
                  .target = "sm_90a"})
                .source());
  EXPECT_EQ(products.at(1).spec.count(Slot::b), 2U);
}

TEST_F(List, ARangeHasTheKernelOfEveryMInIt) {
  const std::string header = "m,n,k,dtype,layout,epilogue,args\n";
  const std::string rest = ",512,256,bf16,nt,acc + b,b=1xn\n";
  std::string every_m = header;
  for (int m = 1; m <= 9000; m += m < 140 ? 1 : 37) every_m += std::to_string(m) + rest;
  std::set<std::string> needed;
  std::set<std::string> covered;
  for (const Product& product : read(every_m)) needed.insert(source_of(product));
  const std::string range = header + "1..9000" + rest;
  for (const Product& product : read(range)) {
    const detail::BoundCall call{product.spec};
    const detail::Shortlist shortlist = shortlist_for(
        make_request(detail::ResolvedCall{call, signature_of(call)}, Target{"sm_90a"}), product.spec.options);
    for (std::size_t index = 0; index < shortlist.kernels.size(); ++index)
      covered.insert(shortlist.plan(index).source().text);
  }
  EXPECT_GT(needed.size(), 4U);
  EXPECT_LE(covered.size(), 16U);
  EXPECT_TRUE(std::ranges::includes(covered, needed));
  EXPECT_EQ(read(header + "17..32,8,8").size(), 1U);
}

TEST_F(List, ADeeplyNestedRecordIsRefused) {
  const std::string line =
      R"({"tilewright-record":)" + std::string(200'000, '[') + std::string(200'000, ']') + "}";
  EXPECT_TRUE(
      mentions(thrown_by<OptionError>([&] { std::ignore = read(line); }).what(), "nested more than 16 deep"));
}

TEST_F(List, ARecordsNumberThatNoIntegerHoldsIsRefused) {
  EXPECT_TRUE(
      mentions(thrown_by<OptionError>([&] { std::ignore = read(R"({"a":{"shape":[1e300]}})"); }).what(),
               "the number 1e+300"));
}

TEST_F(List, ARecordMadeUnderOtherSettingsIsRefused) {
  update_settings([&](Settings& next) {
    next.record = root / "record";
    next.fast_math = true;
  });
  std::ignore = plan({{8, 8}, DType::f32}, Spec{{8, 8}, DType::f32});
  update_settings([](Settings& next) { next.fast_math = false; });
  EXPECT_TRUE(
      mentions(thrown_by<OptionError>([&] { warm(root / "record"); }).what(), "settings.fast_math = true"));
}

}  // namespace
}  // namespace tilewright::testing
