#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>

#include <nanobind/nanobind.h>

namespace tilewright::detail {

namespace nb = nanobind;

void bind_callbacks(nb::module_& module);
void bind_errors();
void bind_targets(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_variables(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_builds(nb::module_& module);
void bind_settings(nb::module_& module);
void bind_specs(nb::module_& module);
void bind_products(nb::module_& module);
void bind_epilogues(nb::module_& module);
void bind_plans(nb::module_& module);
void bind_warm(nb::module_& module);
void bind_cache(nb::module_& module);
void bind_tensor_maps(nb::module_& module);

void use_redis_as_remote_cache();

/// Makes the exception being handled Python's current one.
void raise_in_python() noexcept;

/// Before 3.14, an exiting Python unwinds the stack of a daemon thread that asks for the GIL. That aborts the
/// process at a destructor or a handler, so the thread stops here, as it does from 3.14 on.
[[noreturn]] inline void await_exit() {
  while (true) pause();
}

/// Counts the calls that run without the GIL, so that the end of the process can wait for those of daemon
/// threads before it destroys what they use.
struct ReleasedCalls {
  std::uint64_t started = 0;  ///< Guarded by the GIL.
  std::atomic<std::uint64_t> finished = 0;
  std::atomic<bool> exiting = false;
};
inline constinit ReleasedCalls released_calls;

/// `nb::gil_scoped_release`, for daemon threads too.
class GilRelease {
 public:
  GilRelease() {
    ++released_calls.started;
    state_ = PyEval_SaveThread();
  }
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    ++released_calls.finished;
    if (released_calls.exiting) await_exit();
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      await_exit();
    }
  }

 private:
  PyThreadState* state_;
};

/// Takes the new reference that a C API function returned, or throws the error that it set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// A string that lives as long as the process, and is compared by address in look-ups.
inline nb::handle interned(const char* text) { return checked(PyUnicode_InternFromString(text)).release(); }

/// From `"name"_a = value` for each item.
template <class... Items>
nb::object make_dict(Items&&... items) {
  return nb::handle(&PyDict_Type)(std::forward<Items>(items)...);
}

}  // namespace tilewright::detail
