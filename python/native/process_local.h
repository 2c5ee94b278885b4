#pragma once

#include <memory>
#include <tuple>

#include "base/process.h"

namespace tailrace::python {

// Owns an object that a forked child must neither use nor destroy: its locks may be held by threads that the child does
// not have. Used with the GIL held.
template <typename T>
class ProcessLocal {
public:
    ProcessLocal() = default;
    explicit ProcessLocal(std::shared_ptr<T> value) { reset(std::move(value)); }
    ProcessLocal(const ProcessLocal&) = delete;
    ProcessLocal& operator=(const ProcessLocal&) = delete;
    ProcessLocal(ProcessLocal&&) = delete;
    ProcessLocal& operator=(ProcessLocal&&) = delete;
    ~ProcessLocal() { reset(); }

    // Null in a child, or if there is none.
    [[nodiscard]] std::shared_ptr<T> get() const { return value_ && owner_ == process_id() ? *value_ : nullptr; }

    void reset(std::shared_ptr<T> value = nullptr) {
        if (owner_ != process_id()) std::ignore = value_.release();
        value_ = value ? std::make_unique<std::shared_ptr<T>>(std::move(value)) : nullptr;
        owner_ = process_id();
    }

private:
    std::unique_ptr<std::shared_ptr<T>> value_;
    pid_t owner_ = 0;
};

}  // namespace tailrace::python
