#include "pipeline/retry.h"

#include <algorithm>

#include "base/random.h"
#include "base/report.h"

namespace tailrace {

using namespace std::chrono_literals;

Clock::duration Backoff::failed() {
    if (failures_ == 0) first_failure_ = Clock::now();
    const std::chrono::milliseconds longest = std::min(100ms * (1L << std::min(failures_++, 10U)), 5000ms);
    return longest * static_cast<long>(50 + (random_u64() % 51)) / 100;
}

bool run_with_retries(const std::string& name, const RetryPolicy& policy, SharedProgress& progress,
                      const std::stop_token& stop, const std::function<void(const std::function<void()>&)>& attempt) {
    const auto show = [&](Activity activity, std::optional<Error> error) {
        progress.with([&](Progress& shown) {
            shown.activity = activity;
            shown.error = std::move(error);
        });
    };
    Backoff backoff;
    std::string last_message;
    const std::function<void()> progressed = [&] {
        if (!backoff.failing()) return;
        backoff.succeeded();
        last_message.clear();
        progress.with([](Progress& shown) { shown.error.reset(); });
        report::info(name + ": going again");
    };
    Clock::duration pause{};
    while (true) {
        try {
            if (backoff.failing()) sleep_for(pause, stop);
            attempt(progressed);
            show(Activity::stopped, std::nullopt);
            return true;
        } catch (const Stopped&) {
            show(Activity::stopped, std::nullopt);
            return false;
        } catch (const std::exception&) {
            const Error error = current_error().within(name);
            pause = backoff.failed();
            const bool out_of_time = policy.give_up_after && backoff.failing_for() >= *policy.give_up_after;
            if (error.kind() != ErrorKind::passing || out_of_time) {
                report::error(error);
                show(Activity::failed, error);
                return false;
            }
            if (std::exchange(last_message, error.message()) != error.message()) {
                report::warning(error.message() + " (trying again)", error.remedy());
            }
            show(Activity::retrying, error);
        }
    }
}

}  // namespace tailrace
