#include "gemm/product_options.hpp"

#include <algorithm>
#include <limits>

namespace tilewright::detail {
namespace {

std::string epilogue_text(const Keywords& given, std::size_t weights) {
  nb::object epilogue = nb::borrow(given[Keyword::epilogue]);
  if (PyCallable_Check(epilogue.ptr()) != 0) {
    const nb::handle args = given[Keyword::args];
    epilogue = python_function("tilewright._trace", "trace")(epilogue, weights, args ? args : nb::dict());
  }
  return std::string{
      to_text<EpilogueError>(epilogue, "epilogue", "an expression as a string, or a function")};
}

void show_tuning(TuneProgress progress) {
  const nb::gil_scoped_acquire held;
  python_function("tilewright._display", "show_progress")("tuning", progress.done, progress.total);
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

void read_choices(const Keywords& given, std::size_t weights, GemmOptions& options) {
  if (given[Keyword::epilogue]) options.epilogue = epilogue_text(given, weights);
  if (const nb::handle alpha = given[Keyword::alpha]) options.alpha = to_real(alpha, "alpha");
  if (const nb::handle beta = given[Keyword::beta]) options.beta = to_real(beta, "beta");
  if (const nb::handle dtypes = given[Keyword::out_dtype]) {
    for_one_or_more(dtypes,
                    [&](nb::handle dtype) { options.out_dtype.push_back(to_dtype(dtype, "out_dtype")); });
  }
  if (const nb::handle device = given[Keyword::device]) options.device = to_device(device);
  if (const nb::handle tf32 = given[Keyword::tf32]) options.tf32 = to_flag(tf32, "tf32");
  if (const nb::handle invariant = given[Keyword::batch_invariant])
    options.batch_invariant = to_flag(invariant, "batch_invariant");
  if (const nb::handle tune = given[Keyword::tune]) options.tune = to_flag(tune, "tune");
  if (options.tune) options.on_tune_progress = show_tuning;
  if (const nb::handle family = given[Keyword::family]) options.family = to_text(family, "family");
  if (const nb::handle config = given[Keyword::config]) options.config = to_config(config);
  if (const nb::handle language = given[Keyword::language])
    options.language = parse_language(to_text(language, "language"));
  if (const nb::handle target = given[Keyword::target]) options.target = to_target(target);
}

Window read_window(const Keywords& given, const Dims& filter) {
  Window window;
  if (const nb::handle stride = given[Keyword::stride]) window.stride = to_pair(stride, "stride");
  if (const nb::handle dilation = given[Keyword::dilation]) window.dilation = to_pair(dilation, "dilation");
  const nb::handle padding = given[Keyword::padding];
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

}  // namespace tilewright::detail
