#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/time.h"
#include "pipeline/progress.h"

namespace tailrace {

// Counts the failures since the last success.
class Backoff {
public:
    void succeeded() { failures_ = 0; }
    // Counts a failure, and returns how long to wait: doubling, with jitter, up to a few seconds.
    Clock::duration failed();
    [[nodiscard]] Clock::duration failing_for() const { return Clock::now() - first_failure_; }
    [[nodiscard]] bool failing() const { return failures_ > 0; }

private:
    unsigned failures_ = 0;
    Clock::time_point first_failure_;
};

struct RetryPolicy {
    std::optional<Clock::duration> give_up_after;  // Without progress. None: never.
};

// Runs `attempt` until it returns (true), is stopped, or fails for good, and leaves the outcome in `progress`. The
// attempt calls its argument whenever it has got somewhere. The one place that acts on an Error's kind.
bool run_with_retries(const std::string& name, const RetryPolicy& policy, SharedProgress& progress,
                      const std::stop_token& stop, const std::function<void(const std::function<void()>&)>& attempt);

}  // namespace tailrace
