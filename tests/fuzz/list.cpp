// What `warm` reads: a table of products, or a record of them.
#include "warm/list.hpp"

#include <tuple>

#include "gemm/plan/planner.hpp"
#include "harness.hpp"

void tilewright::fuzz::try_input(std::string_view input) try {
  using namespace detail;
  const Product product = read_list(file_holding(input)).back();
  // Many of a record's numbers are first used here.
  const Arguments arguments = product.arguments();
  const Target target = product.options.target.value_or(Target{"sm_90a"});
  std::ignore = choose(make_request(Call{arguments}, target), product.options).source();
} catch (const Error&) {
}
