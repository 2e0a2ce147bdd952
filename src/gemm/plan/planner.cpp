#include "gemm/plan/planner.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/rows.hpp"
#include "gemm/run/reducer.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

std::string describe_operand(const Operand& operand) {
  constexpr std::array majors{"K-major", "MN-major", "strided"};
  return fmt::format("{} {}{} aligned to {}", to_string(operand.dtype),
                     majors.at(static_cast<std::size_t>(operand.major)),
                     operand.forward ? "" : " (irregular)", operand.alignment);
}

Language usual_language(const Target& target) {
  switch (target.row().format) {
    case BinaryFormat::shared_object:
      return Language::cpp;
    case BinaryFormat::cubin:
      return Language::cuda;
    case BinaryFormat::amd_code_object:
      return Language::hip;
    default:
      return Language::sycl;
  }
}

}  // namespace

KernelSource KernelPlan::source() const {
  KernelSource kernel = family->source(request, config);
  kernel.text += Reducer::source(request.traits);
  return kernel;
}

CompileRequest KernelPlan::compile_request() const {
  KernelSource kernel = source();
  return {.source = std::move(kernel.text),
          .language = request.language,
          .target = request.target,
          .options = std::move(kernel.options)};
}

Program KernelPlan::compile() const {
  KernelSource kernel = source();
  return tilewright::compile(
      kernel.text,
      {.language = request.language, .target = request.target, .options = std::move(kernel.options)});
}

KernelRequest make_request(const ResolvedCall& call, const Target& target) {
  const BoundCall& bound = call.bound();
  const Language usual = usual_language(target);
  const Language language = bound.options().language.value_or(usual);
  const bool takes_sycl = usual == Language::cuda || usual == Language::hip;
  if (language != usual && (language != Language::sycl || !takes_sycl)) {
    throw OptionError(fmt::format("language is {}; expected {}{} for {}", to_string(language),
                                  to_string(usual), takes_sycl ? " or sycl" : "", target.arch()));
  }
  if (bound.accumulator() == DType::i32 && call.sizes().k > max_integer_depth) {
    throw ShapeError(
        fmt::format("each element sums {} products of i8, which can overflow i32; expected at most {}. Split "
                    "the sum, and add the parts as i64",
                    call.sizes().k, max_integer_depth));
  }
  Epilogue epilogue = call.signature().epilogue;
  std::ranges::copy(call.accesses().first(epilogue.inputs.size()), epilogue.inputs.begin());
  const std::span outputs = call.accesses().last(bound.outputs().size());
  const bool grouped = bound.ragged() == Ragged::m;
  const bool invariant = bound.options().batch_invariant;
  Operand a = call.a();
  // The alignment of a column-major `a` changes with M, which would change a GPU's family.
  if (invariant && a.major == Major::mn && !target.has("cpu"))
    a = {a.dtype, Major::strided, static_cast<std::uint8_t>(size_of(a.dtype)), false};
  return {.traits = {.m = canonical_rows(call.sizes().m, bound.a_rows()),
                     .n = std::max(call.sizes().n, 1LL),
                     .k = call.sizes().k,
                     .batches = grouped ? 1 : canonical_batches(call.sizes().batches),
                     .batch_rank = static_cast<int>(call.sizes().batch_rank),
                     .a = a,
                     .b = call.b(),
                     .accumulator = bound.accumulator(),
                     .tf32 = bound.options().tf32 && call.a().dtype == DType::f32,
                     .epilogue = std::move(epilogue),
                     .outputs = {outputs.begin(), outputs.end()},
                     .batch_invariant = invariant,
                     .a_rows = bound.a_rows(),
                     .ragged = bound.ragged(),
                     .groups = grouped ? call.sizes().batches : 0,
                     .filter = filter_of(bound)},
          .target = target,
          .language = language,
          .extent = call.extent()};
}

std::vector<Candidate> candidates_within(const KernelRequest& request, const Family& family,
                                         const Config& wanted) {
  std::vector<Candidate> candidates = family.candidates(request);
  std::erase_if(candidates,
                [&](const Candidate& each) { return !std::ranges::includes(each.config, wanted); });
  return candidates;
}

std::vector<Config> promising_configs(const KernelPlan& plan, const Config& wanted) {
  std::vector<std::pair<double, Config>> timed;
  for (Candidate& each : candidates_within(plan.request, *plan.family, wanted)) {
    const double time = each.config == plan.config ? 0 : each.microseconds(plan.request.extent);
    timed.emplace_back(time, std::move(each.config));
  }
  std::ranges::sort(timed);
  std::vector<Config> configs;
  configs.reserve(timed.size());
  for (auto& [time, config] : timed) configs.push_back(std::move(config));
  return configs;
}

std::string describe(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

std::string describe(const KernelTraits& traits) {
  std::string form =
      fmt::format("{} of class {}", traits.batch_rank > 1 ? "nested batches" : "batches", traits.batches);
  if (traits.ragged == Ragged::m) form = fmt::format("{} groups", traits.groups);
  if (const Filter& filter = traits.filter; traits.a_rows == RowSource::im2col)
    form += fmt::format(", a convolution with {} taps and a stride of {}", filter.taps, filter.stride);
  return fmt::format("M of class {}, N={}, K={}, {}; a is {}; {} {}{}{}", traits.m, traits.n, traits.k, form,
                     describe_operand(traits.a), traits.weights() == 1 ? "b is" : "both weights are",
                     describe_operand(traits.b), traits.tf32 ? "; tf32" : "",
                     traits.batch_invariant ? "; batch-invariant" : "");
}

std::string explain(const KernelPlan& plan) {
  const KernelRequest& request = plan.request;
  std::string text =
      fmt::format("{}\ntarget {} with {} compute units, in {}\n", describe(request.traits),
                  request.target.arch(), request.target.compute_units(), to_string(request.language));
  for (const Family* family : families()) {
    const std::string verdict =
        family == plan.family
            ? "chosen"
            : family->refusal(request).value_or(family->missing_tools(request).value_or("possible"));
    text += fmt::format("  {}: {}\n", family->name(), verdict);
  }
  return text + fmt::format("configuration {}\n  {} among {}, for M={}", describe(plan.config),
                            plan.tuned ? "the winner when tuned" : "chosen by the cost model",
                            plan.family->candidates(request).size(), request.extent.m);
}

}  // namespace tilewright::detail
