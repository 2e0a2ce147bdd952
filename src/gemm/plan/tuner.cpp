#include "gemm/plan/tuner.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "cache/code_cache.hpp"
#include "gemm/plan/trial.hpp"
#include "support/cores.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view record_kind = "tuning";
constexpr std::size_t most_candidates = 16;
/// No candidate is started, and no further round of timing, after this long.
constexpr std::chrono::seconds budget{20};

std::atomic<std::uint32_t> finished;

std::string identity(const Shortlist& shortlist, const Config& wanted, Device device) {
  const KernelRequest& request = shortlist.request;
  return fmt::format("{}\n{} {}\n{} {}\n{}\n{}", device.model(), request.target.arch(),
                     to_string(request.language), shortlist.family->name(), describe(wanted),
                     describe(request.traits),
                     emit_epilogue(request.traits.epilogue, request.traits.outputs));
}

struct Contender {
  LoadedPlan kernel;
  int launches;
  std::vector<double> seconds{};

  [[nodiscard]] double median() const {
    std::vector<double> sorted = seconds;
    std::ranges::sort(sorted);
    return sorted[sorted.size() / 2];
  }
};

/// Fills the program cache, so that loading each kernel afterwards compiles nothing.
std::vector<std::future<Program>> compile_in_parallel(std::span<const KernelPlan> plans) {
  std::vector<std::future<Program>> programs;
  for (const KernelPlan& plan : plans)
    programs.push_back(std::async(std::launch::async, &KernelPlan::compile, &plan));
  return programs;
}

/// Enough launches in a row to hide the timer's own cost.
int launches_to_time(Trial& trial, const LoadedPlan& kernel) {
  constexpr double long_enough_seconds = 2e-3;
  return static_cast<int>(std::clamp(long_enough_seconds / trial.seconds(kernel, 1), 1.0, 64.0));
}

/// The plans that compile and are right. The first is the reference, so its failure is the call's.
std::vector<Contender> qualify(std::span<const KernelPlan> plans, Trial& trial, Device device,
                               Clock::time_point deadline, const std::function<void(TuneProgress)>& report) {
  const std::size_t threads = usable_cores();
  std::vector<Contender> contenders;
  std::vector<std::future<Program>> programs;
  Trial::Outputs expected;
  for (std::size_t index = 0; index < plans.size(); ++index) {
    if (index % threads == 0) {
      if (index > 0 && Clock::now() > deadline) break;
      programs = compile_in_parallel(plans.subspan(index, std::min(threads, plans.size() - index)));
    }
    if (report) report({.done = static_cast<int>(index), .total = static_cast<int>(plans.size())});
    try {
      programs[index % threads].get();
    } catch (const CompileError& error) {
      if (index == 0) throw;
      log_warning("tuning skips {}: {}", describe(plans[index].config), error.what());
      continue;
    }
    LoadedPlan kernel{plans[index], device};
    const Trial::Outputs found = trial.sample(kernel);
    if (index == 0) expected = found;
    if (!trial.agree(expected, found)) {
      log_warning("tuning skips {}: its result differs from the default's", describe(plans[index].config));
      continue;
    }
    const int launches = launches_to_time(trial, kernel);
    contenders.push_back({.kernel = std::move(kernel), .launches = launches});
  }
  return contenders;
}

}  // namespace

bool adopt_tuned(Shortlist& shortlist, const Config& wanted, Device device) {
  if (shortlist.request.traits.batch_invariant) return false;
  const std::optional<std::string> winner = find_record(record_kind, identity(shortlist, wanted, device));
  if (!winner) return false;
  const std::vector<std::string> won = split(*winner, " ");
  for (Candidate& candidate : candidates_within(shortlist.request, *shortlist.family, wanted)) {
    // The winner may come from a release whose family had fewer parameters. The others are then switched off.
    const auto agrees = [&](const auto& entry) {
      const auto given = std::ranges::find_if(
          won, [&](const std::string& each) { return each.starts_with(entry.first + '='); });
      return given == won.end() ? entry.second == 0 : *given == describe(Config{entry});
    };
    if (!std::ranges::all_of(candidate.config, agrees)) continue;
    shortlist.kernels = {std::move(candidate)};
    shortlist.tuned = true;
    return true;
  }
  return false;
}

void tune(Shortlist& shortlist, ResolvedCall& call, Device device) {
  const KernelRequest& request = shortlist.request;
  if (request.traits.batch_invariant) return;  // The winners for two classes of M might sum differently.
  const GemmOptions& options = call.bound().options();
  std::vector<KernelPlan> plans;
  for (Config& config : promising_configs(shortlist.plan(), options.config)) {
    if (plans.size() < most_candidates) plans.push_back({request, shortlist.family, std::move(config)});
  }
  if (plans.size() == 1) return;
  if (device.driver().is_capturing(call.bound().context.stream)) {
    throw DeviceError(
        "tune cannot time kernels while the stream is being captured; make the call once before, outside "
        "the graph");
  }

  const Clock::time_point deadline = Clock::now() + budget;
  Trial trial{call, request.traits, device};
  std::vector<Contender> contenders = qualify(plans, trial, device, deadline, options.on_tune_progress);
  // In turns, so that a clock that drifts with the device's heat treats all alike.
  constexpr int rounds = 7;
  for (int round = 0; round < rounds && (round == 0 || Clock::now() < deadline); ++round) {
    for (Contender& each : contenders) each.seconds.push_back(trial.seconds(each.kernel, each.launches));
  }
  const Contender& winner = *std::ranges::min_element(contenders, {}, &Contender::median);
  log_info("tuned {} configurations: {} takes {:.1f} us, the default {:.1f}", contenders.size(),
           describe(winner.kernel.plan().config), winner.median() * 1e6, contenders.front().median() * 1e6);

  const Config& config = winner.kernel.plan().config;
  shortlist.kernels = candidates_within(request, *shortlist.family, config);
  shortlist.tuned = true;
  store_record(record_kind, identity(shortlist, options.config, device), describe(config));
  ++finished;
  const int total = static_cast<int>(plans.size());
  if (options.on_tune_progress) options.on_tune_progress({.done = total, .total = total});
}

std::uint32_t tunings_finished() { return finished.load(std::memory_order_relaxed); }

}  // namespace tilewright::detail
