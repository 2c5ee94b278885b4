#pragma once

#include <memory>

#include "connectors/kafka/log_topic.h"

namespace tailrace::kafka {

struct FetchedFrame {
    StoredFrame frame;
    bool is_restart = false;
};

// Puts frames together from their messages, and checks them. Driven by one thread.
class FrameFetch {
public:
    FrameFetch(const LogTopic& topic, std::int64_t position, Isolation isolation = Isolation::committed);

    // The next one that is not of an entry before `first`. There must be one that the mark covers.
    FetchedFrame next(const std::stop_token& stop, Offset first = {});
    // After the last that it gave.
    [[nodiscard]] std::int64_t position() const { return position_; }

private:
    const LogTopic& topic_;
    Fetch fetch_;
    std::int64_t position_;
};

// `position` is at or before the first frame of entry `offset`.
std::unique_ptr<LogReader> open_reader(std::shared_ptr<LogTopic> topic, Offset offset, std::int64_t position,
                                       std::stop_token stop);

}  // namespace tailrace::kafka
