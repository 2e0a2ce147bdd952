// What `warm` reads: a table of products, or a record of them.
#include "warm/list.hpp"

#include <tuple>

#include "gemm/plan/shortlist.hpp"
#include "harness.hpp"

void tilewright::fuzz::try_input(std::string_view input) try {
  using namespace detail;
  const GemmSpec spec = read_list(file_holding(input)).back().spec;
  // Many of a record's numbers are first used here.
  const BoundCall call{spec};
  const Target target = spec.options.target.value_or(Target{"sm_90a"});
  std::ignore = shortlist_for(make_request(ResolvedCall{call, signature_of(call)}, target), spec.options)
                    .plan()
                    .source();
} catch (const Error&) {
}
