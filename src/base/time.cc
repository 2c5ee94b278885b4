#include "base/time.h"

#include <condition_variable>
#include <mutex>

#include "base/error.h"

namespace tailrace {

void sleep_for(Clock::duration length, const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock{mutex};
    never.wait_for(lock, stop, length, [] { return false; });
    if (stop.stop_requested()) throw Stopped{};
}

}  // namespace tailrace
