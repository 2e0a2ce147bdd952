#include "runtime/cpu/threads.hpp"

#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "support/cores.hpp"
#include "support/log.hpp"
#include "support/once.hpp"
#include "support/settings.hpp"
#include "support/shared_library.hpp"

namespace tilewright::detail {
namespace {

/// The part of GNU's interface that LLVM's and Intel's runtimes offer too.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* context, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*max_threads)() = nullptr;
  int (*processors)() = nullptr;
};

/// The paths of the OpenMP runtimes in the process, in the order of loading. Wheels rename their copies, as
/// in libgomp-a34b3233.so.1.
std::vector<std::string> loaded_runtimes() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
        const std::string_view path = library->dlpi_name;
        const std::string_view file = path.substr(path.rfind('/') + 1);
        const std::string_view stem = file.substr(0, file.find_first_of(".-"));
        if (stem == "libgomp" || stem == "libomp" || stem == "libiomp5")
          static_cast<std::vector<std::string>*>(found)->emplace_back(path);
        return 0;
      },
      &paths);
  return paths;
}

/// The process's own runtime comes first: the idle threads of two would spin on each other's cores.
std::optional<OpenMp> load_openmp() {
  std::vector<std::string> candidates = loaded_runtimes();
  candidates.insert(candidates.end(), {"libgomp.so.1", "libomp.so.5", "libomp.so"});
  std::string failure;
  const std::optional<SharedLibrary> library = SharedLibrary::open(candidates, failure);
  if (!library) {
    log_warning("cpu kernels will use one thread: no OpenMP runtime could be loaded ({}); install libgomp",
                failure);
    return std::nullopt;
  }
  OpenMp runtime;
  library->bind(runtime.parallel, "GOMP_parallel");
  library->bind(runtime.thread_number, "omp_get_thread_num");
  library->bind(runtime.max_threads, "omp_get_max_threads");
  library->bind(runtime.processors, "omp_get_num_procs");
  return runtime;
}

const std::optional<OpenMp>& openmp() {
  static Once<std::optional<OpenMp>> runtime;
  return runtime.get(load_openmp);
}

// ThreadSanitizer cannot see how an OpenMP runtime orders the start and the end of a region.
#ifdef __SANITIZE_THREAD__
void hand_over(void* token) { __tsan_release(token); }
void take_over(void* token) { __tsan_acquire(token); }
#else
void hand_over(void* /*token*/) {}
void take_over(void* /*token*/) {}
#endif

struct Region {
  OpenMp runtime;
  int threads;
  ThreadBody* body;
  void* context;
  std::fenv_t mode{};

  void run() {
    hand_over(this);
    runtime.parallel(enter, this, static_cast<unsigned>(threads), 0);
    take_over(&mode);
  }

  static void enter(void* self) {
    take_over(self);
    Region& region = *static_cast<Region*>(self);
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&region.mode);
    region.body(region.context, region.runtime.thread_number());
    std::fesetenv(&own);
    hand_over(&region.mode);
  }
};

/// Starts regions for the thread that came through a fork. GNU's runtime believes that thread's workers to be
/// alive and would wait for them for ever, but gives a new thread new ones. Never destroyed.
class StandIn {
 public:
  StandIn() {
    std::thread{[this] { serve(); }}.detach();
  }

  void run(Region& region) {
    std::unique_lock lock{mutex_};
    pending_ = &region;
    changed_.notify_one();
    changed_.wait(lock, [this] { return pending_ == nullptr; });
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock{mutex_};
    while (true) {
      changed_.wait(lock, [this] { return pending_ != nullptr; });
      pending_->run();
      pending_ = nullptr;
      changed_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Region* pending_ = nullptr;
};

/// Asks the kernel, for a fork that came before the library's first use: the parent may have used OpenMP.
bool forked_without_exec() {
  constexpr unsigned long pf_forknoexec = 0x40;
  std::string line;
  std::getline(std::ifstream{"/proc/self/stat"}, line, '\0');
  std::istringstream after_name{line.substr(line.rfind(')') + 1)};
  std::string skipped;
  for (int field = 3; field < 9; ++field) after_name >> skipped;
  unsigned long flags = 0;
  after_name >> flags;
  return (flags & pf_forknoexec) != 0;
}

/// Null, unless this thread came through a fork.
StandIn* stand_in() {
  static constinit StandIn* current = nullptr;
  static constinit std::atomic<bool> forked = false;
  [[maybe_unused]] static const int watching = [] {
    forked = forked_without_exec();
    return pthread_atfork(nullptr, nullptr, [] {
      forked = true;
      current = nullptr;
    });
  }();
  if (!forked || gettid() != getpid()) return nullptr;
  if (current == nullptr) current = new StandIn;
  return current;
}

thread_local int fixed_thread_count = 0;

}  // namespace

CpuTeam::CpuTeam() : outer_(std::exchange(fixed_thread_count, cpu_thread_count())) {}
CpuTeam::~CpuTeam() { fixed_thread_count = outer_; }

int cpu_thread_count() {
  if (fixed_thread_count > 0) return fixed_thread_count;
  if (const int chosen = current_settings().cpu.threads; chosen > 0) return chosen;
  const std::optional<OpenMp>& runtime = openmp();
  return runtime ? std::min({runtime->max_threads(), runtime->processors(), quota_cores()}) : 1;
}

void run_on_threads(int threads, ThreadBody* body, void* context) {
  const std::optional<OpenMp>& runtime = openmp();
  if (!runtime) {
    body(context, 0);
    return;
  }
  Region region{.runtime = *runtime, .threads = threads, .body = body, .context = context};
  std::fegetenv(&region.mode);
  if (StandIn* other = stand_in())
    other->run(region);
  else
    region.run();
}

}  // namespace tilewright::detail
