#include "connectors/kafka/log_topic.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error_code.h"
#include "connectors/kafka/cluster_threads.h"
#include "connectors/kafka/log_reader.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

// A committed mark is followed by its transaction's marker.
constexpr std::int64_t positions_per_mark = 2;
// Commands and requests open logs for moments, again and again.
constexpr auto followed_when_unused = 60s;

}  // namespace

LogMark LogTopic::mark() const {
    const std::scoped_lock lock{mutex_};
    if (unreadable_) throw Error{*unreadable_};
    return mark_;
}

std::int64_t LogTopic::mark_position() const {
    const std::scoped_lock lock{mutex_};
    return mark_position_;
}

std::vector<LogPoint>::const_iterator LogTopic::first_retained() const {
    const std::vector<LogPoint>& all = restart_->points;
    return std::ranges::lower_bound(all.begin(), all.end() - 1, first_position_, {}, &LogPoint::position);
}

std::vector<LogPoint> LogTopic::points() const {
    const std::scoped_lock lock{mutex_};
    return {first_retained(), restart_->points.end()};
}

LogPoint LogTopic::first_point() const {
    const std::scoped_lock lock{mutex_};
    return *first_retained();
}

bool LogTopic::wait_until(const std::function<bool(const LogMark&)>& holds, Clock::duration timeout,
                          const std::stop_token& stop) const {
    std::unique_lock lock{mutex_};
    return changed_.wait_for(lock, stop, timeout, [&] { return unreadable_ || holds(mark_); });
}

void LogTopic::hear(std::int64_t position, std::string_view mark) {
    const std::scoped_lock lock{mutex_};
    if (position <= mark_position_) return;
    try {
        mark_ = decode_log_mark(mark);
        unreadable_.reset();
    } catch (const Error& error) {
        unreadable_ = error.within("topic " + name_);
    }
    mark_position_ = position;
    marks_read_to_ = std::max(marks_read_to_, position + positions_per_mark);
    changed_.notify_all();
}

// The last messages may be of transactions that were aborted, so it looks further and further back.
void LogTopic::find_mark(const std::stop_token& stop) {
    const std::int64_t known = mark_position();
    const Brokers::Bounds bounds = brokers_.bounds(name_, marks_partition, patience_with_brokers, stop);
    if (bounds.next <= known) throw damage("it has lost its last transactions");
    std::unique_lock lock{mutex_};
    if (known >= 0) changed_.wait_for(lock, stop, 20ms, [&] { return marks_read_to_ >= bounds.next; });
    if (marks_read_to_ >= bounds.next) return;
    lock.unlock();
    for (std::int64_t reach = positions_per_mark;; reach *= 16) {
        const std::int64_t from = std::max(bounds.first, bounds.next - reach);
        Fetch fetch{brokers_, name_, marks_partition, from};
        while (const Consumer::Message message = fetch.next(stop, bounds.next)) {
            hear(message->offset, bytes_at(message->payload, message->len).value_or(""));
            if (message->offset + positions_per_mark >= bounds.next) break;
        }
        if (mark_position() >= from || from == 0) break;
        if (from == bounds.first) throw damage("its last mark has been deleted");
    }
    lock.lock();
    marks_read_to_ = std::max(marks_read_to_, bounds.next);
}

std::shared_ptr<const LogRestart> LogTopic::refresh(const std::stop_token& stop) {
    // Retention may overtake a restart point between any two steps, but only once there is a later one.
    for (std::optional<LogPoint> overtaken;;) {
        find_mark(stop);
        const std::optional<LogPoint> stored = mark().restart;
        const LogPoint last = stored.value_or(LogPoint{});
        if (last == overtaken) throw damage("its last restart point has been deleted");
        overtaken = last;
        const auto [first, settled] = brokers_.bounds(name_, frames_partition, patience_with_brokers, stop);
        if (first > last.position) continue;
        note_freed(first);
        {
            const std::scoped_lock lock{mutex_};
            if (!stored || (restart_is_read_ && restart_->points.back().position >= last.position)) return restart_;
        }
        // Its mark vouches for a frame that still hangs, which only a writer that has got past here can mend.
        const Isolation isolation = settled <= last.position + 1 ? Isolation::uncommitted : Isolation::committed;
        try {
            auto restart = std::make_shared<const LogRestart>(read_restart(last, stop, isolation));
            note_restart(restart);
            return restart;
        } catch (const Error& error) {
            if (error.code() != error_code::offset_out_of_range) throw;
        }
    }
}

