// Why a log in Kafka loses nothing, repeats nothing and shows nothing partial.
//
// 1. A transaction holds whole entries, and ends with a mark that says where the log then ends. Readers see only what
//    is committed, and stop at the last mark.
// 2. A writer's transactional id is the topic's name. Taking it settles what the last writer left open, one way or the
//    other, and fences that writer for good. Only then is the mark read, so no one else can move it afterwards.
// 3. sync() returns once this process has read its own mark back. Whoever hears of an entry from its writer will
//    therefore find it.
// 4. Kafka does not always keep its part of 1 and 2. A broker may leave a transaction's marker out of a partition that
//    has no leader just then (KAFKA-20734), and the next marker there decides for both. A request that was delayed may
//    commit half of the next transaction (KAFKA-17754). So a writer ends whatever still hangs before it reads the mark,
//    and its own marks tell readers to pass over any frames that it found beyond that one.
#include "connectors/kafka/log_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "connectors/kafka/log_strays.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t usual_largest_message = 1'000'000;
constexpr std::size_t least_largest_message = 4096;
// The key, and what Kafka puts around a record and a batch.
constexpr std::size_t message_overhead = 1024;
// Every opening of the log reads from its last restart point, over the network.
constexpr std::uint64_t most_stretch_bytes = std::uint64_t{8} << 20U;
constexpr std::size_t most_points = 4096;
// A commit that is under way at a stop usually takes less.
constexpr auto grace_after_stop = 1s;

std::size_t largest_message_of(const LogTopic& topic) {
    std::size_t largest = topic.brokers().largest_message(topic.name()).value_or(usual_largest_message);
    const std::map<std::string, std::string>& given = topic.brokers().address().client;
    if (const auto found = given.find("message.max.bytes"); found != given.end())
        largest = std::min(largest, parse_number<std::size_t>(found->second).value_or(largest));
    return std::clamp(largest, least_largest_message, usual_largest_message);
}

ClientSettings writer_settings(const std::string& topic, std::size_t largest_message) {
    return {{"transactional.id", topic},
            {"transaction.timeout.ms", "900000"},
            {"message.max.bytes", std::to_string(largest_message)},
            {"batch.size", std::to_string(largest_message - (message_overhead / 2))},
            {"linger.ms", "25"},  // A commit cuts it short.
            {"queue.buffering.max.kbytes", "8192"},
            {"retry.backoff.ms", "5"},
            {"isolation.level", "read_uncommitted"}};  // For hangs().
}

// The others remain restart points, though nothing leads to them any more.
void thin_out(std::vector<LogPoint>& points) {
    std::size_t kept = 1;
    for (std::size_t i = 2; i < points.size(); i += 2) points[kept++] = points[i];
    points.resize(kept);
}

}  // namespace

TopicWriter::TopicWriter(std::shared_ptr<LogTopic> topic, LocalLogOptions options, std::stop_token stop)
    : topic_(std::move(topic)),
      options_(std::move(options)),
      stop_(std::move(stop)),
      largest_message_(largest_message_of(*topic_)),
      client_(topic_->brokers().address(), RD_KAFKA_PRODUCER, writer_settings(topic_->name(), largest_message_), {},
              [this](const rd_kafka_message_t& message) { refusal_ = refusal_.value_or(message.err); }),
      epoch_(Epoch{std::max<std::uint64_t>(random_u64(), 1)}) {
    client_.on_delivered([this](const rd_kafka_message_t& message) {
        if (message.partition == frames_partition) next_position_ = std::max(next_position_, message.offset + 1);
    });
    client_.topic(topic_->name());
    transact([&] { return rd_kafka_init_transactions(client_.raw(), Client::step_milliseconds); });
    if (hangs(marks_partition)) end_hanging(marks_partition);
    topic_->refresh(stop_);
    mark_ = topic_->mark();
    if (hangs(frames_partition)) end_hanging(frames_partition);
    if (!mark_.restart && mark_.end.offset == Offset{}) mark_.restart_made = wall_time();
    const Brokers::Bounds frames =
        topic_->brokers().bounds(topic_->name(), frames_partition, patience_with_brokers, stop_);
    next_position_ = frames.next;
    std::erase_if(mark_.strays, [&](const Strays& old) { return old.until <= frames.first; });
    if (const std::optional<Strays> strays = find_strays(*topic_, mark_, frames.next, stop_))
        mark_.strays.push_back(*strays);
}

