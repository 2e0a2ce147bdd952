#include "runtime/program_cache.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>

#include <gtest/gtest.h>

#include <tilewright/errors.hpp>
#include <tilewright/stats.hpp>

#include "memory_cache_size.hpp"
#include "support/interrupt.hpp"

namespace tilewright::detail {
namespace {

SharedProgram build(const std::string& common_key = "source") {
  static std::atomic<int> serial = 0;
  return std::make_shared<const ProgramState>(CachedBinary{.key = std::to_string(++serial), .binary = {}},
                                              common_key, Target{"spir64"});
}

/// A build of `key` that is under way on another thread for as long as this lives.
class SlowBuild {
 public:
  SlowBuild(ProgramCache& cache, const std::string& key)
      : thread_([this, &cache, key] {
          (void)cache.get(key, [this] {
            started_.count_down();
            may_end_.wait();
            return build();
          });
        }) {
    started_.wait();
  }
  ~SlowBuild() { may_end_.count_down(); }
  SlowBuild(const SlowBuild&) = delete;
  SlowBuild& operator=(const SlowBuild&) = delete;

 private:
  std::latch started_{1};
  std::latch may_end_{1};
  std::jthread thread_;
};

constexpr int thread_count = 64;

/// Every thread asks for one key, and `make` is held back until they all have. Returns how many failed.
int race(ProgramCache& cache, const std::function<SharedProgram()>& make, Caching caching = {}) {
  std::latch asked{thread_count};
  std::atomic<int> failures = 0;
  std::vector<std::jthread> threads(thread_count);
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      asked.count_down();
      try {
        (void)cache.get(
            "key",
            [&] {
              asked.wait();
              std::this_thread::sleep_for(std::chrono::milliseconds{50});
              return make();
            },
            caching);
      } catch (const CompileError&) {
        ++failures;
      }
    }};
  }
  threads.clear();
  return failures;
}

TEST(ProgramCache, OneOfManyThreadsBuilds) {
  ProgramCache cache;
  const std::uint64_t hits = stats().memory_hits;
  EXPECT_EQ(race(cache, [] { return build(); }), 0);
  EXPECT_EQ(cache.builds_of("source").size(), 1);
  EXPECT_EQ(stats().memory_hits - hits, thread_count - 1);
}

TEST(ProgramCache, AFailureReachesEveryWaiterAndIsNotKept) {
  ProgramCache cache;
  std::atomic<int> attempts = 0;
  const auto fail = [&]() -> SharedProgram {
    ++attempts;
    throw CompileError("killed");
  };
  EXPECT_EQ(race(cache, fail), thread_count);
  EXPECT_LT(attempts, thread_count);  // A thread that comes after the failure rightly tries again.
  EXPECT_NE(cache.get("key", [] { return build(); }), nullptr);
}

TEST(ProgramCache, AKeyLeadsToANewBuildOnceItsProgramIsStale) {
  ProgramCache cache;
  const SharedProgram old = cache.get("key", [] { return build(); });
  const Caching caching{.is_current = [&](const auto& code) { return &code != &old->code; }};
  EXPECT_EQ(race(cache, [] { return build(); }, caching), 0);
  EXPECT_EQ(cache.builds_of("source").size(), 2U);
  EXPECT_NE(cache.get("key", [] { return build(); }), old);
}

TEST(ProgramCache, AnInterruptStopsOnlyItsOwnThread) {
  ProgramCache cache;
  std::latch started{1};
  const std::jthread interrupted{[&] {
    const auto stop = [&]() -> SharedProgram {
      started.count_down();
      std::this_thread::sleep_for(std::chrono::milliseconds{50});
      throw Interrupted{};
    };
    EXPECT_THROW((void)cache.get("key", stop), Interrupted);
  }};
  started.wait();
  EXPECT_NE(cache.get("key", [] { return build(); }), nullptr);
}

TEST(ProgramCache, ABuildHoldsUpNoOtherKey) {
  ProgramCache cache;
  const SlowBuild slow{cache, "slow"};
  EXPECT_NE(cache.get("other", [] { return build(); }), nullptr);
}

TEST(ProgramCache, AForkedChildDoesNotWaitForItsParentsBuild) {
  ProgramCache cache;
  const SlowBuild slow{cache, "key"};
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(cache.get("key", [] { return build("child"); })->common_key == "child" ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ProgramCache, FindsEveryBuildOfOneSource) {
  ProgramCache cache;
  const SharedProgram first = cache.get("z", [] { return build(); });
  (void)cache.get("y", [] { return build("another source"); });
  const SharedProgram second = cache.get("x", [] { return build(); });
  EXPECT_EQ(cache.builds_of("source"), (std::vector{first, second}));
  EXPECT_TRUE(cache.builds_of("unknown").empty());
}

TEST(ProgramCache, EvictsTheLeastRecentlyUsedOfThoseThatNothingHolds) {
  const testing::MemoryCacheSize two{2 * ProgramCache::overhead_bytes};
  ProgramCache cache;
  const auto get = [&](const std::string& key) { return cache.get(key, [&] { return build(key); }); };
  const SharedProgram held = get("held");
  const std::weak_ptr<const ProgramState> second = get("second");
  for (const char* key : {"first", "second", "third", "first", "fourth"}) get(key);
  EXPECT_TRUE(second.expired());
  EXPECT_TRUE(cache.builds_of("second").empty());
  for (const char* key : {"held", "first", "third", "fourth"})
    EXPECT_EQ(cache.builds_of(key).size(), 1) << key;
  EXPECT_EQ(get("held"), held);
  EXPECT_EQ(get("second")->common_key, "second");
}

TEST(ProgramCache, ThreadsThatEvictNeverSplitAProgramThatIsHeld) {
  const testing::MemoryCacheSize none{0};
  ProgramCache cache;
  const auto work = [&](int thread) {
    for (int round = 0; round < 500; ++round) {
      const std::string key = std::to_string((thread + round) % 5);
      const auto same = [&] {
        return std::make_shared<const ProgramState>(CachedBinary{.key = key, .binary = {}}, key,
                                                    Target{"spir64"});
      };
      const SharedProgram held = cache.get(key, same);
      ASSERT_EQ(cache.adopt(same()), held);
      ASSERT_EQ(cache.builds_of(key), std::vector{held});
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) threads.emplace_back(work, thread);
}

}  // namespace
}  // namespace tilewright::detail