LogRestart LogTopic::read_restart(const LogPoint& point, const std::stop_token& stop, Isolation isolation) const {
    FrameFetch frames{*this, point.position, isolation};
    const FetchedFrame first = frames.next(stop);
    // A log that has grown from nothing starts with no restart point.
    if (!first.is_restart && point.offset == Offset{}) return {{point}, {}};
    if (!first.is_restart || first.frame.offset != point.offset) throw damage("a restart point is missing");
    return decode_log_restart(first.frame.payload());
}

void LogTopic::note_restart(std::shared_ptr<const LogRestart> restart) {
    const std::scoped_lock lock{mutex_};
    if (restart->points.back().position < restart_->points.back().position) return;
    restart_ = std::move(restart);
    restart_is_read_ = true;
}

void LogTopic::note_freed(std::int64_t position) {
    const std::scoped_lock lock{mutex_};
    first_position_ = std::max(first_position_, position);
}

Error LogTopic::freed(Offset offset) const {
    return {ErrorKind::needs_person,
            fmt::format("offset {} is no longer in the log in topic {}: retention has freed it",
                        std::to_underlying(offset), name_),
            "Read from a later offset, or take a fresh copy. A longer retention prevents this.",
            error_code::offset_out_of_range};
}

Error LogTopic::damage(std::string_view fault) const {
    return {ErrorKind::needs_person, fmt::format("the log in topic {} is damaged: {}", name_, fault),
            "`tailrace check --cluster ADDRESS` names the settings that lose data. Mend those, then drop the source or "
            "topic, and start it again."};
}

std::shared_ptr<LogTopic> LogTopics::open(const std::string& name, const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    const auto known = followed_.find(name);
    std::shared_ptr<LogTopic> topic =
        known != followed_.end() ? known->second.topic : std::make_shared<LogTopic>(brokers_, name);
    lock.unlock();
    topic->refresh(stop);
    lock.lock();
    if (const auto found = followed_.find(name); found != followed_.end()) {
        if (found->second.topic == topic) return topic;
        lock.unlock();
        return open(name, stop);
    }
    if (!consumer_) {
        // Marks that have been freed are of no use anyway.
        ClientSettings settings = consumer_settings(100ms);
        settings["auto.offset.reset"] = "earliest";
        settings["enable.partition.eof"] = "false";
        consumer_ = std::make_unique<Client>(brokers_.address(), RD_KAFKA_CONSUMER, settings, std::stop_token{});
        queue_.reset(rd_kafka_queue_new(consumer_->raw()));
        following_ = deaf_thread([this](const std::stop_token& ended) { follow(ended); });
    }
    TopicHandle handle{rd_kafka_topic_new(consumer_->raw(), name.c_str(), nullptr)};
    if (!handle ||
        rd_kafka_consume_start_queue(handle.get(), marks_partition, topic->mark_position() + 1, queue_.get()) != 0)
        throw Error{ErrorKind::passing, fmt::format("cannot follow topic {}", name)};
    followed_.emplace(name, Followed{topic, std::move(handle), Clock::now()});
    return topic;
}

void LogTopics::follow(const std::stop_token& stop) {
    for (Interval tidying{1s}; !stop.stop_requested();) {
        const Consumer::Message message{rd_kafka_consume_queue(queue_.get(), 100)};
        const std::scoped_lock lock{mutex_};
        if (message && message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
            const auto found = followed_.find(std::string_view{rd_kafka_topic_name(message->rkt)});
            if (found != followed_.end())
                found->second.topic->hear(message->offset, bytes_at(message->payload, message->len).value_or(""));
        }
        if (tidying.due()) let_go(false);
    }
    const std::scoped_lock lock{mutex_};
    let_go(true);
}

void LogTopics::let_go(bool of_all) {
    consumer_->poll(0);
    const auto now = Clock::now();
    for (auto& [name, followed] : followed_) {
        if (followed.topic.use_count() > 1) followed.last_used = now;
    }
    std::erase_if(followed_, [&](const auto& each) {
        if (!of_all && now - each.second.last_used < followed_when_unused) return false;
        rd_kafka_consume_stop(each.second.handle.get(), marks_partition);
        return true;
    });
}

}  // namespace tailrace::kafka
