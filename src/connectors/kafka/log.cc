#include "connectors/kafka/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/error_code.h"
#include "connectors/kafka/log_reader.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

// Only the last mark is of use.
constexpr std::int64_t marks_between_trims = 20'000;
// Retention is tried every second, by a thread that has other work.
constexpr auto rest_after_failed_retention = 30s;
constexpr std::size_t bytes_between_syncs = std::size_t{16} << 20U;

class TopicLog final : public SharedLog {
public:
    TopicLog(LogParts parts, LocalLogOptions options, std::stop_token stop)
        : parts_(std::move(parts)), topic_(*parts_.topic), options_(std::move(options)), stop_(std::move(stop)) {}

    [[nodiscard]] LogId id() const override { return parts_.record.id; }
    [[nodiscard]] Offset begin() const override { return topic_.first_point().offset; }
    [[nodiscard]] Offset end() const override { return topic_.mark().end.offset; }
    [[nodiscard]] Edits edits() const override { return parts_.record.edits; }

    [[nodiscard]] std::uint64_t stored_bytes() const override {
        const std::uint64_t freed = topic_.first_point().bytes;
        return topic_.mark().end.bytes - freed;
    }

    [[nodiscard]] std::optional<Cursor> cursor_at(Offset offset) const override {
        const LogMark mark = mark_reaching(offset);
        if (offset > mark.end.offset || offset < begin()) return std::nullopt;
        if (offset > mark.epoch_since || offset == mark.end.offset) return Cursor{id(), mark.end.epoch, offset};
        try {
            const LogPoint point = point_before(offset, mark);
            if (point.offset == offset) return Cursor{id(), point.epoch, offset};
            return Cursor{id(), read_from(Offset{std::to_underlying(offset) - 1})->next()->epoch, offset};
        } catch (const Error& error) {
            if (error.code() != error_code::offset_out_of_range) throw;
            return std::nullopt;
        }
    }

    [[nodiscard]] Offset offset_for_time(Timestamp time) const override {
        // Starts again if retention overtakes the search.
        while (true) {
            topic_.refresh(stop_);
            const std::vector<LogPoint> points = topic_.points();
            const LogPoint end = topic_.mark().end;
            if (end.time < time) return end.offset;
            const auto later = std::ranges::lower_bound(points, time, {}, &LogPoint::time);
            if (later == points.begin()) return later->offset;
            try {
                const std::unique_ptr<LogReader> reader = read_from(std::prev(later)->offset);
                while (const std::optional<StoredFrame> frame = reader->next()) {
                    if (frame->time >= time) return frame->offset;
                }
                return end.offset;
            } catch (const Error& error) {
                if (error.code() != error_code::offset_out_of_range || begin() == points.front().offset) throw;
            }
        }
    }

    [[nodiscard]] RestartPoint last_restart_point() const override { return to_restart_point(*topic_.refresh(stop_)); }

    [[nodiscard]] RestartPoint restart_point_for(Offset offset) const override {
        const std::shared_ptr<const LogRestart> last = topic_.refresh(stop_);
        if (offset >= last->points.back().offset) return to_restart_point(*last);
        return to_restart_point(topic_.read_restart(restart_before(offset), stop_));
    }

