#include "gemm/plan/tuner.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include <fmt/format.h>

#include <tilewright/errors.hpp>

#include "cache/code_cache.hpp"
#include "gemm/plan/trial.hpp"
#include "support/log.hpp"

namespace tilewright::detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view record_kind = "tuning";
constexpr std::size_t most_candidates = 16;
/// No candidate is started, and no further round of timing, after this long.
constexpr std::chrono::seconds budget{20};

std::atomic<std::uint32_t> finished;

std::string identity(const Choice& choice, const Config& wanted, Device device) {
  const KernelRequest& request = choice.request;
  return fmt::format("{}\n{} {}\n{} {}\n{}\n{}", device.model(), request.target.arch(),
                     to_string(request.language), choice.family->name(), describe(wanted),
                     describe(request.traits),
                     emit_epilogue(request.traits.epilogue, request.traits.outputs));
}

struct Contender {
  ReadyKernel kernel;
  int launches;
  std::vector<double> seconds{};

  [[nodiscard]] double median() const {
    std::vector<double> sorted = seconds;
    std::ranges::sort(sorted);
    return sorted[sorted.size() / 2];
  }
};

/// Fills the program cache, so that loading each kernel afterwards compiles nothing.
std::vector<std::future<Program>> compile_in_parallel(std::span<const Choice> choices) {
  std::vector<std::future<Program>> programs;
  for (const Choice& choice : choices)
    programs.push_back(std::async(std::launch::async, &Choice::compile, &choice));
  return programs;
}

/// Enough launches in a row to hide the timer's own cost.
int launches_to_time(Trial& trial, const ReadyKernel& kernel) {
  constexpr double long_enough_seconds = 2e-3;
  return static_cast<int>(std::clamp(long_enough_seconds / trial.seconds(kernel, 1), 1.0, 64.0));
}

/// The choices that compile and are right. The first is the reference, so its failure is the call's.
std::vector<Contender> qualify(std::span<const Choice> choices, Trial& trial, Device device,
                               Clock::time_point deadline, const std::function<void(TuneProgress)>& report) {
  const std::size_t threads = std::max(std::thread::hardware_concurrency(), 1U);
  std::vector<Contender> contenders;
  std::vector<std::future<Program>> programs;
  Trial::Outputs expected;
  for (std::size_t index = 0; index < choices.size(); ++index) {
    if (index % threads == 0) {
      if (index > 0 && Clock::now() > deadline) break;
      programs = compile_in_parallel(choices.subspan(index, std::min(threads, choices.size() - index)));
    }
    if (report) report({.done = static_cast<int>(index), .total = static_cast<int>(choices.size())});
    try {
      programs[index % threads].get();
    } catch (const CompileError& error) {
      if (index == 0) throw;
      log_warning("tuning skips {}: {}", describe(choices[index].config), error.what());
      continue;
    }
    ReadyKernel kernel{choices[index], device};
    const Trial::Outputs found = trial.sample(kernel);
    if (index == 0) expected = found;
    if (!trial.agree(expected, found)) {
      log_warning("tuning skips {}: its result differs from the default's", describe(choices[index].config));
      continue;
    }
    const int launches = launches_to_time(trial, kernel);
    contenders.push_back({.kernel = std::move(kernel), .launches = launches});
  }
  return contenders;
}

}  // namespace

bool adopt_tuned(Choice& choice, const Config& wanted, Device device) {
  if (choice.request.traits.batch_invariant) return false;
  const std::optional<std::string> winner = find_record(record_kind, identity(choice, wanted, device));
  if (!winner) return false;
  for (Candidate& candidate : ranked_candidates(choice.request, *choice.family, wanted)) {
    if (describe(candidate.config) != *winner) continue;
    choice.config = std::move(candidate.config);
    choice.tuned = true;
    return true;
  }
  return false;
}

void tune(Choice& choice, Call& call, Device device) {
  if (choice.request.traits.batch_invariant)
    return;  // The winners for two classes of M might sum differently.
  const GemmOptions& options = call.arguments().options();
  std::vector<Choice> choices;
  for (Candidate& candidate : ranked_candidates(choice.request, *choice.family, options.config)) {
    if (choices.size() < most_candidates)
      choices.push_back({choice.request, choice.family, std::move(candidate.config)});
  }
  if (choices.size() == 1) return;
  if (device.driver().is_capturing(options.stream)) {
    throw DeviceError(
        "tune cannot time kernels while the stream is being captured; warm the call first, outside the "
        "graph");
  }

  const Clock::time_point deadline = Clock::now() + budget;
  Trial trial{call, choice.request.traits, device};
  std::vector<Contender> contenders = qualify(choices, trial, device, deadline, options.on_tune_progress);
  // In turns, so that a clock that drifts with the device's heat treats all alike.
  constexpr int rounds = 7;
  for (int round = 0; round < rounds && (round == 0 || Clock::now() < deadline); ++round) {
    for (Contender& each : contenders) each.seconds.push_back(trial.seconds(each.kernel, each.launches));
  }
  const Contender& winner = *std::ranges::min_element(contenders, {}, &Contender::median);
  log_info("tuned {} configurations: {} takes {:.1f} us, the default {:.1f}", contenders.size(),
           describe(winner.kernel.choice().config), winner.median() * 1e6, contenders.front().median() * 1e6);

  choice.config = winner.kernel.choice().config;
  choice.tuned = true;
  store_record(record_kind, identity(choice, options.config, device), describe(choice.config));
  ++finished;
  const int total = static_cast<int>(choices.size());
  if (options.on_tune_progress) options.on_tune_progress({.done = total, .total = total});
}

std::uint32_t tunings_finished() { return finished.load(std::memory_order_relaxed); }

}  // namespace tilewright::detail
