#include "runtime/program_cache.hpp"

#include <algorithm>

#include "runtime/variables.hpp"
#include "support/counters.hpp"
#include "support/digest.hpp"
#include "support/settings.hpp"

namespace tilewright::detail {
namespace {

std::uint64_t bytes_of(const ProgramState& program) {
  return program.code.binary.bytes.size() + program.code.binary.log.size() + ProgramCache::overhead_bytes;
}

/// Whether a graph may launch it again, or it is the only home of a variable's value.
bool must_stay(const ProgramState& program) {
  const auto modules = program.modules.values();
  if (modules.empty()) return false;
  const auto may_change = [](const ModuleVariable& each) { return each.is_used && !each.is_shared(); };
  return program.shares_memory_with_host || std::ranges::any_of(program.variables(), may_change) ||
         std::ranges::any_of(modules, [](const auto* module) { return (*module)->must_stay(); });
}

bool may_be_running(const ProgramState& program) {
  // Each is asked, as that starts its wait.
  return std::ranges::count_if(program.modules.values(),
                               [](const auto* module) { return (*module)->may_be_running(); }) > 0;
}

}  // namespace

const LoadedModule& ProgramState::module_on(Device device) const {
  return *modules.get(&device.driver(), [&] {
    std::unique_ptr<LoadedModule> module = device.driver().load(code);
    connect_shared_variables(*this, *module, device);
    return module;
  });
}

ProgramCache& program_cache() {
  // Never destroyed: at exit the drivers that hold its modules may be gone.
  static auto* const cache = new ProgramCache;
  return *cache;
}

SharedProgram ProgramCache::get(const std::string& key, const std::function<SharedProgram()>& build,
                                const Caching& caching) {
  auto lock = lock_tables();
  while (by_key_.contains(key)) {
    const auto place = by_key_.at(key);
    SharedProgram program = lend(place, caching.listed);
    lock.unlock();
    if (!caching.is_current || caching.is_current(program->code)) {
      count(counters.memory_hits);
      return program;
    }
    lock.lock();
    if (std::erase(place->keys, key) > 0) by_key_.erase(key);  // Another thread may have been first.
  }
  Attempt& current = under_way_[key];
  if (!current) current = std::make_shared<Once<SharedProgram>>();
  const Attempt attempt = current;
  lock.unlock();

  bool built_here = false;
  SharedProgram program = attempt->get([&] {
    built_here = true;
    return build_once(key, attempt, build, caching.listed);
  });
  // The builder may not have listed it.
  if (!built_here) return insert(std::move(program), nullptr, caching.listed);
  evict();
  return program;
}

SharedProgram ProgramCache::build_once(const std::string& key, const Attempt& attempt,
                                       const std::function<SharedProgram()>& build, bool listed) {
  const auto end_attempt = [&] {
    const auto lock = lock_tables();
    if (const auto found = under_way_.find(key); found != under_way_.end() && found->second == attempt)
      under_way_.erase(found);
  };
  try {
    SharedProgram program = insert(build(), &key, listed);
    end_attempt();
    return program;
  } catch (...) {
    end_attempt();
    throw;
  }
}

SharedProgram ProgramCache::adopt(SharedProgram program) {
  const ProgramState* const offered = program.get();
  program = insert(std::move(program), nullptr, true);
  if (program.get() == offered) evict();
  return program;
}

SharedProgram ProgramCache::insert(SharedProgram program, const std::string* key, bool listed) {
  const std::string identity = program->code.key + digest(program->code.binary.bytes);
  const auto lock = lock_tables();
  const auto name = [&](Place place, const std::string& by) {
    if (by_key_.emplace(by, place).second) place->keys.push_back(by);
  };
  if (by_key_.contains(identity)) {
    count(counters.memory_hits);
  } else {
    name(builds_.insert(builds_.begin(), Build{std::move(program)}), identity);
  }
  const auto place = by_key_.at(identity);
  if (key != nullptr) name(place, *key);
  return lend(place, listed);
}

SharedProgram ProgramCache::lend(Place place, bool listed) {
  builds_.splice(builds_.begin(), builds_, place);
  if (listed && !std::exchange(place->listed, true))
    by_common_key_[place->program->common_key].push_back(place);
  ++place->loans;
  return place->program;
}

std::vector<SharedProgram> ProgramCache::builds_of(std::string_view common_key) {
  std::vector<SharedProgram> programs;
  const auto lock = lock_tables();
  if (const auto found = by_common_key_.find(common_key); found != by_common_key_.end())
    for (const auto place : found->second) programs.push_back(lend(place, true));
  return programs;
}

std::vector<ProgramCache::Loan> ProgramCache::borrow_unheld(std::uint64_t unless_within_bytes) {
  const auto is_unheld = [](const Build& build) { return build.program.use_count() == 1; };
  std::vector<Loan> loans;
  const auto lock = lock_tables();
  std::uint64_t bytes = 0;
  for (const Build& build : builds_) bytes += is_unheld(build) ? bytes_of(*build.program) : 0;
  if (bytes <= unless_within_bytes) return loans;
  for (auto place = builds_.begin(); place != builds_.end(); ++place)
    if (is_unheld(*place)) loans.push_back({place, place->program, place->loans});
  return loans;
}

void ProgramCache::evict() {
  const std::uint64_t limit = current_settings().memory_cache_size;
  std::uint64_t bytes = 0;
  // Drivers are asked, and unload, without the lock. A loan keeps other evictions off its program, and a
  // program that was handed out meanwhile may have been launched.
  for (const Loan& loan : borrow_unheld(limit)) {
    if (must_stay(*loan.program)) continue;
    bytes += bytes_of(*loan.program);
    if (bytes <= limit || may_be_running(*loan.program)) continue;
    const auto lock = lock_tables();
    if (loan.place->loans == loan.number) erase(loan.place);
  }
}

void ProgramCache::erase(Place place) {
  for (const std::string& key : place->keys) by_key_.erase(key);
  if (place->listed) {
    const auto siblings = by_common_key_.find(place->program->common_key);
    std::erase(siblings->second, place);
    if (siblings->second.empty()) by_common_key_.erase(siblings);
  }
  builds_.erase(place);
}

}  // namespace tilewright::detail