// Whether a transaction is open there, though the coordinator takes all to be settled.
bool TopicWriter::hangs(int partition) {
    const std::int64_t written = Brokers::bounds_for(client_, topic_->name(), partition, stop_).next;
    return topic_->brokers().bounds(topic_->name(), partition, patience_with_brokers, stop_).next < written;
}

// No one has heard of a mark that hangs, so it can go. Frames that hang may be those of a mark that was heard, so
// a stop must wait for their commit: the next writer would abort them.
void TopicWriter::end_hanging(int partition) {
    transact([&] { return rd_kafka_begin_transaction(client_.raw()); });
    send(partition, {}, {});
    const auto deadline = Clock::now() + patience_with_brokers;
    while (rd_kafka_flush(client_.raw(), Client::step_milliseconds) != RD_KAFKA_RESP_ERR_NO_ERROR) {
        if (Clock::now() > deadline) fail(RD_KAFKA_RESP_ERR__TIMED_OUT);
    }
    if (refusal_) fail(*refusal_);
    const auto end = partition == marks_partition ? rd_kafka_abort_transaction : rd_kafka_commit_transaction;
    transact([&] { return end(client_.raw(), Client::step_milliseconds); }, {});
    for (; hangs(partition); sleep_for(20ms, stop_)) {
        if (Clock::now() < deadline) continue;
        throw Error{ErrorKind::passing,
                    fmt::format("another producer has a transaction open in topic {}", topic_->name()),
                    "Stop that producer: only tailrace may write there."};
    }
}

template <typename Work>
void TopicWriter::guarded(Work work) {
    if (failure_) throw failure_->within("the log's writer has stopped");
    try {
        work();
    } catch (const std::exception&) {
        failure_ = current_error();
        throw;
    }
}

void TopicWriter::start_at(const Cursor& cursor, Timestamp time) {
    check(mark_.end.offset == Offset{} && !mark_.restart, "a log was copied into one that is not empty");
    mark_.end = {cursor.offset, cursor.epoch, time};
    mark_.epoch_since = cursor.offset;
}

void TopicWriter::append(std::string_view payload, bool ends_entry, Timestamp time) {
    guarded([&] {
        // A sync() may come before this entry ends, and could then commit none of those before it.
        if (index_ == 0 && !ends_entry) commit();
        LogPoint& end = mark_.end;
        const Timestamp latest = std::max(end.time, time);
        const std::uint64_t bytes = send_frame({end.offset, epoch_, latest, index_++}, payload, ends_entry, false);
        end.bytes += bytes;
        end.time = latest;
        if (!ends_entry) return;
        if (std::exchange(end.epoch, epoch_) != epoch_) mark_.epoch_since = end.offset;
        end.offset = next(end.offset);
        index_ = 0;
    });
}

void TopicWriter::sync() {
    guarded([&] {
        if (index_ == 0) commit();
    });
}

bool TopicWriter::wants_restart_point() const {
    const LogPoint last = mark_.restart.value_or(LogPoint{});
    if (failure_ || index_ != 0 || mark_.end.offset == last.offset) return false;
    return mark_.end.bytes - last.bytes >= std::min(options_.segment_bytes, most_stretch_bytes) ||
           std::chrono::floor<std::chrono::seconds>(wall_time() - mark_.restart_made) >= options_.segment_age;
}

void TopicWriter::add_restart_point(std::string_view state) {
    guarded([&] {
        check(index_ == 0, "a restart point was added inside an entry");
        commit();
        LogPoint point = mark_.end;
        point.position = next_position_;
        auto restart = std::make_shared<LogRestart>(topic_->points(), std::string{state});
        std::vector<LogPoint>& points = restart->points;
        // Nothing lies between the two, as when a copy starts.
        if (points.back().bytes == point.bytes) points.pop_back();
        if (points.size() >= most_points) thin_out(points);
        points.push_back(point);
        send_frame({point.offset, point.epoch, point.time}, encode(*restart), true, true);
        mark_.restart = point;
        mark_.restart_made = wall_time();
        commit();
        topic_->note_restart(std::move(restart));
    });
}

