#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "connectors/kafka/cluster_brokers.h"
#include "connectors/kafka/log_format.h"

namespace tailrace::kafka {

// What one process knows of one log's topic. Safe to call from any thread.
class LogTopic {
public:
    LogTopic(Brokers& brokers, std::string name) : brokers_(brokers), name_(std::move(name)) {}

    [[nodiscard]] Brokers& brokers() const { return brokers_; }
    [[nodiscard]] const std::string& name() const { return name_; }

    // These ask nothing of the brokers. The mark follows the topic within moments, and the rest follows refresh().
    [[nodiscard]] LogMark mark() const;
    [[nodiscard]] std::int64_t mark_position() const;
    // The restart points that are retained, oldest first. There is always one.
    [[nodiscard]] std::vector<LogPoint> points() const;
    [[nodiscard]] LogPoint first_point() const;
    // False on the timeout or a stop.
    bool wait_until(const std::function<bool(const LogMark&)>& holds, Clock::duration timeout,
                    const std::stop_token& stop) const;

    // Afterwards, all of the above trails no commit that had returned. Gives the last restart point.
    std::shared_ptr<const LogRestart> refresh(const std::stop_token& stop);
    [[nodiscard]] LogRestart read_restart(const LogPoint& point, const std::stop_token& stop,
                                          Isolation isolation = Isolation::committed) const;

    void hear(std::int64_t position, std::string_view mark);
    // For the writer and for retention, which know without asking.
    void note_restart(std::shared_ptr<const LogRestart> restart);
    void note_freed(std::int64_t position);

    [[nodiscard]] Error freed(Offset offset) const;
    [[nodiscard]] Error damage(std::string_view fault) const;

private:
    void find_mark(const std::stop_token& stop);
    [[nodiscard]] std::vector<LogPoint>::const_iterator first_retained() const;

    Brokers& brokers_;
    const std::string name_;
    mutable std::mutex mutex_;  // Guards the members below. Never held across I/O.
    mutable std::condition_variable_any changed_;
    LogMark mark_;
    std::int64_t mark_position_ = -1;
    std::int64_t marks_read_to_ = 0;
    std::int64_t first_position_ = 0;
    std::shared_ptr<const LogRestart> restart_ = std::make_shared<const LogRestart>(std::vector{LogPoint{}});
    bool restart_is_read_ = false;
    std::optional<Error> unreadable_;
};

// Follows the marks of all the logs that a process has open, on one consumer. Safe to call from any thread.
class LogTopics {
public:
    explicit LogTopics(Brokers& brokers) : brokers_(brokers) {}

    // It has been refreshed.
    std::shared_ptr<LogTopic> open(const std::string& name, const std::stop_token& stop);

private:
    struct Followed {
        std::shared_ptr<LogTopic> topic;
        TopicHandle handle;
        Clock::time_point last_used;
    };

    void follow(const std::stop_token& stop);
    void let_go(bool of_all);

    Brokers& brokers_;
    std::mutex mutex_;  // Guards the members below.
    std::unique_ptr<Client> consumer_;
    Owned<rd_kafka_queue_t, rd_kafka_queue_destroy> queue_;
    std::map<std::string, Followed, std::less<>> followed_;
    std::jthread following_;  // Last, so that it ends first.
};

}  // namespace tailrace::kafka
