#pragma once

#include <functional>
#include <memory>

#include "connectors/kafka/log_topic.h"
#include "connectors/kafka/log_turns.h"
#include "log/local_log.h"

namespace tailrace::kafka {

struct LogParts {
    LogRecord record;
    std::shared_ptr<LogTopic> topic;
    std::shared_ptr<Turns> turns;
    std::function<void()> before_fencing;  // Of open_writer(). It may throw.
};

// The Log in a topic. Unlike a local one, it lets a second writer in, and fences the first.
std::unique_ptr<SharedLog> open_topic_log(LogParts parts, const LocalLogOptions& options, std::stop_token stop);

// Into an empty topic, as Commons::copy_log() describes.
void copy_into(const std::shared_ptr<LogTopic>& topic, const Log& from, Offset first, const std::stop_token& stop);

}  // namespace tailrace::kafka
