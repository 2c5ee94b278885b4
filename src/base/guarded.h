#pragma once

#include <mutex>
#include <utility>

namespace tailrace {

// A value that threads share, reachable only under its lock.
template <typename T>
class Guarded {
public:
    template <typename Function>
    auto with(Function function) {
        const std::scoped_lock lock{mutex_};
        return function(value_);
    }

    [[nodiscard]] T copy() const {
        const std::scoped_lock lock{mutex_};
        return value_;
    }

private:
    mutable std::mutex mutex_;
    T value_{};
};

}  // namespace tailrace
