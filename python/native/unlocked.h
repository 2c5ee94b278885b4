#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <memory>

#include "base/time.h"

namespace tailrace::python {

// Set by close(), from any thread, to end the calls that are waiting.
using Closed = std::shared_ptr<std::atomic<bool>>;

// Lets other Python threads run while it lives. No Python object may be touched meanwhile.
class Unlocked {
public:
    Unlocked() = default;
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    Unlocked(Unlocked&&) = delete;
    Unlocked& operator=(Unlocked&&) = delete;
    ~Unlocked() { lock(); }

    // Runs Python's signal handlers, and throws what they raise. Throws Stopped once `closed` is set.
    void check_signals(const std::atomic<bool>& closed);
    // The same, for as long as both live.
    Interrupt interrupt(const std::atomic<bool>& closed) {
        return [this, &closed] { check_signals(closed); };
    }

private:
    void lock();

    bool python_was_running_ = Py_IsInitialized() != 0;
    PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace tailrace::python
