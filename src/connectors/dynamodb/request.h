#pragma once

#include <future>
#include <optional>
#include <thread>

#include "base/queue.h"

namespace tailrace::dynamodb {

// Gets an item whenever a request has ended.
using Arrivals = BoundedQueue<bool>;

// Each holds a page, of about 1 MB.
inline constexpr std::size_t most_requests = 16;

// A call on a thread of its own. Destroying it waits for that.
template <typename Answer>
class Request {
public:
    template <typename Function>
    void send(Arrivals& arrivals, Function function) {
        std::packaged_task<Answer()> task{std::move(function)};
        answer_ = task.get_future();
        thread_ = std::jthread{[&arrivals, work = std::move(task)]() mutable {
            work();
            std::ignore = arrivals.push(true, 0);
        }};
    }

    // Until it has been received.
    [[nodiscard]] bool is_under_way() const { return answer_.valid(); }
    [[nodiscard]] bool has_ended() const {
        return answer_.valid() && answer_.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
    }
    // Once it has ended. Throws what the call threw.
    Answer receive() {
        thread_.join();
        return answer_.get();
    }

private:
    std::future<Answer> answer_;
    std::jthread thread_;
};

}  // namespace tailrace::dynamodb