std::uint64_t TopicWriter::send_frame(local_log::FrameHeader place, std::string_view payload, bool ends_entry,
                                      bool is_restart) {
    if (payload.size() > local_log::max_payload_bytes) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("a frame of {} bytes is over the log's limit of {}", payload.size(),
                                local_log::max_payload_bytes),
                    "Nothing is lost. Leave out the table with a row this large."};
    }
    if (!std::exchange(is_open_, true)) {
        mark_.end.position = next_position_;
        mark_.recent = mark_.end;
        transact([&] { return rd_kafka_begin_transaction(client_.raw()); });
    }
    const std::string_view stored =
        (options_.compress ? compressor_.compress(payload) : std::nullopt).value_or(payload);
    PieceKey key{is_restart, 0, local_log::header_for(place, payload, stored, ends_entry)};
    for (bool is_first = true; is_first || key.start < stored.size(); is_first = false) {
        const std::string_view part = stored.substr(key.start, largest_message_ - message_overhead);
        send(frames_partition, encode(key), part);
        key.start += part.size();
    }
    return local_log::frame_header_bytes + stored.size();
}

void TopicWriter::send(int partition, std::string_view key, std::string_view value) {
    for (const auto start = Clock::now();; client_.poll(2)) {
        if (rd_kafka_produce(client_.topic(topic_->name()), partition, RD_KAFKA_MSG_F_COPY,
                             const_cast<char*>(value.data()), value.size(), key.data(), key.size(), nullptr) == 0)
            break;
        const rd_kafka_resp_err_t code = rd_kafka_last_error();
        if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) fail(code);
        if (Clock::now() - start > patience_with_brokers) fail(RD_KAFKA_RESP_ERR__TIMED_OUT);
        if (stop_.stop_requested() && Clock::now() - start > grace_after_stop) throw Stopped{};
    }
    client_.poll(0);
}

void TopicWriter::commit() {
    if (!is_open_) return;
    send(marks_partition, {}, encode(mark_));
    transact([&] { return rd_kafka_commit_transaction(client_.raw(), Client::step_milliseconds); });
    client_.poll(0);
    is_open_ = false;
    const auto has_it = [&](const LogMark& heard) {
        return std::pair{heard.end.offset, heard.recent.position} >=
                   std::pair{mark_.end.offset, mark_.recent.position} &&
               heard.restart.has_value() >= mark_.restart.has_value();
    };
    for (const auto start = Clock::now(); !topic_->wait_until(has_it, grace_after_stop, {});) {
        if (stop_.stop_requested()) throw Stopped{};
        if (Clock::now() - start > patience_with_brokers) fail(RD_KAFKA_RESP_ERR__TIMED_OUT);
    }
    // A later writer's mark says nothing of ours, which it may have found hanging.
    if (topic_->mark().recent.position != mark_.recent.position) fail(RD_KAFKA_RESP_ERR__FENCED);
}

// Any other failure ends the writer, and the next one settles the transaction.
void TopicWriter::transact(const std::function<rd_kafka_error_t*()>& call, const std::stop_token& stop) {
    for (const auto start = Clock::now();; client_.poll(0)) {
        const Failure failure{call()};
        if (!failure) return;
        if (rd_kafka_error_is_retriable(failure.get()) == 0 || Clock::now() - start > patience_with_brokers)
            fail(rd_kafka_error_code(failure.get()), rd_kafka_error_string(failure.get()));
        if (stop.stop_requested() && Clock::now() - start > grace_after_stop) throw Stopped{};
    }
}

void TopicWriter::fail(rd_kafka_resp_err_t code, std::string_view detail) {
    client_.poll(0);
    const std::string doing = "cannot write to topic " + topic_->name();
    if (const rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(client_.raw(), nullptr, 0))
        throw cluster_error(client_, doing, fatal);
    // The next writer asks for the topic's limit again.
    if (refusal_ == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE && largest_message_of(*topic_) < largest_message_)
        throw Error{ErrorKind::passing, doing + ": its max.message.bytes has been lowered"};
    throw refusal_ ? cluster_error(client_, doing, *refusal_) : cluster_error(client_, doing, code, detail);
}

}  // namespace tailrace::kafka
