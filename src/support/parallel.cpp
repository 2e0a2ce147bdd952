#include "support/parallel.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "support/interrupt.hpp"

namespace tilewright::detail {

void run_in_parallel(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& work,
                     const std::function<void(std::size_t)>& report) {
  std::mutex mutex;
  std::condition_variable changed;
  std::size_t started = 0;
  std::size_t finished = 0;
  std::exception_ptr failure;
  std::stop_source stop;

  const auto work_on = [&] {
    interrupt_on(stop.get_token());
    for (std::unique_lock lock{mutex}; started < count && !failure && !stop.stop_requested();
         changed.notify_one()) {
      const std::size_t index = started++;
      lock.unlock();
      try {
        work(index);
        lock.lock();
        ++finished;
      } catch (...) {
        lock.lock();
        if (!failure) failure = std::current_exception();
      }
    }
  };

  std::vector<std::jthread> workers;
  try {
    report(0);
    while (workers.size() < std::min(threads, count)) workers.emplace_back(work_on);
    for (std::size_t reported = 0; reported < count;) {
      std::unique_lock lock{mutex};
      changed.wait_for(lock, std::chrono::milliseconds{50}, [&] { return failure || finished > reported; });
      const std::exception_ptr error = failure;
      const std::size_t done = finished;
      lock.unlock();
      check_interrupt();  // First, as Ctrl-C also makes the compilers fail.
      if (error) std::rethrow_exception(error);
      if (done > reported) report(done);
      reported = done;
    }
  } catch (...) {
    stop.request_stop();
    throw;
  }
}

}  // namespace tilewright::detail
