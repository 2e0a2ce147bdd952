#include "gemm/plan/planner.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <tilewright/errors.hpp>

#include "gemm/resolve/forms.hpp"
#include "gemm/run/reducer.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

/// Exact integers would gain such outputs nothing, and could wrap where they would not.
bool asks_only_for_floats(const Arguments& arguments) {
  const std::vector<DType>& asked = arguments.options().out_dtype;
  if (!asked.empty()) return std::ranges::all_of(asked, is_float);
  return !arguments.outputs().empty() &&
         std::ranges::all_of(arguments.outputs(), is_float, &NamedArray::dtype);
}

Epilogue checked_epilogue(const Call& call) {
  const Arguments& arguments = call.arguments();
  const bool floats = asks_only_for_floats(arguments);
  std::vector<Binding> bindings;
  auto argument = arguments.options().args.begin();
  for (const BoundValue& value : arguments.values()) {
    Binding& binding =
        bindings.emplace_back(Binding{.role = value.role, .name = {}, .integer = value.integer && !floats});
    if (value.role == Role::argument) binding.name = (argument++)->name;
    if (value.weight >= 0) binding.weight = value.weight;
    if (value.array >= 0)
      binding.array = call.accesses()[static_cast<std::size_t>(value.array) - arguments.first_input()];
  }
  return check_epilogue(arguments.options().epilogue, arguments.accumulator(), arguments.weights(), bindings);
}

DType usual_output_type(DType operands, DType real) {
  if (is_float8(operands)) return DType::bf16;
  return operands == DType::i8 ? real : operands;
}

void check_output_count(std::string_view argument, std::size_t given, std::size_t outputs) {
  if (given != 0 && given != outputs) {
    throw ShapeError(
        fmt::format("{} has {} entries; expected {}, one for each output", argument, given, outputs));
  }
}

std::vector<DType> output_types(const Call& call, const Epilogue& epilogue) {
  const Arguments& arguments = call.arguments();
  const std::vector<DType>& asked = arguments.options().out_dtype;
  const std::span given = arguments.outputs();
  check_output_count("out_dtype", asked.size(), epilogue.output_casts.size());
  check_output_count("out", given.size(), epilogue.output_casts.size());

  std::vector<DType> types;
  for (std::optional<DType> stated : epilogue.output_casts) {
    const std::size_t index = types.size();
    if (!asked.empty()) {
      if (stated && *stated != asked[index]) {
        throw DTypeError(fmt::format("out_dtype is {}; expected {}, which the epilogue casts to",
                                     to_string(asked[index]), to_string(*stated)));
      }
      stated = asked[index];
    }
    const Fold fold = epilogue.reductions[index].fold;
    if (!given.empty() && call.accesses().last(given.size())[index].fold != fold) {
      throw ShapeError(fmt::format("out has shape {}; expected one without the axes that {} reduces",
                                   to_string(*given[index].shape), to_string(fold)));
    }
    const DType expected = stated.value_or(
        fold != Fold::none ? epilogue.real : usual_output_type(arguments.a().dtype, epilogue.real));
    const DType type = given.empty() ? expected : given[index].dtype;
    // An `out` of another float type is a choice of precision; one of an integer type would drop fractions
    // unasked.
    if (type != expected && (stated || !is_float(type))) {
      throw DTypeError(fmt::format("out has type {}; expected {}", to_string(type), to_string(expected)));
    }
    types.push_back(type);
  }
  return types;
}

const Family& family_for(const KernelRequest& request, std::string_view wanted) {
  std::vector<std::string> refusals;
  std::vector<std::string_view> names;
  for (const Family* family : families()) {
    names.push_back(family->name());
    if (!wanted.empty() && family->name() != wanted) continue;
    const std::optional<std::string> refusal = family->refusal(request);
    if (!refusal) return *family;
    refusals.push_back(fmt::format("{}: {}", family->name(), *refusal));
  }
  if (refusals.empty()) {
    throw OptionError(fmt::format("family is '{}'; expected one of {}", wanted, fmt::join(names, ", ")));
  }
  throw OptionError(fmt::format("{} cannot compute this product in {} for {} ({})",
                                wanted.empty() ? "the kernel families" : "the family asked for",
                                to_string(request.language), request.target.arch(),
                                fmt::join(refusals, "; ")));
}