    [[nodiscard]] std::unique_ptr<LogReader> read_from(Offset offset) const override {
        const LogMark mark = mark_reaching(offset);
        if (offset > mark.end.offset) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("offset {} is past the end of the log in topic {}, which is at {}",
                                    std::to_underlying(offset), topic_.name(), std::to_underlying(mark.end.offset)),
                        "Check the offset. If the topic has lost records, its consumers need a fresh copy."};
        }
        return open_reader(parts_.topic, offset, point_before(offset, mark).position, stop_);
    }

    std::unique_ptr<LogWriter> open_writer() override {
        parts_.before_fencing();
        return std::make_unique<TopicWriter>(parts_.topic, options_, stop_);
    }

    void take_turn(const Turn& turn, const Interrupt& interrupt) override {
        parts_.turns->take(parts_.topic, options_, turn, interrupt);
    }

    void recover_if_idle() override { topic_.refresh(stop_); }

    void retain(const Retention& retention, Offset needed, Timestamp now) override {
        if (Clock::now() < next_retention_.load()) return;
        const std::vector<LogPoint> points = topic_.points();
        const std::uint64_t total = topic_.mark().end.bytes;
        std::size_t first = 0;
        while (first + 1 < points.size() && points[first + 1].offset <= needed &&
               (total - points[first].bytes > retention.bytes || retention.has_expired(points[first + 1].time, now)))
            ++first;
        const std::int64_t last_mark = topic_.mark_position();
        try {
            if (first > 0) {
                topic_.brokers().delete_before(topic_.name(), frames_partition, points[first].position);
                topic_.note_freed(points[first].position);
            }
            if (last_mark < marks_trimmed_at_ + marks_between_trims) return;
            // Some are left, for a reader that has just asked where they end.
            topic_.brokers().delete_before(topic_.name(), marks_partition, last_mark - (marks_between_trims / 2));
            marks_trimmed_at_ = last_mark;
        } catch (const Error&) {
            next_retention_ = Clock::now() + rest_after_failed_retention;
            throw;
        }
    }

private:
    static RestartPoint to_restart_point(const LogRestart& restart) {
        return {restart.points.back().offset, restart.state, restart.points.back().time};
    }

    // Whoever names an offset may have heard of it sooner than we have.
    [[nodiscard]] LogMark mark_reaching(Offset offset) const {
        if (offset > end()) topic_.refresh(stop_);
        return topic_.mark();
    }

    [[nodiscard]] LogPoint restart_before(Offset offset) const {
        const std::vector<LogPoint> points = topic_.points();
        const auto later = std::ranges::upper_bound(points, offset, {}, &LogPoint::offset);
        if (later == points.begin()) throw topic_.freed(offset);
        return *std::prev(later);
    }

    [[nodiscard]] LogPoint point_before(Offset offset, const LogMark& mark) const {
        if (offset >= mark.recent.offset) return mark.recent;
        if (mark.restart && offset >= mark.restart->offset) return *mark.restart;
        if (mark.restart && topic_.points().back() != *mark.restart) topic_.refresh(stop_);
        return restart_before(offset);
    }

    const LogParts parts_;
    LogTopic& topic_;
    const LocalLogOptions options_;
    const std::stop_token stop_;
    std::atomic<Clock::time_point> next_retention_;
    std::atomic<std::int64_t> marks_trimmed_at_ = 0;
};

}  // namespace

std::unique_ptr<SharedLog> open_topic_log(LogParts parts, const LocalLogOptions& options, std::stop_token stop) {
    return std::make_unique<TopicLog>(std::move(parts), options, std::move(stop));
}

void copy_into(const std::shared_ptr<LogTopic>& topic, const Log& from, Offset first, const std::stop_token& stop) {
    // Only the original knows its writer's state, so the restart points stay where they were.
    std::vector<Offset> starts{from.last_restart_point().offset};
    while (starts.back() > std::max(first, from.begin()))
        starts.push_back(from.restart_point_for(Offset{std::to_underlying(starts.back()) - 1}).offset);
    TopicWriter writer{topic, {}, stop};
    writer.start_at(from.cursor_at(starts.back()).value(), from.restart_point_for(starts.back()).time);
    const std::unique_ptr<LogReader> reader = from.read_from(starts.back());
    std::size_t unsynced = 0;
    for (Offset next_entry = starts.back();;) {
        if (!starts.empty() && starts.back() == next_entry) {
            writer.add_restart_point(from.restart_point_for(next_entry).state);
            starts.pop_back();
        }
        const std::optional<StoredFrame> frame = reader->next();
        if (!frame) break;
        if (stop.stop_requested()) throw Stopped{};
        writer.use_epoch(frame->epoch);
        writer.append(frame->payload(), frame->ends_entry, frame->time);
        unsynced += frame->size;
        if (!frame->ends_entry) continue;
        next_entry = next(frame->offset);
        if (unsynced < bytes_between_syncs) continue;
        writer.sync();
        unsynced = 0;
    }
    writer.sync();
}

}  // namespace tailrace::kafka
