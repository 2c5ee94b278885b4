#pragma once

#include <chrono>
#include <functional>
#include <stop_token>

namespace tailrace {

// Wall-clock time, as stored.
using Timestamp = std::chrono::sys_time<std::chrono::microseconds>;
// For intervals and deadlines inside one process.
using Clock = std::chrono::steady_clock;

inline Timestamp wall_time() { return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now()); }

// Throws Stopped as soon as a stop is requested.
void sleep_for(Clock::duration length, const std::stop_token& stop);

// Called now and then during a wait or long work, which it may end by throwing. May be empty.
using Interrupt = std::function<void()>;
inline constexpr std::chrono::milliseconds interrupt_period{50};

// Paces work that should happen at most once in a period.
class Interval {
public:
    explicit Interval(Clock::duration period) : period_(period) {}

    // True once a period has passed since it was last true.
    bool due() {
        const auto now = Clock::now();
        if (now < next_) return false;
        next_ = now + period_;
        return true;
    }

    void postpone(Clock::duration length) { next_ = Clock::now() + length; }

private:
    Clock::duration period_;
    Clock::time_point next_ = Clock::now() + period_;
};

}  // namespace tailrace
