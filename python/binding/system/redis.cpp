// The remote cache's client is Python's redis package, in a process of its own (tilewright/_redis.py).
// Compiles run on any thread, with or without the GIL, and while its holder waits for them; this way they
// never need it, and a request that hangs anywhere, even in a name look-up, can be ended on time.
#include <fcntl.h>
#include <nanobind/stl/filesystem.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <span>
#include <stdexcept>
#include <system_error>

#include <fmt/format.h>

#include <tilewright/remote_cache.hpp>

#include "binding.hpp"
#include "compile/package_folders.hpp"
#include "support/files.hpp"

namespace tilewright::detail {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// For Python to start and import the package, which a busy machine makes slow. The server has no part in it.
constexpr Seconds time_to_start{60};

/// A child whose standard input is a socket to this process. It ends when that is closed.
class Child {
 public:
  explicit Child(std::vector<std::string> command) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("socketpair");
    socket_ = Descriptor{ends[0]};
    const Descriptor other_end{ends[1]};
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, other_end.get(), STDIN_FILENO);
    for (const int output : {STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_addopen(&files, output, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // Out of the reach of Ctrl-C.
    const int error = posix_spawn(&id_, arguments.front(), &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw std::system_error(error, std::generic_category(), "starting sys.executable");
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (waitpid(id_, nullptr, WNOHANG) != 0) return;  // Its number may be another's by now.
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  /// Sends and receives strings, each after its size. Throws if the answer is not whole within `limit`.
  [[nodiscard]] std::array<std::string, 2> exchange(const std::array<std::string_view, 4>& request,
                                                    Seconds limit) {
    start_ = Clock::now();
    limit_ = limit;
    for (const std::string_view part : request) {
      const std::uint64_t size = part.size();
      transfer(send, POLLOUT, std::as_bytes(std::span{&size, 1}));
      transfer(send, POLLOUT, std::as_bytes(std::span{part}));
    }
    std::array<std::string, 2> answer;
    for (std::string& part : answer) {
      std::uint64_t size = 0;
      transfer(recv, POLLIN, std::as_writable_bytes(std::span{&size, 1}));
      part.resize(size);
      transfer(recv, POLLIN, std::as_writable_bytes(std::span{part}));
    }
    return answer;
  }

 private:
  template <class Move, class Byte>
  void transfer(const Move& move, short event, std::span<Byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = move(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count > 0) {
        bytes = bytes.subspan(static_cast<std::size_t>(count));
        continue;
      }
      if (count == 0 || errno != EAGAIN) throw std::runtime_error("the client's process has ended");
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(limit_ - (Clock::now() - start_));
      if (left.count() <= 0) throw std::runtime_error(fmt::format("no answer within {} s", limit_.count()));
      pollfd ready{.fd = socket_.get(), .events = event, .revents = 0};
      poll(&ready, 1, static_cast<int>(left.count()));
    }
  }

  Descriptor socket_;
  pid_t id_ = 0;
  Clock::time_point start_;
  Seconds limit_{};
};

class Redis final : public cache::Remote {
 public:
  Redis(std::vector<std::string> command, const std::string& url, Seconds timeout)
      : client_(std::move(command)) {
    ask({"open", url, fmt::to_string(timeout.count())});  // Not as an argument, which `ps` would show.
    limit_ = timeout;
  }

  std::optional<std::string> get(const std::string& key) override { return ask({"get", key}); }
  void put(const std::string& key, std::string_view value) override { ask({"put", key, value}); }
  bool lease(const std::string& key, const std::string& holder, std::chrono::milliseconds term) override {
    return ask({"lease", key, holder, std::to_string(term.count())}).has_value();
  }
  void release(const std::string& key, const std::string& holder) override { ask({"release", key, holder}); }

 private:
  std::optional<std::string> ask(const std::array<std::string_view, 4>& request) {
    auto [status, value] = client_.exchange(request, limit_);
    if (status == "error") throw std::runtime_error(value);
    return status == "none" ? std::nullopt : std::optional{std::move(value)};
  }

  Child client_;
  Seconds limit_ = time_to_start;
};

}  // namespace

void use_redis_as_remote_cache() {
  std::filesystem::path python;
  std::filesystem::path script;
  nb::try_cast(nb::module_::import_("sys").attr("executable"), python);
  nb::try_cast(nb::module_::import_("tilewright").attr("__file__"), script);
  script.replace_filename("_redis.py");
  cache::set_remote_connector([python, script](const std::string& url, Seconds timeout) {
    std::vector<std::string> command{python, "-P", script};
    for (const std::filesystem::path& folder : package_folders()) command.push_back(folder);
    return std::make_unique<Redis>(std::move(command), url, timeout);
  });
}

}  // namespace tilewright::detail
