#include "gemm/plan/shortlist.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <tilewright/errors.hpp>

#include "cache/code_cache.hpp"

namespace tilewright::detail {
namespace {

using Times = std::vector<double>;

/// Values of M that stand for a band: a few from each class, evenly spread on a logarithmic scale.
std::vector<std::int64_t> sample_rows(const RowBand& band, RowSource a_rows) {
  const int per_class = band.most_kernels == 1 ? 1 : 12;
  std::vector<std::int64_t> rows;
  for (RowRange each{0, band.least - 1}; each.most < band.most;) {
    each = class_of_rows(each.most + 1, a_rows);
    const double ratio = static_cast<double>(each.least) / static_cast<double>(each.most);
    for (int step = 0; step < per_class; ++step)
      rows.push_back(std::lround(static_cast<double>(each.most) * std::pow(ratio, 1.0 * step / per_class)));
  }
  return rows;
}

/// One family's kernels for a band.
struct Offer {
  const Family* family = nullptr;
  std::vector<Candidate> kernels{};
  std::vector<Times> times{};  // Of each kernel, for each sample.
  double cost = std::numeric_limits<double>::infinity();
};

/// Drops the candidates that are far behind at each of a few samples, which spares estimating them at all.
void drop_hopeless(std::vector<Candidate>& candidates, std::span<const std::int64_t> rows,
                   std::int64_t batches) {
  constexpr std::size_t every = 7;
  constexpr double far_behind = 1.12;
  std::vector<bool> has_hope(candidates.size());
  Times times(candidates.size());
  for (std::size_t sample = 0; sample < rows.size(); sample += every) {
    for (std::size_t index = 0; index < candidates.size(); ++index)
      times[index] = candidates[index].microseconds({rows[sample], batches});
    const double limit = far_behind * std::ranges::min(times);
    for (std::size_t index = 0; index < candidates.size(); ++index)
      has_hope[index] = has_hope[index] || times[index] <= limit;
  }
  std::vector<Candidate> kept;
  for (std::size_t index = 0; index < candidates.size(); ++index)
    if (has_hope[index]) kept.push_back(std::move(candidates[index]));
  candidates = std::move(kept);
}

/// Takes candidates one at a time, each time the one that helps most, until the band has its share or none
/// helps.
Offer best_few(const Family& family, std::vector<Candidate> candidates, std::span<const std::int64_t> rows,
               std::int64_t batches, int most) {
  drop_hopeless(candidates, rows, batches);
  std::vector<Times> times(candidates.size(), Times(rows.size()));
  Times best(rows.size(), std::numeric_limits<double>::infinity());
  Times so_far = best;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    for (std::size_t sample = 0; sample < rows.size(); ++sample) {
      times[index][sample] = candidates[index].microseconds({rows[sample], batches});
      best[sample] = std::min(best[sample], times[index][sample]);
    }
  }
  // The fourth power makes one bad M count for more than a small loss at many.
  const auto regret_with = [&](const Times& added) {
    double sum = 0;
    for (std::size_t sample = 0; sample < rows.size(); ++sample) {
      const double ratio = std::min(so_far[sample], added[sample]) / best[sample];
      sum += ratio * ratio * ratio * ratio;
    }
    return sum;
  };

  constexpr double worth_a_compile = 0.994;
  Offer offer{.family = &family};
  while (std::cmp_less(offer.kernels.size(), most)) {
    std::size_t chosen = 0;
    double least = regret_with(times.front());
    for (std::size_t index = 1; index < times.size(); ++index) {
      if (const double regret = regret_with(times[index]); regret < least) {
        least = regret;
        chosen = index;
      }
    }
    if (!offer.kernels.empty() && least > worth_a_compile * regret_with(so_far)) break;
    std::ranges::transform(so_far, times[chosen], so_far.begin(),
                           [](double x, double y) { return std::min(x, y); });
    offer.kernels.push_back(candidates[chosen]);
    offer.times.push_back(times[chosen]);
  }
  offer.cost = 0;
  for (const double time : so_far) offer.cost += std::log(time);
  return offer;
}

[[noreturn]] void refuse_family(const KernelRequest& request, std::string_view wanted,
                                const std::vector<std::string>& refusals) {
  if (refusals.empty()) {
    std::vector<std::string_view> names;
    for (const Family* family : families()) names.push_back(family->name());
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

}  // namespace

std::size_t Shortlist::pick(Extent extent) const {
  std::size_t cheapest = 0;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t index = 0; index < kernels.size() && kernels.size() > 1; ++index) {
    if (const double time = kernels[index].microseconds(extent); time < least) {
      least = time;
      cheapest = index;
    }
  }
  return cheapest;
}

KernelPlan Shortlist::plan(std::size_t index) const {
  return {.request = request, .family = family, .config = kernels[index].config, .tuned = tuned};
}

Shortlist shortlist_for(KernelRequest request, const GemmOptions& options) {
  const KernelTraits& traits = request.traits;
  const RowBand band = band_of_rows(traits.m, traits.a_rows);
  const std::vector<std::int64_t> rows = sample_rows(band, traits.a_rows);
  Offer winner;
  const Family* first_taker = nullptr;
  std::vector<std::string> refusals;
  for (const Family* family : families()) {
    const Standing standing = family->standing(request.target);
    if (options.family.empty() ? standing == Standing::if_asked : family->name() != options.family) continue;
    std::optional<std::string> refusal = family->refusal(request);
    Offer offer;
    if (!refusal) {
      if (first_taker == nullptr) first_taker = family;
      std::vector<Candidate> candidates = candidates_within(request, *family, options.config);
      if (candidates.empty()) continue;
      offer = best_few(*family, std::move(candidates), rows, traits.batches, band.most_kernels);
      // A machine that was given a bundle of kernels needs no tools.
      refusal = family->missing_tools(request);
      if (refusal && is_on_disk(KernelPlan{request, family, offer.kernels.front().config}.compile_request()))
        refusal.reset();
    }
    if (refusal) {
      refusals.push_back(fmt::format("{}: {}", family->name(), *refusal));
      if (first_taker == family) first_taker = nullptr;
      continue;
    }
    if (winner.family == nullptr || offer.cost < winner.cost) winner = std::move(offer);
    // Families sum in different orders, so for a batch-invariant product M must have no say.
    if (standing == Standing::preferred || traits.batch_invariant) break;
  }
  if (first_taker == nullptr) refuse_family(request, options.family, refusals);
  if (winner.family == nullptr) refuse_config(request, *first_taker, options.config);

  // The class compiles only those that win somewhere in it.
  std::set<std::size_t> useful;
  for (std::size_t sample = 0; sample < rows.size(); ++sample) {
    if (canonical_rows(rows[sample], traits.a_rows) != traits.m) continue;
    const auto fastest =
        std::ranges::min_element(winner.times, {}, [&](const Times& each) { return each[sample]; });
    useful.insert(static_cast<std::size_t>(fastest - winner.times.begin()));
  }
  Shortlist shortlist{.request = std::move(request), .family = winner.family, .kernels = {}};
  for (const std::size_t index : useful) shortlist.kernels.push_back(std::move(winner.kernels[index]));
  return shortlist;
}

}  // namespace tilewright::detail