[[noreturn]] void refuse_config(const KernelRequest& request, const Family& family, const Config& wanted) {
  std::map<std::string, std::set<int>> legal;
  for (const Candidate& candidate : family.candidates(request)) {
    for (const auto& [name, value] : candidate.config) legal[name].insert(value);
  }
  std::vector<std::string> ranges;
  ranges.reserve(legal.size());
  for (const auto& [name, values] : legal) ranges.push_back(fmt::format("{} in {}", name, values));
  throw OptionError(
      fmt::format("config is {}, which no legal {} configuration of this product has; expected one of "
                  "plan(...).configs, which have {}",
                  describe(wanted), family.name(), fmt::join(ranges, ", ")));
}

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

KernelSource Choice::source() const {
  KernelSource kernel = family->source(request, config);
  kernel.text += Reducer::source(request.traits);
  return kernel;
}

Program Choice::compile() const {
  KernelSource kernel = source();
  return tilewright::compile(
      kernel.text,
      {.language = request.language, .target = request.target, .options = std::move(kernel.options)});
}

std::vector<DType> output_types(const Call& call) { return output_types(call, checked_epilogue(call)); }

KernelRequest make_request(const Call& call, const Target& target) {
  const Arguments& arguments = call.arguments();
  const Language usual = usual_language(target);
  const Language language = arguments.options().language.value_or(usual);
  const bool takes_sycl = usual == Language::cuda || usual == Language::hip;
  if (language != usual && (language != Language::sycl || !takes_sycl)) {
    throw OptionError(fmt::format("language is {}; expected {}{} for {}", to_string(language),
                                  to_string(usual), takes_sycl ? " or sycl" : "", target.arch()));
  }
  Epilogue epilogue = checked_epilogue(call);
  const std::span outputs = call.accesses().last(output_types(call, epilogue).size());
  const bool grouped = arguments.ragged() == Ragged::m;
  const bool invariant = arguments.options().batch_invariant;
  Operand a = call.a();
  // The alignment of its columns changes with M, and with that would a GPU's family.
  if (invariant && a.major == Major::mn && !target.has("cpu"))
    a = {a.dtype, Major::strided, static_cast<std::uint8_t>(size_of(a.dtype)), false};
  return {.traits = {.m = canonical_rows(call.sizes().m, arguments.a_rows()),
                     .n = std::max(call.sizes().n, 1LL),
                     .k = call.sizes().k,
                     .batches = grouped ? 1 : canonical_batches(call.sizes().batches),
                     .batch_rank = static_cast<int>(call.sizes().batch_rank),
                     .a = a,
                     .b = call.b(),
                     .accumulator = arguments.accumulator(),
                     .tf32 = arguments.options().tf32 && call.a().dtype == DType::f32,
                     .epilogue = std::move(epilogue),
                     .outputs = {outputs.begin(), outputs.end()},
                     .batch_invariant = invariant,
                     .a_rows = arguments.a_rows(),
                     .ragged = arguments.ragged(),
                     .groups = grouped ? call.sizes().batches : 0,
                     .filter = filter_of(arguments)},
          .target = target,
          .language = language};
}

std::vector<Candidate> ranked_candidates(const KernelRequest& request, const Family& family,
                                         const Config& wanted) {
  std::vector<Candidate> candidates = family.candidates(request);
  std::erase_if(candidates,
                [&](const Candidate& each) { return !std::ranges::includes(each.config, wanted); });
  // Ties go by the configuration, so that the choice is the same with every standard library.
  std::ranges::sort(candidates, {},
                    [](const Candidate& each) { return std::tie(each.microseconds, each.config); });
  return candidates;
}

Choice choose(KernelRequest request, const GemmOptions& options) {
  const Family& family = family_for(request, options.family);
  std::vector<Candidate> candidates = ranked_candidates(request, family, options.config);
  if (candidates.empty()) refuse_config(request, family, options.config);
  return {.request = std::move(request), .family = &family, .config = std::move(candidates.front().config)};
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

std::string explain(const Choice& choice) {
  const KernelRequest& request = choice.request;
  std::string text =
      fmt::format("{}\ntarget {} with {} compute units, in {}\n", describe(request.traits),
                  request.target.arch(), request.target.compute_units(), to_string(request.language));
  for (const Family* family : families()) {
    const std::string verdict =
        family == choice.family ? "chosen" : family->refusal(request).value_or("possible");
    text += fmt::format("  {}: {}\n", family->name(), verdict);
  }
  const std::vector<Candidate> candidates = ranked_candidates(request, *choice.family, {});
  const auto rank = std::ranges::find(candidates, choice.config, &Candidate::config) - candidates.begin();
  return text + fmt::format("configuration {}\n  {}number {} of {} by the cost model",
                            describe(choice.config), choice.tuned ? "the winner when tuned; " : "", rank + 1,
                            candidates.size());
}

}  // namespace tilewright::detail
