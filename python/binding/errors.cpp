#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <new>
#include <thread>

#include <tilewright/errors.hpp>

#include "binding.hpp"
#include "conversions.hpp"
#include "support/interrupt.hpp"

namespace tilewright::detail {
namespace {

template <class... Details>
void set_error(const char* name, const Error& error, const Details&... details) {
  const nb::object type = callbacks.error_classes[name];
  PyErr_SetObject(type.ptr(), type(to_python(error.what()), details...).ptr());
}

/// Rethrows what is not one of the library's errors.
void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): `signal_raises` has set the error
  } catch (const ShapeError& error) {
    set_error("ShapeError", error);
  } catch (const DTypeError& error) {
    set_error("DTypeError", error);
  } catch (const OptionError& error) {
    set_error("OptionError", error);
  } catch (const EpilogueError& error) {
    set_error("EpilogueError", error, error.column());
  } catch (const TargetError& error) {
    set_error("TargetError", error);
  } catch (const TensorMapError& error) {
    set_error("TensorMapError", error);
  } catch (const CompileError& error) {
    set_error("CompileError", error, to_python(error.log()), to_python(error.command()),
              to_python(error.source_path()));
  } catch (const DeviceError& error) {
    set_error("DeviceError", error);
  } catch (const CacheError& error) {
    set_error("CacheError", error);
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

/// Runs Python's signal handlers, and leaves what they raise as the current error. Only the main thread has
/// any. It takes the GIL in mid-compile, so no thread may hold that while it waits for a compile.
bool signal_raises() {
  if (released_calls.exiting) return true;
  if (gettid() != getpid()) return false;
  const nb::gil_scoped_acquire held;
  return PyErr_CheckSignals() != 0;
}

/// Runs when Python has ended, and before the destructors of compilers' and drivers' libraries. It interrupts
/// the daemon threads that wait or compile, and lets the others finish, unless they seem stuck.
void await_daemon_threads() {
  using namespace std::chrono_literals;
  released_calls.exiting = true;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (released_calls.finished < released_calls.started && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

}  // namespace

void raise_in_python() noexcept {
  if (!std::current_exception()) await_exit();  // Not one of C++'s: the thread is being unwound.
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_errors() {
  nb::register_exception_translator(translate);
  set_interrupt_check(signal_raises);
  Py_AtExit(await_daemon_threads);
  pthread_atfork(nullptr, nullptr, [] { released_calls.finished = released_calls.started; });
}

}  // namespace tilewright::detail
