#include "native/unlocked.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <tuple>

#include "base/error.h"

namespace tailrace::python {
namespace {

[[noreturn]] void wait_for_exit() {
    while (true) ::pause();
}

// Before 3.14, Python ends a daemon thread that wants the GIL during shutdown with pthread_exit(). Unwinding C++ frames
// that way aborts the process, so the thread is caught here, and waits as it does from 3.14 on.
[[gnu::noipa]] void take_gil(PyThreadState* state) {
    const auto never_unwind = [](PyThreadState*) { wait_for_exit(); };
    std::unique_ptr<PyThreadState, decltype(never_unwind)> guard{state};
    PyEval_RestoreThread(state);
    std::ignore = guard.release();
}

// Python runs handlers on no other.
bool on_main_thread() { return ::syscall(SYS_gettid) == ::getpid(); }

}  // namespace

void Unlocked::check_signals(const std::atomic<bool>& closed) {
    if (on_main_thread()) {
        lock();
        const std::exception_ptr raised =
            PyErr_CheckSignals() != 0 ? std::make_exception_ptr(nanobind::python_error{}) : nullptr;
        state_ = PyEval_SaveThread();
        if (raised) std::rethrow_exception(raised);
    }
    if (closed) throw Stopped{};
}

void Unlocked::lock() {
    // `state_` may have been freed.
    if (python_was_running_ && Py_IsInitialized() == 0) wait_for_exit();
    take_gil(state_);
}

}  // namespace tailrace::python
