// The offsets are in the log, with the rows, and nowhere else. Each partition is read from some way before its offset,
// to learn again what a replay could repeat.
#include "connectors/kafka/source_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>

#include "base/report.h"
#include "connectors/kafka/client.h"
#include "connectors/kafka/source_decoder.h"
#include "connectors/kafka/source_offsets.h"
#include "connectors/kafka/source_replays.h"
#include "events/event.h"
#include "records/java.h"
#include "records/json_writer.h"

namespace tailrace::kafka {
namespace {

using records::Value;

constexpr int records_per_read = 2000;

std::string_view run_id_of(const rd_kafka_message_t& message) {
    rd_kafka_headers_t* headers = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    if (rd_kafka_message_headers(&message, &headers) == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_header_get_last(headers, "__debezium.context.runId", &value, &size);
    return bytes_at(value, size).value_or("");
}

Transaction transaction_of(const Value& source, const rd_kafka_message_t& message) {
    const auto number = [&](const char* name) {
        const Value field = source.field(name);
        return field.datum.is_null() || !field.schema->is_integer() ? 0 : field.datum.as_integer();
    };
    constexpr std::int64_t latest_millis = end_of_time / 1000;
    const std::int64_t millis = std::clamp<std::int64_t>(
        number("ts_ms") != 0 ? number("ts_ms") : rd_kafka_message_timestamp(&message, nullptr), 0, latest_millis);
    const Value id = source.field("txId");
    return {id.datum.is_null() ? "0" : plain_text(id),
            {},
            Timestamp{std::chrono::microseconds{number("ts_us") / 1000 == millis ? number("ts_us") : millis * 1000}}};
}

std::string json_of(const Value& value) {
    Buffer text;
    if (!value.datum.is_null()) put_json(text, *value.schema, value.datum, {.decimals_as_numbers = true});
    return std::string(text.view());
}

bool starts_snapshot(const RowEvent& event) {
    const records::Datum stage = event.source.field("snapshot").datum;
    return stage == records::Datum::text("first") || stage == records::Datum::text("first_in_data_collection");
}

class Stream final : public ChangeStream {
public:
    Stream(const Address& address, const Topics& topics, Recorder& recorder, const Position& until,
           const std::stop_token& stop)
        : address_(address),
          recorder_(recorder),
          consumer_(address, stop),
          decoder_(address, stop),
          offsets_(Offsets::decode(recorder.state().position)) {
        if (!until.encoded.empty()) until_ = Offsets::decode(until);
        for (const auto& [topic, its] : topics) subscribe(topic, its);
        if (until_) std::erase_if(until_->next, [&](const auto& each) { return !offsets_.next.contains(each.first); });
        recorder_.advance(offsets_.encode());
    }

    Outcome read() override {
        int count = 0;
        for (; count < records_per_read; ++count) {
            const Consumer::Message message = waiting_ ? std::move(waiting_) : receive({});
            if (!message) break;
            take(*message);
        }
        lag_ =
            transaction_ ? std::max<Clock::duration>(wall_time() - transaction_->commit_time, {}) : Clock::duration{};
        if (count > 0) settle();
        if (until_ && !offsets_.is_before(*until_)) return Outcome::reached;
        return count > 0 ? Outcome::more : Outcome::dry;
    }

    void wait(Clock::duration timeout) override {
        if (!waiting_) waiting_ = receive(timeout);
    }
    [[nodiscard]] Clock::duration lag() const override { return lag_; }
    void confirm(const Position& /*position*/) override {}
    void close() override {}

private:
    struct Reading {
        const std::string& topic;
        TopicTable& table;
        std::int64_t& next;
        bool is_alone;  // Its topic has no other partition.
        std::int64_t start;
        Replays replays;
        std::int64_t expected = 0;  // The offset after that of the last record.
        std::string deleted_key;    // Of the last record, if that was a delete.
        bool has_had_rows = false;
    };

    static std::string place_of(const std::string& topic, int partition, std::int64_t offset) {
        return fmt::format("{}:{}:{}", topic, partition, offset);
    }
    [[nodiscard]] bool is_skipped(const std::string& topic, int partition, std::int64_t offset) const {
        return !address_.skipped_records.empty() &&
               std::ranges::contains(address_.skipped_records, place_of(topic, partition, offset));
    }

    void subscribe(const std::string& topic, const Subscribed& its) {
        if (!its.id.empty() && offsets_.topic_ids.try_emplace(topic, its.id).first->second != its.id) {
            throw Error{ErrorKind::needs_person, fmt::format("topic {} was deleted and made again", topic),
                        "Leave it out, or drop the source and read the topics anew into empty tables."};
        }
        if (offsets_.next.contains({topic, 0}) && !offsets_.next.contains({topic, its.partitions - 1})) {
            report::warning(fmt::format("topic {} has more partitions now, so keys move and lose their order", topic),
                            "If it was being written meanwhile, have the connector send its rows again.");
        }
        TopicTable& table = tables_.try_emplace(topic, topic, its.table, address_).first->second;
        for (int partition = 0; partition < its.partitions; ++partition) {
            const auto [first, end] = consumer_.client().bounds(topic, partition);
            const auto [entry, is_new] = offsets_.next.try_emplace({topic, partition}, first);
            std::int64_t& next = entry->second;
            if (is_new && first > 0) {
                report::warning(fmt::format("topic {}, partition {} no longer has its first records", topic, partition),
                                "If rows are missing, have the connector send them again.");
            }
            if (next < first && is_skipped(topic, partition, next)) next = first;
            expect_kept({topic, partition}, {first, end});
            const std::int64_t start = std::max(first, next - static_cast<std::int64_t>(Replays::window));
            readings_.try_emplace({consumer_.client().topic(topic), partition}, entry->first.topic, table, next,
                                  its.partitions == 1, start);
            consumer_.start(topic, partition, start);
        }
    }

    void expect_kept(const Partition& partition, std::pair<std::int64_t, std::int64_t> bounds) const {
        const auto& [topic, number] = partition;
        const std::int64_t next = offsets_.next.at(partition);
        if (next < bounds.first) {
            throw Error{ErrorKind::needs_person,
                        fmt::format("topic {}, partition {}: offsets {} to {} were deleted before they were read",
                                    topic, number, next, bounds.first - 1),
                        fmt::format("Drop the source, and start again from a new snapshot. To go on without those "
                                    "records, give the address the parameter skip={}.",
                                    place_of(topic, number, next))};
        }
        if (next <= bounds.second) return;
        throw Error{ErrorKind::needs_person,
                    fmt::format("topic {}, partition {} was read up to offset {}, and now ends at {}", topic, number,
                                next, bounds.second),
                    "The cluster has lost records. Drop the source, and start again from a new snapshot."};
    }

    // The client's own error for a missing offset names no partition, and may be of records that were read long ago.
    Consumer::Message receive(Clock::duration timeout) {
        try {
            return consumer_.next(timeout);
        } catch (const Error& error) {
            keep_what_is_read();
            if (error.kind() == ErrorKind::passing) throw;
            for (const auto& [at, reading] : readings_) {
                const auto bounds = consumer_.client().bounds(reading.topic, at.second);
                expect_kept({reading.topic, at.second}, bounds);
                if (reading.expected < bounds.first && reading.start < bounds.first)
                    throw Error{ErrorKind::passing, error.message()};
            }
            throw;
        }
    }

    void keep_what_is_read() {
        settle();
        recorder_.drain();
    }

    void settle() {
        if (!std::exchange(transaction_, {})) {
            recorder_.advance(offsets_.encode());
            return;
        }
        recorder_.commit(offsets_.encode());
    }

    void take(const rd_kafka_message_t& message) {
        Reading& reading = readings_.at({message.rkt, message.partition});
        const bool is_end = message.err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        if (const std::int64_t limit = limit_of(reading.topic, message.partition); is_end || message.offset >= limit) {
            reading.next = std::max(reading.next, std::min(message.offset, limit));
            return;
        }
        if (is_skipped(reading.topic, message.partition, message.offset)) {
            reading.next = std::max(reading.next, message.offset + 1);
            return;
        }
        if (std::exchange(reading.expected, message.offset + 1) != message.offset) reading.replays.note_hole();
        if (std::optional<Transaction> transaction = prepare(reading, message)) {
            if (!transaction_ || transaction_->id != transaction->id ||
                transaction_->commit_time != transaction->commit_time) {
                if (transaction_) settle();
                recorder_.begin(*transaction);
                transaction_ = std::move(transaction);
            }
            reading.table.record(message.len, recorder_);
        }
        reading.next = std::max(reading.next, message.offset + 1);
    }

    [[nodiscard]] std::int64_t limit_of(const std::string& topic, int partition) const {
        if (!until_) return std::numeric_limits<std::int64_t>::max();
        const auto found = until_->next.find({topic, partition});
        return found == until_->next.end() ? 0 : found->second;
    }

    // Nothing if the record is to leave no trace.
    std::optional<Transaction> prepare(Reading& reading, const rd_kafka_message_t& message) {
        const bool is_new = message.offset >= reading.next;
        arena_.reset();
        Value key;
        try {
            key = decoder_.decode(bytes_at(message.key, message.key_len), arena_);
            const Value value = decoder_.decode(bytes_at(message.payload, message.len), arena_);
            const std::optional<RowEvent> event = to_row_event(key, value);
            if (!event) return std::nullopt;
            const bool follows_rows = std::exchange(reading.has_had_rows, event->op != Op::truncate);
            if (is_repeat(reading, *event, value, message) || !is_new) return std::nullopt;
            if (event->op == Op::truncate && address_.skips_truncates) return std::nullopt;
            if (event->key.datum.is_null()) expect_order(reading, *event, follows_rows);
            reading.table.prepare(*event, recorder_);
            return transaction_of(event->source, message);
        } catch (const Error& error) {
            const bool is_passing = error.kind() == ErrorKind::passing;
            if (!is_new && !is_passing) {
                reading.replays.note_hole();
                return std::nullopt;
            }
            keep_what_is_read();
            const std::string shown = json_of(key);
            const Error placed = error.within(fmt::format(
                "{}, partition {}, offset {}",
                events::describe(reading.topic, shown.empty() ? bytes_at(message.key, message.key_len) : shown),
                message.partition, message.offset));
            if (is_passing) throw Error{placed};
            throw Error{ErrorKind::needs_person, placed.message(),
                        fmt::format("{} To pass over this record, give the address the parameter skip={}.",
                                    error.remedy(), place_of(reading.topic, message.partition, message.offset))};
        }
    }

    // Only a key keeps a row's changes in one partition, and tells a row that is sent again from a new one.
    void expect_order(const Reading& reading, const RowEvent& event, bool follows_rows) {
        if (event.op == Op::truncate && (!reading.is_alone || reading.table.is_merged()))
            records::refuse_record("it is a truncate, and its topic has several partitions or tables",
                                   "Give the address the parameter truncates=skip, and empty the targets yourself.");
        if (event.op == Op::upsert && follows_rows && starts_snapshot(event))
            throw reading.table.needs_new_topic(
                "it starts another snapshot of a table without a key, whose rows would double");
        if (reading.is_alone) return;
        if (event.op == Op::update || event.op == Op::erase)
            records::refuse_record("it changes a row without a key, which has no order among several partitions",
                                   "Give the table a key, or send it to a topic with one partition.");
        if (!warned_of_.insert(reading.topic).second) return;
        report::warning(
            fmt::format("topic {} has no key and several partitions, so a replay may double rows", reading.topic),
            "Give the table a key, or send it to a topic with one partition.");
    }

    static bool is_repeat(Reading& reading, const RowEvent& event, const Value& value,
                          const rd_kafka_message_t& message) {
        const std::string_view key = bytes_at(message.key, message.key_len).value_or("");
        const bool is_envelope = is_change_envelope(value);
        const bool repeats_delete = value.datum.is_null() && key == reading.deleted_key;
        reading.deleted_key = is_envelope && event.op == Op::erase ? key : "";
        if (repeats_delete) return true;
        if (is_envelope && event.op != Op::upsert)
            return reading.replays.is_repeat(Replays::print_of(event.key, value, run_id_of(message)));
        reading.replays.distrust();
        return false;
    }

    const Address& address_;
    Recorder& recorder_;
    Consumer consumer_;
    Consumer::Message waiting_;
    RecordDecoder decoder_;
    records::Arena arena_;
    Offsets offsets_;
    std::optional<Offsets> until_;
    std::map<std::string, TopicTable> tables_;
    std::map<std::pair<rd_kafka_topic_t*, int>, Reading> readings_;
    std::optional<Transaction> transaction_;
    Clock::duration lag_{};
    std::set<std::string> warned_of_;
};

}  // namespace

std::unique_ptr<ChangeStream> open_stream(const Address& address, const Topics& topics, Recorder& recorder,
                                          const Position& until, const std::stop_token& stop) {
    return std::make_unique<Stream>(address, topics, recorder, until, stop);
}

}  // namespace tailrace::kafka
