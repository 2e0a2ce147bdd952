#include "compile/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <thread>

#include <fmt/format.h>

#include "support/files.hpp"
#include "support/interrupt.hpp"
#include "support/text.hpp"

namespace tilewright::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_output_bytes = std::size_t{4} << 20U;

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

void inherit_environment(std::vector<std::string>& variables) {
  const std::vector<std::string> own = variables;
  for (char* const* inherited = environ; inherited != nullptr && *inherited != nullptr; ++inherited) {
    const std::string_view variable = *inherited;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    if (std::ranges::none_of(own, [&](const std::string& set) { return set.starts_with(name); }))
      variables.emplace_back(variable);
  }
}

/// Returns an error number.
int spawn(std::vector<std::string>& arguments, std::vector<std::string>& variables, const Descriptor& output,
          pid_t& child) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // The caller may have blocked or ignored signals, which a child would inherit.
  sigset_t none;
  sigemptyset(&none);
  sigset_t reset = none;
  sigaddset(&reset, SIGCHLD);
  sigaddset(&reset, SIGPIPE);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &reset);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawn(&child, arguments.front().c_str(), &files, &attributes,
                                null_terminated(arguments).data(), null_terminated(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator process{"/proc", error}, end; !error && process != end;
       process.increment(error)) {
    const std::string name = process->path().filename();
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    // "pid (name) state parent ..."
    const std::string status = read_at(open_file(process->path() / "stat", O_RDONLY), 0, 512).value_or("");
    const std::vector<std::string> fields = split(status.substr(status.rfind(')') + 1), " ");
    if (fields.size() > 1 && fields[1] == std::to_string(parent)) children.push_back(std::stoi(name));
  }
  return children;
}

/// Each process is stopped before its children are listed, so that it starts and reaps no more.
void kill_with_descendants(pid_t root) {
  std::vector<pid_t> family{root};
  for (std::size_t i = 0; i < family.size(); ++i) {
    kill(family[i], SIGSTOP);
    for (const pid_t child : children_of(family[i])) family.push_back(child);
  }
  for (const pid_t process : family) kill(process, SIGKILL);
}

/// Returns whether anything came.
bool read_output(const Descriptor& pipe, std::chrono::milliseconds patience, std::string& output) {
  pollfd request{.fd = pipe.get(), .events = POLLIN, .revents = 0};
  if (poll(&request, 1, static_cast<int>(patience.count())) <= 0) return false;
  std::array<char, 16384> buffer{};
  const ssize_t count = read(pipe.get(), buffer.data(), buffer.size());
  if (count <= 0) {
    std::this_thread::sleep_for(200us);  // Closed: the process is about to end.
    return false;
  }
  if (output.size() < max_output_bytes) output.append(buffer.data(), static_cast<std::size_t>(count));
  return true;
}

void stop_if_interrupted(pid_t child) {
  try {
    check_interrupt();
  } catch (const Interrupted&) {
    kill_with_descendants(child);
    waitpid(child, nullptr, 0);
    throw;
  }
}

std::string not_started(int error) {
  return fmt::format("could not be started ({})", std::generic_category().message(error));
}

/// The watchdog's program. Its input ends when the parent does, and the last line names the compiler.
constexpr const char* watchdog_script = R"(
trap '' HUP INT TERM
stop() {
  children=
  for list in /proc/"$1"/task/*/children; do more=; read -r more < "$list"; children="$children $more"; done
  kill -KILL "$1"
  for child in $children; do stop "$child"; done
}
while read -r line; do compiler=$line; done
[ "${compiler:-0}" = 0 ] || stop "$compiler"
command -p rm -rf -- "$1" || command -p rm -rf -- "$1"  # A dying compiler may add one more file.
)";

}  // namespace

Watchdog::Watchdog(const std::filesystem::path& folder) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = Descriptor{ends[0]};
  const Descriptor input{ends[1]};
  std::vector<std::string> arguments{"/bin/sh", "-c", watchdog_script, "tilewright-watchdog", folder};
  std::array<char*, 1> no_variables{};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // Out of reach of a signal to this group.
  if (posix_spawn(&id_, "/bin/sh", &files, &attributes, null_terminated(arguments).data(),
                  no_variables.data()) != 0)
    id_ = 0;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
}

Watchdog::~Watchdog() {
  if (id_ == 0 || waitpid(id_, nullptr, WNOHANG) != 0) return;  // Its number may be another's by now.
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Watchdog::watch(pid_t process) const {
  const std::string line = std::to_string(process) + "\n";
  send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
}

ProcessResult run_process(std::vector<std::string> arguments, std::chrono::duration<double> limit,
                          std::vector<std::string> variables, std::chrono::steady_clock::time_point start,
                          const Watchdog* watchdog) {
  inherit_environment(variables);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {.output = "", .failure = not_started(errno)};
  const Descriptor pipe{ends[0]};
  pid_t child = 0;
  Descriptor writing{ends[1]};
  int error = spawn(arguments, variables, writing, child);
  // A program that was just written is busy while a child that another thread started has yet to close it.
  for (int tries = 0; error == ETXTBSY && tries < 100; ++tries) {
    std::this_thread::sleep_for(10ms);
    error = spawn(arguments, variables, writing, child);
  }
  writing = Descriptor{};
  if (error != 0) return {.output = "", .failure = not_started(error)};
  if (watchdog != nullptr) watchdog->watch(child);

  // The end of the output is no sign that the process has ended, or the reverse: others can inherit the pipe.
  // Where the caller ignores SIGCHLD the status is lost, and the process is judged by the files it leaves.
  ProcessResult result;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (result.failure.empty() && std::chrono::steady_clock::now() - start > limit) {
      kill_with_descendants(child);
      result.failure = fmt::format("passed its time limit of {} s (compile_timeout_seconds)", limit.count());
    }
    read_output(pipe, 20ms, result.output);
    stop_if_interrupted(child);
  }
  if (watchdog != nullptr) watchdog->watch(0);
  if (status != 0) check_interrupt();  // Ctrl-C may have reached the child first.
  while (result.output.size() < max_output_bytes && read_output(pipe, 0ms, result.output)) {
  }
  if (result.failure.empty() && status != 0)
    result.failure = WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                                         : fmt::format("exited with status {}", WEXITSTATUS(status));
  return result;
}

std::string command_text(const std::vector<std::string>& arguments) {
  std::vector<std::string> words;
  for (const std::string& argument : arguments) {
    std::string quoted = "'";
    for (const char letter : argument) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
    const bool plain =
        !argument.empty() && argument.find_first_of(" \t\n'\"\\$`&|;<>()*?[]{}#~!") == std::string::npos;
    words.push_back(plain ? argument : quoted + "'");
  }
  return join(words, " ");
}

}  // namespace tilewright::detail
